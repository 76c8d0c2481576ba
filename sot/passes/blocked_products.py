"""Gives the dot products of a user's loop to the kernels for matrices, which read each element far less often.

A loop that has become a nest is a product as it stands. One that has not computes the products of many trips ahead:

    for i in range(n):                   for i in range(n):
        y = x[i] @ w              =>         if i % 48 == 0: ahead = x[i : i + 48] @ w
                                             y = ahead[i % 48]

Should that raise a floating-point flag, those trips compute their own, so that only they warn.
"""

from __future__ import annotations

from collections.abc import Sequence

from sot import primitives as p
from sot.analysis.aliases import Writes
from sot.analysis.cache import Analyses
from sot.analysis.ranges import likely_size
from sot.analysis.uses import defined_in
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region, Value, new_index
from sot.ir.operands import dtype_of, shape_of, values_of
from sot.ir.sizes import Expr, Size, at_least, derive, equal, less, substitute
from sot.ir.types import BOOL, ArrayType
from sot.loopir.dependence import Dependence
from sot.loopir.dots import Dot, moved, stride_along, with_prefixes_ahead
from sot.loopir.nests import Axis, Nest, RunNest, coefficient, nest_of, without
from sot.loopir.raising import allocations
from sot.loopir.steps import Read, Ref, Write
from sot.passes.rewriter import InsertionPoint, rewrite, when
from sot.primitives import lowered

_LEAST_SIDE, _LEAST_TERMS = 12, 8192
_TRIPS_AHEAD = 48


def _matrix(ref: Ref, axes: Sequence[Axis], nodes: list[Node]) -> Value:
    shape, strides = tuple(axis.size for axis in axes), tuple(stride_along(ref, axis) for axis in axes)
    view = Value(ArrayType(dtype_of(ref.array), shape, strides))
    nodes.append(Node(lowered.Strided(), (ref.array, without(ref.offset, {axis.symbol for axis in axes})), (view,)))
    return view


def _product(refs: tuple[Ref, Ref, Ref], axes: tuple[Axis, Axis, Axis], nest: Nest, *flagged: Value) -> list[Node]:
    nodes: list[Node] = []
    (out, left, right), (rows, columns, terms) = refs, axes
    matrices = [
        _matrix(*each, nodes) for each in ((out, (rows, columns)), (left, (rows, terms)), (right, (terms, columns)))
    ]
    op = lowered.MatMulInto(quiet=bool(flagged))
    return [*nodes, Node(op, tuple(matrices), flagged, location=nest.sources[-1].location)]


def _is_large(facts: Facts, rows: Size, columns: Size, terms: Size) -> bool:
    m, n, k = (likely_size(size, facts) for size in (rows, columns, terms))
    return min(m, n, k) >= _LEAST_SIDE and max(m, n) * k >= _LEAST_TERMS


def block_products(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def ahead(at: InsertionPoint) -> list[Node] | None:
        buffers = _compute_ahead(at.node, Dependence(aliases, at.facts.in_loop(at.node.trip, at.node.count)))
        return [*allocations(buffers, at.node), at.node] if buffers else None

    return rewrite(graph, _as_product, RunNest) | rewrite(graph, ahead, p.For)


def _as_product(at: InsertionPoint) -> list[Node] | None:
    nest = nest_of(at.node)
    if not nest or not (dot := Dot.of(nest)) or len(dot.kept) != 2:
        return None
    rows, columns = sorted(dot.kept, key=lambda axis: stride_along(dot.target, axis) == 1)
    factors = dot.by_columns(columns)
    if (
        not factors
        or stride_along(factors[1], rows) != 0
        or not _is_large(at.facts, rows.size, columns.size, dot.terms.size)
    ):
        return None
    return _product((dot.target, *factors), (rows, columns, dot.terms), nest)


def _compute_ahead(loop: Node, dependence: Dependence) -> list[Value]:
    """Changes the loop's body, and gives the arrays that have to be made before it."""
    buffers: list[Value] = []
    nodes: list[Node] = []
    for node in loop.body.nodes:
        nest = nest_of(node) if loop.body.results is not None else None
        dot, found = nest and Dot.of(nest), None
        if nest and dot and len(dot.kept) == 1 and (ahead := _Ahead.of(loop, dot, dependence.facts)):
            is_changed = dependence.aliases.clobbers(Writes([loop]), [ref.array for ref in dot.factors])
            found = None if is_changed else (ahead.buffer, ahead.nodes(node, nest))
        elif nest and dot:
            found = with_prefixes_ahead(loop, nest, dot, dependence)
        buffers += [found[0]] if found else []
        nodes += found[1] if found else [node]
    loop.body.nodes = nodes
    return buffers


class _Ahead:
    """The right factor's columns are the same on each trip, but that it starts `shift` of them later on the next."""

    def __init__(self, loop: Node, dot: Dot, factors: tuple[Ref, Ref], shift: int, width: Size) -> None:
        self.loop, self.dot, self.factors, self.shift = loop, dot, factors, shift
        self.buffer = Value(ArrayType.dense(dtype_of(dot.target.array), (_TRIPS_AHEAD, width)))

    @staticmethod
    def of(loop: Node, dot: Dot, facts: Facts) -> _Ahead | None:
        (columns,), trip = dot.kept, loop.trip
        if not (factors := dot.by_columns(columns)) or not _is_large(facts, loop.count, columns.size, dot.terms.size):
            return None
        left, right = factors
        moving = [n for n, index in enumerate(right.index) if coefficient(index, columns.symbol) != 0]
        if len(moving) != 1 or coefficient(right.index[moving[0]], columns.symbol) != 1:
            return None
        shift = coefficient(right.index[moving[0]], trip)
        fixed = substitute(right.offset, {columns.symbol: Expr.of(columns.symbol) - shift * Expr.of(trip)})
        linear = [form - coefficient(form, trip) * Expr.of(trip) for form in (left.offset, columns.size)]
        named = values_of([fixed, dot.terms.size, *linear, coefficient(left.offset, trip), left.array, right.array])
        if not isinstance(shift, int) or not defined_in(loop.body).isdisjoint(named):
            return None
        if not isinstance(coefficient(columns.size, trip), int) or coefficient(left.offset, trip) == 0:
            return None
        is_safe = all(_is_in_range(ref, columns, facts.in_loop(dot.terms.symbol, dot.terms.size)) for ref in factors)
        return _Ahead(loop, dot, factors, shift, shape_of(right.array)[moving[0]]) if is_safe else None

    def nodes(self, node: Node, nest: Nest) -> list[Node]:
        loop, (columns,), (left, right) = self.loop, self.dot.kept, self.factors
        trip, row, column = Expr.of(loop.trip), Expr.of(loop.trip) % _TRIPS_AHEAD, Expr.of(columns.symbol)
        count = derive("min", _TRIPS_AHEAD, loop.count - trip + row)
        ends = trip - row, trip - row + count - 1
        start = derive("min", *(self.shift * each for each in ends))
        stop = derive("max", *(substitute(self.shift * trip + columns.size, {loop.trip: each}) for each in ends))
        (down, step), (along, place) = new_index(), new_index()
        refs = (
            Ref(self.buffer, (step, place)),
            moved(left, {loop.trip: trip + step}),
            moved(right, {columns.symbol: start + place - self.shift * trip}),
        )
        has_flagged, flagged = Value(BOOL), Value(BOOL)
        product = _product(refs, (Axis(down, count), Axis(along, stop - start), self.dot.terms), nest, has_flagged)
        loop.carry(Value(BOOL), False, flagged)
        arms = Region((), product, (has_flagged,)), Region((), [], (loop.carried[-1],))
        copy = Nest([columns], nest.sources)
        found = Read(dtype_of(self.buffer), (), Ref(self.buffer, (row, self.shift * trip + column - start)))
        copy.writes.append(Write(self.dot.target, copy.add(found)))
        return [
            Node(p.If(), (equal(row, 0),), (flagged,), arms, node.location),
            when(flagged, [node], [copy.as_node()], at=node.location),
        ]


def _is_in_range(ref: Ref, columns: Axis, facts: Facts) -> bool:
    """On every trip, even one that has no columns, or that a check would not let the loop reach."""
    first, beyond = (moved(ref, {columns.symbol: at}).index for at in (0, columns.size))
    bounds = zip(first, beyond, shape_of(ref.array), strict=True)
    truths = [each for low, high, size in bounds for each in (at_least(low, 0), less(high, size + (low != high)))]
    return all(map(facts.proves, [at_least(columns.size, 0), *truths]))
