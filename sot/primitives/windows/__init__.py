"""Convolution and pooling, on `(batch, channel, height, width)` arrays. Each result is fresh and in C order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sot.ir.primitive import Inferred, Product, expect
from sot.ir.types import Array, ArrayType
from sot.primitives.windows import eager
from sot.primitives.windows.geometry import Pair


@dataclass(frozen=True)
class Stencil(Product):
    """Combines the elements under a window that slides over each image."""

    stride: Pair
    padding: Pair

    def infer(self, images: ArrayType) -> Inferred:
        expect(images.ndim == 4, "the images have four axes")
        return Inferred(images.dtype, (*images.shape[:2], None, None))


@dataclass(frozen=True)
class Conv2d(Stencil):
    """The cross-correlation of images with filters, whose sizes are constants."""

    dilation: Pair
    groups: int

    def infer(self, images: ArrayType, filters: ArrayType) -> Inferred:  # type: ignore[override]
        expect(images.ndim == filters.ndim == 4 and images.dtype == filters.dtype, "images and filters are alike")
        return Inferred(images.dtype, (images.shape[0], filters.shape[0], None, None))

    def evaluate(self, result: ArrayType, images: Array, filters: Array) -> object:
        return eager.conv2d(images, filters, **vars(self))


@dataclass(frozen=True)
class FilterGradient(Stencil):
    """The gradient of a `Conv2d` with respect to its filters, from its images and the cotangent of its result."""

    dilation: Pair
    groups: int
    kernel: Pair
    name = "filter_gradient"

    def infer(self, images: ArrayType, cotangent: ArrayType) -> Inferred:  # type: ignore[override]
        expect(images.ndim == cotangent.ndim == 4 and images.dtype == cotangent.dtype, "both are alike")
        return Inferred(images.dtype, (cotangent.shape[1], None, *self.kernel))

    def evaluate(self, result: ArrayType, images: Array, cotangent: Array) -> object:
        return eager.filter_gradient(images, cotangent, **vars(self))


@dataclass(frozen=True)
class MaxPool2d(Stencil):
    """The largest element under each window."""

    kernel: Pair
    dilation: Pair
    ceil_mode: bool
    name = "max_pool2d"

    def evaluate(self, result: ArrayType, images: Array) -> object:
        return eager.max_pool2d(images, **vars(self))


@dataclass(frozen=True)
class ArgMaxPool2d(Stencil):
    """Where `MaxPool2d` finds each of its floats, as an index into all the images in C order.

    As in PyTorch, that is the window's last NaN, or else the first of its largest elements. A dilated window that
    holds only padding gives some element of the same channel.
    """

    kernel: Pair
    dilation: Pair
    ceil_mode: bool
    name = "argmax_pool2d"

    def infer(self, images: ArrayType) -> Inferred:
        return super().infer(images)._replace(dtype=np.dtype(np.int64))

    def evaluate(self, result: ArrayType, images: Array) -> object:
        return eager.argmax_pool2d(images, **vars(self))


@dataclass(frozen=True)
class AvgPool2d(Stencil):
    """The mean of the floats under each window."""

    kernel: Pair
    ceil_mode: bool
    count_include_pad: bool
    name = "avg_pool2d"

    def evaluate(self, result: ArrayType, images: Array) -> object:
        return eager.avg_pool2d(images, **vars(self))
