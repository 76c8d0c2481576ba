"""Normalisation over a batch, or over the trailing axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.nn import arguments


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
    per_channel = (-1,) + (1,) * (input.ndim - 2)
    if training:
        count = input.size // input.shape[1]
        if count < 2:
            raise ValueError(f"batch statistics need more than one value for each channel, not the shape {input.shape}")
        axes = (0, *range(2, input.ndim))
        mean = np.mean(input, axis=axes)
        input = input - mean.reshape(per_channel)
        variance = np.mean(input * input, axis=axes)
        if running_mean is not None:
            running_mean[...] = running_mean * (1 - momentum) + mean * momentum
            running_var[...] = running_var * (1 - momentum) + variance * (momentum * count / (count - 1))
    scale = (1 if weight is None else weight) / np.sqrt((variance if training else running_var) + eps)
    shift = bias if training else (0 if bias is None else bias) - running_mean * scale
    output = input * scale.reshape(per_channel)
    return output if shift is None else output + shift.reshape(per_channel)


def _trailing_axes(input: Any, normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    shape = arguments.shape("normalized_shape", normalized_shape)
    if not shape or input.shape[-len(shape) :] != shape:
        raise ValueError(f"the input's shape must end in {shape}, and is {input.shape}")
    return tuple(range(-len(shape), 0))


def _over_root_mean_square(values: Any, axes: tuple[int, ...], eps: float) -> Any:
    wide = values.astype(np.float32) if values.dtype == np.float16 else values  # Its squares would overflow.
    output = wide / np.sqrt(np.mean(wide * wide, axis=axes, keepdims=True) + eps)
    return output.astype(np.float16) if values.dtype == np.float16 else output


def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: object = None, bias: object = None, eps: float = 1e-5
) -> Any:
    axes = _trailing_axes(input, normalized_shape)
    output = _over_root_mean_square(input - np.mean(input, axis=axes, keepdims=True), axes, eps)
    if weight is not None:
        output = output * weight
    return output if bias is None else output + bias


def rms_norm(input: Any, normalized_shape: int | Sequence[int], weight: object = None, eps: float | None = None) -> Any:
    if eps is None:
        eps = 2.0**-52 if input.dtype == np.float64 else 2.0**-23
    output = _over_root_mean_square(input, _trailing_axes(input, normalized_shape), eps)
    return output if weight is None else output * weight
