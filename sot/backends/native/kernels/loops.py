"""Emits a kernel's loops. Each step is computed in the outermost loop that it can be."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sot.backends.native.assembler import Int, Register
from sot.backends.native.kernels.masks import StoredMask
from sot.backends.native.kernels.memory import (
    LONG_COPY_BYTES,
    STREAM_AHEAD_BYTES,
    Memory,
    copy_bytes,
    fill_bytes,
)
from sot.backends.native.kernels.patterns import (
    copied_step,
    distant_streams,
    is_microkernel,
    searches_position,
    stored_mask,
    tallied_step,
)
from sot.backends.native.kernels.points import Point, PointWriter
from sot.backends.native.kernels.reductions import (
    Accumulator,
    DotProduct,
    FloatExtremum,
    SequentialTotal,
    Tally,
)
from sot.backends.native.kernels.searching import TRIPS_PER_STRETCH, PositionSearch, Visit, run_until_decided
from sot.backends.native.lanes import Flags, Lanes
from sot.loopir.kernels import Kernel, KernelWrite, Load, Position
from sot.loopir.nests import Role
from sot.loopir.steps import (
    Extreme,
    deciding_truth,
    needed_steps,
    step_cost,
)
from sot.ops.scalar_math import Vec
from sot.ops.scalar_math.comparisons import ZEROS_ARE_ORDERED

_UNROLLED_TRIPS, _UNROLLED_COST = 4, 256
_TRIPS_PER_PUSH = 32
_TERMS_PER_PUSH = 256  # For a contraction, as in BLAS.


class KernelWriter(PointWriter):
    """Writes the kernel at the builder's position."""

    def __init__(self, lanes: Lanes, kernel: Kernel, arguments: Sequence[Register]) -> None:
        super().__init__(lanes, kernel, arguments)
        schedule = self.schedule
        depths = {loop: depth + 1 for depth, loop in enumerate(schedule.order)}
        self.by_depth: list[list[int]] = [[] for _ in range(len(depths) + 1)]
        for position, loops in enumerate(self.used):
            if position not in self.guarded:
                self.by_depth[max((depths[loop] for loop in loops), default=0)].append(position)
        self.kept = sum(loop.role is not Role.REDUCED for loop in kernel.loops)
        self.cost = sum(1 + step_cost(step, kernel.steps) for step in kernel.steps)
        is_ordered = schedule.vector is not None and kernel.loops[schedule.vector].role is Role.ORDERED
        self.packs = is_ordered and not schedule.scans
        self.deciding = deciding_truth(kernel.steps, kernel.writes)
        self.is_microkernel = is_microkernel(kernel, schedule.vector)
        self.pairwise_depth, self.trips_per_push = self.pairwise_loop()

    def pairwise_loop(self) -> tuple[int, int]:
        """The depth of the loop between whose trips sums are pushed, and how many trips they wait for."""
        depth = len(self.schedule.order) - 1
        if not self.is_microkernel:
            return depth, _TRIPS_PER_PUSH
        trips = _TERMS_PER_PUSH
        while depth > self.kept and isinstance(size := self.kernel.loops[depth].size, int) and 0 < size <= trips:
            depth, trips = depth - 1, trips // size
        return depth, trips

    def write(self) -> None:
        kernel = self.kernel
        forms = [load.stream.offset for load in kernel.loads] + [
            s.form for s in kernel.steps if isinstance(s, Position)
        ]
        forms += [write.target.offset for write in kernel.writes]
        point = Point(Memory(self.one), {}, {form.strides: 0 for form in forms})
        sizes = [self.number(loop.size) for loop in kernel.loops[: self.kept]]
        if any(isinstance(size, int) and size <= 0 for size in sizes):
            return
        tests = [size > 0 for size in sizes if isinstance(size, Register)]
        if not tests:
            self.inside(0, point)
            return
        for test in tests[1:]:
            tests[0] &= test
        with self.c.when(tests[0], likely=True):
            self.inside(0, point)

    def inside(self, depth: int, point: Point) -> None:
        """The code within the first `depth` loops."""
        if depth == self.kept and searches_position(self.kernel, self.schedule.vector):
            self.find_position(point)
            return
        if depth == self.kept and any(write.combine for write in self.kernel.writes):
            point = self.start_reductions(point)
        self.evaluate(self.by_depth[depth], point)
        if depth == len(self.schedule.order):
            for position, write in enumerate(self.kernel.writes):
                self.perform(write, point.totals.get(position), point)
        elif self.running is not None and depth + 1 == len(self.schedule.order):
            self.scan(self.running, point)
        else:
            self.loop(depth, point)
        if depth == self.kept:
            for position, total in point.totals.items():
                self.finish_reduction(self.kernel.writes[position], total, point)

    def start_reductions(self, point: Point) -> Point:
        kernel, schedule = self.kernel, self.schedule
        lanes, counts = point.lanes, [point.lanes.count]
        if schedule.vector is not None and kernel.loops[schedule.vector].role is Role.REDUCED:
            lanes, counts = self.one.with_count(schedule.lanes), schedule.counts
        totals = {
            n: self.sequential_total(write, point) if write.is_sequential else self.accumulator(write, lanes, counts)
            for n, write in enumerate(kernel.writes)
            if write.combine
        }
        is_pairwise = any(total.is_pairwise for total in totals.values())
        return replace(point, totals=totals, trips=self.c.variable(0) if is_pairwise else None)

    def sequential_total(self, write: KernelWrite, point: Point) -> Accumulator:
        assert write.combine is not None
        dtype, stride = self.kernel.steps[write.value].dtype, self.vector_stride(write.target.offset, point)
        start = point.memory.load(self.address(write.target, dtype, point), dtype, stride)
        return SequentialTotal(point.lanes, start, write.combine)

    def accumulator(self, write: KernelWrite, lanes: Lanes, counts: Sequence[int]) -> Accumulator:
        kernel, vector = self.kernel, self.schedule.vector
        dtype = kernel.steps[write.value].dtype
        assert write.combine is not None
        if tallied_step(kernel, write, vector) is not None:
            return Tally(lanes)
        is_across_lanes = vector is not None and kernel.loops[vector].role is Role.REDUCED
        if write.factor is not None:
            return DotProduct(lanes, counts, dtype, kernel.has_long_reduction, is_across_lanes)
        is_long = kernel.has_long_reduction and is_across_lanes
        if is_long and write.combine in (np.maximum, np.minimum) and dtype.char in "fd" and not ZEROS_ARE_ORDERED:
            return FloatExtremum(lanes, counts, write.combine, dtype)
        return Accumulator(lanes, counts, write.combine, dtype, kernel.has_long_reduction)

    def finish_reduction(self, write: KernelWrite, total: Accumulator, point: Point) -> None:
        value, stride = total.result(point.lanes.count), self.vector_stride(write.target.offset, point)
        address, resumes = self.address(write.target, value.dtype, point), self.number(write.resumes)
        if isinstance(resumes, Register):
            slot = self.c.stack(value.raw.type)
            slot.store(value.raw)
            with self.c.when(resumes.ne(0)):
                slot.store(total.combined([point.memory.load(address, value.dtype, stride)], [value])[0].raw)
            value = point.lanes.wrap(slot.load(value.raw.type), value.dtype)
        point.memory.store(value, address, stride)

    def find_position(self, point: Point) -> None:
        (write,), loop, schedule = self.kernel.writes, self.kept, self.schedule
        self.evaluate(self.by_depth[loop], point)

        def walk(start: Int, stop: Int, visit: Visit) -> None:
            def body(index: Int, memory: Memory) -> None:
                inner = replace(self.moved(point, loop, index), memory=memory)
                self.evaluate((n for n in self.by_depth[loop + 1] if n not in write.args), inner)
                visit(index, self.operand(write.value, inner))

            self.in_vectors(start, stop, body)

        search = PositionSearch(
            self.one.with_count(schedule.lanes), schedule.counts, write.combine is Extreme.ARGMAX, walk
        )
        position = search.find(self.number(self.kernel.loops[loop].size), self.kernel.steps[write.value].dtype)
        point.memory.store(position, self.address(write.target, position.dtype, point), 0)

    def moved(self, point: Point, loop: int, index: Int) -> Point:
        offsets = {
            strides: offset if strides[loop] == 0 else index * self.number(strides[loop]) + offset
            for strides, offset in point.offsets.items()
        }
        return replace(point, values=dict(point.values), offsets=offsets)

    def scan(self, running: int, point: Point) -> None:
        """The innermost loop, with the total in a register: reading it back takes longer than adding to it."""
        load, last = self.kernel.steps[running], len(self.kernel.loops) - 1
        assert isinstance(load, Load)
        first = self.read(load, point)
        total = self.c.stack(first.raw.type)
        total.store(first.raw)

        def body(index: Int, memory: Memory) -> None:
            inner = replace(self.moved(point, last, index), memory=memory)
            inner.values[running] = self.one.wrap(total.load(first.raw.type), first.dtype)
            self.inside(last + 1, inner)
            total.store(memory.lanes.extract(inner.values[self.kernel.writes[0].value], memory.lanes.count - 1).raw)

        size = self.number(self.kernel.loops[last].size)
        if self.schedule.scans:
            self.in_vectors(0, size, body)
        else:
            with self.c.range(0, size) as index:
                body(index, point.memory)

    def loop(self, depth: int, point: Point) -> None:
        loop = self.schedule.order[depth]
        size, c = self.number(self.kernel.loops[loop].size), self.c

        def body(index: Int, memory: Memory) -> None:
            inner = replace(self.moved(point, loop, index), memory=memory)
            for stream, dtype in distant_streams(self.kernel, loop) if is_last and is_vector else ():
                memory.prefetch(self.address(stream, dtype, inner), dtype, STREAM_AHEAD_BYTES)
            self.inside(depth + 1, inner)

        is_last, is_vector = depth + 1 == len(self.schedule.order), loop == self.schedule.vector
        read = stored_mask(self.kernel, loop) if is_last and point.lanes.count == 1 else None
        mask = StoredMask(self.one, self.address(read.stream, read.dtype, point)) if read else None

        def run(start: Int, stop: Int) -> None:
            if is_vector:
                self.in_vectors(start, stop, body, None if self.packs else mask)
            elif self.is_microkernel and depth <= self.pairwise_depth and depth < len(self.schedule.order) - 1:
                with c.range(start, stop) as index:  # Unrolled, it would repeat all the code of the totals.
                    body(index, point.memory)
            else:
                self.repeat(start, stop, 1, lambda index: body(index, point.memory))

        width = self.schedule.wide if is_vector else 1
        if point.trips is not None and depth == self.pairwise_depth:
            self.sum_pairwise(size, width, point, run)
        elif not is_last:
            run(0, size)
        elif self.deciding is not None and self.kernel.loops[loop].role is Role.REDUCED:
            self.search(size, width, point, run)
        elif mask and (self.packs or not is_vector):
            mask.each_point(size, lambda index: body(index, point.memory), run if self.packs else None)
        elif is_vector and (library_call := self.as_library_call(loop, point)):
            nbytes = size * self.kernel.steps[self.kernel.writes[0].value].dtype.itemsize
            c.choose((nbytes >= LONG_COPY_BYTES, lambda: library_call(nbytes)), (True, lambda: run(0, size)))
        else:
            run(0, size)

    def sum_pairwise(self, size: Int, width: int, point: Point, run: Callable[[Int, Int], None]) -> None:
        """Run a chunk at a time, and push the sums between chunks."""
        c, most = self.c, width * self.trips_per_push
        is_one_chunk = isinstance(size, int) and size <= most

        def chunk(start: Int) -> None:
            assert point.trips is not None
            with c.when(point.trips.get() >= most, likely=False):
                for total in point.totals.values():
                    if total.is_pairwise:
                        total.push()
                point.trips.set(0)
            length = size if is_one_chunk else c.min(size - start, most)
            point.trips.set(point.trips.get() + length)
            run(start, start + length)

        if is_one_chunk:
            chunk(0)
        else:
            with c.range(0, size, most) as start:
                chunk(start)

    def as_library_call(self, loop: int, point: Point) -> Callable[[Int], None] | None:
        """The loop as a `memmove` or `memset` of so many bytes. Those need not read the lines that they overwrite."""
        step, write = copied_step(self.kernel), self.kernel.writes[0]
        if step is None or write.target.offset.strides[loop] != 1 or any(loop in self.used[n] for n in write.args):
            return None
        target = self.address(write.target, step.dtype, point, [point.values[arg] for arg in write.args])
        if loop not in self.used[write.value]:
            return partial(fill_bytes, target, point.values[write.value]) if step.dtype.itemsize == 1 else None
        assert isinstance(step, Load)
        if step.stream.offset.strides[loop] != 1 or any(loop in self.used[arg] for arg in step.args):
            return None
        source = self.address(step.stream, step.dtype, point, [point.values[arg] for arg in step.args])
        return partial(copy_bytes, target, source)

    def search(self, size: Int, width: int, point: Point, run: Callable[[Int, Int], None]) -> None:
        """Stop once some lane has seen the truth that decides, or each has where each has a result of its own."""
        lanes = self.one.with_count(max(width, point.lanes.count))

        def is_decided() -> Register:
            found = point.totals[0].get(lanes.count)[0]
            return (lanes.any if width > 1 else lanes.all)(found if self.deciding else ~found)

        if isinstance(size, int) and size <= max(width * _UNROLLED_TRIPS, TRIPS_PER_STRETCH):
            run(0, size)
        else:
            run_until_decided(self.c, size, width, is_decided, run)

    def repeat(self, start: Int, stop: Int, step: int, body: Callable[[Int], None]) -> None:
        if isinstance(start, int) and isinstance(stop, int):
            indices, cost = range(start, stop, step), self.cost
            if len(indices) <= 1 or (len(indices) <= _UNROLLED_TRIPS and cost * len(indices) <= _UNROLLED_COST):
                self.cost = cost * len(indices)
                for index in indices:
                    body(index)
                self.cost = cost
                return
        with self.c.range(start, stop, step) as variable:
            body(variable)

    def in_vectors(
        self, start: Int, stop: Int, body: Callable[[Int, Memory], None], mask: StoredMask | None = None
    ) -> None:
        schedule, lanes = self.schedule, self.one.with_count(self.schedule.lanes)
        size = self.kernel.loops[schedule.vector or 0].size
        wide = Memory(self.one.with_count(schedule.wide))
        is_even = isinstance(size, int) and size % schedule.wide == 0
        middle = stop if is_even else stop & -schedule.wide
        if mask:
            mask.each_vector(start, middle, schedule.wide, lambda index: body(index, wide))
        else:
            self.repeat(start, middle, schedule.wide, lambda index: body(index, wide))
        if is_even:
            return

        def partly(index: Int) -> None:
            left = stop - index
            if (isinstance(left, int) and left >= lanes.count) or (isinstance(size, int) and size % lanes.count == 0):
                body(index, Memory(lanes))
                return
            body(index, Memory.first(lanes, left if isinstance(left, int) else self.c.min(left, lanes.count)))

        if schedule.ends_singly:
            self.repeat(middle, stop, 1, lambda index: body(index, Memory(self.one)))
        elif schedule.wide == lanes.count and isinstance(middle, Register):
            with self.c.when(middle < stop):
                partly(middle)
        else:
            self.repeat(middle, stop, lanes.count, partly)

    def perform(self, write: KernelWrite, total: Accumulator | None, point: Point) -> None:
        mask = None if write.mask is None else self.operand(write.mask, point)
        if mask is not None and write.value in self.guarded:
            with self.c.when(point.lanes.any(mask)):
                guarded = replace(point, values=dict(point.values))
                self.evaluate(self.guarded_inputs(write.value), guarded, Flags.GUARDED)
                self.deliver(write, total, guarded, mask if point.lanes.count > 1 else None)
        else:
            self.deliver(write, total, point, mask)

    def guarded_inputs(self, last: int) -> list[int]:
        return [position for position in needed_steps(self.kernel.steps, [last]) if position in self.guarded]

    def deliver(self, write: KernelWrite, total: Accumulator | None, point: Point, mask: Vec | None) -> None:
        tallied = tallied_step(self.kernel, write, self.schedule.vector)
        value, memory = self.operand(write.value if tallied is None else tallied, point), point.memory
        if total is None:
            address = self.address(write.target, value.dtype, point, [point.values[arg] for arg in write.args])
            if mask is not None and self.packs and memory.lanes.count > 1:
                memory.store_chosen(value, address, mask)
            else:
                memory.store(value, address, self.vector_stride(write.target.offset, point), mask)
            return
        if memory.mask is not None and self.kernel.loops[self.schedule.vector or 0].role is Role.REDUCED:
            mask = memory.mask if mask is None else mask & memory.mask
        others = write.args if write.factor is None else (write.factor,)
        total.add([value, *(self.operand(other, point) for other in others)], mask)
