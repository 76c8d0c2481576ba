"""A few rows times a matrix that no cache holds. Its rows are read once, in place and in order."""

from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import PTR, Int, Module, Register
from sot.backends.native.products import job
from sot.backends.native.products.arithmetic import Packet, lanes_of

MOST_ROWS = 20
_DEPTH = 8  # Rows of the matrix that are in registers at once.


def panel_columns(dtype: np.dtype[Any]) -> int:
    return lanes_of(dtype) * (jit.host().vector_registers // 16)


def write(module: Module, dtype: np.dtype[Any]) -> None:
    """The result and the right operand have contiguous rows."""
    with job.define_block(module) as (c, block):
        one, wide, panel = Packet(c, dtype, 1), Packet(c, dtype, lanes_of(dtype)), panel_columns(dtype)
        with c.range(0, block.rows) as row:
            c.call(
                "memset",
                PTR,
                block.out + row * block.job[job.OUT_ROW],
                c.i32(0),
                block.columns * dtype.itemsize,
            )
        grouped, whole = block.depth & -_DEPTH, block.columns & -panel
        for first, stop, depth in ((0, grouped, _DEPTH), (grouped, block.depth, 1)):
            with c.range(first, stop, depth) as start:
                _add_rows(wide, block, start, depth, 0, whole, panel // wide.count)
                _add_rows(one, block, start, depth, whole, block.columns, 1)


def _add_rows(
    lanes: Packet, block: job.BlockParameters, start: Register, depth: int, first: Int, stop: Register, vectors: int
) -> None:
    c, size = lanes.c, lanes.dtype.itemsize
    out_row, left_row, left_step, right_row = (
        block.job[field] for field in (job.OUT_ROW, job.LEFT_ROW, job.LEFT_COLUMN, job.RIGHT_ROW)
    )
    left, right = block.left + start * left_step, block.right + start * right_row
    with c.range(first * size, stop * size, vectors * lanes.bytes) as offset:
        places = [
            [right + right_row * step + offset + n * lanes.bytes for n in range(vectors)] for step in range(depth)
        ]
        values = [[lanes.load(place) for place in row] for row in places]
        for place in (place for row in places for place in row if lanes.count > 1):
            (place + right_row * depth).prefetch(level=2)
        with c.range(0, block.rows) as row:
            sums = [lanes.zeros() for _ in range(vectors)]
            for step in range(depth):
                factors = lanes.broadcast(left + row * left_row + left_step * step)
                sums = [
                    lanes.multiply_add(total, factors, value) for total, value in zip(sums, values[step], strict=True)
                ]
            for n, total in enumerate(sums):
                out = block.out + row * out_row + offset + n * lanes.bytes
                lanes.store(lanes.add(lanes.load(out), lanes.finish(total)), out)
