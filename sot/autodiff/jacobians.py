"""Jacobians: the span runs once for its effects, and then a loop takes one column or one row on each trip."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from sot import primitives as p
from sot.autodiff.activity import Activity
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Custom, Span, blank_type
from sot.autodiff.replay import can_replay, changed_by, replayed
from sot.autodiff.sweeps import pull_back, push_forward, seeds_in
from sot.autodiff.terms import Formula, Term
from sot.ir.graph import Node, Operand, Region, Value, replace_in
from sot.ir.operands import dtype_of, numeric_type, shape_of
from sot.ir.sizes import Size, product
from sot.ir.types import ArrayType


def _offsets(values: Sequence[Operand]) -> list[Size]:
    """Where each one's elements start among those of all, and last how many there are."""
    return list(itertools.accumulate((product(shape_of(x)) for x in values), initial=0))


def _basis(e: Emitter, values: Sequence[Operand], index: Size) -> list[Operand]:
    """Values like these, which are zero but for a one at that index of all their elements."""
    found = []
    for x, offset in zip(values, _offsets(values), strict=False):
        numbers: Formula = Term(e, index - offset)
        if shape := shape_of(x):
            flat = Term(e, e.emit(p.Iota(0), [], ArrayType.dense(np.intp, [product(shape)])))
            numbers = (flat - numbers).reshape(shape)
        found.append(e.copy(np.equal(numbers, 0).operand, blank_type(numeric_type(x))))
    return list(found)


def _matrices(e: Emitter, rows: Sequence[Operand], columns: Sequence[Operand]) -> list[Formula]:
    """For each of `columns`, an array with a row like it for each element of `rows`."""
    count = _offsets(rows)[-1]
    return [Term(e, e.emit(p.Empty(), [], ArrayType.dense(dtype_of(x), [count, *shape_of(x)]))) for x in columns]


def _block(matrix: Formula, rows: Sequence[Operand], position: int) -> Formula:
    shape = shape_of(rows[position])
    return matrix.along(0, _offsets(rows)[position], product(shape)).reshape([*shape, *matrix.shape[1:]])


def jacobian(
    e: Emitter, nodes: Sequence[Node], span: Span, outputs: Sequence[Operand], activity: Activity
) -> list[Operand]:
    """Adds the nodes too. Gives a block for each output and each seed."""
    seeds = seeds_in(nodes, span)
    is_wide = e.estimate(_offsets(seeds)[-1]) > e.estimate(_offsets(outputs)[-1])
    has_custom = any(
        isinstance(node.op, Custom) and any(map(activity.is_active, node.results)) for node in activity.nodes
    )
    if is_wide or has_custom or activity.subroutines or not can_replay(e, nodes, activity, with_objects=True):
        matrices = _by_rows(e, nodes, seeds, outputs)
        return [_block(matrix, outputs, row).operand for row in range(len(outputs)) for matrix in matrices]
    blocks = []
    for matrix in _by_columns(e, nodes, span, outputs):
        for column, seed in enumerate(seeds):
            block, rank = _block(matrix, seeds, column), len(shape_of(seed))
            blocks.append(block.transpose([*range(rank, block.ndim), *range(rank)]).operand)
    return blocks


def _by_rows(e: Emitter, nodes: Sequence[Node], seeds: Sequence[Value], outputs: Sequence[Operand]) -> list[Formula]:
    with e.inside(Region()) as rows:
        matrices = _matrices(e, outputs, seeds)
        with e.repeat(_offsets(outputs)[-1]) as row:
            forward, found = pull_back(e, nodes, seeds, outputs, _basis(e, outputs, row))
            for matrix, cotangent in zip(matrices, found, strict=True):
                matrix.along(0, row).assign(cotangent)
    e.region.nodes += [*forward, *rows.nodes]
    return matrices


def _by_columns(e: Emitter, nodes: Sequence[Node], span: Span, outputs: Sequence[Operand]) -> list[Formula]:
    seeds, mapping = seeds_in(nodes, span), dict[Value, Operand]()
    at_first = {base: e.copy(base) for base in changed_by(e, nodes)}
    e.region.nodes += nodes
    matrices = _matrices(e, seeds, outputs)
    with e.repeat(_offsets(seeds)[-1]) as column:
        copy = replayed(e, nodes, mapping, lambda number: number, lambda array: at_first.get(array, array), outputs)
        tangents = dict(zip(seeds_in(copy, span), _basis(e, seeds, column), strict=True))
        found = push_forward(e, copy, tangents, [replace_in(x, mapping) for x in outputs])
        for matrix, tangent in zip(matrices, found, strict=True):
            matrix.along(0, column).assign(tangent)
    return matrices
