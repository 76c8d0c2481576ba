"""Dot products, and a vector times a matrix. The block functions here compute one row."""

from typing import Any

import numpy as np

from sot.backends.native.assembler import F32, F64, I64, PTR, VOID, Code, Int, Module, Register, define
from sot.backends.native.products import job
from sot.backends.native.products.arithmetic import Packet, Parts, copy_element, fold, lanes_of
from sot.backends.native.support.routines import Routines

BUFFER_BYTES = 16 << 10  # On the stack, and half of a usual first-level cache.
COLUMNS_AT_ONCE = 4
_DOT_LEAF = 2048  # Longer dot products are halved, so that their error grows with the logarithm of the length.
_DOT_SUMS = 4


def call_dot(
    c: Code, dtype: np.dtype[Any], out: Register, x: Register, x_step: Int, y: Register, y_step: Int, length: Int
) -> None:
    """Steps are in bytes."""
    Routines(_write_dot, dtype).call(c, "dot", VOID, out, x, x_step, y, y_step, length)


def _write_dot(module: Module, dtype: np.dtype[Any]) -> None:
    with define(module, "_halve", VOID, PTR, PTR, I64, PTR, I64, I64) as (c, (out, x, x_step, y, y_step, length)):
        one, second = Packet(c, dtype, 1), c.stack(I64, 2)
        half = ((length >> 1) + (_DOT_LEAF - 1)) & -_DOT_LEAF
        call_dot(c, dtype, out, x, x_step, y, y_step, half)
        call_dot(c, dtype, second, x + half * x_step, x_step, y + half * y_step, y_step, length - half)
        one.store(one.add(one.load(out), one.load(second)), out)

    with define(module, "dot", VOID, PTR, PTR, I64, PTR, I64, I64) as (c, (out, x, x_step, y, y_step, length)):
        with c.when(length > _DOT_LEAF, likely=False):
            c.call("_halve", VOID, out, x, x_step, y, y_step, length)
            c.ret()
        one, wide = Packet(c, dtype, 1), Packet(c, dtype, lanes_of(dtype))
        with c.when(x_step.eq(dtype.itemsize) & y_step.eq(dtype.itemsize) & (length >= wide.count)):
            whole = length & -wide.count
            (total,) = _sum_products(wide, x, dtype.itemsize, [y], dtype.itemsize, 0, whole, _DOT_SUMS)
            rest = _scalar_dot(one, x, dtype.itemsize, y, dtype.itemsize, whole, length, 1)
            one.store(one.add(wide.total(total), rest), out)
            c.ret()
        one.store(_scalar_dot(one, x, x_step, y, y_step, 0, length, _DOT_SUMS), out)


class _WideFloat32(Packet):
    """Adds single float32 products in float64, as the BLAS in NumPy's wheels does."""

    def zeros(self, sums: int = 1) -> Parts:
        return [self.c.constant(F64, 0)] * sums

    def multiply_add(self, sums: Parts, factors: Parts, value: Register) -> Parts:
        c = self.c
        return [c.binary("fadd", sums[0], c.binary("fmul", factors[0], value).cast("fpext", F64))]


def _scalar_dot(
    one: Packet, x: Register, x_step: Int, y: Register, y_step: Int, start: Int, stop: Register, ways: int
) -> Register:
    if one.dtype != np.float32:
        return _sum_products(one, x, x_step, [y], y_step, start, stop, ways)[0]
    (total,) = _sum_products(_WideFloat32(one.c, one.dtype, 1), x, x_step, [y], y_step, start, stop, ways)
    return total.cast("fptrunc", F32)


def _sum_products(
    lanes: Packet, x: Register, x_step: Int, ys: list[Register], y_step: Int, start: Int, stop: Register, ways: int
) -> list[Register]:
    """For each y, the lanewise sum of x * y over whole vectors, kept as `ways` independent sums on the way."""

    def add_terms(index: Register, carried: Parts) -> Parts:
        sums, updated = lanes.split(carried), []
        for way in range(len(sums) // len(ys)):
            position = index + way * lanes.count
            factors, y_offset = lanes.factors(x + position * x_step), position * y_step
            for column, y in enumerate(ys):
                updated += lanes.multiply_add(sums[way * len(ys) + column], factors, lanes.load(y + y_offset))
        return updated

    sums = lanes.zeros(len(ys))
    if ways > 1:
        stride = ways * lanes.count
        middle = stop - (stop - start) % stride
        spread = fold(lanes.c, start, middle, stride, lanes.zeros(ways * len(ys)), add_terms)
        sums, start = [lanes.add_all(spread[index :: len(sums)]) for index in range(len(sums))], middle
    return [lanes.finish(each) for each in lanes.split(fold(lanes.c, start, stop, lanes.count, sums, add_terms))]


def write_separate_dots(module: Module, dtype: np.dtype[Any]) -> None:
    """For one column, or any strides."""
    with job.define_block(module) as (c, block), c.range(0, block.columns) as column:
        out = block.out + column * block.job[job.OUT_COLUMN]
        right = block.right + column * block.job[job.RIGHT_COLUMN]
        call_dot(c, dtype, out, block.left, block.job[job.LEFT_COLUMN], right, block.job[job.RIGHT_ROW], block.depth)


def write_shared_dots(module: Module, dtype: np.dtype[Any]) -> None:
    """For a matrix with contiguous columns. Several of them share each load of the vector."""
    size, segment = dtype.itemsize, BUFFER_BYTES // dtype.itemsize
    with job.define_block(module) as (c, block):
        one, wide = Packet(c, dtype, 1), Packet(c, dtype, lanes_of(dtype))
        left_step, out_step, right_step = (
            block.job[field] for field in (job.LEFT_COLUMN, job.OUT_COLUMN, job.RIGHT_COLUMN)
        )
        buffer = c.stack(wide.type, BUFFER_BYTES // wide.bytes)
        with c.range(0, c.max(block.depth, 1), segment) as start:
            length, left = c.min(block.depth - start, segment), block.left + start * left_step
            with c.when(left_step.ne(size)), c.range(0, length) as index:
                copy_element(dtype, buffer + index * size, left + index * left_step)
            x, whole = c.select(left_step.eq(size), left, buffer), length & -wide.count
            with c.range(0, block.columns, COLUMNS_AT_ONCE) as first:
                # Past the end, the last column is computed again.
                columns = [c.min(first + offset, block.columns - 1) for offset in range(COLUMNS_AT_ONCE)]
                ys = [block.right + column * right_step + start * size for column in columns]
                totals = [wide.total(each) for each in _sum_products(wide, x, size, ys, size, 0, whole, 2 // one.parts)]
                rests = _sum_products(one, x, size, ys, size, whole, length, 1)
                outs = [block.out + column * out_step for column in columns]
                one.store_sums([one.add(*pair) for pair in zip(totals, rests, strict=True)], outs, start > 0)


def write_scaled_rows(module: Module, dtype: np.dtype[Any]) -> None:
    """For a matrix with contiguous rows. Several at a time are scaled and added to a buffer."""
    size, segment = dtype.itemsize, BUFFER_BYTES // dtype.itemsize
    with job.define_block(module) as (c, block):
        one, wide = Packet(c, dtype, 1), Packet(c, dtype, lanes_of(dtype))
        left_step, out_step, right_step = (
            block.job[field] for field in (job.LEFT_COLUMN, job.OUT_COLUMN, job.RIGHT_ROW)
        )
        buffer, group = c.stack(wide.type, BUFFER_BYTES // wide.bytes), 8 // one.parts
        grouped = block.depth & -group
        with c.range(0, block.columns, segment) as start:
            length = c.min(block.columns - start, segment)
            whole = length & -wide.count
            with c.range(0, length, wide.count) as column:
                wide.store(wide.zero, buffer + column * size)
            for first, stop, count in ((0, grouped, group), (grouped, block.depth, 1)):
                with c.range(first, stop, count) as step:
                    scales = [block.left + (step + offset) * left_step for offset in range(count)]
                    rows = [block.right + (step + offset) * right_step + start * size for offset in range(count)]
                    _add_scaled_rows(wide, buffer, scales, rows, 0, whole)
                    _add_scaled_rows(one, buffer, scales, rows, whole, length)
            with c.range(0, length) as column:
                copy_element(dtype, block.out + (start + column) * out_step, buffer + column * size)


def _add_scaled_rows(
    lanes: Packet, out: Register, scales: list[Register], rows: list[Register], start: Int, stop: Register
) -> None:
    factors = [lanes.broadcast(scale) for scale in scales]
    with lanes.c.range(start * lanes.dtype.itemsize, stop * lanes.dtype.itemsize, lanes.bytes) as offset:
        sums = lanes.zeros()
        for factor, row in zip(factors, rows, strict=True):
            sums = lanes.multiply_add(sums, factor, lanes.load(row + offset))
        lanes.store(lanes.add(lanes.load(out + offset), lanes.finish(sums)), out + offset)
