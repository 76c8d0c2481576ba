"""Primitives that make a fresh array of their result's type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sot.ir.primitive import READS, Creation, Inferred, expect
from sot.ir.types import Array, ArrayType


def allocate(result: ArrayType, make: Callable[..., Array] = np.empty) -> Array:
    """A fresh array of a type whose sizes are all ints."""
    order = result.dense_order() or tuple(range(result.ndim))
    if order == tuple(range(result.ndim)):
        return make(result.shape, result.dtype)
    if order == tuple(reversed(range(result.ndim))):
        return make(result.shape, result.dtype, order="F")
    model = make([result.shape[axis] for axis in order], result.dtype).transpose(np.argsort(order))
    return model.copy("K")


class Empty(Creation):
    """An array whose elements are still to be written."""

    def infer(self) -> Inferred:
        return Inferred()

    def evaluate(self, result: ArrayType) -> Array:
        return allocate(result)


class Zeros(Creation):
    """An array of zeros."""

    def infer(self) -> Inferred:
        return Inferred()

    def evaluate(self, result: ArrayType) -> Array:
        return allocate(result, np.zeros)


@dataclass(frozen=True)
class Literal(Creation):
    """A fresh copy of a constant array."""

    data: Array

    def infer(self) -> Inferred:
        return Inferred(self.data.dtype, self.data.shape)

    def evaluate(self, result: ArrayType) -> Array:
        return self.data.copy("K")


@dataclass(frozen=True)
class Concatenate(Creation):
    """The arrays one after another along an axis. Each is cast to the result's dtype."""

    axis: int
    effects = READS

    def infer(self, first: ArrayType, *others: ArrayType) -> Inferred:
        expect(all(other.ndim == first.ndim > self.axis for other in others), "the arrays have one rank")
        return Inferred(shape=(*first.shape[: self.axis], None, *first.shape[self.axis + 1 :]))

    def evaluate(self, result: ArrayType, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis, out=allocate(result), casting="unsafe")
