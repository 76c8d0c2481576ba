"""Primitives that combine elements along axes, which are sorted and not negative."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sot.ir.primitive import Inferred, Product, Reduction, expect
from sot.ir.types import Array, ArrayType, DType, NumericType
from sot.primitives.elementwise import errstate

_SHORT_NAMES = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def depends_on_order(ufunc: object, dtype: DType) -> bool:
    """Whether the reduction is a product of floats, which has to take its elements one after another."""
    return ufunc is np.multiply and dtype.kind in "fc"


@dataclass(frozen=True)
class Reduce(Reduction):
    """Combines the elements, cast to the result's dtype, with an associative and commutative ufunc.

    The ufuncs are add, multiply, maximum, minimum, fmax, fmin, and the logical and bitwise and, or and xor. Only one
    with an identity meets an empty axis. One that `depends_on_order` goes in C order of `axes`, as they lie in memory.
    Predication may add a mask, outside which the elements are left out.
    """

    ufunc: np.ufunc = field(repr=False)
    axes: tuple[int, ...]
    keepdims: bool = False
    quiet: bool = False

    @property
    def name(self) -> str:
        return _SHORT_NAMES.get(self.ufunc.__name__, f"{self.ufunc.__name__}.reduce")

    def infer(self, array: ArrayType, mask: ArrayType | None = None) -> Inferred:
        expect(all(0 <= axis < array.ndim for axis in self.axes), "the array has these axes")
        sizes = [(axis in self.axes, size) for axis, size in enumerate(array.shape)]
        return Inferred(shape=tuple(1 if is_gone else size for is_gone, size in sizes if self.keepdims or not is_gone))

    def evaluate(self, result: NumericType, array: Array) -> object:
        with errstate(self.quiet):
            return self.ufunc.reduce(array, self.axes, result.dtype, keepdims=self.keepdims)


@dataclass(frozen=True)
class Accumulate(Reduction):
    """A scan: the running results of a binary ufunc, strictly in order and in the result's dtype."""

    ufunc: np.ufunc = field(repr=False)
    axis: int

    @property
    def name(self) -> str:
        return f"{self.ufunc.__name__}.accumulate"

    def infer(self, array: ArrayType) -> Inferred:
        expect(0 <= self.axis < array.ndim, "the array has this axis")
        return Inferred(shape=array.shape)

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return self.ufunc.accumulate(array, self.axis, result.dtype)


@dataclass(frozen=True)
class Search(Reduction):
    """The first position of an extreme, or of a NaN, along an axis that is not empty. The axis is dropped."""

    axis: int

    def infer(self, array: ArrayType) -> Inferred:
        expect(0 <= self.axis < array.ndim and array.dtype.kind != "c", "the array is real, and has this axis")
        return Inferred(np.dtype(np.intp), array.shape[: self.axis] + array.shape[self.axis + 1 :])


class ArgMax(Search):
    """A search for the largest."""

    def evaluate(self, result: NumericType, array: Array) -> object:
        return array.argmax(self.axis)


class ArgMin(Search):
    """A search for the smallest."""

    def evaluate(self, result: NumericType, array: Array) -> object:
        return array.argmin(self.axis)


@dataclass(frozen=True)
class MatMul(Product):
    """`np.matmul` of two arrays of one dtype. Either may be a vector, and batches broadcast.

    One that `was_half` is a float16 product done in float32. NumPy has no BLAS for that, so it warns otherwise.
    """

    quiet: bool = False
    was_half: bool = False

    def infer(self, left: ArrayType, right: ArrayType) -> Inferred:
        expect(left.dtype == right.dtype and left.ndim > 0 < right.ndim, "the factors have axes, and one dtype")
        batch = [None] * (max(left.ndim, right.ndim, 2) - 2)
        return Inferred(left.dtype, (*batch, *left.shape[-2:-1], *right.shape[1:][-1:]))

    def evaluate(self, result: NumericType, left: Array, right: Array) -> object:
        with errstate(self.quiet):
            return np.matmul(left, right)
