"""Primitives whose result shares the memory of their first operand."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sot.ir.primitive import AffineView, AxisIndex, Inferred, View, expect
from sot.ir.sizes import Size
from sot.ir.types import INT, Array, ArrayType, NumericType, ScalarType


def _sums_of(axes_for_each: Iterable[Iterable[int]]) -> tuple[AxisIndex, ...]:
    return tuple(AxisIndex(0, tuple((axis, 1) for axis in axes)) for axes in axes_for_each)


def span(start: int, step: int, size: int) -> slice:
    """The slice that takes `size` elements."""
    stop = start + step * size
    return slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0, step)


@dataclass(frozen=True)
class Slice(AffineView):
    """Basic indexing. `pattern` has one letter for each entry, and leaves no axis out.

    "i" takes an index and drops its axis, "s" takes a start and a step, and "n" inserts an axis of size 1.
    Indices are in range and not negative, except that the start of an empty slice may be anything.
    """

    pattern: str

    def infer(self, array: ArrayType, *numbers: ScalarType) -> Inferred:
        indices, spans = self.pattern.count("i"), self.pattern.count("s")
        expect(indices + spans == array.ndim, "the pattern covers every axis")
        expect(numbers == (INT,) * (indices + 2 * spans), "each entry has its Python ints")
        return Inferred(array.dtype, tuple(1 if entry == "n" else None for entry in self.pattern if entry != "i"))

    def evaluate(self, result: ArrayType, array: Array, *numbers: int) -> Array:
        given, sizes, index = iter(numbers), iter(result.sizes), list[int | slice | EllipsisType | None]()
        for entry in self.pattern:
            size = 0 if entry == "i" else next(sizes)
            index.append(
                None if entry == "n" else next(given) if entry == "i" else span(next(given), next(given), size)
            )
        return array[(*index, ...)]

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        given, found, axis = iter(numbers), [], 0
        for entry in self.pattern:
            if entry != "n":
                found.append(AxisIndex(next(given), ((axis, next(given)),) if entry == "s" else ()))
            axis += entry != "i"
        return tuple(found)


@dataclass(frozen=True)
class Transpose(AffineView):
    """The array with its axes permuted."""

    axes: tuple[int, ...]

    def infer(self, array: ArrayType) -> Inferred:
        expect(sorted(self.axes) == list(range(array.ndim)), "each axis is named once")
        return Inferred(array.dtype, tuple(array.shape[axis] for axis in self.axes))

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return array.transpose(self.axes)

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        return _sums_of([self.axes.index(axis)] for axis in range(base.ndim))


class Broadcast(AffineView):
    """The array repeated to the result's shape. It is never written."""

    def infer(self, array: ArrayType) -> Inferred:
        return Inferred(array.dtype)

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return np.broadcast_to(array, result.sizes)

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        return _sums_of([] if size == 1 else [axis] for axis, size in enumerate(base.shape, view.ndim - base.ndim))


class Diagonal(AffineView):
    """The main diagonal of the last two axes, as the last axis."""

    def infer(self, array: ArrayType) -> Inferred:
        expect(array.ndim >= 2, "the array has two axes")
        return Inferred(array.dtype, (*array.shape[:-2], None))

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return array.diagonal(0, -2, -1)

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        return _sums_of([min(axis, base.ndim - 2)] for axis in range(base.ndim))


@dataclass(frozen=True)
class Windows(AffineView):
    """Sliding windows, with one more axis at the end for each of `axes`. They overlap, so they are never written."""

    axes: tuple[int, ...]

    def infer(self, array: ArrayType) -> Inferred:
        kept = (None if axis in self.axes else size for axis, size in enumerate(array.shape))
        return Inferred(array.dtype, (*kept, *[None] * len(self.axes)))

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return sliding_window_view(array, result.sizes[array.ndim :], self.axes, writeable=result.writeable)

    def index_map(self, base: ArrayType, view: ArrayType, numbers: Sequence[Size]) -> tuple[AxisIndex, ...]:
        added = list(enumerate(self.axes, base.ndim))
        return _sums_of([axis, *(new for new, over in added if over == axis)] for axis in range(base.ndim))


class Reshape(View):
    """The same elements in C order, where the layout is known to allow a view."""

    def infer(self, array: ArrayType) -> Inferred:
        return Inferred(array.dtype)

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return array.reshape(result.sizes)


@dataclass(frozen=True)
class Part(View):
    """The real or the imaginary part of complex numbers. That of a scalar is a scalar."""

    part: Literal["real", "imag"]

    def infer(self, value: NumericType) -> Inferred:
        expect(value.dtype.kind == "c", "the operand is complex")
        return Inferred(np.finfo(value.dtype).dtype, value.shape)

    def evaluate(self, result: NumericType, value: object) -> object:
        return getattr(value, self.part)


class Reinterpret(View):
    """The same bytes as another dtype. If the item sizes differ, the last axis is contiguous."""

    def infer(self, array: ArrayType) -> Inferred:
        return Inferred(shape=(*array.shape[:-1], None) if array.ndim else ())

    def evaluate(self, result: ArrayType, array: Array) -> Array:
        return array.view(result.dtype)
