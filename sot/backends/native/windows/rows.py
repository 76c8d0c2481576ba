"""Reads a vector of equally spaced elements from a row of an image, with a filling outside it."""

from typing import Any

import numpy as np
from llvmlite import ir

from sot.backends.native.lanes import Lanes
from sot.backends.native.lanes.types import mangled
from sot.backends.native.products.arithmetic import shuffle
from sot.backends.native.support import emit
from sot.backends.native.support.code import Code, Expr, Operand
from sot.backends.native.support.emit import I1, I32, I64
from sot.ops.scalar_math import Value


def counting(lanes: Lanes, first: Expr, step: int = 1) -> Value:
    """`first + lane * step`."""
    steps = ir.Constant(ir.VectorType(I64, lanes.count), [lane * step for lane in range(lanes.count)])
    return lanes.wrap(lanes.builder.add(spread(lanes, first).raw, steps), np.int64)


def spread(lanes: Lanes, number: Operand) -> Value:
    return lanes.splat(lanes.with_count(1).wrap(emit.i64(number), np.int64))


def _inside(c: Code, count: int, first: Expr, width: Expr) -> ir.Value:
    """Which of `count` elements from `first` on lie in `range(width)`."""
    begin, end = (c.wrap(1) << c.max(c.min(edge, count), 0) for edge in (0 - first, width - first))
    return c.b.bitcast((end - begin).to(ir.IntType(count)), ir.VectorType(I1, count))


def read_row(c: Code, row: Expr, width: Expr, first: Expr, step: int, fill: Value) -> Value:
    """Elements `first + lane * step`. Memory outside `range(width)` is not touched."""
    lanes: Any = fill.lanes
    size, kind = fill.dtype.itemsize, fill.raw.type

    def adjacent(start: Expr) -> Expr:
        mask = _inside(c, lanes.count, start, width)
        return c.call(f"llvm.masked.load.{mangled(kind)}.p0", kind, row + start * size, I32(size), mask, fill.raw)

    if step == 1:
        raw = adjacent(first)
    elif step == 2:
        raw = shuffle(c, adjacent(first), adjacent(first + lanes.count), range(0, 2 * lanes.count, 2))
    else:
        padding = c.stack(kind.element)
        padding.store(lanes.extract(fill, 0).raw)
        raw = fill.raw
        for lane in range(lanes.count):
            column = first + lane * step
            address = ((column >= 0) & (column < width)).select(row + column * size, padding)
            raw = c.b.insert_element(raw, address.load(kind.element), I32(lane))
    value: Value = lanes.wrap(raw, fill.dtype)
    return value


def write_row(c: Code, value: Value, row: Expr, width: Expr, first: Expr) -> None:
    """Those lanes that fall inside the row."""
    lanes: Any = value.lanes
    size, name = value.dtype.itemsize, f"llvm.masked.store.{mangled(value.raw.type)}.p0"
    c.call(name, emit.VOID, value.raw, row + first * size, I32(size), _inside(c, lanes.count, first, width))
