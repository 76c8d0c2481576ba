"""The maximum of each window, its place, or the mean, for a vector of neighbouring windows at a time."""

import math

import numpy as np

from sot.backends.native.assembler import I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.lanes import Lanes
from sot.backends.native.products.arithmetic import fold, lanes_of
from sot.backends.native.support.arrays import Images
from sot.backends.native.support.routines import Routines
from sot.backends.native.windows import job
from sot.backends.native.windows.rows import counting, read_row, spread, write_row
from sot.ir.types import DType
from sot.ops import scalar_math
from sot.ops.scalar_math import Vec
from sot.primitives.windows.geometry import Pair, Window

_FEW_LANES = 4


def pool_images(
    c: Code, dtype: DType, axes: tuple[Window, Window], margins: Pair | None, out: Images, source: Images
) -> None:
    """As `Pool` describes."""
    _run(c, Routines(_write_pooling, dtype, _lane_count(dtype, out), *axes, margins), dtype, axes, out, source)


def locate_maxima(c: Code, dtype: DType, axes: tuple[Window, Window], out: Images, source: Images) -> None:
    """As `ArgMaxPool2d` describes."""
    _run(c, Routines(_write_locating, dtype, _lane_count(dtype, out), *axes), dtype, axes, out, source)


def _lane_count(dtype: DType, out: Images) -> int:
    is_narrow = isinstance(out.width, int) and out.width <= _FEW_LANES
    return min(_FEW_LANES, lanes_of(dtype)) if is_narrow else lanes_of(dtype)


def _run(c: Code, routines: Routines, dtype: DType, axes: tuple[Window, Window], out: Images, source: Images) -> None:
    """One task is one channel."""
    cycles = out.height * (out.width // lanes_of(dtype) + 1) * (4 * axes[0].taps * axes[1].taps)
    job.run_tasks(c, routines, job.new_job(c, out, source), out.count * out.channels, cycles)


def _write_pooling(module: Module, dtype: DType, count: int, down: Window, along: Window, margins: Pair | None) -> None:
    with define(module, "tasks", VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        lanes, size = Lanes(c, count), dtype.itemsize
        combine, fill = (np.add, 0) if margins else (np.maximum, -math.inf)
        height, width, out_height, out_width = (
            shared[x] for x in (job.HEIGHT, job.WIDTH, job.OUT_HEIGHT, job.OUT_WIDTH)
        )
        blank = lanes.constant(fill, dtype)

        def pooled(source: Register, top: Register, left: Register, used: Register) -> Vec:
            def over_columns(column: Register, carried: list[Register]) -> list[Register]:
                def over_rows(row: Register, carried: list[Register]) -> list[Register]:
                    readable = c.select((row >= 0) & (row < height), width, 0)
                    value = read_row(c, source + row * width * size, readable, column, along.stride, blank)
                    value = lanes.select(lanes.wrap(used, np.bool_), value, blank) if margins else value
                    return [scalar_math.apply(combine, [lanes.wrap(carried[0], dtype), value]).raw]

                (line,) = fold(c, top, top + down.reach + 1, down.dilation, [blank.raw], over_rows)
                return [scalar_math.apply(combine, [lanes.wrap(carried[0], dtype), lanes.wrap(line, dtype)]).raw]

            (raw,) = fold(c, left, left + along.reach + 1, along.dilation, [blank.raw], over_columns)
            return lanes.wrap(raw, dtype)

        with c.range(begin, end) as channel, c.range(0, out_height) as row:
            source, top = shared[job.SOURCE] + channel * height * width * size, row * down.stride - down.padding
            target = shared[job.OUT] + (channel * out_height + row) * out_width * size
            with c.range(0, out_width, lanes.count) as column:
                left = column * along.stride - along.padding
                used = c.compare("<", counting(lanes, column).raw, spread(lanes, out_width).raw)
                value = pooled(source, top, left, used)  # Spare lanes add only zeros, and so raise no flag.
                if margins:
                    rows = _covered(lanes, spread(lanes, top), down, height, margins[0])
                    columns = _covered(lanes, counting(lanes, left, along.stride), along, width, margins[1])
                    value = scalar_math.apply(np.divide, [value, scalar_math.cast(rows * columns, dtype)])
                write_row(c, value, target, out_width, column)


def _covered(lanes: Lanes, start: Vec, window: Window, size: Register, margin: int) -> Vec:
    """How many taps count towards the mean. It is 1 in a spare lane."""
    stop = scalar_math.apply(np.minimum, [start + window.taps, spread(lanes, size + margin)])
    taps = stop - scalar_math.apply(np.maximum, [start, lanes.constant(-margin, np.int64)])
    return scalar_math.apply(np.maximum, [taps, lanes.constant(1, np.int64)])


def _write_locating(module: Module, dtype: DType, count: int, down: Window, along: Window) -> None:
    with define(module, "tasks", VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        lanes, size = Lanes(c, count), dtype.itemsize
        height, width, out_height, out_width = (
            shared[x] for x in (job.HEIGHT, job.WIDTH, job.OUT_HEIGHT, job.OUT_WIDTH)
        )
        blank = lanes.constant(-math.inf, dtype)

        def located(plane: Register, top: Register, left: Register) -> Vec:
            """It starts at the first tap inside the image. Padding is never larger than that."""

            def over_rows(row: Register, carried: list[Register]) -> list[Register]:
                def over_columns(column: Register, carried: list[Register]) -> list[Register]:
                    best, place = lanes.wrap(carried[0], dtype), lanes.wrap(carried[1], np.int64)
                    value = read_row(c, shared[job.SOURCE] + line * size, width, column, along.stride, blank)
                    wins, here = (value > best) | value.ne(value), counting(lanes, line + column, along.stride)
                    return [lanes.select(wins, value, best).raw, lanes.select(wins, here, place).raw]

                line = plane + row * width
                return fold(c, left, left + along.reach + 1, along.dilation, carried, over_columns)

            first_row = c.select(top < 0, (top + down.reach) % down.dilation, top)
            columns = counting(lanes, left, along.stride)
            if along.padding:
                columns = lanes.select(columns < 0, (columns + along.reach) % along.dilation, columns)
            columns = scalar_math.apply(np.minimum, [columns, spread(lanes, width - 1)])
            first = columns + spread(lanes, plane + c.min(first_row, height - 1) * width)
            bottom = c.min(top + down.reach + 1, height)
            return lanes.wrap(fold(c, first_row, bottom, down.dilation, [blank.raw, first.raw], over_rows)[1], np.int64)

        with c.range(begin, end) as channel, c.range(0, out_height) as row, c.range(0, out_width, count) as column:
            top, left = row * down.stride - down.padding, column * along.stride - along.padding
            target = shared[job.OUT] + (channel * out_height + row) * out_width * 8
            write_row(c, located(channel * height * width, top, left), target, out_width, column)
