"""Emits a kernel's loops. Each step is computed in the outermost loop that it can be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sot.backends.native.kernels.memory import Memory, hidden
from sot.backends.native.kernels.reductions import Accumulator, FloatExtremum, Tally
from sot.backends.native.kernels.schedule import (
    MASK_WORD,
    is_rotation,
    loops_used,
    plan,
    running_total,
    stored_mask,
    tallied_step,
    walks_down_columns,
)
from sot.backends.native.lanes import Flags, Lanes, settled
from sot.backends.native.support.code import Code, Expr, Operand, Variable
from sot.backends.native.support.emit import I1, I64
from sot.ir.types import DType
from sot.ops import bodies
from sot.ops.bodies import Value
from sot.ops.bodies.comparisons import ZEROS_ARE_ORDERED
from sot.passes.kernels import Access, Affine, Kernel, Number, Parameter
from sot.passes.nests import Role, Step, Write, deciding_truth, step_cost

_UNROLLED_TRIPS, _UNROLLED_COST = 4, 256
_TRIPS_PER_PUSH = 32
_TRIPS_PER_TEST = 16
_FEW_CHOSEN = 8  # In a word of the mask.


@dataclass(frozen=True)
class _Point:
    """What is known inside some of the loops. `offsets` has the sum so far for each tuple of strides."""

    memory: Memory
    values: dict[int, Value]
    offsets: dict[tuple[Number, ...], Operand]
    totals: dict[int, Accumulator] = field(default_factory=dict)
    trips: Variable | None = None  # Since the pairwise sums were last pushed.

    @property
    def lanes(self) -> Lanes:
        return self.memory.lanes


class KernelWriter:
    """Writes the kernel at the builder's position. An argument is a pointer or a scalar in a register."""

    def __init__(self, lanes: Lanes, kernel: Kernel, arguments: Sequence[Any]) -> None:
        self.c, self.one, self.kernel, self.arguments = Code(lanes.builder), lanes, kernel, arguments
        self.schedule = schedule = plan(kernel)
        self.used = loops_used(kernel)
        depths = {loop: depth + 1 for depth, loop in enumerate(schedule.order)}
        self.is_guarded: list[bool] = []
        self.by_depth: list[list[int]] = [[] for _ in range(len(depths) + 1)]
        for position, step in enumerate(kernel.steps):
            self.is_guarded.append(step.op == "chosen" or any(self.is_guarded[arg] for arg in step.args))
            if not self.is_guarded[-1]:
                self.by_depth[max((depths[loop] for loop in self.used[position]), default=0)].append(position)
        self.kept = sum(loop.role is not Role.REDUCED for loop in kernel.loops)
        self.cost = sum(1 + step_cost(step, kernel.steps) for step in kernel.steps)
        self.packs = schedule.vector is not None and kernel.loops[schedule.vector].role is Role.ORDERED
        self.cursors = {n: self.c.variable(0) for n, step in enumerate(kernel.steps) if step.op == "cursor"}
        self.deciding = deciding_truth(kernel.steps, kernel.writes)
        self.running = running_total(kernel, schedule)

    def write(self) -> None:
        kernel = self.kernel
        forms = [s.detail.offset if s.op == "read" else s.detail for s in kernel.steps if s.op in ("read", "index")]
        forms += [write.target.offset for write in kernel.writes]
        point = _Point(Memory(self.one), {}, {form.strides: 0 for form in forms})
        sizes = [self.number(loop.size) for loop in kernel.loops[: self.kept]]
        if any(isinstance(size, int) and size <= 0 for size in sizes):
            return
        tests = [size > 0 for size in sizes if isinstance(size, Expr)]
        if not tests:
            self.inside(0, point)
            return
        for test in tests[1:]:
            tests[0] &= test
        with self.c.when(tests[0], likely=True):
            self.inside(0, point)

    def number(self, number: Number) -> Operand:
        return number if isinstance(number, int) else self.c.operand(self.arguments[number.position])

    def inside(self, depth: int, point: _Point) -> None:
        """The code within the first `depth` loops."""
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

    def start_reductions(self, point: _Point) -> _Point:
        kernel, schedule = self.kernel, self.schedule
        lanes, counts = point.lanes, [point.lanes.count]
        if schedule.vector is not None and kernel.loops[schedule.vector].role is Role.REDUCED:
            lanes, counts = self.one.with_count(schedule.lanes), list({schedule.lanes: 0, schedule.wide: 0})
        totals = {n: self.accumulator(write, lanes, counts) for n, write in enumerate(kernel.writes) if write.combine}
        is_pairwise = any(total.is_pairwise for total in totals.values())
        return replace(point, totals=totals, trips=self.c.variable(0) if is_pairwise else None)

    def accumulator(self, write: Write, lanes: Lanes, counts: Sequence[int]) -> Accumulator:
        kernel, vector = self.kernel, self.schedule.vector
        dtype = kernel.steps[write.value].dtype
        if tallied_step(kernel, write, vector) is not None:
            return Tally(lanes)
        is_long = kernel.has_long_reduction and vector is not None and kernel.loops[vector].role is Role.REDUCED
        if is_long and write.combine in (np.maximum, np.minimum) and dtype.char in "fd" and not ZEROS_ARE_ORDERED:
            return FloatExtremum(lanes, counts, write.combine, dtype)
        return Accumulator(lanes, counts, write.combine, dtype, kernel.has_long_reduction)

    def finish_reduction(self, write: Write, total: Accumulator, point: _Point) -> None:
        value, stride = total.result(point.lanes.count), self.vector_stride(write.target.offset, point)
        address, resumes = self.address(write.target, value.dtype, point), self.number(write.resumes)
        if isinstance(resumes, Expr):
            slot = self.c.stack(value.raw.type)
            slot.store(value.raw)
            with self.c.when(resumes.ne(0)):
                slot.store(total.combined([point.memory.load(address, value.dtype, stride)], [value])[0].raw)
            value = point.lanes.wrap(self.c.b.load(slot, typ=value.raw.type), value.dtype)
        point.memory.store(value, address, stride)

    def moved(self, point: _Point, loop: int, index: Operand) -> _Point:
        offsets = {
            strides: offset if strides[loop] == 0 else index * self.number(strides[loop]) + offset
            for strides, offset in point.offsets.items()
        }
        return replace(point, values=dict(point.values), offsets=offsets)

    def scan(self, running: int, point: _Point) -> None:
        """The innermost loop, with the total in a register: reading it back takes longer than adding to it."""
        first, last = self.read(self.kernel.steps[running], point), len(self.kernel.loops) - 1
        total = self.c.stack(first.raw.type)
        total.store(first.raw)
        with self.c.range(0, self.number(self.kernel.loops[last].size)) as index:
            inner = self.moved(point, last, index)
            inner.values[running] = self.one.wrap(self.c.b.load(total, typ=first.raw.type), first.dtype)
            self.inside(last + 1, inner)
            total.store(inner.values[self.kernel.writes[0].value].raw)

    def loop(self, depth: int, point: _Point) -> None:
        loop = self.schedule.order[depth]
        size, c = self.number(self.kernel.loops[loop].size), self.c

        def body(index: Operand, memory: Memory) -> None:
            self.inside(depth + 1, replace(self.moved(point, loop, index), memory=memory))

        def run(start: Operand, stop: Operand) -> None:
            if loop == self.schedule.vector:
                self.in_vectors(start, stop, body)
            else:
                self.repeat(start, stop, 1, lambda index: body(index, point.memory))

        if loop == self.schedule.vector and self.kernel.loops[loop].role is Role.REDUCED and self.is_long_search(size):
            self.search(size, point.totals[0], run)
            return
        is_last = loop == depth == len(self.kernel.loops) - 1 and point.lanes.count == 1
        if is_last and (mask := stored_mask(self.kernel)):
            self.select(size, mask, point, run, body)
            return
        if point.trips is None or depth + 1 < len(self.schedule.order):
            run(0, size)
            return
        width = self.schedule.wide if loop == self.schedule.vector else 1
        is_one_chunk = isinstance(size, int) and size <= width * _TRIPS_PER_PUSH

        def chunk(start: Operand) -> None:
            assert point.trips is not None
            with c.when(point.trips.get() >= width * _TRIPS_PER_PUSH, likely=False):
                for total in point.totals.values():
                    if total.is_pairwise:
                        total.push()
                point.trips.set(0)
            length = size if is_one_chunk else c.min(size - start, width * _TRIPS_PER_PUSH)
            point.trips.set(point.trips.get() + length)
            run(start, start + length)

        if is_one_chunk:
            chunk(0)
        else:
            with c.range(0, size, width * _TRIPS_PER_PUSH) as start:
                chunk(start)

    def is_long_search(self, size: Operand) -> bool:
        is_long = not isinstance(size, int) or size > self.schedule.wide * _TRIPS_PER_TEST
        return is_long and self.deciding is not None

    def search(self, size: Operand, total: Accumulator, run: Callable[[Operand, Operand], None]) -> None:
        """Run a stretch at a time, until some lane has seen the truth that decides."""
        c, length, cursor = self.c, self.schedule.wide * _TRIPS_PER_TEST, self.c.variable(0)
        with c.loop() as searching:
            start, found = cursor.get(), total.get(self.schedule.wide)[0]
            is_decided = c.wrap(self.one.with_count(self.schedule.wide).any(found if self.deciding else ~found))
            searching.leave_if((start >= size) | is_decided)
            run(start, c.min(start + length, size))
            cursor.set(start + length)

    def select(
        self,
        size: Operand,
        mask: Step,
        point: _Point,
        run: Callable[[Operand, Operand], None],
        body: Callable[[Operand, Memory], None],
    ) -> None:
        """Read the mask a word at a time, and visit only its true points, unless vectors can take many of them."""
        c, whole = self.c, size & -MASK_WORD
        first = self.address(mask.detail, mask.dtype, point)
        with c.range(0, whole, MASK_WORD) as start:
            truths = Memory(self.one.with_count(MASK_WORD)).load(first + start, mask.dtype, 1)
            left = c.variable(c.wrap(c.b.bitcast(truths.raw, I64)))
            if self.packs:
                with c.when(c.wrap(c.b.ctpop(left.get())) > _FEW_CHOSEN):
                    run(start, start + MASK_WORD)
                    left.set(0)
            with c.loop() as visiting:
                bits = left.get()
                visiting.leave_if(bits.eq(0))
                body(start + c.wrap(c.b.cttz(bits, I1(True))), point.memory)
                left.set(bits & (bits - 1))
        with c.range(whole, size) as index:
            body(index, point.memory)

    def repeat(self, start: Operand, stop: Operand, step: int, body: Callable[[Operand], None]) -> None:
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

    def in_vectors(self, start: Operand, stop: Operand, body: Callable[[Operand, Memory], None]) -> None:
        schedule, lanes = self.schedule, self.one.with_count(self.schedule.lanes)
        size = self.kernel.loops[schedule.vector or 0].size
        wide = Memory(self.one.with_count(schedule.wide))
        if isinstance(size, int) and size % schedule.wide == 0:
            self.repeat(start, stop, schedule.wide, lambda index: body(index, wide))
            return
        middle = stop & -schedule.wide

        def partly(index: Operand) -> None:
            left = stop - index
            if (isinstance(left, int) and left >= lanes.count) or (isinstance(size, int) and size % lanes.count == 0):
                body(index, Memory(lanes))
                return
            body(index, Memory.first(lanes, left if isinstance(left, int) else self.c.min(left, lanes.count)))

        self.repeat(start, middle, schedule.wide, lambda index: body(index, wide))
        if schedule.wide == lanes.count and isinstance(middle, Expr):
            with self.c.when(middle < stop):
                partly(middle)
        else:
            self.repeat(middle, stop, lanes.count, partly)

    def vector_stride(self, form: Affine, point: _Point) -> Operand:
        vector = self.schedule.vector
        return 0 if vector is None or point.lanes.count == 1 else self.number(form.strides[vector])

    def address(self, access: Access, dtype: DType, point: _Point, indices: Sequence[Value] = ()) -> Expr:
        """Of the first lane, leaving out indirect indices that differ from lane to lane."""
        offset = point.offsets[access.offset.strides]
        for index, stride in zip(indices, access.indirect, strict=False):
            if index.lanes.count == 1:
                offset = self.c.wrap(index.raw) * self.number(stride) + offset
        start = self.c.wrap(self.arguments[access.pointer.position])
        return start + offset * dtype.itemsize + self.number(access.offset.start) * dtype.itemsize

    def evaluate(self, positions: Iterable[int], point: _Point, flags: Flags | None = None) -> None:
        for position in positions:
            if position == self.running:
                continue
            memory = point.memory if self.schedule.vector in self.used[position] else Memory(self.one)
            if flags is not None and memory.lanes.flags is not Flags.IGNORED:
                memory = replace(memory, lanes=memory.lanes.with_flags(flags))
            point.values[position] = self.step(position, self.kernel.steps[position], replace(point, memory=memory))

    def operand(self, position: int, point: _Point) -> Value:
        value, lanes = point.values[position], point.lanes
        return replace(value, lanes=lanes) if value.lanes.count == lanes.count else lanes.splat(value)

    def step(self, position: int, step: Step, point: _Point) -> Value:
        lanes, memory = point.lanes, point.memory
        if step.op == "read":
            return self.read(step, point)
        if step.op == "scalar":
            if isinstance(step.detail, Parameter):
                return replace(lanes.wrap(self.arguments[step.detail.position], step.dtype), uniform=True)
            return lanes.constant(step.detail, step.dtype)
        if step.op == "index":
            start = point.offsets[step.detail.strides] + self.number(step.detail.start)
            if lanes.count == 1:
                return lanes.wrap(self.c.wrap(start), step.dtype)
            first = memory.spread(hidden(self.c.b, start) if isinstance(start, int) else start)
            return first + memory.real_lanes() * memory.spread(self.vector_stride(step.detail, point))
        args = [self.operand(arg, point) for arg in step.args]
        if step.op == "apply":
            return settled(bodies.apply(step.detail, args))
        if step.op == "cast":
            return settled(bodies.cast(args[0], step.dtype))
        if step.op == "where":
            return settled(lanes.select(*args))
        if step.op == "wrapped":
            return lanes.select(args[0] < args[1], args[0], args[0] - args[1])
        if step.op == "chosen":
            return memory.first_chosen(*args)
        count = self.cursors[position].get()
        self.cursors[position].set(count + memory.count_chosen(args[0]))
        return self.one.wrap(count, step.dtype)

    def read(self, step: Step, point: _Point) -> Value:
        memory, access, indices = point.memory, step.detail, [point.values[arg] for arg in step.args]
        address, stride = self.address(access, step.dtype, point, indices), self.vector_stride(access.offset, point)
        varying = [(index, each) for index, each in zip(indices, access.indirect, strict=True) if index.lanes.count > 1]
        if not varying:
            value = memory.load(address, step.dtype, stride)
            if walks_down_columns(self.kernel, self.schedule, step):
                memory.prefetch_along_row(address, step.dtype)
            return replace(value, uniform=not indices and not any(access.offset.strides) and bool(self.kernel.loops))

        def gathered() -> Value:
            offsets = memory.real_lanes() * memory.spread(stride)
            for index, each in varying:
                offsets = offsets + index * memory.spread(self.number(each))
            return memory.gather(address, step.dtype, offsets)

        if not is_rotation(self.kernel, step, self.schedule.vector):
            return gathered()
        # Only the vector in which the index wraps round has to be gathered.
        position, size = (self.kernel.steps[step.args[0]].args[n] for n in (0, 1))
        form, length = self.kernel.steps[position].detail, self.c.wrap(point.values[size].raw)
        first = self.c.wrap(point.offsets[form.strides] + self.number(form.start))
        first = self.c.select(first < length, first, first - length)
        wraps = self.one.wrap(
            first + (point.lanes.count if memory.active is None else memory.active) > length, np.bool_
        )
        run = self.number(access.indirect[0])
        start = address + first * run * step.dtype.itemsize
        chosen = self.one.branch(wraps, gathered, lambda: memory.load(start, step.dtype, run + stride))
        return point.lanes.wrap(chosen.raw, step.dtype)

    def perform(self, write: Write, total: Accumulator | None, point: _Point) -> None:
        mask = None if write.mask is None else self.operand(write.mask, point)
        if mask is not None and self.is_guarded[write.value]:
            with self.c.when(self.c.wrap(point.lanes.any(mask))):
                guarded = replace(point, values=dict(point.values))
                self.evaluate(self.guarded_steps(write.value), guarded, Flags.GUARDED)
                self.deliver(write, total, guarded, mask if point.lanes.count > 1 else None)
        else:
            self.deliver(write, total, point, mask)

    def guarded_steps(self, last: int) -> list[int]:
        needed = {last}
        for position in range(last, -1, -1):
            if position in needed:
                needed.update(arg for arg in self.kernel.steps[position].args if self.is_guarded[arg])
        return sorted(needed)

    def deliver(self, write: Write, total: Accumulator | None, point: _Point, mask: Value | None) -> None:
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
        total.add([value, *(self.operand(arg, point) for arg in write.args)], mask)
