"""Reads a vector of equally spaced elements from a row of an image, with a filling outside it."""

from typing import Any

import numpy as np

from sot.backends.native.assembler import I1, I64, VOID, Code, Int, Register, integer, vector
from sot.backends.native.lanes import Lanes
from sot.ops.scalar_math import Vec


def counting(lanes: Lanes, first: Register, step: int = 1) -> Vec:
    """`first + lane * step`."""
    steps = first.c.constant(vector(I64, lanes.count), [lane * step for lane in range(lanes.count)])
    return lanes.wrap((spread(lanes, first).raw + steps), np.int64)


def spread(lanes: Lanes, number: Int) -> Vec:
    return lanes.splat(lanes.with_count(1).wrap(lanes.builder.wrap(number), np.int64))


def _inside(c: Code, count: int, first: Register, width: Register) -> Register:
    """Which of `count` elements from `first` on lie in `range(width)`."""
    begin, end = (c.wrap(1) << c.max(c.min(edge, count), 0) for edge in (0 - first, width - first))
    return (end - begin).to(integer(count)).cast("bitcast", vector(I1, count))


def read_adjacent(c: Code, row: Register, width: Register, first: Register, fill: Register) -> Register:
    """A vector like `fill` of the elements from `first` on. Memory outside `range(width)` is not touched."""
    kind, size = fill.type, fill.type.element.width // 8
    mask = _inside(c, kind.count, first, width)
    return c.call(f"llvm.masked.load.{kind.suffix}.p0", kind, row + first * size, c.i32(size), mask, fill)


def read_row(c: Code, row: Register, width: Register, first: Register, step: int, fill: Vec) -> Vec:
    """Elements `first + lane * step`. Memory outside `range(width)` is not touched."""
    lanes: Any = fill.lanes
    size, kind = fill.dtype.itemsize, fill.raw.type

    def adjacent(start: Register) -> Register:
        return read_adjacent(c, row, width, start, fill.raw)

    if step == 1:
        raw = adjacent(first)
    elif step == 2:
        raw = adjacent(first).shuffled(range(0, 2 * lanes.count, 2), adjacent(first + lanes.count))
    else:
        padding = c.stack(kind.element)
        padding.store(lanes.extract(fill, 0).raw)
        raw = fill.raw
        for lane in range(lanes.count):
            column = first + lane * step
            address = ((column >= 0) & (column < width)).select(row + column * size, padding)
            raw = raw.with_lane(lane, address.load(kind.element))
    value: Vec = lanes.wrap(raw, fill.dtype)
    return value


def write_row(c: Code, value: Vec, row: Register, width: Register, first: Register) -> None:
    """Those lanes that fall inside the row."""
    lanes: Any = value.lanes
    size, name = value.dtype.itemsize, f"llvm.masked.store.{value.raw.type.suffix}.p0"
    c.call(name, VOID, value.raw, row + first * size, c.i32(size), _inside(c, lanes.count, first, width))
