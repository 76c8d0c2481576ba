"""Products, lookups and attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sot.autodiff.intrinsics import detach
from sot.nn import arguments
from sot.nn.functional.precision import narrowed, widened


def linear(input: Any, weight: Any, bias: object = None) -> Any:
    if input.ndim == 0 or input.shape[-1] != weight.shape[1]:
        raise ValueError(f"linear needs {weight.shape[1]} features on the last axis, and got the shape {input.shape}")
    x, columns = widened(input), widened(weight).T
    if input.ndim > 2:  # NumPy would make one product for each matrix of the batch.
        leading = input.shape[:-1]
        output = (x.reshape(math.prod(leading), weight.shape[1]) @ columns).reshape(*leading, weight.shape[0])
    else:
        output = x @ columns
    return narrowed(output if bias is None else output + bias, input, weight, bias)


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Any:
    """The rows of `weight`. As in NumPy, a negative index counts from the end. Row `padding_idx` has no gradient."""
    indices = np.asarray(input) if isinstance(input, (int, list, tuple)) else input
    if indices.dtype.kind not in "iu":
        raise TypeError(f"embedding needs integer indices, not {indices.dtype}")
    rows = np.take(weight, indices, axis=0)
    if padding_idx is None:
        return rows
    index = padding_idx % weight.shape[0]
    return np.where(np.expand_dims((indices == index) | (indices == index - weight.shape[0]), -1), detach(rows), rows)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    shape, start_dim, end_dim = input.shape or (1,), arguments.setting(start_dim), arguments.setting(end_dim)
    for dim in (start_dim, end_dim):
        if not -len(shape) <= dim < len(shape):
            raise IndexError(f"dimension {dim} is out of range for the shape {input.shape}")
    first, last = start_dim % len(shape), end_dim % len(shape)
    if first > last:
        raise ValueError(f"start_dim {start_dim} comes after end_dim {end_dim}")
    return input.reshape(*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :])


def attention_weights(query: Any, key: Any, bias: object = None) -> Any:
    """The softmax of the scaled scores. A query that the bias shuts out from every key gets zeros."""
    scores = (widened(query) * (1 / math.sqrt(query.shape[-1]))) @ np.swapaxes(widened(key), -1, -2)
    if bias is not None:
        scores = scores + bias
    top = detach(np.max(scores, axis=-1, keepdims=True))
    powers = np.exp(scores - np.where(top == -np.inf, 0, top))
    total = np.sum(powers, axis=-1, keepdims=True)
    return narrowed(powers / np.where(total == 0, 1, total), query, key, bias)
