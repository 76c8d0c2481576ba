"""The convolution layer."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot.nn import arguments, functional
from sot.nn.arguments import PairLike
from sot.nn.functional.images import margins
from sot.nn.layer import Layer
from sot.nn.weights import weight_and_bias

_PAD_MODES = ("zeros", "reflect", "replicate", "circular")


def _padded(input: Any, axis: int, before: int, after: int, mode: str) -> Any:
    """As `np.pad`, which takes another course for each size below the padding, so that no export could hold it."""
    size = input.shape[axis]
    sources = np.arange(-before, size + after)
    if mode == "reflect":
        period = max(2 * size - 2, 1)
        sources = np.minimum(sources % period, -sources % period)
    return np.take(input, sources % size if mode == "circular" else np.clip(sources, 0, size - 1), axis=axis)


class Conv2d(Layer):
    """`weight` is `(out_channels, in_channels // groups, *kernel_size)`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PairLike,
        stride: PairLike = 1,
        padding: PairLike | str = 0,
        dilation: PairLike = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.in_channels = arguments.count("in_channels", in_channels)
        self.out_channels = arguments.count("out_channels", out_channels)
        self.kernel_size, self.stride = arguments.pair("kernel_size", kernel_size), arguments.pair("stride", stride)
        self.padding = padding if isinstance(padding, str) else arguments.pair("padding", padding, 0)
        self.dilation, self.groups = arguments.pair("dilation", dilation), arguments.count("groups", groups)
        self.padding_mode = arguments.choice("padding_mode", padding_mode, _PAD_MODES)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must divide in_channels={in_channels} and out_channels={out_channels}")
        margins(self.padding, self.kernel_size, self.stride, self.dilation)  # Refuses a padding that cannot work.
        self.weight, self.bias = weight_and_bias((out_channels, in_channels // groups, *self.kernel_size), bias, dtype)

    def forward(self, input: Any) -> Any:
        padding: PairLike | str = self.padding
        if self.padding_mode != "zeros":
            (top, bottom), (left, right) = margins(padding, self.kernel_size, self.stride, self.dilation)
            tall = _padded(input, -2, top, bottom, self.padding_mode)
            input, padding = _padded(tall, -1, left, right, self.padding_mode), 0
        return functional.conv2d(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)
