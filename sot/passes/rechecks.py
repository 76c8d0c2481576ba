"""Lets NumPy decide whether a product warns. That depends on the order and the instructions of its BLAS.

Only a product whose result is not finite can warn. Such a one takes back its flags, and NumPy's own loop does it again:

    y = A @ x     =>     saved = save_flags()
                         y[i] = sum(A[i, j] * x[j])
                         if not all(isfinite(y)): restore_flags(saved); numpy_matmul(y, A, x)

A product of matrices may have as many results as terms, so it is done again only if it raised a flag.
The tests and branches are hidden from reports.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.flags import can_flag, warns_as_blas
from sot.ir.graph import Graph, Location, Node, Operand, Value, new_index
from sot.ir.operands import dtype_of, shape_of
from sot.ir.sizes import Expr, Size, equal
from sot.ir.types import BOOL, INT, ArrayType, ScalarType
from sot.loopir.indices import broadcast_index
from sot.loopir.nests import Axis, Nest, Role, RunNest, coefficient, nest_of, without
from sot.loopir.steps import (
    Apply,
    Read,
    Ref,
    Write,
)
from sot.passes.epilogues import whole_epilogue
from sot.passes.rewriter import InsertionPoint, rewrite, when
from sot.primitives import lowered

_BOOLS = np.dtype(np.bool_)


def recheck_products(graph: Graph, analyses: Analyses) -> bool:
    return rewrite(graph, _rechecked, RunNest | lowered.MatMulInto)


def _rechecked(at: InsertionPoint) -> list[Node] | None:
    if (nest := _nest_to_recheck(at.node)) is None:
        return _rechecked_product(at.node) if warns_as_blas(at.node) else None
    parts = [at.node]
    while at.later and _nest_to_recheck(at.later[0]) is nest:
        parts.append(at.later.popleft())
    return _rechecked_nest(nest, parts, _pending(at.earlier))


def _pending(earlier: list[Node]) -> list[Value]:
    """The scalars whose flags must have been raised before the next ones are saved."""
    since = itertools.takewhile(lambda node: not isinstance(node.op, lowered.SaveFlags), reversed(earlier))
    raising = (node for node in since if node.regions or (isinstance(node.op, p.Elementwise) and can_flag(node)))
    results = (result for node in raising for result in node.results)
    return [result for result in results if isinstance(result.type, ScalarType) and result.type.dtype.kind in "fc"]


def _nest_to_recheck(node: Node) -> Nest | None:
    """BLAS treats a row according to its place, so it gets all the rows that jamming dealt to two nests."""
    nest = nest_of(node)
    return (nest.unjammed or nest) if nest and any(write.is_rechecked for write in nest.writes) else None


def _when(condition: Operand, then: list[Node], location: Location | None) -> Node:
    return replace(when(condition, then, at=location), is_hidden=True)


def _rechecked_product(node: Node) -> list[Node]:
    out, left, right = arrays = [operand for operand in node.operands if isinstance(operand, Value)]
    axes = [Axis(new_index()[0], size) for size in (*shape_of(out), shape_of(left)[-1])]
    *batch, row, column, term = (Expr.of(axis.symbol) for axis in axes)
    places = (row, column), (row, term), (term, column)
    refs = [Ref(x, broadcast_index(x, (*batch, *place))) for x, place in zip(arrays, places, strict=True)]
    flagged = Value(BOOL)
    quiet = Node(lowered.MatMulInto(quiet=True), (out, left, right), (flagged,), node.regions, node.location)
    again = [_by_numpy(refs, axes, [replace(node, regions=())]), *whole_epilogue(node)]
    return [quiet, _when(flagged, again, node.location)]


def _rechecked_nest(nest: Nest, parts: list[Node], pending: list[Value]) -> list[Node]:
    products = [write for write in nest.writes if write.is_rechecked]
    others = [write for write in nest.writes if not write.is_rechecked]
    saved, where = Value(INT), parts[0].location
    again = [Node(lowered.RestoreFlags(), (Expr.of(saved),), location=where)]
    again += [nest.with_writes(others).as_node()] if others else []
    stored: dict[int, Ref] = {}
    for write in products:
        factors = nest.steps[write.value].args if write.factor is None else (write.value, write.factor)
        for factor in (each for each in factors if each not in stored):
            stored[factor] = _in_memory(nest, factor, again)
        refs = [write.target, *(stored[factor] for factor in factors)]
        again.append(_by_numpy(refs, _matrix_axes(nest, *refs[1:]), nest.sources))
    test, is_odd = _any_not_finite(nest, products)
    check = [*test, _when(is_odd, again, where)]
    if products[0].resumes != 0:  # A later block of a long sum has already added to the total.
        check = [_when(equal(products[0].resumes, 0), check, where)]
    return [Node(lowered.SaveFlags(), tuple(pending), (saved,), location=where, sources=nest.sources), *parts, *check]


def _any_not_finite(nest: Nest, products: list[Write]) -> tuple[list[Node], Value]:
    found, where = Value(ArrayType.dense(_BOOLS, ())), nest.sources[-1].location
    test = Nest([axis._replace(role=Role.REDUCED) for axis in nest.axes if axis.role is Role.FREE], nest.sources)
    is_odd = None
    for write in products:
        total = test.add(Read(dtype_of(write.target.array), (), write.target))
        this = test.add(Apply(_BOOLS, (test.add(Apply(_BOOLS, (total,), np.isfinite)),), np.invert))
        is_odd = this if is_odd is None else test.add(Apply(_BOOLS, (is_odd, this), np.logical_or))
    assert is_odd is not None
    test.writes.append(Write(Ref(found, ()), is_odd, combine=np.logical_or if test.axes else None))
    loaded, truth = Value(ScalarType(_BOOLS)), Value(BOOL)
    reading = [
        Node(p.Load(), (found,), (loaded,), location=where),
        Node(p.Unwrap(), (loaded,), (truth,), location=where),
    ]
    nodes = [Node(p.Empty(), (), (found,), location=where), test.as_node(), *reading]
    for node in nodes:
        node.is_hidden = True
    return nodes, truth


def _in_memory(nest: Nest, position: int, nodes: list[Node]) -> Ref:
    """Where a factor lies. One that is computed is first stored, which raises its own flags again."""
    step = nest.steps[position]
    if isinstance(step, Read) and not step.args:
        return step.ref
    axes = [axis._replace(role=Role.FREE) for axis in nest.axes_of(position)]
    array = Value(ArrayType.dense(step.dtype, [axis.size for axis in axes]))
    ref = Ref(array, tuple(Expr.of(axis.symbol) for axis in axes))
    storing = replace(nest, axes=axes).with_writes([Write(ref, position)])
    nodes += [Node(p.Empty(), (), (array,), location=nest.sources[-1].location), storing.as_node()]
    return ref


def _matrix_axes(nest: Nest, left: Ref, right: Ref) -> list[Axis]:
    """The batch, the rows, the columns and the terms. A nest has no axis where the size is 1."""
    batch = [axis for axis in nest.axes if axis.role is Role.FREE]

    def taken(axes: list[Axis], unmoved: Ref | None = None) -> Axis:
        fitting = [axis for axis in axes if unmoved is None or coefficient(unmoved.offset, axis.symbol) == 0]
        return axes.pop(axes.index(fitting[-1])) if fitting else Axis(new_index()[0], 1)

    rows, columns = taken(batch, right), taken(batch, left)
    return [*batch, rows, columns, taken([axis for axis in nest.axes if axis.role is Role.REDUCED])]


def _by_numpy(refs: Sequence[Ref], axes: Sequence[Axis], sources: list[Node]) -> Node:
    numbers = [axis.size for axis in axes]
    for ref in refs:
        start: Size = without(ref.offset, {axis.symbol for axis in axes})
        numbers += [start, *(coefficient(ref.offset, axis.symbol) for axis in axes)]
    operands = (*(ref.array for ref in refs), *numbers)
    return Node(lowered.NumpyMatMul(), operands, location=sources[-1].location, sources=sources)
