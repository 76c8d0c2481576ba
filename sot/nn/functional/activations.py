"""Elementwise functions, softmax and dropout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sot.autodiff.intrinsics import detach
from sot.nn import arguments
from sot.nn.functional.precision import narrowed, widened
from sot.ops.scalar_math.coefficients import ERF

APPROXIMATIONS = ("none", "tanh")
_ERF_SINGLE, _ERF_DOUBLE = ERF[32][::-1], ERF[64][::-1]
_ROOT_HALF, _TANH_SCALE = math.sqrt(0.5), math.sqrt(2 / math.pi)


def rectified(input: Any, out: Any) -> Any:
    """A trace makes a `Rectify` of it, which has a derivative of its own."""
    return np.maximum(input, 0, out=out)


def relu(input: Any, inplace: bool = False) -> Any:
    if type(input) is np.ndarray or isinstance(input, (float, np.floating)):
        return rectified(input, input if inplace else None)
    return np.maximum(input, 0, out=input) if inplace else np.maximum(input, 0)


def silu(input: Any, inplace: bool = False) -> Any:
    decay = np.exp(-np.abs(widened(input)))  # It cannot overflow.
    gate = np.where(input < 0, decay, 1) / (1 + decay)
    return np.multiply(input, gate, out=input) if inplace else narrowed(input * gate, input)


def _upper_tail(size: Any) -> Any:
    """`1 - erf(size)` for sizes that are not negative, as `exp` of a polynomial. NumPy has no `erf`."""
    series, limit = (_ERF_DOUBLE, 6) if size.dtype.itemsize > 4 else (_ERF_SINGLE, 4)
    near = np.minimum(size, limit)
    total = series[0]
    for coefficient in series[1:]:
        total = total * near + coefficient
    return np.where(size < limit, np.exp(-near * (1 + total)), 0)


def gelu(input: Any, approximate: str = "none") -> Any:
    x = widened(input)
    if arguments.choice("approximate", approximate, APPROXIMATIONS) == "tanh":
        return narrowed(0.5 * x * (1 + np.tanh(_TANH_SCALE * (x + 0.044715 * x * x * x))), input)
    tail = 0.5 * _upper_tail(np.abs(x) * _ROOT_HALF)
    return narrowed(x * np.where(x < 0, tail, 1 - tail), input)


def _below_top(scores: Any, dim: int) -> Any:
    """Shifted so that `exp` cannot overflow. The shift cancels, and so needs no derivative."""
    return scores - detach(np.max(scores, axis=dim, keepdims=True))


def softmax(input: Any, dim: int = -1) -> Any:
    powers = np.exp(_below_top(widened(input), dim))
    return narrowed(powers / np.sum(powers, axis=dim, keepdims=True), input)


def log_softmax(input: Any, dim: int = -1) -> Any:
    shifted = _below_top(widened(input), dim)
    return narrowed(shifted - np.log(np.sum(np.exp(shifted), axis=dim, keepdims=True)), input)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """It draws from NumPy's global generator."""
    if not training or arguments.probability("p", p) == 0:
        return input
    scale = 1 / (1 - p) if p < 1 else 0.0
    factors = (np.random.random(input.shape) >= p).astype(input.dtype) * scale
    return np.multiply(input, factors, out=input) if inplace else input * factors
