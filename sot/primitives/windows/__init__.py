"""Convolution and pooling, on `(batch, channel, height, width)` arrays. Each result is fresh and in C order."""

from __future__ import annotations

from dataclasses import dataclass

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
class MaxPool2d(Stencil):
    """The largest element under each window."""

    kernel: Pair
    dilation: Pair
    ceil_mode: bool
    name = "max_pool2d"

    def evaluate(self, result: ArrayType, images: Array) -> object:
        return eager.max_pool2d(images, **vars(self))


@dataclass(frozen=True)
class AvgPool2d(Stencil):
    """The mean of the floats under each window."""

    kernel: Pair
    ceil_mode: bool
    count_include_pad: bool
    name = "avg_pool2d"

    def evaluate(self, result: ArrayType, images: Array) -> object:
        return eager.avg_pool2d(images, **vars(self))
