"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sot.nn import arguments, functional
from sot.nn.arguments import PairLike
from sot.nn.functional.images import pool_window
from sot.nn.layer import Layer


class MaxPool2d(Layer):
    def __init__(
        self,
        kernel_size: PairLike,
        stride: PairLike | None = None,
        padding: PairLike = 0,
        dilation: PairLike = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size, self.stride, self.padding = pool_window(kernel_size, stride, padding).values()
        self.dilation, self.ceil_mode = arguments.pair("dilation", dilation), ceil_mode

    def forward(self, input: Any) -> Any:
        return functional.max_pool2d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


class AvgPool2d(Layer):
    def __init__(
        self,
        kernel_size: PairLike,
        stride: PairLike | None = None,
        padding: PairLike = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.kernel_size, self.stride, self.padding = pool_window(kernel_size, stride, padding).values()
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Any) -> Any:
        return functional.avg_pool2d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


class AdaptiveAvgPool2d(Layer):
    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        self.output_size = arguments.both("output_size", output_size)

    def forward(self, input: Any) -> Any:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool2d(Layer):
    def __init__(self, output_size: int | Sequence[int | None] | None) -> None:
        self.output_size = arguments.both("output_size", output_size)

    def forward(self, input: Any) -> Any:
        return functional.adaptive_max_pool2d(input, self.output_size)
