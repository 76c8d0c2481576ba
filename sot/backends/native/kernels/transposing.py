"""Copies a tile of elements with its two axes exchanged, a square at a time in registers."""

from __future__ import annotations

from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.kernels.memory import prefetch
from sot.backends.native.support.code import Code, Expr, Operand, Routines, define
from sot.backends.native.support.emit import I32, I64, PTR, VOID

_WIDEST_LANE = 8


def transpose(
    c: Code, itemsize: int, target: Expr, pitch: Operand, source: Expr, step: Operand, rows: Operand, columns: Operand
) -> None:
    """The source has `rows` contiguous rows, `step` bytes apart. Its columns become rows, `pitch` bytes apart."""
    Routines(_write, itemsize).call(c.b, "transpose", VOID, target, pitch, source, step, rows, columns)


def _write(module: ir.Module, itemsize: int) -> None:
    element = ir.IntType(8 * itemsize)
    side = 1 if itemsize > _WIDEST_LANE else min(jit.host().vector_bytes // itemsize, 8)
    with define(module, "transpose", VOID, PTR, I64, PTR, I64, I64, I64) as (c, parameters):
        target, pitch, source, step, rows, columns = parameters

        def copy(row: Expr, column: Expr, count: int) -> None:
            corner, place = source + row * step + column * itemsize, target + column * pitch + row * itemsize
            type_ = ir.VectorType(element, count) if count > 1 else element
            square = [(corner + step * offset).load(type_, align=1) for offset in range(count)]
            for offset, vector in enumerate(_exchanged(c.b, square)):
                c.b.store(vector, place + pitch * offset, align=1)
                if count == side:  # The next tile's lines. The CPU does not foresee so many short runs of stores.
                    prefetch(place + pitch * offset + rows * itemsize)

        whole_rows, whole_columns = rows & -side, columns & -side
        with c.range(0, whole_rows, side) as row, c.range(0, whole_columns, side) as column:
            copy(row, column, side)
        with c.range(whole_columns, columns) as column, c.range(0, whole_rows) as row:
            copy(row, column, 1)
        with c.range(whole_rows, rows) as row, c.range(0, columns) as column:
            copy(row, column, 1)


def _exchanged(b: ir.IRBuilder, square: list[ir.Value]) -> list[ir.Value]:
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    count, bit = len(square), 1
    while bit < count:
        low = [count + lane - bit if lane & bit else lane for lane in range(count)]
        picks = [ir.VectorType(I32, count)(lanes) for lanes in (low, [lane + bit for lane in low])]
        square = [b.shuffle_vector(square[n & ~bit], square[n | bit], picks[bool(n & bit)]) for n in range(count)]
        bit *= 2
    return square
