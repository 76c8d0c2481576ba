"""Extremes, medians and sorting. NaN ranks above every number, and the first of equal values comes first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sot.compat.dims import axis_of


class Selection(NamedTuple):
    values: Any
    indices: Any


def _select(name: str, input: Any, dim: int, keepdim: bool, choose: Callable[[Any, int], Any]) -> Selection:
    """`choose(input, axis)` gives the positions along that axis, which it keeps."""
    axis = axis_of(input, dim)
    if input.ndim == 0:
        return Selection(input.copy(), np.zeros_like(input, dtype=np.int64))
    if input.shape[axis] == 0:
        raise IndexError(f"{name}() cannot reduce dim {dim} of the shape {input.shape}, which is empty")
    indices = choose(input, axis)
    values = np.take_along_axis(input, indices, axis)
    return Selection(values, indices) if keepdim else Selection(np.squeeze(values, axis), np.squeeze(indices, axis))


def _is_operand(value: object) -> bool:
    return hasattr(value, "ndim") and not isinstance(value, np.integer)


def _check_whole(name: str, keepdim: bool) -> None:
    if keepdim:
        raise TypeError(f"{name}() takes keepdim only with a dim")


def _highest(input: Any, axis: int) -> Any:
    return np.argmax(input, axis, keepdims=True)


def _lowest(input: Any, axis: int) -> Any:
    return np.argmin(input, axis, keepdims=True)


def max(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest element; or `(values, indices)` along `dim`; or, given a second array, the larger of each pair."""
    if dim is not None and not _is_operand(dim):
        return _select("max", input, dim, keepdim, _highest)
    _check_whole("max", keepdim)
    other = other if dim is None else dim
    return np.max(input) if other is None else np.maximum(input, other)


def min(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest element; or `(values, indices)` along `dim`; or, given a second array, the smaller of each pair."""
    if dim is not None and not _is_operand(dim):
        return _select("min", input, dim, keepdim, _lowest)
    _check_whole("min", keepdim)
    other = other if dim is None else dim
    return np.min(input) if other is None else np.minimum(input, other)


def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Selection:
    """`(values, indices)`. It is stable whether or not that is asked for."""
    axis = axis_of(input, dim)
    if input.ndim == 0:
        return Selection(input.copy(), np.zeros_like(input, dtype=np.int64))
    if descending:  # Negating would fail for unsigned numbers and NaN.
        indices = input.shape[axis] - 1 - np.flip(np.argsort(np.flip(input, axis), axis, kind="stable"), axis)
    else:
        indices = np.argsort(input, axis, kind="stable")
    return Selection(np.take_along_axis(input, indices, axis), indices)


def _middle_number(input: Any, axis: int) -> Any:
    rank = np.maximum(np.sum(input == input, axis, keepdims=True) - 1, 0) // 2
    return np.take_along_axis(np.argsort(input, axis, kind="stable"), rank, axis)


def _middle_or_nan(input: object, axis: int) -> Any:
    is_nan = input != input
    return np.where(np.any(is_nan, axis, keepdims=True), _highest(is_nan, axis), _middle_number(input, axis))


def _median(name: str, input: Any, dim: int | None, keepdim: bool, choose: Callable[[Any, int], Any]) -> Any:
    if dim is not None:
        return _select(name, input, dim, keepdim, choose)
    _check_whole(name, keepdim)
    if input.size == 0:
        if input.dtype.kind != "f":
            raise ValueError(f"{name}() of no elements is NaN, which {input.dtype} cannot hold")
        return input.dtype.type(np.nan)
    return _select(name, np.ravel(input), 0, True, choose).values[0]


def median(input: object, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values, or NaN if there is one. Along `dim` it gives `(values, indices)`."""
    return _median("median", input, dim, keepdim, _middle_or_nan)


def nanmedian(input: object, dim: int | None = None, keepdim: bool = False) -> Any:
    """As `median`, of the values that are not NaN."""
    return _median("nanmedian", input, dim, keepdim, _middle_number)
