"""Derivatives of convolution, pooling and the ReLU. Their transposes are convolutions too, so any order works."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from sot import primitives as p
from sot.autodiff.rules.registry import derivative, transpose
from sot.autodiff.terms import Formula, Term, total
from sot.ir.sizes import Size, product
from sot.ir.types import ArrayType
from sot.primitives.elementwise import Rectify
from sot.primitives.windows.geometry import Pair, Window, windows


def _applied(op: p.Stencil, shape: Sequence[Size], *operands: Term) -> Formula:
    first = operands[0]
    declared = ArrayType.dense(np.int64 if isinstance(op, p.ArgMaxPool2d) else first.dtype, shape)
    return first.wrap(first.emitter.emit(op, [each.operand for each in operands], declared))


def _kernel(filters: Term) -> Pair:
    return cast(Pair, filters.shape[2:])


@derivative(Rectify)
def relu(op: Rectify, y: Formula, x: Term, zero: Term) -> Formula:
    """It reads the result, so that the input need not be stored, and the ReLU can be a product's epilogue."""
    return np.where(y <= 0, 0, x.tangent)


@derivative(p.Conv2d, p.FilterGradient)
def bilinear(op: p.Stencil, y: Term, left: Term, right: Term) -> Formula:
    by_left = left.tangent and _applied(op, y.shape, left.tangent, right)
    return total(by_left, right.tangent and _applied(op, y.shape, left, right.tangent))


@transpose(p.Conv2d)
def conv_transposed(op: p.Conv2d, ct: Term, images: Term, filters: Term) -> Sequence[Formula]:
    if images.is_linear:
        axes = windows(_kernel(filters), op.stride, op.padding, op.dilation)
        return _spread_back(ct, filters.conj(), axes, op.groups, images.shape[2:]), None
    return None, _applied(p.FilterGradient(**vars(op), kernel=_kernel(filters)), filters.shape, images.conj(), ct)


@transpose(p.FilterGradient)
def filter_gradient_transposed(op: p.FilterGradient, ct: Term, images: Term, outputs: Term) -> Sequence[Formula]:
    if images.is_linear:
        axes = windows(op.kernel, op.stride, op.padding, op.dilation)
        return _spread_back(outputs.conj(), ct, axes, op.groups, images.shape[2:]), None
    return None, _applied(p.Conv2d(op.stride, op.padding, op.dilation, op.groups), outputs.shape, images.conj(), ct)


class _Reversal(NamedTuple):
    """How to transpose a window: slide `window` over the cotangent, interleave the phases, and skip some elements."""

    window: Window
    skipped: int

    @staticmethod
    def of(forward: Window) -> _Reversal:
        stride, padding = forward.stride, forward.padding
        taps, dilation = (forward.taps, forward.dilation) if stride == 1 else (forward.reach // stride + 1, 1)
        reach = (taps - 1) * dilation
        margin = max(-((padding - forward.reach) // stride), reach - padding // stride, 0)  # Enough for either end.
        return _Reversal(Window(taps, 1, margin, dilation), padding - (reach - margin) * stride)


def _spread_back(ct: Term, filters: Term, axes: tuple[Window, Window], groups: int, sizes: Sequence[Size]) -> Formula:
    """The transposed convolution, as one with a stride of 1 and the filters flipped.

    Only every `stride`th tap reaches a given element. So each *phase* of the image, which is the elements at one
    remainder by the stride, is a channel of that convolution, with its own taps.
    """
    (down, along), reversals = axes, [_Reversal.of(axis) for axis in axes]
    (rows, _), (columns, _) = reversals
    (images, count), channels = ct.shape[:2], filters.shape[1]
    for axis, forward, (window, _) in zip((2, 3), axes, reversals, strict=True):
        length = window.taps * forward.stride
        if length != forward.taps:
            filled = filters.zeros([length if each == axis else size for each, size in enumerate(filters.shape)])
            filled.along(axis, 0, forward.taps, forward.dilation).assign(filters)
            filters = filled
    split = filters.reshape([groups, count // groups, channels, rows.taps, down.stride, columns.taps, along.stride])
    phased = groups * channels * down.stride * along.stride
    flipped = split.flip(3).flip(5).transpose([0, 2, 4, 6, 1, 3, 5])
    op = p.Conv2d((1, 1), (rows.padding, columns.padding), (rows.dilation, columns.dilation), groups)
    height, width = rows.count(ct.shape[2]), columns.count(ct.shape[3])
    phases = _applied(
        op, [images, phased, height, width], ct, flipped.reshape([phased, count // groups, rows.taps, columns.taps])
    )
    if (down.stride, along.stride) != (1, 1):
        phases = phases.reshape([images, groups * channels, down.stride, along.stride, height, width])
        whole = [images, groups * channels, height * down.stride, width * along.stride]
        phases = phases.transpose([0, 1, 4, 2, 5, 3]).reshape(whole)
    return phases.along(2, reversals[0].skipped, sizes[0]).along(3, reversals[1].skipped, sizes[1])


@derivative(p.MaxPool2d)
def max_pool(op: p.MaxPool2d, y: Term, images: Term) -> Formula:
    places = _applied(p.ArgMaxPool2d(**vars(op)), y.shape, images)
    return images.tangent.reshape([product(images.shape)]).take(places)


@derivative(p.AvgPool2d)
def avg_pool(op: p.AvgPool2d, y: Term, images: Term) -> Formula:
    return _applied(op, y.shape, images.tangent)


@transpose(p.AvgPool2d)
def avg_pool_transposed(op: p.AvgPool2d, ct: Formula, images: Formula) -> Sequence[Formula]:
    """Each channel is an image of its own, convolved with ones and divided by the counts."""
    axes, counts = windows(op.kernel, op.stride, op.padding), []
    for axis, window in zip((2, 3), axes, strict=True):
        margin, starts = window.padding if op.count_include_pad else 0, ct.iota(axis) * window.stride - window.padding
        counts.append(np.minimum(starts + window.taps, images.shape[axis] + margin) - np.maximum(starts, -margin))
    shares = (ct / (counts[0] * counts[1]).astype(ct.dtype)).reshape([product(ct.shape[:2]), 1, *ct.shape[2:]])
    ones = ct.wrap(ct.emitter.spread(ct.dtype.type(1), (1, 1, *op.kernel)))
    return (_spread_back(shares, ones, axes, 1, images.shape[2:]).reshape(images.shape),)
