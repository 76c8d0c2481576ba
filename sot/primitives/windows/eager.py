"""Convolution and pooling in NumPy. This is what the graph's nodes mean. `sot.nn.functional` checks the arguments."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sot.primitives.windows.geometry import Pair, Window, windows


def _overridable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hand the call to an argument's `__array_function__`, as NumPy's own functions do."""

    @functools.wraps(function)
    def dispatch(*arrays: Any, **options: object) -> Any:
        owners = [x for x in arrays if not isinstance(x, np.ndarray) and hasattr(type(x), "__array_function__")]
        if not owners:
            return function(*arrays, **options)
        classes = tuple(dict.fromkeys(map(type, arrays)))
        for owner in owners:
            if (result := owner.__array_function__(dispatch, classes, arrays, options)) is not NotImplemented:
                return result
        raise TypeError(f"{type(owners[0]).__name__} does not implement {function.__name__}")

    return dispatch


def _counts(x: Any, axes: Sequence[Window], ceil_mode: bool = False) -> list[int]:
    counts = [window.count(size, ceil_mode) for window, size in zip(axes, x.shape[2:], strict=True)]
    if min(*counts, *x.shape[2:]) < 1:
        spans = tuple(window.reach + 1 for window in axes)
        padding = tuple(window.padding for window in axes)
        raise ValueError(f"a window of {spans} does not fit an image of {x.shape[2:]} with padding {padding}")
    return counts


def _padded(x: Any, axes: Sequence[Window], counts: Sequence[int], fill: float) -> Any:
    """Large enough for every window."""
    sizes = [
        max((count - 1) * window.stride + window.reach + 1, size + window.padding)
        for window, count, size in zip(axes, counts, x.shape[2:], strict=True)
    ]
    if tuple(sizes) == x.shape[2:]:
        return x
    padded = np.full((*x.shape[:2], *sizes), fill, x.dtype)
    top, left = (window.padding for window in axes)
    padded[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
    return padded


def _taps(x: Any, axes: Sequence[Window], counts: Sequence[int], fill: float) -> Any:
    """A view by image, channel, tap down, tap along, and the window's row and column."""
    down, along = axes
    spans = sliding_window_view(_padded(x, axes, counts, fill), (down.reach + 1, along.reach + 1), (2, 3))
    return spans[:, :, :: down.stride, :: along.stride, :: down.dilation, :: along.dilation].transpose(0, 1, 4, 5, 2, 3)


@_overridable
def conv2d(x: Any, weight: Any, /, *, stride: Pair, padding: Pair, dilation: Pair, groups: int) -> Any:
    """Each image's windows become the columns of a matrix, so that BLAS does the work."""
    axes = windows(weight.shape[2:], stride, padding, dilation)
    height, width = counts = _counts(x, axes)
    filters = weight.reshape(groups, len(weight) // groups, -1)
    columns = _taps(x, axes, counts, 0).reshape(len(x), groups, filters.shape[2], height * width)
    return np.ascontiguousarray(filters @ columns).reshape(len(x), len(weight), height, width)


def filter_gradient(
    x: Any, cotangent: Any, /, *, stride: Pair, padding: Pair, dilation: Pair, groups: int, kernel: Pair
) -> Any:
    images, filters, height, width = cotangent.shape
    taps, channels = _taps(x, windows(kernel, stride, padding, dilation), (height, width), 0), x.shape[1] // groups
    columns = taps.reshape(images, groups, channels * kernel[0] * kernel[1], height * width)
    rows = cotangent.reshape(images, groups, filters // groups, height * width)
    sums = np.sum(rows @ columns.swapaxes(2, 3), axis=0)
    return np.ascontiguousarray(sums).reshape(filters, channels, *kernel)


def _pool(combine: np.ufunc, x: Any, axes: Sequence[Window], counts: Sequence[int], fill: float) -> Any:
    """Down first, where whole rows are combined at once, and then along what is left."""
    x = _padded(x, axes, counts, fill)
    for axis, window, count in zip((2, 3), axes, counts, strict=True):
        starts = range(0, window.reach + 1, window.dilation)
        spans = [slice(start, start + (count - 1) * window.stride + 1, window.stride) for start in starts]
        first, *others = (x[(slice(None),) * axis + (span,)] for span in spans)
        x = combine(first, others.pop(0), order="C") if others else first.copy()
        for other in others:
            combine(x, other, out=x)
    return x


@_overridable
def max_pool2d(x: Any, /, *, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool) -> Any:
    axes = windows(kernel, stride, padding, dilation)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _pool(np.maximum, x, axes, _counts(x, axes, ceil_mode), lowest)


def argmax_pool2d(x: Any, /, *, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool) -> Any:
    axes = windows(kernel, stride, padding, dilation)
    counts, indices = _counts(x, axes, ceil_mode), np.arange(x.size, dtype=np.int64).reshape(x.shape)
    values, places = _taps(x, axes, counts, -np.inf), _taps(indices, axes, counts, -1)
    best, found = values[:, :, 0, 0], places[:, :, 0, 0]
    for tap in np.ndindex(kernel):
        value, place = values[:, :, *tap], places[:, :, *tap]
        wins = (value > best) | np.isnan(value) | (found < 0)
        best, found = np.where(wins, value, best), np.where(wins, place, found)
    return np.ascontiguousarray(np.where(found < 0, indices[:, :, -1:, -1:], found))


@_overridable
def avg_pool2d(
    x: Any, /, *, kernel: Pair, stride: Pair, padding: Pair, ceil_mode: bool, count_include_pad: bool
) -> Any:
    axes = windows(kernel, stride, padding)
    counts, covered = _counts(x, axes, ceil_mode), []
    for window, count, size in zip(axes, counts, x.shape[2:], strict=True):
        margin = window.padding if count_include_pad else 0
        starts = np.arange(count) * window.stride - window.padding
        covered.append(np.minimum(starts + window.taps, size + margin) - np.maximum(starts, -margin))
    totals = _pool(np.add, x, axes, counts, 0)
    totals /= np.outer(*covered).astype(x.dtype)
    return totals
