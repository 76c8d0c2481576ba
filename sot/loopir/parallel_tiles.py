"""Builds the parallel loop that runs a group of nests block by block."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sot import primitives as p
from sot.analysis.ranges import likely_size, upper_bound
from sot.ir.facts import Facts
from sot.ir.graph import Node, Region, Value, new_index
from sot.ir.operands import array_type
from sot.ir.sizes import Expr, Size, derive, product
from sot.ir.types import ArrayType
from sot.loopir.contractions import in_target_order
from sot.loopir.costs import CYCLE, SEGMENT_WORK, TILE_SIDE, is_tileable, point_cost, work
from sot.loopir.loops import Namer, divided_up, trips_in
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.steps import (
    Read,
    Ref,
    Write,
)
from sot.loopir.unroll_and_jam import JAMMED_ROWS, jammed, rows_to_jam
from sot.primitives import lowered

_BLOCK_WORK = 6_000 * CYCLE
_LEAST_POINTS, _MOST_POINTS = 256, 16384
_CONTRACTED_POINTS = 1 << 16
_FEW_BLOCKS = 32
_ROWS_PER_PASS = 8  # A sum of rows updates its total once for at least this many.
_LEAST_SEGMENTS, _PARTIAL_ELEMENTS = 16, 1 << 14
_MOST_PARTIAL_ELEMENTS = 1 << 23
_CACHED_POINTS = 1280  # A block that several nests share stays in the first-level cache.


def allocation(declared: ArrayType, nest: Nest) -> Node:
    return Node(p.Empty(), (), (Value(declared),), location=nest.sources[-1].location)


def _known_part(sizes: Sequence[Size]) -> int:
    return math.prod(size for size in sizes if isinstance(size, int))


def _is_tiled_along(nest: Nest, position: int, facts: Facts) -> bool:
    """Whether the kernel will transpose an array that is contiguous along this axis, and so needs many of its rows."""
    if position >= len(nest.axes) - 1 or any(axis.role is not Role.FREE for axis in nest.axes):
        return False
    across, last = nest.axes[position], nest.axes[-1]
    sizes = likely_size(across.size, facts), likely_size(product([a.size for a in nest.axes[position + 1 :]]), facts)
    return any(
        coefficient(ref.offset, across.symbol) == 1 and is_tileable(*sizes, coefficient(ref.offset, last.symbol))
        for ref in nest.reads + nest.targets
    )


def _has_columns_along(nest: Nest, position: int) -> bool:
    """Whether it reduces columns that lie side by side along this axis, so that a block needs a vector of them."""
    columns = nest.axes[position]
    is_reduced = columns.role is Role.FREE and any(axis.role is Role.REDUCED for axis in nest.axes[position + 1 :])
    return is_reduced and bool(nest.reads) and all(coefficient(ref.offset, columns.symbol) == 1 for ref in nest.reads)


class Division:
    """The shared axes before the last go one index at a time, and the last goes a block at a time."""

    def __init__(
        self, nests: list[Nest], shared_axes: int, temporaries: list[Value], facts: Facts, unit: int | None = None
    ) -> None:
        """With a `unit`, all the shared axes are divided, and a block is a multiple of it."""
        self.nests, self.temporaries, self.facts, self.unit = nests, temporaries, facts, unit
        self.largest = max(self.nests, key=lambda nest: likely_size(work(nest), facts))
        sizes = [axis.size for axis in self.largest.axes]
        cost = sum(point_cost(nest) for nest in self.nests if len(nest.axes) >= len(sizes))
        points = min(max(_BLOCK_WORK // cost, _LEAST_POINTS), _MOST_POINTS)
        is_chain = len(self.nests) > 1 and all(nest.axes[0].role is Role.FREE for nest in self.nests)
        self.chunk = max(points // _CACHED_POINTS, 1) if is_chain and unit is None else 1
        depth = 1 if unit is None else shared_axes
        while depth < shared_axes and (_known_part(sizes[depth:]) > 4 * points or product(sizes[:depth]) in (2, 3)):
            if self.is_tiled(depth):
                break
            depth += 1
        self.depth, self.outer, self.length = depth, sizes[: depth - 1], sizes[depth - 1]
        self.reducing = [nest for nest in self.nests if nest.axes[0].role is Role.REDUCED]
        self.named = Namer(facts)
        self.block = self.named(self.block_length(points // self.chunk, product(sizes[depth:])))
        self.blocks = self.named(divided_up(self.length, self.block))

    def is_tiled(self, depth: int) -> bool:
        return any(_is_tiled_along(nest, depth - 1, self.facts) for nest in self.nests)

    def block_length(self, points: int, row: Size) -> Size:
        if self.unit is not None:
            return divided_up(derive("max", _CONTRACTED_POINTS // derive("max", row, 1), 1), self.unit) * self.unit
        least = _ROWS_PER_PASS if any(nest.has_role(Role.FREE) for nest in self.reducing) else 1
        unit = JAMMED_ROWS if any(rows_to_jam(x, self.facts) == x.axes[self.depth - 1] for x in self.nests) else 1
        if self.is_tiled(self.depth) or any(_has_columns_along(nest, self.depth - 1) for nest in self.nests):
            unit = TILE_SIDE
        block = derive("max", derive("floordiv", points, derive("max", row, 1)), least)
        if not isinstance(block, int):
            return divided_up(block, unit) * unit
        if isinstance(self.length, int) and block * _FEW_BLOCKS > self.length > 0:  # Few blocks had better be even.
            block = max(-(-self.length // (-(-self.length // (4 * block)) * 4)), least)
        unit = 64 if block >= 256 else max(unit, 16) if block >= 64 else unit
        return -(-block // unit) * unit

    def nodes(self) -> list[Node]:
        if self.reducing:
            return self.in_segments()
        tasks = product(self.outer) * self.blocks
        task, rest = new_index(max(upper_bound(tasks, self.facts) - 1, 0))
        position: list[Size] = []
        left: Size = rest
        for size in reversed([*self.outer, self.blocks][1:]):
            position.insert(0, derive("mod", left, size))
            left = derive("floordiv", left, size)
        *outer, block = left, *position
        return self.parallel(tasks, task, block, outer, {}, 0)

    def parallel(
        self, tasks: Size, task: Value, block: Size, outer: list[Size], partials: dict[Value, Ref], resumes: Size
    ) -> list[Node]:
        shared, body = self.one_block(block, outer, partials, resumes)
        return [*shared, self.loop(tasks, task, body)]

    def loop(self, tasks: Size, task: Value, body: list[Node]) -> Node:
        region = Region((task,), body, ())
        op = lowered.Parallel(work=self.work())
        return Node(op, (tasks, self.chunk), regions=(region,), location=body[-1].location)

    def work(self) -> Size:
        return sum(map(work, self.nests))

    def one_block(
        self, block: Size, outer: list[Size], partials: dict[Value, Ref], resumes: Size
    ) -> tuple[list[Node], list[Node]]:
        """The allocations that all blocks share, and the nodes of one block."""
        begin = block * self.block
        count = trips_in(block, self.block, self.length)
        places = {array: self.shared_dimensions(array) for array in self.temporaries}
        made = {array: allocation(self.shrunk(array, found), self.largest) for array, found in places.items()}
        nodes = [made[array] for array, found in places.items() if found]
        for nest in self.nests:
            shared, blocked = nest.axes[: self.depth], nest.axes[self.depth - 1]
            symbol, within = new_index()
            local: Size = 0 if count == 1 else within

            def move(ref: Ref, local: Size = local) -> Ref:
                if ref.array in partials:
                    return Ref(partials[ref.array].array, (*partials[ref.array].index, *ref.index))
                if ref.array not in made:
                    return ref
                index = list(ref.index)
                for dimension in places[ref.array]:
                    index[dimension] = local if dimension == places[ref.array][-1] else 0
                return Ref(made[ref.array].result, tuple(index), ref.indirect)

            axes = [*([] if count == 1 else [Axis(symbol, count, blocked.role)]), *nest.axes[self.depth :]]
            mapping = {axis.symbol: at for axis, at in zip(shared, [*outer, begin + local], strict=True)}
            part = nest.mapped(axes, mapping, move)
            if self.unit is not None and all(axis.role is Role.FREE for axis in axes):
                part.axes = in_target_order(axes, part.targets[0], self.facts)
            if blocked.role is Role.REDUCED:
                part.writes = [write._replace(resumes=resumes) if write.combine else write for write in part.writes]
            nodes += [each.as_node() for each in jammed(part, self.facts)]
        return [made[array] for array, found in places.items() if not found], nodes

    def shared_dimensions(self, array: Value) -> list[int]:
        """For each shared axis, the dimension that every access indexes by just that axis. Empty if there is none."""
        found = set()
        for nest in self.nests:
            wanted = [Expr.of(axis.symbol) for axis in nest.axes[: self.depth]]
            for ref in nest.reads + nest.targets:
                if ref.array is array:
                    found.add(tuple(ref.index.index(at) if at in ref.index else -1 for at in wanted))
        return list(found.pop()) if len(found) == 1 and -1 not in next(iter(found)) else []

    def shrunk(self, array: Value, dimensions: list[int]) -> ArrayType:
        declared = array_type(array)
        if not dimensions:
            return declared
        shape = [1 if axis in dimensions else size for axis, size in enumerate(declared.shape)]
        shape[dimensions[-1]] = derive("min", self.block, self.length)
        return ArrayType.dense(declared.dtype, shape, declared.dense_order())

    def in_segments(self) -> list[Node]:
        """Each segment of blocks reduces into a row of its own, and the rows are then reduced."""
        totals = [(nest, write) for nest in self.reducing for write in nest.writes if write.combine]
        self.temporaries = [a for a in self.temporaries if all(a is not write.target.array for _, write in totals)]
        size = max(likely_size(array_type(write.target.array).size, self.facts) for _, write in totals)
        most = max(_LEAST_SEGMENTS, _PARTIAL_ELEMENTS // max(size, 1))
        elements = derive("max", sum(array_type(write.target.array).size for _, write in totals), 1)
        wanted = derive("floordiv", work(self.largest), SEGMENT_WORK)
        allowed = derive("max", derive("min", wanted, derive("floordiv", _MOST_PARTIAL_ELEMENTS, elements)), most)
        is_few = upper_bound(self.blocks, self.facts) <= most
        span = 1 if is_few else self.named(derive("max", divided_up(self.blocks, allowed), 1))
        segments = self.named(divided_up(self.blocks, span))
        (task, segment), (trip, step) = new_index(max(upper_bound(segments, self.facts) - 1, 0)), new_index(1 << 48)
        before, after, partials = [], [], {}
        for nest, write in totals:
            declared = array_type(write.target.array)
            order = (0, *(axis + 1 for axis in declared.dense_order() or range(declared.ndim)))
            before.append(allocation(ArrayType.dense(declared.dtype, (segments, *declared.shape), order), nest))
            partials[write.target.array] = Ref(before[-1].result, (segment,))
            after.append(_total_of(before[-1].result, segments, nest, write))
        if span == 1:
            return [*before, *self.parallel(segments, task, segment, [], partials, 0), *after]
        shared, body = self.one_block(segment * span + step, [], partials, step)
        trips = derive("min", span, self.blocks - segment * span)
        blocks = Node(p.For(), (trips,), regions=(Region((trip,), body, (True,)),), location=body[-1].location)
        return [*before, *shared, self.loop(segments, task, [blocks]), *after]


def _total_of(partial: Value, segments: Size, nest: Nest, write: Write) -> Node:
    symbol, segment = new_index()
    total = Nest([Axis(symbol, segments, Role.REDUCED), *(a for a in nest.axes if a.role is Role.FREE)], nest.sources)
    value = total.add(Read(array_type(partial).dtype, (), Ref(partial, (segment, *write.target.index))))
    total.writes.append(Write(write.target, value, combine=write.combine))
    return total.as_node()
