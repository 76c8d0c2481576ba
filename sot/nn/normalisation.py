"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot.nn import arguments, functional
from sot.nn.layer import Buffer, Layer
from sot.nn.weights import new_weight


class BatchNorm2d(Layer):
    """With `momentum=None`, the running statistics are the plain average of all batches."""

    running_mean: Any
    running_var: Any
    num_batches_tracked: Any
    _optional_keys = ("num_batches_tracked",)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.num_features, self.eps, self.momentum = arguments.count("num_features", num_features), eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = new_weight((num_features,), dtype, fill=1) if affine else None
        self.bias = new_weight((num_features,), dtype) if affine else None
        self.running_mean = Buffer(new_weight((num_features,), dtype) if track_running_stats else None)
        self.running_var = Buffer(new_weight((num_features,), dtype, fill=1) if track_running_stats else None)
        self.num_batches_tracked = Buffer(np.zeros((), np.int64) if track_running_stats else None)

    def forward(self, input: Any) -> Any:
        if input.ndim != 4 or arguments.setting(input.shape[1]) != arguments.setting(self.num_features):
            raise ValueError(f"BatchNorm2d needs (batch, {self.num_features}, height, width), not {input.shape}")
        mean, variance = self.running_mean, self.running_var
        if not self.training and mean is not None:
            return functional.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)
        if not self.track_running_stats or mean is None:
            return functional.batch_norm(input, None, None, self.weight, self.bias, training=True, eps=self.eps)
        momentum = 1 / (int(self.num_batches_tracked) + 1) if self.momentum is None else self.momentum
        output = functional.batch_norm(input, mean, variance, self.weight, self.bias, True, momentum, self.eps)
        self.num_batches_tracked[...] += 1
        return output


class LayerNorm(Layer):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.normalized_shape = arguments.shape("normalized_shape", normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = new_weight(self.normalized_shape, dtype, fill=1) if elementwise_affine else None
        self.bias = new_weight(self.normalized_shape, dtype) if elementwise_affine and bias else None

    def forward(self, input: Any) -> Any:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Layer):
    """With `eps=None` it adds the machine epsilon of the precision in which it computes."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.normalized_shape = arguments.shape("normalized_shape", normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = new_weight(self.normalized_shape, dtype, fill=1) if elementwise_affine else None

    def forward(self, input: Any) -> Any:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)
