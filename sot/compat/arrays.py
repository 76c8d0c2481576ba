"""Splitting, comparing and describing whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sot.compat.dims import axis_of


class SignedLogarithm(NamedTuple):
    sign: Any
    logabsdet: Any


def split(tensor: Any, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Any, ...]:
    """Views of the given size, of which the last may be shorter, or of each size in a list."""
    if tensor.ndim == 0:
        raise ValueError("split() needs an array with at least one axis")
    axis, given = axis_of(tensor, dim), split_size_or_sections
    length, before = tensor.shape[axis], (slice(None),) * axis
    if isinstance(given, int | np.integer):
        if given < 0 or (given == 0 and length > 0):
            raise ValueError(f"split() needs a positive size, not {given}")
        return tuple([tensor[(*before, slice(start, start + given))] for start in range(0, length or 1, given or 1)])
    if sum(given) != length or any(size < 0 for size in given):
        raise ValueError(f"split() needs sizes that are not negative and add up to {length}, not {list(given)}")
    pieces, start = [], 0
    for size in given:
        pieces.append(tensor[(*before, slice(start, start + size))])
        start += size
    return tuple(pieces)


def unique(
    input: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The distinct values, or slices along `dim`, always sorted. Each NaN is distinct."""
    axis = None if dim is None else axis_of(input, dim)
    distinct: Any = np.unique  # Its overloads want the flags as literals.
    if not return_inverse:
        return distinct(input, return_counts=return_counts, axis=axis, equal_nan=False)
    values, inverse, *counts = distinct(input, False, True, return_counts, axis, equal_nan=False)
    return (values, inverse.reshape(input.shape if dim is None else -1), *counts)


def equal(input: Any, other: Any) -> bool:
    """Whether the shapes and all the elements are equal."""
    return input.shape == other.shape and bool(np.all(input == other))


def slogdet(input: Any) -> SignedLogarithm:
    """`(sign, logabsdet)` of the determinant of each matrix. The dtype must be floating or complex."""
    if input.dtype.kind not in "fc":
        raise TypeError(f"slogdet() needs floating-point or complex numbers, not {input.dtype}")
    sign, logabsdet = np.linalg.slogdet(input)
    return SignedLogarithm(sign, logabsdet)
