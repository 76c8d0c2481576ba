"""Makes a layer's first weights. Random ones come from NumPy's global generator, so `np.random.seed` fixes them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def new_weight(
    shape: tuple[int, ...], dtype: DTypeLike, *, fill: float = 0.0, uniform: float = 0.0, normal: float = 0.0
) -> NDArray[Any]:
    """Uniform within a bound, or normal with a deviation, or else constant. A trace breaks here."""
    if np.dtype(dtype).kind != "f":
        raise TypeError(f"weights need a floating dtype, not {np.dtype(dtype)}")
    if uniform:
        return np.random.uniform(-uniform, uniform, shape).astype(dtype)
    return np.random.normal(0, normal, shape).astype(dtype) if normal else np.full(shape, fill, dtype)


def weight_and_bias(shape: tuple[int, ...], bias: bool, dtype: DTypeLike) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """For a map from the trailing axes to the first, scaled as PyTorch scales them."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    return new_weight(shape, dtype, uniform=bound), new_weight(shape[:1], dtype, uniform=bound) if bias else None
