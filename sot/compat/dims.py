"""PyTorch's way of naming an axis."""

from __future__ import annotations

from typing import Any

import numpy as np


def axis_of(input: Any, dim: int) -> int:
    """A 0-d array counts as having one axis."""
    if isinstance(dim, bool) or not isinstance(dim, int | np.integer):
        raise TypeError(f"dim must be an integer, not {dim!r}")
    rank: int = input.ndim or 1
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for the shape {input.shape}")
    return int(dim) % rank
