"""Pooling, as reductions over the taps of each window."""

from __future__ import annotations

import math

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import dtype_of, numeric_type, shape_of
from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType, broadcast_shape
from sot.ops.numpy.views import with_new_axes
from sot.passes.windows.taps import ALONG, DOWN, taps_of, windows_of

_TAP_AXES = 4, 5
_INT64 = np.dtype(np.int64)


def maxima(b: Builder, node: Node) -> Value:
    return _over_taps(b, np.maximum, taps_of(b, node, shape_of(node.result)[2:], -math.inf))


def means(b: Builder, node: Node) -> Value:
    assert isinstance(node.op, p.AvgPool2d)
    shape, dtype = shape_of(node.result), dtype_of(node.result)
    counts: list[Operand] = []
    for axis, window in zip((DOWN, ALONG), windows_of(node), strict=True):
        margin = window.padding if node.op.count_include_pad else 0
        if margin == window.padding and not node.op.ceil_mode:
            counts.append(window.taps)
            continue
        start = _apply(b, np.subtract, _scaled_index(b, shape, axis, window.stride), window.padding)
        stop = _apply(b, np.minimum, _apply(b, np.add, start, window.taps), shape_of(node.operands[0])[axis] + margin)
        counts.append(_apply(b, np.subtract, stop, _apply(b, np.maximum, start, -margin)))
    down, along = counts
    count = down * along if isinstance(down, int) and isinstance(along, int) else _apply(b, np.multiply, down, along)
    return _apply(b, np.divide, _over_taps(b, np.add, taps_of(b, node, shape[2:], 0)), count, dtype=dtype)


def places_of_maxima(b: Builder, node: Node) -> Value:
    shape, sizes, (down, along) = shape_of(node.result), shape_of(node.operands[0]), windows_of(node)
    tap = _winning_taps(b, taps_of(b, node, shape[2:], -math.inf), down.taps, along.taps)
    place = _apply(b, np.add, _scaled_index(b, shape, 0, sizes[1]), _scaled_index(b, shape, 1, 1))
    for axis, window, part in (DOWN, down, np.floor_divide), (ALONG, along, np.remainder):
        within = _apply(b, np.multiply, _apply(b, part, tap, along.taps, dtype=dtype_of(tap)), window.dilation)
        at = _apply(b, np.add, _scaled_index(b, shape, axis, window.stride), within)
        if window.padding:  # Padding wins only over -inf, which the first tap inside the image then has too.
            at = _apply(b, np.subtract, at, window.padding)
            at = _apply(b, np.maximum, at, _apply(b, np.remainder, at, window.dilation))
            at = _apply(b, np.minimum, at, sizes[axis] - 1)
        place = _apply(b, np.add, _apply(b, np.multiply, place, sizes[axis]), at)
    return place


def _winning_taps(b: Builder, taps: Value, rows: int, columns: int) -> Value:
    """The number of each window's last NaN, or else of the first of its largest elements."""
    dtype, table = dtype_of(taps), np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    numbers = b.emit(p.Literal(table), [], ArrayType.dense(table.dtype, table.shape))
    largest = with_new_axes(b, _over_taps(b, np.maximum, taps), _TAP_AXES)
    ranks = _where(b, _apply(b, np.equal, taps, largest, dtype=dtype), numbers, np.int32(table.size))
    ranks = _where(b, _apply(b, np.isnan, taps, dtype=dtype), _apply(b, np.invert, numbers, dtype=table.dtype), ranks)
    best = _over_taps(b, np.minimum, ranks)
    return _apply(b, np.maximum, best, _apply(b, np.invert, best, dtype=table.dtype), dtype=table.dtype)


def _over_taps(b: Builder, ufunc: np.ufunc, taps: Value) -> Value:
    return b.emit(p.Reduce(ufunc, _TAP_AXES), [taps], ArrayType.dense(dtype_of(taps), shape_of(taps)[:4]))


def _apply(b: Builder, ufunc: np.ufunc, *operands: Operand, dtype: DType = _INT64) -> Value:
    *loop, result = ufunc.resolve_dtypes((dtype,) * len(operands) + (None,))
    shape = broadcast_shape(*map(numeric_type, operands))
    return b.emit(p.Ufunc(ufunc, tuple(loop), must_fuse=True), operands, ArrayType.dense(result, shape))


def _where(b: Builder, mask: Value, yes: Value, no: Operand) -> Value:
    return b.emit(p.Where(must_fuse=True), [mask, yes, no], ArrayType.dense(dtype_of(yes), shape_of(mask)))


def _scaled_index(b: Builder, shape: tuple[Size, ...], axis: int, factor: Size) -> Value:
    return _apply(b, np.multiply, b.emit(p.Iota(axis), [], ArrayType.dense(_INT64, shape)), factor)
