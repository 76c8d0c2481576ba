"""Convolution and pooling of `(batch, channel, height, width)` images, or of one image with no batch axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.nn import arguments
from sot.nn.arguments import PairLike
from sot.nn.functional.precision import narrowed, widened
from sot.primitives.windows import eager
from sot.primitives.windows.geometry import Pair


def _batched(name: str, input: Any) -> Any:
    if input.ndim not in (3, 4):
        raise ValueError(f"{name} needs (batch, channel, height, width) or one such image, not the shape {input.shape}")
    return input if input.ndim == 4 else input[None]


def _like(input: Any, output: Any) -> Any:
    return output if input.ndim == 4 else output[0]


def margins(padding: PairLike | str, kernel: Sequence[int], stride: Pair, dilation: Pair) -> Any:
    """The padding before and after, for the height and for the width."""
    if not isinstance(padding, str):
        return tuple([(size, size) for size in arguments.pair("padding", padding, 0)])
    if arguments.choice("padding", padding, ("same", "valid")) == "valid":
        return (0, 0), (0, 0)
    if stride != (1, 1):
        raise ValueError(f"padding='same' needs a stride of 1, not {stride}")
    totals = (kernel[0] - 1) * dilation[0], (kernel[1] - 1) * dilation[1]
    return tuple([(total // 2, total - total // 2) for total in totals])


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: PairLike = 1,
    padding: PairLike | str = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> Any:
    """`weight` is `(out_channels, in_channels // groups, height, width)`."""
    images, groups = _batched("conv2d", input), arguments.count("groups", groups)
    stride, dilation = arguments.pair("stride", stride), arguments.pair("dilation", dilation)
    filters = arguments.shape("each size of the filters", weight.shape)
    if len(filters) != 4 or filters[0] % groups:
        raise ValueError(f"conv2d cannot use filters of the shape {weight.shape} in {groups} groups")
    if arguments.setting(images.shape[1]) != filters[1] * groups:
        raise ValueError(f"conv2d needs {filters[1] * groups} input channels, and got the shape {input.shape}")
    (top, bottom), (left, right) = margins(padding, filters[2:], stride, dilation)
    if (top, left) != (bottom, right):
        images = np.pad(images, ((0, 0), (0, 0), (0, bottom - top), (0, right - left)))
    output = eager.conv2d(
        widened(images), widened(weight), stride=stride, padding=(top, left), dilation=dilation, groups=groups
    )
    return _like(input, narrowed(output if bias is None else output + bias[:, None, None], input, weight, bias))


def pool_window(kernel_size: PairLike, stride: PairLike | None, padding: PairLike) -> dict[str, Pair]:
    kernel, padding = arguments.pair("kernel_size", kernel_size), arguments.pair("padding", padding, 0)
    if 2 * padding[0] > kernel[0] or 2 * padding[1] > kernel[1]:
        raise ValueError(f"padding {padding} is more than half of kernel_size {kernel}")
    return {
        "kernel": kernel,
        "stride": kernel if stride is None else arguments.pair("stride", stride),
        "padding": padding,
    }


def max_pool2d(
    input: Any,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    dilation: PairLike = 1,
    ceil_mode: bool = False,
) -> Any:
    if input.dtype.kind not in "iuf":
        raise TypeError(f"max_pool2d needs real numbers, not {input.dtype}")
    window, dilation = pool_window(kernel_size, stride, padding), arguments.pair("dilation", dilation)
    output = eager.max_pool2d(_batched("max_pool2d", input), **window, dilation=dilation, ceil_mode=ceil_mode)
    return _like(input, output)


def avg_pool2d(
    input: Any,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    if input.dtype.kind != "f":
        raise TypeError(f"avg_pool2d needs floating-point numbers, not {input.dtype}")
    images, window = _batched("avg_pool2d", input), pool_window(kernel_size, stride, padding)
    output = eager.avg_pool2d(widened(images), **window, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _like(input, narrowed(output, input))


def _adaptive(name: str, reduce: Any, pool: Any, input: Any, output_size: Any) -> Any:
    images = _batched(name, input)
    height, width = images.shape[2:]
    rows, columns = arguments.both("output_size", output_size)
    rows = height if rows is None else arguments.count("output_size", rows)
    columns = width if columns is None else arguments.count("output_size", columns)
    if height == 0 or width == 0:
        raise ValueError(f"{name} needs an image that is not empty, and got the shape {input.shape}")
    if rows == 1 and columns == 1:
        return reduce(input, axis=(-2, -1), keepdims=True)
    if height % rows == 0 and width % columns == 0:
        return pool(input, (height // rows, width // columns))
    bands = np.stack([reduce(images[:, :, span], axis=2) for span in _spans(height, rows)], axis=2)
    return _like(input, np.stack([reduce(bands[..., span], axis=3) for span in _spans(width, columns)], axis=3))


def _spans(size: int, count: int) -> list[slice]:
    return [slice(n * size // count, ((n + 1) * size + count - 1) // count) for n in range(count)]


def adaptive_avg_pool2d(input: object, output_size: int | Sequence[int | None] | None) -> Any:
    """A size of None keeps the input's."""
    return narrowed(_adaptive("adaptive_avg_pool2d", np.mean, avg_pool2d, widened(input), output_size), input)


def adaptive_max_pool2d(input: object, output_size: int | Sequence[int | None] | None) -> Any:
    return _adaptive("adaptive_max_pool2d", np.max, max_pool2d, input, output_size)
