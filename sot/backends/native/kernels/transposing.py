"""Copies a tile of elements with its two axes exchanged, a square at a time in registers."""

from __future__ import annotations

from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, VOID, Code, Int, Module, Register, define, integer, vector
from sot.backends.native.support.routines import Routines

_WIDEST_LANE = 8


def transpose(
    c: Code, itemsize: int, target: Register, pitch: Int, source: Register, step: Int, rows: Int, columns: Int
) -> None:
    """The source has `rows` contiguous rows, `step` bytes apart. Its columns become rows, `pitch` bytes apart."""
    Routines(_write, itemsize).call(c, "transpose", VOID, target, pitch, source, step, rows, columns)


def _write(module: Module, itemsize: int) -> None:
    element = integer(8 * itemsize)
    side = 1 if itemsize > _WIDEST_LANE else min(jit.host().vector_bytes // itemsize, 8)
    with define(module, "transpose", VOID, PTR, I64, PTR, I64, I64, I64) as (c, parameters):
        target, pitch, source, step, rows, columns = parameters

        def copy(row: Register, column: Register, count: int) -> None:
            corner, place = source + row * step + column * itemsize, target + column * pitch + row * itemsize
            type_ = vector(element, count) if count > 1 else element
            square = [(corner + step * offset).load(type_, align=1) for offset in range(count)]
            for offset, line in enumerate(_exchanged(square)):
                (place + pitch * offset).store(line, align=1)
                if count == side:  # The next tile's lines. The CPU does not foresee so many short runs of stores.
                    (place + pitch * offset + rows * itemsize).prefetch()

        whole_rows, whole_columns = rows & -side, columns & -side
        with c.range(0, whole_rows, side) as row, c.range(0, whole_columns, side) as column:
            copy(row, column, side)
        with c.range(whole_columns, columns) as column, c.range(0, whole_rows) as row:
            copy(row, column, 1)
        with c.range(whole_rows, rows) as row, c.range(0, columns) as column:
            copy(row, column, 1)


def _exchanged(square: list[Register]) -> list[Register]:
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    count, bit = len(square), 1
    while bit < count:
        low = [count + lane - bit if lane & bit else lane for lane in range(count)]
        picks = low, [lane + bit for lane in low]
        square = [square[n & ~bit].shuffled(picks[bool(n & bit)], square[n | bit]) for n in range(count)]
        bit *= 2
    return square
