"""Lines nests up along one dimension of the arrays that they write, and measures their dependences along it.

Each point of a nest then has a *position*, and so has each element. A stencil reads elements at small, constant
distances from its point.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from sot.analysis.aliases import Aliases
from sot.ir.facts import Facts
from sot.ir.graph import Value
from sot.ir.sizes import Expr, Size, symbols_in
from sot.loopir.dependence import has_distinct_elements
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import Ref

_FARTHEST = 8


class Line(NamedTuple):
    """A nest's point is at `origin` plus its index along the axis. With no axis, all its points are at the origin."""

    axis: Axis | None
    origin: Size

    @property
    def position(self) -> Size:
        return self.origin + (Expr.of(self.axis.symbol) if self.axis else 0)

    @property
    def end(self) -> Size:
        return self.origin + (self.axis.size if self.axis else 1)


class Place(NamedTuple):
    """An array's element is at `shift` plus its index in that dimension."""

    dimension: int
    shift: Size


class Access(NamedTuple):
    """A nest, by its number, touches an element at this distance from its point."""

    nest: int
    array: Value
    distance: int
    is_write: bool


@dataclass
class Alignment:
    lines: list[Line]
    places: dict[Value, Place]
    accesses: list[Access]  # Of the arrays that are written.

    def bounds(self, facts: Facts) -> tuple[Size, Size]:
        """The first position of any point, and the one after the last."""
        low, high = self.lines[0].origin, self.lines[0].end
        for line in self.lines[1:]:
            low, high = facts.minimum(low, line.origin), facts.maximum(high, line.end)
        return low, high

    def reaches(self) -> dict[tuple[int, int], int]:
        """For each pair of nests that depend on one another, how far apart two such points can be."""
        found: dict[tuple[int, int], int] = {}
        for one, other in itertools.product(self.accesses, repeat=2):
            if one.array is other.array and (one.is_write or other.is_write):
                pair = one.nest, other.nest
                found[pair] = max(found.get(pair, 0), abs(one.distance - other.distance))
        return found


def are_apart(nests: Sequence[Nest], aliases: Aliases) -> bool:
    """Whether the elements that the nests write can be reached only by their own arrays and indices."""
    written = {ref.array for nest in nests for ref in nest.targets}
    named = written.union(ref.array for nest in nests for ref in nest.reads)
    pairs = ((one, other) for one in written for other in named if one is not other)
    return all(map(has_distinct_elements, written)) and not any(aliases.may_alias(*pair) for pair in pairs)


def alignments(nests: Sequence[Nest], leader: Nest, varying: Set[Value]) -> Iterator[Alignment]:
    """One for each of the leader's axes that allows it, outermost first. No position depends on what is `varying`."""
    varying = {*varying, *(axis.symbol for nest in nests for axis in nest.axes)}
    for axis in leader.axes:
        if axis.role is Role.FREE and (found := _Aligner(nests, varying).aligned(leader, axis)):
            yield found


class _Aligner:
    def __init__(self, nests: Sequence[Nest], varying: Set[Value]) -> None:
        self.nests, self.varying = nests, varying
        self.written = {ref.array for nest in nests for ref in nest.targets}
        self.lines: dict[Nest, Line] = {}
        self.places: dict[Value, Place] = {}

    def refs(self, nest: Nest) -> list[Ref]:
        return [ref for ref in nest.targets + nest.reads if ref.array in self.written]

    def aligned(self, leader: Nest, axis: Axis) -> Alignment | None:
        self.settle(leader, Line(axis, 0))
        while waiting := [nest for nest in self.nests if nest not in self.lines]:
            linked = ((nest, ref) for nest in waiting for ref in self.refs(nest) if ref.array in self.places)
            nest, ref = next(linked, (waiting[0], None))
            alike = (each for each in nest.axes if (each.size, each.role) == (axis.size, Role.FREE))
            self.settle(nest, self.line_through(nest, ref) if ref else Line(next(alike, None), 0))
        lines = [self.lines[nest] for nest in self.nests]
        fixed = [
            *(size for line in lines for size in (line.origin, line.end)),
            *(x.shift for x in self.places.values()),
        ]
        if any(line.axis and line.axis.role is not Role.FREE for line in lines):
            return None
        if not all(self.varying.isdisjoint(symbols_in(size)) for size in fixed):
            return None
        accesses = []
        for number, nest in enumerate(self.nests):
            for position, ref in enumerate(self.refs(nest)):
                if (distance := self.distance(nest, ref)) is None:
                    return None
                accesses.append(Access(number, ref.array, distance, position < len(nest.writes)))
        return Alignment(lines, self.places, list(dict.fromkeys(accesses)))

    def line_through(self, nest: Nest, ref: Ref) -> Line:
        dimension, shift = self.places[ref.array]
        index = ref.index[dimension]
        axis = next((axis for axis in nest.axes if coefficient(index, axis.symbol) == 1), None)
        return Line(axis, index + shift - (Expr.of(axis.symbol) if axis else 0))

    def settle(self, nest: Nest, line: Line) -> None:
        self.lines[nest] = line
        for ref in self.refs(nest) if line.axis else ():
            for dimension, index in enumerate(ref.index):
                if line.axis and coefficient(index, line.axis.symbol) == 1:
                    self.places.setdefault(ref.array, Place(dimension, line.position - index))

    def distance(self, nest: Nest, ref: Ref) -> int | None:
        place = self.places.get(ref.array)
        if place is None or place.dimension in ref.indirect:
            return None
        distance = ref.index[place.dimension] + place.shift - self.lines[nest].position
        return distance if isinstance(distance, int) and abs(distance) <= _FARTHEST else None
