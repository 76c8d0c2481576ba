"""Runs many trips of a loop on one part of its arrays before the next, so that the part stays in one thread's cache.

Where a trip reads only what the last one wrote at the same position, each block of positions runs all the trips.
A stencil also reads its neighbours, so its tiles are skewed. Each statement of a band of trips has a *level*, which
grows along every dependence by at least its distance:

    level 2      .. 0 0 . . . . 0 0 ..         First each chunk, less `level` positions at both ends (0),
    level 1      . 0 0 0 0 . . 0 0 0 0 .       and then the triangles between the chunks (.).
    level 0      0 0 0 0 0 0 0 0 0 0 0 0

Within either, waves move along the positions, each statement `level` positions behind. Where one row is too large for
that, so do waves along a second dimension. Every element still gets its operations in their order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sot import primitives as p
from sot.analysis.ranges import likely_size
from sot.ir.cloning import clone_nodes
from sot.ir.facts import Facts
from sot.ir.graph import Node, Operand, Region, Value, as_operand, new_index, replace_in
from sot.ir.operands import array_type, dtype_of
from sot.ir.sizes import INT_MIN, SIZE_MAX, Expr, Size, Truth, at_least, derive, product
from sot.ir.types import ArrayType
from sot.loopir.alignment import Alignment, Line, alignments
from sot.loopir.costs import BATCH_WORK, LEAST_PARALLEL_WORK, work
from sot.loopir.loops import ImperfectNest, Namer, at_trip, divided_up, moved_poll, trips_in
from sot.loopir.nests import Nest, coefficient
from sot.loopir.raising import allocations
from sot.loopir.steps import Ref
from sot.primitives import lowered

_L1_BYTES, _L2_BYTES, _LINE_BYTES = 32 << 10, 768 << 10, 64
_LEAST_TRIPS = 2
_UNPOLLED_TRIPS = 16  # However long they take, which is about what one or two take in NumPy.
_LEAST_POINTS = 48  # Of one kernel's call.
_LEVELS = {1: 256, 2: 32}  # In a band, by the nests' rank. More dimensions have larger rows.
_FEWEST_LEVELS = 10
_MOST_CHUNK_PAIRS = 16
_WAVE_ROWS, _VECTOR = 4, 16


class Skew(NamedTuple):
    """A statement's level is its offset, and `slope` for each trip of the band before its own."""

    alignment: Alignment
    offsets: list[int]
    slope: int

    @staticmethod
    def of(alignment: Alignment) -> Skew:
        reaches, offsets = alignment.reaches(), list[int]()
        for later in range(len(alignment.lines)):
            earlier = (offset + reaches[n, later] for n, offset in enumerate(offsets) if (n, later) in reaches)
            offsets.append(max(earlier, default=0))
        slope = max(offsets[one] + reach - offsets[other] for (one, other), reach in reaches.items())
        return Skew(alignment, offsets, slope)


class Bounds(NamedTuple):
    """The positions from `low` to before `high`."""

    low: Size
    high: Size

    def within(self, other: Bounds) -> Bounds:
        return Bounds(derive("max", self.low, other.low), derive("min", self.high, other.high))


def _least(*sizes: Size) -> Size:
    return sizes[0] if len(sizes) == 1 else derive("min", sizes[0], _least(*sizes[1:]))


def _counted(counter: Value, count: Size, nodes: list[Node]) -> Node:
    return Node(
        p.For(trip_work=0), (count,), regions=(Region((counter,), nodes, (True,)),), location=nodes[-1].location
    )


class TimeTiling:
    """The tiles of one loop. `name.nodes` have to come first, and `nodes` run only where the tiling `pays`."""

    def __init__(self, loop: ImperfectNest, skews: list[Skew], facts: Facts, in_loop: bool) -> None:
        self.loop, self.facts, self.name = loop, facts, Namer(facts)
        self.skew = skews[0]
        self.across = next((each for each in skews[1:] if self.skew.slope and _are_across(self.skew, each)), None)
        self.low, high = self.skew.alignment.bounds(facts)
        self.extent = self.name(derive("max", high - self.low, 1), 1)
        self.trip_work = self.name(self.fixed(sum(map(work, loop.nests))) + 1, 1)
        self.row_bytes = self.name(derive("max", self.bytes_at_one_position(), 1), 1)
        self.band = loop.count if loop.poll is None else derive("max", BATCH_WORK // self.trip_work, _UNPOLLED_TRIPS)
        self.chunk: Size = 1
        self.wave: Size | None = None
        self.across_wave: Size = 1
        margins = self.plan_skewed() if self.skew.slope else self.plan_blocks()
        self.band = self.name(derive("max", self.band, 1), 1)
        # Trips that sweep through an array use each element once, which hardly pays for moving it to another core.
        sweeps = any(coefficient(ref.offset, loop.trip) != 0 for nest in loop.nests for ref in nest.targets)
        least_work = 2 * LEAST_PARALLEL_WORK[in_loop and not sweeps]
        enough = _least(self.band, loop.count, 1 << 16) * self.trip_work - least_work
        self.pays: Truth = facts.settle(at_least(_least(enough, loop.count - _LEAST_TRIPS, *margins), 0))

    @staticmethod
    def of(loop: ImperfectNest, facts: Facts, in_loop: bool) -> TimeTiling | None:
        """For a loop whose arrays are apart, and that carries none."""
        leader = max(loop.nests, key=lambda nest: likely_size(work(nest), facts))
        found = (Skew.of(each) for each in alignments(loop.nests, leader, loop.varying))
        skews = [skew for skew in found if likely_size(_extent(skew, facts), facts) >= _VECTOR]
        if not skews:
            return None
        tiling = TimeTiling(loop, skews, facts, in_loop)
        return None if tiling.pays is False else tiling

    def fixed(self, size: Size) -> Size:
        """The size, or a guess where it differs between trips."""
        is_varying = isinstance(size, Expr) and not self.loop.varying.isdisjoint(size.symbols)
        return likely_size(size, self.facts) if is_varying else size

    def bytes_at_one_position(self) -> Size:
        """Of the cache, for one trip."""
        found: dict[Value, Size] = {}
        for nest, line in zip(self.loop.nests, self.skew.alignment.lines, strict=True):
            for ref in nest.targets + nest.reads if line.axis else ():
                strides = {axis: coefficient(ref.offset, axis.symbol) for axis in nest.axes}
                if line.axis and strides[line.axis] != 0:
                    each = dtype_of(ref.array).itemsize if 1 in strides.values() else _LINE_BYTES
                    others = (axis.size for axis, stride in strides.items() if stride != 0 and axis != line.axis)
                    size = self.fixed(product([each, *others]))
                    found[ref.array] = max(found.get(ref.array, 0), size, key=lambda x: likely_size(x, self.facts))
        return sum(found.values())

    def points_at_one_position(self) -> Size:
        lines = zip(self.loop.nests, self.skew.alignment.lines, strict=True)
        counts = (product([axis.size for axis in nest.axes if axis != line.axis]) for nest, line in lines if line.axis)
        return derive("max", self.fixed(max(counts, key=lambda count: likely_size(count, self.facts))), 1)

    def plan_blocks(self) -> list[Size]:
        """Sets the sizes, and gives what must not be negative for the tiles to pay."""
        points = self.points_at_one_position()
        lines = zip(self.loop.nests, self.skew.alignment.lines, strict=True)
        strides = [coefficient(x.offset, line.axis.symbol) for nest, line in lines if line.axis for x in nest.targets]
        unit = _VECTOR if points == 1 or 1 in strides else 1
        fewest = derive("max", divided_up(_LEAST_POINTS, points), 2 * unit if 1 in strides else 1)
        block = _least(derive("max", _L1_BYTES // self.row_bytes, fewest), divided_up(self.extent, 2))
        pairs = divided_up(self.extent, 2 * derive("max", block, 1))
        self.chunk = self.name(divided_up(divided_up(self.extent, 2 * pairs), unit) * unit, 1)
        return [2 * self.extent - 3 * fewest, self.extent - 2]

    def plan_skewed(self) -> list[Size]:
        rank = max(len(nest.axes) for nest in self.loop.nests)
        levels, deepest = _LEVELS.get(rank, _FEWEST_LEVELS), max(self.skew.offsets)
        pairs = derive("max", _least(self.extent // (8 * levels), _MOST_CHUNK_PAIRS), 1)
        self.chunk = self.name(divided_up(self.extent, 2 * pairs), 1)
        room = _least(self.chunk // 2, max(levels, deepest)) - deepest
        self.band = _least(self.band, room // self.skew.slope + 1)
        cache, row = _L1_BYTES if rank == 1 else _L2_BYTES, self.row_bytes
        if self.facts.proves(at_least(cache, row * self.chunk)):
            self.across = None
            return [room]
        if self.across and not self.facts.proves(at_least(cache, row * (levels + _WAVE_ROWS))):
            width = derive("max", _extent(self.across, self.facts), 1)
            fitting = cache * width // (row * (levels + _WAVE_ROWS)) - levels
            self.across_wave = self.name(derive("max", fitting, _WAVE_ROWS if rank > 2 else 16 * _VECTOR), 1)
        else:
            self.across = None
        least = _WAVE_ROWS if rank > 1 else 16 * _VECTOR
        self.wave = self.name(derive("max", cache // row - levels, least), 1)
        return [room]

    def nodes(self, initial: Sequence[Operand]) -> list[Node]:
        """The last of them gives the carried scalars."""
        loop = self.loop
        counter, band = new_index(SIZE_MAX)
        carried = tuple(each.twin() for each in loop.carried)
        starts, first = list(map(as_operand, carried)), band * self.band
        name = Namer(self.facts)
        count = name(trips_in(band, self.band, loop.count))
        mapping = at_trip(loop, first, starts)
        nodes = [*([moved_poll(loop.poll, mapping)] if loop.poll else []), *name.nodes]
        nodes += [self.phases(first, count, starts), *([self.trips(first, count, starts, None)] if carried else [])]
        body = Region((counter, *carried), nodes, (True, *map(as_operand, nodes[-1].results)))
        operands, results = (divided_up(loop.count, self.band), *initial), tuple(each.twin() for each in carried)
        shared = allocations(loop.private, loop.origin) if self.skew.slope else []
        counting = Node(lowered.CountPlainTime(), (loop.count * loop.plain_time,), location=loop.origin.location)
        return [counting, *shared, Node(p.For(), operands, results, (body,), loop.origin.location)]

    def phases(self, first: Size, count: Size, starts: list[Operand]) -> Node:
        (task, chunk), (phase_counter, phase) = new_index(SIZE_MAX), new_index(1)
        name = Namer(self.facts)
        tile = _Tile(self, name(self.low + chunk * self.chunk, INT_MIN), phase if self.skew.slope else 0)
        nodes = [self.trips(first, count, starts, tile)]
        if self.wave is not None:
            nodes = [_counted(tile.wave, divided_up(self.chunk, self.wave), nodes)]
        if self.across:
            span = _extent(self.across, self.facts) + count * self.across.slope + max(self.across.offsets)
            nodes = [_counted(tile.across_wave, divided_up(span, self.across_wave), nodes)]
        body = Region((task,), [*name.nodes, *allocations([*tile.shrunk.values()], self.loop.origin), *nodes], ())
        tasks = divided_up(self.extent, self.chunk) + tile.phase
        op = lowered.Parallel(work=self.trip_work * count)
        whole = Node(op, (tasks, 1), regions=(body,), location=self.loop.origin.location)
        return _counted(phase_counter, 2, [whole]) if self.skew.slope else whole

    def trips(self, first: Size, count: Size, starts: list[Operand], tile: _Tile | None) -> Node:
        """A band's trips on one tile, or with no tile, just their scalars."""
        loop, (counter, step) = self.loop, new_index(SIZE_MAX)
        carried = tuple(each.twin() for each in loop.carried)
        mapping = at_trip(loop, first + step, map(as_operand, carried))
        nodes = clone_nodes(loop.scalars, mapping)
        for number, nest in enumerate(loop.nests if tile else ()):
            nodes += tile.part_of(nest.substituted(mapping), number, step) if tile else []
        body = Region((counter, *carried), nodes, (True, *(replace_in(x, mapping) for x in loop.passed)))
        results = tuple(each.twin() for each in carried)
        return Node(p.For(trip_work=0), (count, *starts), results, (body,), loop.origin.location)


def _extent(skew: Skew, facts: Facts) -> Size:
    low, high = skew.alignment.bounds(facts)
    return high - low


def _are_across(one: Skew, other: Skew) -> bool:
    lines = zip(one.alignment.lines, other.alignment.lines, strict=True)
    return all(mine.axis is None or mine.axis != theirs.axis for mine, theirs in lines)


class _Tile:
    """In phase 0 the chunk from `start` on, and in phase 1 the triangle around `start`."""

    def __init__(self, tiling: TimeTiling, start: Size, phase: Size) -> None:
        self.tiling, self.start, self.phase = tiling, start, phase
        self.wave, self.across_wave = new_index(SIZE_MAX)[0], new_index(SIZE_MAX)[0]
        private = [] if tiling.skew.slope else tiling.loop.private
        self.shrunk = {array: Value(self.block_of(array)) for array in private}

    def block_of(self, array: Value) -> ArrayType:
        declared, place = array_type(array), self.tiling.skew.alignment.places.get(array)
        shape = [self.tiling.chunk if place and n == place.dimension else size for n, size in enumerate(declared.shape)]
        return ArrayType.dense(declared.dtype, shape, declared.dense_order())

    def moved(self, ref: Ref) -> Ref:
        if ref.array not in self.shrunk:
            return ref
        alignment, index = self.tiling.skew.alignment, list(ref.index)
        dimension, shift = alignment.places[ref.array]
        distance = next(access.distance for access in alignment.accesses if access.array is ref.array)
        index[dimension] += shift - distance - self.start
        return replace(ref, array=self.shrunk[ref.array], index=tuple(index))

    def bounds(self, number: int, step: Size) -> list[tuple[Line, Bounds]]:
        tiling, skew, across = self.tiling, self.tiling.skew, self.tiling.across
        level = skew.slope * step + skew.offsets[number]
        inset = level * (1 - 2 * self.phase)
        along = Bounds(self.start + inset, self.start + tiling.chunk * (1 - self.phase) - inset)
        if tiling.wave is not None:
            front = self.start + Expr.of(self.wave) * tiling.wave - level
            along = along.within(Bounds(front, front + tiling.wave))
        found = [(skew.alignment.lines[number], along)]
        if across:
            front = across.alignment.bounds(tiling.facts)[0] + Expr.of(self.across_wave) * tiling.across_wave
            front -= across.slope * step + across.offsets[number]
            found.append((across.alignment.lines[number], Bounds(front, front + tiling.across_wave)))
        return found

    def part_of(self, nest: Nest, number: int, step: Size) -> list[Node]:
        name, axes = Namer(self.tiling.facts), {axis.symbol: axis for axis in nest.axes}
        mapping: dict[Value, Size] = {}
        margins: list[Size] = []
        for line, bounds in self.bounds(number, step):
            low, high = bounds.within(Bounds(line.origin, line.end))
            if line.axis is None:
                margins.append(high - low - 1)
                continue
            symbol, index = new_index()
            skipped = name(low - line.origin)
            size = name(derive("max", high - line.origin - skipped, 0))
            axes[line.axis.symbol], mapping[line.axis.symbol] = (
                line.axis._replace(symbol=symbol, size=size),
                skipped + index,
            )
        part = nest.mapped(list(axes.values()), mapping, self.moved)
        part.is_tile = True
        node = part.as_node()
        if margins:
            arms = Region((), [node], ()), Region((), [], ())
            node = Node(p.If(), (at_least(_least(*margins), 0),), regions=arms, location=node.location)
        return [*name.nodes, node]
