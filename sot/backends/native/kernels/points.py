"""Emits a kernel's steps at one point of its loops, or at a vector of points."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from sot.backends.native.assembler import I8, Int, Local, Register
from sot.backends.native.kernels.divisors import FloatDivisor, IntegerDivisor
from sot.backends.native.kernels.memory import (
    ROW_AHEAD_BYTES,
    Memory,
    copy_bytes,
    hidden,
)
from sot.backends.native.kernels.patterns import (
    invariant_divisors,
    loops_used,
    rotated_position,
    running_total,
)
from sot.backends.native.kernels.reductions import (
    Accumulator,
    prefix_totals,
)
from sot.backends.native.kernels.schedule import plan, walks_down_columns
from sot.backends.native.lanes import Flags, Lanes, settled
from sot.ir.types import DType
from sot.loopir.kernels import Affine, Argument, Kernel, Load, Number, Parameter, Position, Stream
from sot.loopir.steps import (
    Apply,
    Chosen,
    Convert,
    Cursor,
    PythonArithmetic,
    Select,
    Step,
    Wrap,
    guarded_steps,
)
from sot.ops import numbers, scalar_math
from sot.ops.scalar_math import Vec

_MANY_LANES = 8


@dataclass(frozen=True)
class Point:
    """What is known inside some of the loops. `offsets` has the sum so far for each tuple of strides."""

    memory: Memory
    values: dict[int, Vec]
    offsets: dict[tuple[Number, ...], Int]
    totals: dict[int, Accumulator] = field(default_factory=dict)
    trips: Local | None = None  # Since the pairwise sums were last pushed.

    @property
    def lanes(self) -> Lanes:
        return self.memory.lanes


class PointWriter:
    """An argument is a pointer or a scalar in a register."""

    def __init__(self, lanes: Lanes, kernel: Kernel, arguments: Sequence[Register]) -> None:
        self.c, self.one, self.kernel, self.arguments = lanes.builder, lanes, kernel, arguments
        self.schedule = schedule = plan(kernel)
        self.used = loops_used(kernel)
        self.guarded = guarded_steps(kernel.steps)
        self.cursors = {n: self.c.variable(0) for n, step in enumerate(kernel.steps) if isinstance(step, Cursor)}
        self.running = running_total(kernel, None if schedule.scans else schedule.vector)
        self.divisions = invariant_divisors(kernel, schedule.order, schedule.vector)
        self.divisors: dict[int, IntegerDivisor | FloatDivisor] = {}

    def number(self, number: Number) -> Int:
        return number if isinstance(number, int) else self.c.operand(self.arguments[number.position])

    def vector_stride(self, form: Affine, point: Point) -> Int:
        vector = self.schedule.vector
        return 0 if vector is None or point.lanes.count == 1 else self.number(form.strides[vector])

    def address(self, access: Stream, dtype: DType, point: Point, indices: Sequence[Vec] = ()) -> Register:
        """Of the first lane, leaving out indirect indices that differ from lane to lane."""
        offset = point.offsets[access.offset.strides]
        for index, stride in zip(indices, access.indirect, strict=False):
            if index.lanes.count == 1:
                offset = index.raw * self.number(stride) + offset
        start = self.c.wrap(self.arguments[access.pointer.position])
        return start + offset * dtype.itemsize + self.number(access.offset.start) * dtype.itemsize

    def evaluate(self, positions: Iterable[int], point: Point, flags: Flags | None = None) -> None:
        for position in positions:
            if position == self.running:
                continue
            memory = point.memory if self.schedule.vector in self.used[position] else Memory(self.one)
            if flags is not None and memory.lanes.flags is not Flags.IGNORED:
                memory = replace(memory, lanes=memory.lanes.with_flags(flags))
            inner = point if memory is point.memory else replace(point, memory=memory)
            point.values[position] = self.step(position, self.kernel.steps[position], inner)
            if position in self.divisions.values():
                make = FloatDivisor if point.values[position].dtype.kind == "f" else IntegerDivisor
                self.divisors[position] = make(self.one, point.values[position])

    def operand(self, position: int, point: Point) -> Vec:
        value, lanes = point.values[position], point.lanes
        return value.under(lanes) if value.lanes.count == lanes.count else lanes.splat(value)

    def step(self, position: int, step: Step, point: Point) -> Vec:
        lanes, memory = point.lanes, point.memory
        if isinstance(step, Load):
            return self.read(step, point)
        if isinstance(step, Argument):
            if isinstance(step.value, Parameter):
                return replace(lanes.wrap(self.arguments[step.value.position], step.dtype), uniform=True)
            return lanes.constant(cast(complex, step.value), step.dtype)
        if isinstance(step, Position):
            start = point.offsets[step.form.strides] + self.number(step.form.start)
            if lanes.count == 1:
                return lanes.wrap(self.c.wrap(start), step.dtype)
            first = memory.spread(hidden(self.c, start) if isinstance(start, int) else start)
            return first + memory.real_lanes() * memory.spread(self.vector_stride(step.form, point))
        args = [self.operand(arg, point) for arg in step.args]
        if isinstance(step, Apply):
            if position in self.divisions:
                return self.divisors[self.divisions[position]].apply(step.ufunc, lanes, args[0])
            if self.schedule.scans and position == self.kernel.writes[0].value:
                args[1] = prefix_totals(lanes, step.ufunc, args[1])
            return settled(scalar_math.apply(step.ufunc, args))
        if isinstance(step, PythonArithmetic):
            return settled(numbers.apply(step.function, args)[0])
        if isinstance(step, Convert):
            return settled(scalar_math.cast(args[0], step.dtype))
        if isinstance(step, Select):
            return settled(lanes.select(*args))
        if isinstance(step, Wrap):
            return lanes.select(args[0] < args[1], args[0], args[0] - args[1])
        if isinstance(step, Chosen):
            return memory.first_chosen(*args)
        count = self.cursors[position].get()
        self.cursors[position].set(count + memory.count_chosen(args[0]))
        return self.one.wrap(count, step.dtype)

    def read(self, step: Load, point: Point) -> Vec:
        memory, access, indices = point.memory, step.stream, [point.values[arg] for arg in step.args]
        address, stride = self.address(access, step.dtype, point, indices), self.vector_stride(access.offset, point)
        varying = [(index, each) for index, each in zip(indices, access.indirect, strict=True) if index.lanes.count > 1]
        if not varying:
            value = memory.load(address, step.dtype, stride)
            if walks_down_columns(self.kernel, self.schedule, step):
                memory.prefetch(address, step.dtype, ROW_AHEAD_BYTES)
            return replace(value, uniform=not indices and not any(access.offset.strides) and bool(self.kernel.loops))

        def gathered() -> Vec:
            offsets = memory.real_lanes() * memory.spread(stride)
            for index, each in varying:
                offsets = offsets + index * memory.spread(self.number(each))
            return memory.gather(address, step.dtype, offsets)

        if not (position := rotated_position(self.kernel, step, self.schedule.vector)):
            return gathered()
        # Only the vector in which the index wraps round has to be pieced together.
        form, length = position.form, point.values[self.kernel.steps[step.args[0]].args[1]].raw
        first = self.c.wrap(point.offsets[form.strides] + self.number(form.start))
        first = self.c.select(first < length, first, first - length)
        wraps = self.one.wrap(
            first + (point.lanes.count if memory.active is None else memory.active) > length, np.bool_
        )
        run = self.number(access.indirect[0])
        start = address + first * run * step.dtype.itemsize
        count, size = point.lanes.count, step.dtype.itemsize

        def from_both_ends() -> Vec:
            room = self.c.stack(I8, 2 * count * size)
            copy_bytes(room, address + (length - count) * size, count * size)
            copy_bytes(room + count * size, address, count * size)
            return memory.load(room + (first - length + count) * size, step.dtype, 1)

        def pieced() -> Vec:
            is_contiguous = isinstance(run, int) and isinstance(stride, int) and (run, stride) == (1, 0)
            if count < _MANY_LANES or not is_contiguous:
                return gathered()
            return self.one.branch(self.one.wrap(length < count, np.bool_), gathered, from_both_ends)

        chosen = self.one.branch(wraps, pieced, lambda: memory.load(start, step.dtype, run + stride))
        return point.lanes.wrap(chosen.raw, step.dtype)
