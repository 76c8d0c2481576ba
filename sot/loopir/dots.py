"""Recognises the nests that are dot products, and computes ahead the part of one that later trips do not change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sot import primitives as p
from sot.analysis.ranges import likely_size
from sot.analysis.uses import defined_in
from sot.ir.graph import Node, Region, Value, new_index
from sot.ir.operands import dtype_of, values_of
from sot.ir.sizes import SIZE_MAX, Expr, Size, at_least, derive, equal, substitute
from sot.ir.types import ArrayType
from sot.loopir.accesses import accesses
from sot.loopir.dependence import Dependence
from sot.loopir.lower_to_loops import in_memory_order
from sot.loopir.nests import Axis, Nest, Role, RunNest, coefficient
from sot.loopir.raising import allocations
from sot.loopir.steps import Apply, Read, Ref, Write

_TRIPS_AHEAD = 32
_LEAST_TERMS = {True: 400, False: 96}  # By whether both factors are contiguous, which is quick as it is.


class Dot(NamedTuple):
    """A nest that only multiplies two arrays, and sums along one axis."""

    target: Ref
    factors: tuple[Ref, Ref]
    kept: list[Axis]
    terms: Axis

    @staticmethod
    def of(nest: Nest) -> Dot | None:
        (write, *others), reduced = nest.writes, [axis for axis in nest.axes if axis.role is Role.REDUCED]
        if others or write.factor is None or not write.is_rechecked or write.mask is not None or len(reduced) != 1:
            return None
        first, second = nest.steps[write.value], nest.steps[write.factor]
        if (
            not isinstance(first, Read)
            or not isinstance(second, Read)
            or first.args
            or second.args
            or write.resumes != 0
        ):
            return None
        return Dot(write.target, (first.ref, second.ref), [x for x in nest.axes if x not in reduced], reduced[0])

    def by_columns(self, columns: Axis) -> tuple[Ref, Ref] | None:
        """The factor that does not move along that axis, and the one that does."""
        left, right = sorted(self.factors, key=lambda ref: stride_along(ref, columns) != 0)
        return (left, right) if stride_along(left, columns) == 0 else None


def stride_along(ref: Ref, axis: Axis) -> Size:
    return coefficient(ref.offset, axis.symbol)


def moved(ref: Ref, mapping: dict[Value, Size]) -> Ref:
    return Ref(ref.array, tuple(substitute(index, mapping) for index in ref.index), ref.indirect)


def with_prefixes_ahead(loop: Node, nest: Nest, dot: Dot, dependence: Dependence) -> tuple[Value, list[Node]] | None:
    """For a dot product with one more term on each trip, as in substitution. Gives a buffer, and the nest's successors.

    for i in range(n):                    for i in range(n):
        s = a[i, :i] @ x[:i]        =>        if i % 32 == 0: ahead = a[i : i + 32, :i] @ x[:i]
        x[i] = ...                            s = ahead[i % 32] + a[i, i - i % 32 : i] @ x[i - i % 32 : i]
    """
    terms, trip = dot.terms, Expr.of(loop.trip)
    least = _LEAST_TERMS[all(stride_along(ref, terms) == 1 for ref in dot.factors)]
    if dot.kept or coefficient(terms.size, loop.trip) != 1 or likely_size(terms.size, dependence.facts) < least:
        return None
    (down, step), (own, _) = new_index(), new_index()
    rows = Axis(down, derive("min", _TRIPS_AHEAD, loop.count - trip))
    if not _is_settled(loop, dot, rows, dependence):
        return None
    dtype, row = dtype_of(dot.target.array), trip % _TRIPS_AHEAD
    buffer, rest = Value(ArrayType.dense(dtype, (_TRIPS_AHEAD,))), Value(ArrayType.dense(dtype, ()))
    ahead = nest.mapped([rows, terms], {loop.trip: trip + step})
    ahead.writes = [ahead.writes[0]._replace(target=Ref(buffer, (step,)))]
    recent = nest.mapped([terms._replace(symbol=own, size=row)], {terms.symbol: terms.size - row + Expr.of(own)})
    recent.writes = [recent.writes[0]._replace(target=Ref(rest, ()))]
    total = Nest([], nest.sources)
    parts = total.add(Read(dtype, (), Ref(buffer, (row,)))), total.add(Read(dtype, (), Ref(rest, ())))
    total.writes.append(Write(dot.target, total.add(Apply(dtype, parts, np.add))))
    first = in_memory_order(ahead, dependence).as_node()
    now_and_then = Node(p.If(), (equal(row, 0),), (), (Region((), [first], ()), Region((), [], ())), first.location)
    return buffer, [now_and_then, *allocations([rest], first), recent.as_node(), total.as_node()]


def _is_settled(loop: Node, dot: Dot, rows: Axis, dependence: Dependence) -> bool:
    """Whether every trip is sure to run, and none of the next few writes what their first terms read."""
    body, trip, inside = loop.body, Expr.of(loop.trip), defined_in(loop.body)
    if body.results is None or body.results[0] is not True:
        return False
    if any(node.snapshot and not isinstance(node.op, p.Poll) for node in body.walk()):
        return False
    if any(node.has_effect and not isinstance(node.op, RunNest | p.Store) for node in body.walk()):
        return False
    slopes = [coefficient(ref.offset, loop.trip) for ref in dot.factors]
    fixed = [ref.offset - slope * trip for ref, slope in zip(dot.factors, slopes, strict=True)]
    named = [*slopes, *fixed, dot.terms.size - trip, *(ref.array for ref in dot.factors)]
    if not inside.isdisjoint(values_of(named)) or not dependence.facts.proves(at_least(dot.terms.size, 0)):
        return False
    later = {loop.trip: trip + Expr.of(rows.symbol)}
    writes = [each for each in accesses(body) if each.is_write]
    return not any(
        dependence.may_overlap(
            moved(write.ref, later), [rows, *_moved_axes(write.axes, later)], moved(ref, later), [rows, dot.terms]
        )
        for write in writes
        for ref in dot.factors
    )


def _moved_axes(axes: Sequence[Axis], mapping: dict[Value, Size]) -> list[Axis]:
    """An axis whose size depends on the mapping has no known bound."""
    return [axis if substitute(axis.size, mapping) == axis.size else axis._replace(size=SIZE_MAX) for axis in axes]
