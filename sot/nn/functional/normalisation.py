"""Normalisation over a batch, or over the trailing axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.autodiff.intrinsics import detach
from sot.nn import arguments
from sot.nn.functional.precision import narrowed, widened


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Channels are on axis 1. In training it uses the batch's statistics, and moves any running ones in place."""
    per_channel, x = (-1,) + (1,) * (input.ndim - 2), widened(input)
    if training:
        count = input.size // input.shape[1]
        if count < 2:
            raise ValueError(f"batch statistics need more than one value for each channel, not the shape {input.shape}")
        axes = (0, *range(2, input.ndim))
        mean = np.mean(x, axis=axes)
        x = x - mean.reshape(per_channel)
        variance = np.mean(x * x, axis=axes)
        if running_mean is not None:
            running_mean[...] = widened(running_mean) * (1 - momentum) + detach(mean) * momentum
            running_var[...] = widened(running_var) * (1 - momentum) + detach(variance) * (
                momentum * count / (count - 1)
            )
    scale = (1 if weight is None else weight) / np.sqrt((variance if training else widened(running_var)) + eps)
    shift = bias if training else (0 if bias is None else bias) - running_mean * scale
    output = x * scale.reshape(per_channel)
    statistics = () if training else (running_mean, running_var)
    return narrowed(output if shift is None else output + shift.reshape(per_channel), input, weight, bias, *statistics)


def _trailing_axes(input: Any, normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    shape = arguments.shape("normalized_shape", normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"the input's shape must end in {shape}, and is {input.shape}")
    return tuple(range(-len(shape), 0))


def _over_root_mean_square(values: Any, axes: tuple[int, ...], eps: float) -> Any:
    return values / np.sqrt(np.mean(values * values, axis=axes, keepdims=True) + eps)


def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: object = None, bias: object = None, eps: float = 1e-5
) -> Any:
    axes, x = _trailing_axes(input, normalized_shape), widened(input)
    output = _over_root_mean_square(x - np.mean(x, axis=axes, keepdims=True), axes, eps)
    if weight is not None:
        output = output * weight
    return narrowed(output if bias is None else output + bias, input, weight, bias)


def rms_norm(input: Any, normalized_shape: int | Sequence[int], weight: object = None, eps: float | None = None) -> Any:
    if eps is None:
        eps = 2.0**-52 if input.dtype == np.float64 else 2.0**-23
    output = _over_root_mean_square(widened(input), _trailing_axes(input, normalized_shape), eps)
    return narrowed(output if weight is None else output * weight, input, weight)
