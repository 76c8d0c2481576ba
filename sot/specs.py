"""Declares the shape and dtype of an argument."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

ANY_SIZE = -1


class InputSpec:
    """An array's shape, where `None` or -1 is any size, and its dtype. With `stop_gradient` it is a constant."""

    def __init__(
        self, shape: Sequence[Any], dtype: object = "float32", name: str | None = None, stop_gradient: bool = False
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a str or None, not {name!r}")
        self.shape = parse_shape(shape)
        self.dtype = parse_dtype(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_numpy(cls, ndarray: object, name: str | None = None) -> Self:
        if not isinstance(ndarray, np.ndarray | np.generic):
            raise TypeError(f"from_numpy needs a NumPy array, not a {type(ndarray).__name__}")
        return cls(ndarray.shape, ndarray.dtype, name)

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> Self:
        """The spec of an array, a wrapped array or a placeholder. A placeholder also lends its name."""
        if not is_tensor(tensor):
            raise ValueError(f"from_tensor needs an array or a placeholder, not a {type(tensor).__name__}")
        if name is None and hasattr(type(tensor), "declared_shape"):
            name = tensor.name
        return cls(declared_shape(tensor), tensor.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> Self:
        """Put a size in front of the shape."""
        size: Any = batch_size
        if isinstance(batch_size, list | tuple):
            if len(batch_size) != 1:
                raise ValueError(f"batch takes one size, but {batch_size!r} has {len(batch_size)}")
            size = batch_size[0]
        if size is None:
            raise TypeError("batch takes an int, not None; -1 is any size")
        self.shape = (_parse_size(size, "the batch size"), *self.shape)
        return self

    def unbatch(self) -> Self:
        """Drop the first size."""
        if not self.shape:
            raise ValueError("cannot unbatch a spec of shape (): it has no axis to drop")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, InputSpec):
            return NotImplemented
        return type(self) is type(other) and self.name == other.name and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.stop_gradient

    def __repr__(self) -> str:
        fields = f"shape={self.shape}, dtype={self.dtype}, name={self.name!r}, stop_gradient={self.stop_gradient}"
        return f"{type(self).__name__}({fields})"


class ScalarSpec(InputSpec):
    """A NumPy scalar, which is not the same as an array of shape ()."""


def is_tensor(value: object) -> bool:
    """Whether it is an array, a NumPy scalar, or one of our own stand-ins for an array."""
    if isinstance(value, np.ndarray | np.generic):
        return True
    cls = type(value)
    return hasattr(cls, "__array_function__") and any(base.__module__.startswith("sot.") for base in cls.__mro__)


def declared_shape(tensor: Any) -> tuple[int, ...]:
    return tuple(tensor.declared_shape if hasattr(type(tensor), "declared_shape") else tensor.shape)


def parse_shape(shape: object) -> tuple[int, ...]:
    if not isinstance(shape, list | tuple):
        raise TypeError(f"shape must be a list or a tuple of sizes, not {shape!r}")
    return tuple(_parse_size(size, f"shape[{axis}]") for axis, size in enumerate(shape))


def _parse_size(size: Any, what: str) -> int:
    if size is None or getattr(size, "is_any_size", False) is True:
        return ANY_SIZE
    try:
        number = operator.index(size)
    except TypeError:
        number = None
    if number is None or isinstance(size, bool):
        raise SpecError(f"{what} must be an int or None, not {size!r}")
    if number < ANY_SIZE:
        raise ValueError(f"{what} must be 0 or more, or else None or -1 for any size, not {number}")
    return number


def parse_dtype(dtype: Any) -> np.dtype[Any]:
    try:
        parsed: np.dtype[Any] | None = np.dtype("float32" if dtype is None else dtype)
    except (TypeError, ValueError, SyntaxError):
        parsed = None
    if parsed is None or parsed.kind not in "biufc":
        raise SpecError(f"dtype must be a boolean or numeric dtype, such as 'float32', not {dtype!r}")
    return parsed


class SpecError(TypeError, ValueError):
    """Something that is no size or dtype at all. NumPy raises either class for these, so callers may catch either."""
