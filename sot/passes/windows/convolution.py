"""A convolution and the gradient of its filters, each as one sum of products."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, shape_of
from sot.ir.sizes import Size, product
from sot.ir.types import ArrayType, broadcast_shape
from sot.ops.numpy.views import permuted, reshaped_for_reading, transposed, with_new_axes
from sot.passes.windows.taps import ALONG, DOWN, padded, slide, stored, taps_of, windows_of
from sot.primitives import lowered

_MANY_FILTERS = 4  # In a group. So many read each element often enough to pay for a copy in a better order.


def convolve(b: Builder, node: Node) -> Value:
    assert isinstance(node.op, p.Conv2d)
    groups, (images, filters), shape = node.op.groups, arrays_of(node.operands), shape_of(node.result)
    if groups == 1 and _covers_image(node):
        return _as_product(b, images, filters, shape)
    is_staged = _per_group(filters, 0, groups) >= _MANY_FILTERS
    taps = _staged_taps(b, node) if is_staged else taps_of(b, node, shape[2:], 0)
    # Both are by image, group, filter, row, column, channel, and row and column of the tap.
    taps = with_new_axes(b, permuted(b, _in_groups(b, taps, 1, groups), (0, 1, 3, 4, 2, 5, 6)), [2])
    weights = with_new_axes(b, _in_groups(b, filters, 0, groups), [0, 3, 4])
    return _summed(b, weights, taps, (5, 6, 7), shape)


def filter_gradient(b: Builder, node: Node) -> Value:
    """Its vectors run along the filters where there are enough, so that no sum has to cross lanes."""
    assert isinstance(node.op, p.FilterGradient)
    groups, cotangent, shape = node.op.groups, arrays_of(node.operands)[1], shape_of(node.result)
    taps = _in_groups(b, taps_of(b, node, shape_of(cotangent)[2:], 0), 1, groups)
    grouped = _in_groups(b, cotangent, 1, groups)
    if _per_group(cotangent, 1, groups) >= _MANY_FILTERS:
        grouped = stored(b, grouped, (0, 1, 3, 4, 2))
    # Both are by image, row, column, group, channel, row and column of the tap, and filter.
    taps = with_new_axes(b, permuted(b, taps, (0, 3, 4, 1, 2, 5, 6)), [7])
    grouped = with_new_axes(b, permuted(b, grouped, (0, 3, 4, 1, 2)), [4, 5, 6])
    sums = _summed(b, taps, grouped, (0, 1, 2), (groups, *shape[1:], shape_of(grouped)[-1]))
    return b.emit(p.Reshape(), [stored(b, permuted(b, sums, (0, 4, 1, 2, 3)))], node.result.type)


def _staged_taps(b: Builder, node: Node) -> Value:
    """As `taps_of`, from a copy in which each tap's elements are one run, laid out as the output is.

    Taps that are whole rows apart share their run, and start at different rows of it.
    """
    (down, along), (height, width) = windows_of(node), shape_of(node.result)[2:]
    images = padded(b, node, (height, width), 0)
    if down.stride > 1:
        return stored(b, slide(b, slide(b, images, DOWN, down, height), ALONG, along, width), (0, 1, 4, 5, 2, 3))
    columns = slide(b, images, ALONG, along, width)
    if array_type(columns).strides[DOWN:-1] != (width, 1):
        columns = stored(b, columns, (0, 1, 4, 2, 3))
    return transposed(b, slide(b, columns, DOWN, down, height), (0, 1, 2, 3, 5, 4))


def _per_group(array: Value, axis: int, groups: int) -> int:
    size = shape_of(array)[axis]
    assert isinstance(size, int)
    return size // groups


def _in_groups(b: Builder, array: Value, axis: int, groups: int) -> Value:
    """A view with the axis split in two."""
    base = array_type(array)
    size, stride = base.shape[axis] // groups, base.strides[axis]
    shape = (*base.shape[:axis], groups, size, *base.shape[axis + 1 :])
    strides = (*base.strides[:axis], size * stride, *base.strides[axis:])
    return b.emit(p.Reshape(), [array], replace(base, shape=shape, strides=strides))


def _summed(b: Builder, left: Value, right: Value, axes: tuple[int, ...], shape: tuple[Size, ...]) -> Value:
    dtype, points = dtype_of(left), broadcast_shape(array_type(left), array_type(right))
    terms = b.emit(p.Ufunc(np.multiply, (dtype, dtype), must_fuse=True), [left, right], ArrayType.dense(dtype, points))
    kept = [size for axis, size in enumerate(points) if axis not in axes]
    sums = b.emit(lowered.Contract(np.add, axes), [terms], ArrayType.dense(dtype, kept))
    return b.emit(p.Reshape(), [sums], ArrayType.dense(dtype, shape))


def _covers_image(node: Node) -> bool:
    """Whether its one window is the whole image. There is then no row of outputs to fill a vector with."""
    pairs = zip(windows_of(node), shape_of(node.operands[0])[2:], strict=True)
    return all((axis.taps, axis.padding, axis.dilation) == (size, 0, 1) for axis, size in pairs)


def _as_product(b: Builder, images: Value, filters: Value, shape: tuple[Size, ...]) -> Value:
    depth, dtype = product(shape_of(filters)[1:]), dtype_of(images)
    left, right = (reshaped_for_reading(b, x, (shape_of(x)[0], depth)) for x in (images, filters))
    sums = b.emit(p.MatMul(), [left, permuted(b, right, (1, 0))], ArrayType.dense(dtype, shape[:2]))
    return b.emit(p.Reshape(), [sums], ArrayType.dense(dtype, shape))
