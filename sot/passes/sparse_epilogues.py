"""Fuses the product of a sparse matrix and a vector with the nest after it, block by block.

    y = A @ x                                  y, job = start(A, x)
    total = sum(x[i] * y[i] for i)      =>     parallel for block:
                                                   sparse_rows(y, job, block)
                                                   totals[block] = sum(x[i] * y[i] for i in block)

Each block of the result is then read by the thread that made it, while it is in the cache.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.cache import Analyses
from sot.analysis.ranges import upper_bound
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Value, replace_in, values_in
from sot.ir.operands import ndim_of, shape_of
from sot.ir.sizes import Condition, Expr, Size, at_least, equal
from sot.ir.types import ArrayType
from sot.loopir.costs import CYCLE
from sot.loopir.loops import trips_in
from sot.loopir.nests import Nest, nest_of
from sot.loopir.parallel_tiles import Division
from sot.loopir.steps import Ref
from sot.loopir.tiling import divisible_axes
from sot.passes.native_calls import arguments_of
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered, meanings

_LEAST_ROWS, _BLOCK_ROWS = 4096, 2048
_ROW_WORK = 8 * CYCLE


def fuse_sparse_epilogues(graph: Graph, analyses: Analyses) -> bool:
    def fused(at: InsertionPoint) -> list[Node] | None:
        call = at.node
        assert isinstance(call.op, lowered.Shortcut) and call.op.meaning is not None
        form, result = call.op.meaning.form, call.results[-1]
        if not isinstance(form, meanings.SparseProduct) or form.scatters or ndim_of(result) != 1:
            return None
        between = list(itertools.takewhile(lambda node: isinstance(node.op, p.View | p.Empty | p.Check), at.later))
        nest = nest_of(at.later[len(between)]) if len(between) < len(at.later) else None
        dense = arguments_of(call, call.op.meaning)[1]
        if not nest or not _is_epilogue(nest, result, dense, analyses.aliases):
            return None
        rows = _rows_to_expect(call, dense, nest, between, at.facts)
        if rows is None or upper_bound(rows, at.facts) < _LEAST_ROWS:
            return None
        for _ in range(len(between) + 1):
            at.later.popleft()
        job = Value(ArrayType.dense(np.dtype(np.int64), (0,)))
        op = lowered.StartProduct(**vars(call.op))
        start = replace(call, op=op, operands=(*call.operands, rows), results=(*call.results, job))
        division = _WithRows(nest, at.facts, start, (result, dense, job))
        blocks = division.nodes()
        return [start, *between, *division.named.nodes, *blocks]

    return rewrite(graph, fused, lowered.Shortcut)


def _is_epilogue(nest: Nest, result: Value, dense: Value, aliases: Aliases) -> bool:
    """Later blocks read all of the vector and of the matrix, which may hold any array that Python can see."""
    if len(nest.axes) != 1 or not divisible_axes(nest):
        return False
    own = Ref(result, (Expr.of(nest.axes[0].symbol),))
    return {ref for ref in nest.reads if aliases.may_alias(ref.array, result)} == {own} and not any(
        aliases.may_be_seen(ref.array) or aliases.may_alias(ref.array, dense) for ref in nest.targets if ref != own
    )


def _rows_to_expect(call: Node, dense: Value, nest: Nest, between: list[Node], facts: Facts) -> Size | None:
    """A size of the result for which the nest covers it and no exit comes first, since an exit would need all of it."""
    (length,), covered = shape_of(call.results[-1]), nest.axes[0].size
    is_own = not set(call.results).isdisjoint(values_in(covered))
    rows = shape_of(dense)[0] if is_own else covered
    mapping = dict.fromkeys(call.results[:-1], rows)
    checks = [node.operands[0] if isinstance(node.op, p.Check) else False for node in between if node.snapshot]
    facts = facts.assuming(at_least(rows, 1))  # An empty result is never put off.
    settled = (replace_in(condition, mapping) for condition in (equal(length, covered), *checks))
    return rows if all(isinstance(each, bool | Condition) and facts.proves(each) for each in settled) else None


class _WithRows(Division):
    def __init__(self, nest: Nest, facts: Facts, start: Node, arrays: tuple[Value, ...]) -> None:
        super().__init__([nest], 1, [], facts)
        self.start, self.arrays = start, arrays

    def block_length(self, points: int, row: Size) -> Size:
        return super().block_length(min(points, _BLOCK_ROWS), row)

    def one_block(
        self, block: Size, outer: list[Size], partials: dict[Value, Ref], resumes: Size
    ) -> tuple[list[Node], list[Node]]:
        shared, body = super().one_block(block, outer, partials, resumes)
        span = block * self.block, trips_in(block, self.block, self.length)
        return shared, [Node(lowered.ProductRows(), (*self.arrays, *span), location=self.start.location), *body]

    def work(self) -> Size:
        return super().work() + self.length * _ROW_WORK
