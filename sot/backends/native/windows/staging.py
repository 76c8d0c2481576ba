"""Copies each channel into the layout that `Staging` describes."""

from sot.backends.native.assembler import I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.lanes import Lanes
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.windows import job
from sot.backends.native.windows.rows import read_row
from sot.ir.types import DType
from sot.primitives.windows.lowered import STAGING_SLACK, Staging


def write_staging(module: Module, dtype: DType, staging: Staging) -> None:
    """One task is one channel. `offsets(job)` notes where each tap of a filter finds its run, in bytes."""
    down, along, size = staging.down, staging.along, dtype.itemsize
    with define(module, "tasks", VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        lanes = Lanes(c, min(lanes_of(dtype), STAGING_SLACK))
        height, width, out_width = shared[job.HEIGHT], shared[job.WIDTH], shared[job.OUT_WIDTH]
        rows, zero = shared[job.OUT_HEIGHT] + staging.extra_rows, lanes.constant(0, dtype)
        with c.range(begin, end) as channel:
            source = shared[job.SOURCE] + channel * height * width * size
            target = c.variable(shared[job.STAGED] + channel * shared[job.CHANNEL_BYTES])
            with c.range(0, along.taps) as tap, c.range(0, staging.phases) as phase, c.range(0, rows) as row:
                line = row * down.stride + phase - down.padding
                readable = c.select((line >= 0) & (line < height), width, 0)
                with c.range(0, out_width, lanes.count) as column:  # What spills over is written again by the next row.
                    first = column * along.stride + tap * along.dilation - along.padding
                    value = read_row(c, source + line * width * size, readable, first, along.stride, zero)
                    lanes.store(value, target.get() + column * size)
                target.set(target.get() + out_width * size)

    with define(module, "offsets", VOID, PTR) as (c, (shared,)):
        _write_offsets(c, shared, staging, size)


def _write_offsets(c: Code, shared: Register, staging: Staging, size: int) -> None:
    down, width, cursor = staging.down, shared[job.OUT_WIDTH], c.variable(shared[job.OFFSETS])
    plane = staging.plane(shared[job.OUT_HEIGHT], width)
    with c.range(0, shared[job.GROUP_CHANNELS]) as channel, c.range(0, down.reach + 1, down.dilation) as line:
        first = line % down.stride * plane + line // down.stride * width
        with c.range(0, staging.along.taps) as tap:
            cursor.get().store(channel * shared[job.CHANNEL_BYTES] + (first + tap * staging.phases * plane) * size)
            cursor.set(cursor.get() + 8)
