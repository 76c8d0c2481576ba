"""Products whose right operand is tiny and of known shape. It stays in registers while the rows go by."""

from typing import Any

import numpy as np

from sot.backends.native.assembler import Code, Module
from sot.backends.native.products import job
from sot.backends.native.products.arithmetic import SMALLEST_VECTOR_BYTES, Packet, lanes_of


def write(module: Module, dtype: np.dtype[Any], columns: int, depth: int, rows_are_contiguous: bool) -> None:
    with job.define_block(module) as (c, block):
        out_row, out_column = block.job[job.OUT_ROW], block.job[job.OUT_COLUMN]
        left_row, left_column = block.job[job.LEFT_ROW], block.job[job.LEFT_COLUMN]
        right_row, right_column = block.job[job.RIGHT_ROW], block.job[job.RIGHT_COLUMN]
        groups = _column_groups(c, dtype, columns, widest=lanes_of(dtype) if rows_are_contiguous else 1)
        right = {
            (step, column): lanes.load(block.right + right_row * step + right_column * column)
            for step in range(depth)
            for column, lanes in groups.items()
        }
        with c.range(0, block.rows) as row:
            left, out = block.left + row * left_row, block.out + row * out_row
            sums = {column: lanes.zeros() for column, lanes in groups.items()}
            for (step, column), value in right.items():
                lanes = groups[column]
                sums[column] = lanes.multiply_add(sums[column], lanes.broadcast(left + left_column * step), value)
            for column, lanes in groups.items():
                lanes.store(lanes.finish(sums[column]), out + out_column * column)


def _column_groups(c: Code, dtype: np.dtype[Any], columns: int, widest: int) -> dict[int, Packet]:
    """Cover the columns exactly, with the widest vectors that fit."""
    groups, column, count = {}, 0, widest
    while column < columns:
        while count > 1 and (column + count > columns or count * dtype.itemsize < SMALLEST_VECTOR_BYTES):
            count //= 2
        groups[column] = Packet(c, dtype, count)
        column += count
    return groups
