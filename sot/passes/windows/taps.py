"""The elements under each window, as a view of a padded copy of the images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, shape_of
from sot.ir.sizes import Size
from sot.ir.types import ArrayType
from sot.ops.numpy.views import Span, sliced
from sot.primitives.windows.geometry import Pair, Window, windows

DOWN, ALONG = 2, 3  # The axes of an image's height and width.


def windows_of(node: Node) -> tuple[Window, Window]:
    op = node.op
    assert isinstance(op, p.Conv2d | p.FilterGradient | p.MaxPool2d | p.ArgMaxPool2d | p.AvgPool2d)
    kernel = cast(Pair, shape_of(node.operands[1])[2:]) if isinstance(op, p.Conv2d) else op.kernel
    return windows(kernel, op.stride, op.padding, (1, 1) if isinstance(op, p.AvgPool2d) else op.dilation)


def stored(b: Builder, array: Value, order: Sequence[int] | None = None) -> Value:
    """A dense copy that fusion does not undo."""
    copy = b.emit(p.Empty(), [], ArrayType.dense(dtype_of(array), shape_of(array), order))
    b.add(p.Assign(), [copy, array], [])
    return copy


def padded(b: Builder, node: Node, counts: Sequence[Size], fill: float) -> Value:
    """The node's images, large enough for so many windows down and along."""
    images, sizes = arrays_of(node.operands)[0], list[Size]()
    may_overhang = isinstance(node.op, p.MaxPool2d | p.ArgMaxPool2d | p.AvgPool2d) and node.op.ceil_mode
    axes, (*leading, height, width) = windows_of(node), shape_of(images)
    for window, count, size in zip(axes, counts, (height, width), strict=True):
        whole, covered = size + 2 * window.padding, (count - 1) * window.stride + window.reach + 1
        sizes.append(b.maximum(whole, covered) if may_overhang else whole)
    if sizes == [height, width]:
        return images
    larger = b.emit(p.Empty(), [], ArrayType.dense(dtype_of(images), (*leading, *sizes)))
    b.add(p.Assign(), [larger, dtype_of(images).type(fill)], [])
    inside = *(Span(0, size) for size in leading), Span(axes[0].padding, height), Span(axes[1].padding, width)
    b.add(p.Assign(), [sliced(b, larger, inside), images], [])
    return larger


def slide(b: Builder, array: Value, axis: int, window: Window, count: Size) -> Value:
    """A view in which the axis counts the windows, and a new last axis counts the taps of each."""
    base = array_type(array)
    shape = [*base.shape, window.reach + 1]
    shape[axis] -= window.reach
    declared = ArrayType(base.dtype, tuple(shape), (*base.strides, base.strides[axis]), writeable=False)
    entries = [Span(0, size) for size in shape]
    entries[axis], entries[-1] = Span(0, count, window.stride), Span(0, window.taps, window.dilation)
    return sliced(b, b.emit(p.Windows((axis,)), [array], declared), entries)


def taps_of(b: Builder, node: Node, counts: Sequence[Size], fill: float) -> Value:
    """By image, channel, row and column of the window, and row and column of the tap."""
    taps = padded(b, node, counts, fill)
    for axis, window, count in zip((DOWN, ALONG), windows_of(node), counts, strict=True):
        taps = slide(b, taps, axis, window, count)
    return taps
