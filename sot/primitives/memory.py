"""Primitives that read or write the elements which indices or a mask choose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sot.ir.primitive import WRITES_FIRST, Access, Inferred, expect
from sot.ir.sizes import Size
from sot.ir.types import INT, Array, ArrayType, DType, NumericType, ScalarType, broadcast_shape
from sot.primitives.elementwise import errstate


def indexed_shape(array: ArrayType, indices: Sequence[NumericType]) -> tuple[Size, ...]:
    """The shape of the indices together, and then the axes that they leave."""
    expect(len(indices) <= array.ndim and all(each.dtype.kind in "iu" for each in indices), "each index is an integer")
    return broadcast_shape(*indices) + array.shape[len(indices) :]


def _expect_mask(mask: NumericType, most_axes: int) -> None:
    expect(mask.dtype == np.bool_ and mask.ndim <= most_axes, "the mask holds bools, and fits the array")


class Load(Access):
    """One element, as a scalar. The indices are in range and not negative."""

    def infer(self, array: ArrayType, *index: ScalarType) -> Inferred:
        expect(index == (INT,) * array.ndim, "each axis has a Python int")
        return Inferred(array.dtype, ())

    def evaluate(self, result: ScalarType, array: Array, *index: int) -> object:
        return array[index]


class Store(Access):
    """Writes the element that `Load` reads."""

    effects = WRITES_FIRST

    def infer(self, array: ArrayType, value: ScalarType, *index: ScalarType) -> Inferred:
        expect(value.dtype == array.dtype, "the value has the array's dtype")
        return Load().infer(array, *index)

    def evaluate(self, array: Array, value: ArrayLike, *index: int) -> None:
        array[index] = value


class Assign(Access):
    """Writes a value, cast and broadcast, everywhere or only where a broadcast mask is true."""

    effects = WRITES_FIRST

    def infer(self, array: ArrayType, value: NumericType, mask: NumericType | None = None) -> Inferred:
        expect(value.ndim <= array.ndim, "the value broadcasts to the array")
        if mask is not None:
            _expect_mask(mask, array.ndim)
        return Inferred()

    def evaluate(self, array: Array, value: ArrayLike, mask: Array | bool = True) -> None:
        np.copyto(array, np.asarray(value), casting="unsafe", where=mask)


class Gather(Access):
    """Indexes the leading axes with integer arrays or ints. Negative indices wrap, and it fails on one out of range."""

    def infer(self, array: ArrayType, *indices: NumericType) -> Inferred:
        return Inferred(array.dtype, indexed_shape(array, indices))

    def evaluate(self, result: ArrayType, array: Array, *indices: Array) -> Array:
        return np.ascontiguousarray(array[indices])


@dataclass(frozen=True)
class Scatter(Access):
    """Writes the elements that `Gather` reads, in C order of the indices, and fails where it does.

    With a `ufunc` it combines each value with the stored one, as `ufunc.at` does. If `distinct`, no index repeats.
    """

    ufunc: np.ufunc | None = None
    distinct: bool = False
    quiet: bool = False
    effects = WRITES_FIRST

    def infer(self, array: ArrayType, values: NumericType, *indices: NumericType) -> Inferred:
        expect(values.ndim <= len(indexed_shape(array, indices)), "the values broadcast to the chosen elements")
        return Inferred()

    def evaluate(self, array: Array, values: ArrayLike, *indices: Array) -> None:
        if self.ufunc is None:
            array[indices] = values
            return
        with errstate(self.quiet):
            self.ufunc.at(array, indices, values)

    def signals_nan(self, dtype: DType) -> bool:
        """Whether its comparisons give an "invalid value" warning for a NaN."""
        return self.ufunc in (np.maximum, np.minimum) and dtype.kind == "f" and not self.quiet


class Count(Access):
    """How many bools are true, as a Python int."""

    def infer(self, mask: ArrayType) -> Inferred:
        _expect_mask(mask, mask.ndim)
        return Inferred(INT.dtype, ())

    def evaluate(self, result: ScalarType, mask: Array) -> int:
        return int(np.count_nonzero(mask))


class Compress(Access):
    """The entries that a mask over the leading axes chooses, in C order. The first size is the mask's `Count`."""

    def infer(self, array: ArrayType, mask: ArrayType) -> Inferred:
        _expect_mask(mask, array.ndim)
        return Inferred(array.dtype, (None, *array.shape[mask.ndim :]))

    def evaluate(self, result: ArrayType, array: Array, mask: Array) -> Array:
        return np.ascontiguousarray(array[mask])


class Place(Access):
    """Writes the entries that `Compress` reads. The values are cast, and broadcast to its shape."""

    effects = WRITES_FIRST

    def infer(self, array: ArrayType, values: NumericType, mask: ArrayType) -> Inferred:
        return Compress().infer(array, mask)

    def evaluate(self, array: Array, values: ArrayLike, mask: Array) -> None:
        array[mask] = values
