"""Runs a kernel a tile at a time where some of its arrays lie across the others, as in `a + c.T`.

Those are transposed into or out of small buffers, so that the kernel proper sees only contiguous rows.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sot.backends.native.assembler import I8, Int, Register, vector
from sot.backends.native.kernels.loops import KernelWriter
from sot.backends.native.kernels.memory import CACHE_LINE
from sot.backends.native.kernels.patterns import copied_step
from sot.backends.native.kernels.transposing import transpose
from sot.backends.native.lanes import Lanes
from sot.ir.types import DType
from sot.loopir.costs import TILE_SIDE, is_tileable
from sot.loopir.kernels import (
    Affine,
    Kernel,
    KernelLoop,
    Load,
    Number,
    Parameter,
    Position,
    Stream,
)
from sot.loopir.nests import Role

_ROW_BYTES = 256
_MOST_BUFFERS = 4


class Tiling(NamedTuple):
    """Along loop `across`, the `staged` elements are contiguous. Along the last loop they are far apart."""

    across: int
    staged: dict[Stream, DType]


def find_tiling(kernel: Kernel) -> Tiling | None:
    if any(loop.role is not Role.FREE for loop in kernel.loops):
        return None
    reads = {load.stream: load.dtype for load in kernel.loads if not load.args}
    pointers = [write.target.pointer for write in kernel.writes]
    # What is copied out of a buffer has to be all of the tile, and the only thing written there.
    writes = {
        write.target: kernel.steps[write.value].dtype
        for write in kernel.writes
        if write.mask is None and pointers.count(write.target.pointer) == 1
    }
    for write in kernel.writes:
        if write.args or 0 in write.target.offset.strides:
            return None
        if write.target not in writes:
            reads.pop(write.target, None)
    for across in range(len(kernel.loops) - 1):
        sizes = kernel.loops[across].likely, kernel.loops[-1].likely
        staged = {access: dtype for access, dtype in (reads | writes).items() if _lies_across(access, across, sizes)}
        if 0 < len(staged) <= _MOST_BUFFERS:
            return Tiling(across, staged)
    return None


def _lies_across(access: Stream, across: int, sizes: tuple[int, int]) -> bool:
    strides = access.offset.strides
    return strides[across] == 1 and is_tileable(*sizes, strides[-1])


class TiledWriter:
    def __init__(self, lanes: Lanes, kernel: Kernel, tiling: Tiling, arguments: Sequence[Register]) -> None:
        self.c, self.lanes, self.kernel, self.tiling = lanes.builder, lanes, kernel, tiling
        self.given, self.arguments, self.parameters = arguments, list(arguments), list(kernel.parameters)
        self.width = min(_ROW_BYTES // max(dtype.itemsize for dtype in tiling.staged.values()), 2 * TILE_SIDE)
        self.corner: list[Register] = []
        self.buffers = {access: self.buffer(dtype) for access, dtype in tiling.staged.items()}

    def buffer(self, dtype: DType) -> Register:
        return self.c.stack(vector(I8, 64), TILE_SIDE * self.width * dtype.itemsize // 64)

    def number(self, number: Number) -> Int:
        return number if isinstance(number, int) else self.c.operand(self.given[number.position])

    def parameter(self, dtype: DType | None, argument: Int) -> Parameter:
        self.parameters.append(dtype)
        self.arguments.append(self.c.wrap(argument))
        return Parameter(len(self.parameters) - 1)

    def write(self) -> None:
        c, across, last = self.c, self.tiling.across, len(self.kernel.loops) - 1
        sizes = [self.number(loop.size) for loop in self.kernel.loops]
        with contextlib.ExitStack() as loops:
            for loop, size in enumerate(sizes):
                step = {across: TILE_SIDE, last: self.width}.get(loop, 1)
                self.corner.append(loops.enter_context(c.range(0, size, step)))
            rows = c.min(sizes[across] - self.corner[across], TILE_SIDE)
            columns = c.min(sizes[last] - self.corner[last], self.width)
            self.tile(rows, columns)

    def tile(self, rows: Register, columns: Register) -> None:
        c, target, copied = self.c, self.kernel.writes[0].target, copied_step(self.kernel)
        if isinstance(copied, Load) and list(self.buffers) == [copied.stream] and target.offset.strides[-1] == 1:
            itemsize, _, far = self.places(copied.stream)  # A plain copy needs no buffer.
            pitch = self.number(target.offset.strides[self.tiling.across]) * itemsize
            transpose(c, itemsize, self.address(target, itemsize), pitch, *far, columns, rows)
            return
        read = {load.stream for load in self.kernel.loads}
        for access in filter(read.__contains__, self.buffers):
            itemsize, near, far = self.places(access)
            transpose(c, itemsize, *near, *far, columns, rows)
        self.prefetch_next_targets(rows)
        KernelWriter(self.lanes, self.one_tile(rows, columns), self.arguments).write()
        for access in (write.target for write in self.kernel.writes if write.target in self.buffers):
            itemsize, near, far = self.places(access)
            transpose(c, itemsize, *far, *near, rows, columns)

    def prefetch_next_targets(self, rows: Register) -> None:
        for write in self.kernel.writes:
            strides, itemsize = write.target.offset.strides, self.kernel.steps[write.value].dtype.itemsize
            if strides[-1] == 1:
                first, length = self.address(write.target, itemsize), self.width * itemsize
                with self.c.range(0, rows) as row:
                    for line in range(length, 2 * length, CACHE_LINE):
                        (first + row * self.number(strides[self.tiling.across]) * itemsize + line).prefetch()

    def places(self, access: Stream) -> tuple[int, tuple[Register, Int], tuple[Register, Int]]:
        """The item's size, and the start and the bytes between rows of its buffer and of its tile."""
        itemsize = self.tiling.staged[access].itemsize
        far = self.address(access, itemsize), self.number(access.offset.strides[-1]) * itemsize
        return itemsize, (self.buffers[access], self.width * itemsize), far

    def at_corner(self, form: Affine) -> Int:
        total = self.number(form.start)
        for index, stride in zip(self.corner, form.strides, strict=True):
            total = index * self.number(stride) + total
        return total

    def address(self, access: Stream, itemsize: int) -> Register:
        return self.c.wrap(self.given[access.pointer.position]) + self.at_corner(access.offset) * itemsize

    def within_tile(self, form: Affine, start: Number) -> Affine:
        return Affine(start, (form.strides[self.tiling.across], form.strides[-1]))

    def moved(self, access: Stream, dtype: DType) -> Stream:
        if access in self.buffers:
            return Stream(self.parameter(None, self.buffers[access]), Affine(0, (self.width, 1)), (), False)
        pointer = self.parameter(None, self.address(access, dtype.itemsize))
        return access._replace(pointer=pointer, offset=self.within_tile(access.offset, 0))

    def one_tile(self, rows: Register, columns: Register) -> Kernel:
        kernel, steps, index_type = self.kernel, [], np.dtype(np.int64)
        for step in kernel.steps:
            if isinstance(step, Load):
                step = replace(step, stream=self.moved(step.stream, step.dtype))
            elif isinstance(step, Position):
                step = replace(
                    step, form=self.within_tile(step.form, self.parameter(index_type, self.at_corner(step.form)))
                )
            steps.append(step)
        writes = tuple(w._replace(target=self.moved(w.target, steps[w.value].dtype)) for w in kernel.writes)
        sizes = (rows, TILE_SIDE), (columns, self.width)
        loops = tuple(KernelLoop(self.parameter(index_type, size), Role.FREE, likely) for size, likely in sizes)
        return kernel._replace(parameters=tuple(self.parameters), loops=loops, steps=tuple(steps), writes=writes)
