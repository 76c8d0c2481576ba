"""Builds views and copies of arrays whose arguments have been checked, and broadcasts shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of, shape_of
from sot.ir.sizes import Size, at_least, equal
from sot.ir.types import ArrayType, DType
from sot.ops.layout import dense, kept_order, reshaped_strides


class Span(NamedTuple):
    """A slice whose elements are all in range."""

    start: Size
    size: Size
    step: Size = 1


Entry = Size | Span | None
"""One entry of a basic index. None inserts an axis."""


def slice_parts(b: Builder, x: Value, entries: Sequence[Entry]) -> tuple[list[Any], str, ArrayType]:
    """The operands, pattern and type of a `slice` node. Axes left out at the end are taken whole."""
    base = b.array_type(x)
    used = sum(entry is not None for entry in entries)
    steps = iter(base.strides)
    operands: list[Any] = [x]
    shape: list[Size] = []
    strides: list[Size] = []
    pattern = ""
    for entry in [*entries, *(Span(0, size) for size in base.shape[used:])]:
        if entry is None:
            pattern += "n"
            shape.append(1)
            strides.append(0)
        elif isinstance(entry, Span):
            pattern += "s"
            operands += [entry.start, entry.step]
            shape.append(entry.size)
            strides.append(next(steps) * entry.step)
        else:
            pattern += "i"
            operands.append(entry)
            next(steps)
    return operands, pattern, replace(base, shape=tuple(shape), strides=tuple(strides))


def sliced(b: Builder, x: Value, entries: Sequence[Entry]) -> Value:
    operands, pattern, result = slice_parts(b, x, entries)
    return b.emit(p.Slice(pattern), operands, result)


def along(b: Builder, x: Value, axis: int, entry: Entry) -> Value:
    """Index one axis."""
    return sliced(b, x, [*(Span(0, size) for size in b.shape_of(x)[:axis]), entry])


def with_new_axes(b: Builder, x: Any, axes: Sequence[int]) -> Any:
    """Insert axes of size 1 at these positions of the result."""
    if not axes:
        return x
    if not is_array(x):
        return b.emit(p.Cast(), [x], dense(dtype_of(x), (1,) * len(axes)))
    sizes = iter(b.shape_of(x))
    return sliced(b, x, [None if axis in axes else Span(0, next(sizes)) for axis in range(ndim_of(x) + len(axes))])


def with_rank(b: Builder, x: Any, ndim: int) -> Any:
    """Insert leading axes of size 1, up to this rank."""
    return with_new_axes(b, x, range(ndim - ndim_of(x)))


def transposed(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    base = b.array_type(x)
    result = replace(base, shape=tuple(base.shape[a] for a in axes), strides=tuple(base.strides[a] for a in axes))
    return b.emit(p.Transpose(tuple(axes)), [x], result)


def permuted(b: Builder, x: Any, axes: Sequence[int]) -> Any:
    """As `transposed`, but the array itself where no axis moves."""
    return x if list(axes) == sorted(axes) else transposed(b, x, axes)


def inverse(axes: Sequence[int]) -> list[int]:
    return sorted(range(len(axes)), key=axes.__getitem__)


def main_diagonal(b: Builder, x: Value) -> Value:
    """The diagonal of the last two axes, as the last axis."""
    base = b.array_type(x)
    shape = (*base.shape[:-2], b.minimum(*base.shape[-2:]))
    strides = (*base.strides[:-2], base.strides[-2] + base.strides[-1])
    return b.emit(p.Diagonal(), [x], ArrayType(base.dtype, shape, strides, writeable=False))


def slid(b: Builder, x: Value, axes: Sequence[int], widths: Sequence[Size], *, writeable: bool = False) -> Value:
    """Sliding windows of these widths, each as one more axis at the end."""
    base = b.array_type(x)
    shape = list(base.shape)
    for axis, width in zip(axes, widths, strict=True):
        b.require(at_least(shape[axis], width))
        shape[axis] = shape[axis] - width + 1
    strides = (*base.strides, *(base.strides[axis] for axis in axes))
    return b.emit(p.Windows(tuple(axes)), [x], ArrayType(base.dtype, (*shape, *widths), strides, writeable))


def copied(b: Builder, x: Any, dtype: DType | None = None, order: Sequence[int] | None = None) -> Value:
    """A fresh array with the same elements, by default in the same order."""
    dtype = dtype_of(x) if dtype is None else dtype
    if dtype_of(x).kind == "c" and dtype.kind not in "cb":
        raise WouldRaise
    return b.emit(p.Cast(), [x], dense(dtype, b.shape_of(x), kept_order(b, x) if order is None else order))


def in_order(b: Builder, x: Any, order: Sequence[int]) -> Any:
    """A fresh result with its axes in this order in memory: itself, or a copy."""
    if ndim_of(x) < 2 or b.array_type(x) == dense(dtype_of(x), b.shape_of(x), order):
        return x
    return copied(b, x, order=order)


def reshaped(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    """The same elements in C order: a view wherever NumPy gives one."""
    base = b.array_type(x)
    strides = reshaped_strides(b, base, shape) if shape else ()
    if strides is None:
        return reshaped_copy(b, x, shape)
    return b.emit(p.Reshape(), [x], replace(base, shape=tuple(shape), strides=strides))


def reshaped_copy(b: Builder, x: Any, shape: Sequence[Size]) -> Value:
    fresh = copied(b, x, order=range(ndim_of(x)))
    return fresh if b.shape_of(x) == tuple(shape) else b.emit(p.Reshape(), [fresh], dense(dtype_of(x), shape))


def reshaped_for_reading(b: Builder, x: Any, shape: Sequence[Size]) -> Any:
    """As `reshaped`, where nobody can tell a view from a copy, so that it needs no guard."""
    base = b.array_type(x)
    if base.shape == tuple(shape):
        return x
    if is_array(x) and base.dense_order() == tuple(range(base.ndim)):
        return b.emit(p.Reshape(), [x], replace(dense(base.dtype, shape), writeable=base.writeable))
    is_known = is_array(x) and all(isinstance(size, int) for size in (*base.shape, *base.strides, *shape))
    return reshaped(b, x, shape) if is_known else reshaped_copy(b, x, shape)


def flattened(b: Builder, x: Any) -> Any:
    """The elements as a vector, for reading."""
    return reshaped_for_reading(b, x, [b.array_type(x).size])


def diagonal_of_dense(b: Builder, x: Value, top: Any, left: object, count: Any) -> Value:
    """A writable view of a diagonal of a matrix that is in C order."""
    columns = b.shape_of(x)[1]
    return along(b, flattened(b, x), 0, Span(top * columns + left, count, columns + 1))


def stretched(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    """A read-only view of an array that is known to broadcast to the shape."""
    base = b.array_type(x)
    own = [0 if size == 1 else stride for size, stride in zip(base.shape, base.strides, strict=True)]
    strides = (0,) * (len(shape) - base.ndim) + tuple(own)
    return b.emit(p.Broadcast(), [x], ArrayType(base.dtype, tuple(shape), strides, writeable=False))


def _is_stretched(b: Builder, size: Size, other: Size) -> bool:
    """Whether a symbolic size is a 1 that broadcasts against another."""
    if b.knows(equal(size, 1)):
        return True
    return b.hint(size) == 1 and b.hint(other) != 1 and b.decide(equal(size, 1), "broadcasting")


def _with_literal_ones(b: Builder, x: Any, axes: set[int]) -> Any:
    """A view whose type says that these axes, counted from the end, have size 1."""
    if not axes:
        return x
    shape = b.shape_of(x)
    return sliced(b, x, [Span(0, 1 if axis in axes else size) for axis, size in enumerate(shape, -len(shape))])


def broadcast(b: Builder, operands: Sequence[object], skipped: int = 0) -> tuple[list[Any], tuple[Size, ...]]:
    """The operands, fit to be broadcast by a primitive, and their common shape, leaving out the last axes."""
    shapes = [typed_shape[: len(typed_shape) - skipped] for typed_shape in (array_shape(x) for x in operands)]
    ones: list[set[int]] = [set() for _ in operands]
    common: list[Size] = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {n: shape[axis] for n, shape in enumerate(shapes) if len(shape) >= -axis and shape[axis] != 1}
        widest = max(sizes.values(), key=lambda size: (b.hint(size) != 1, isinstance(size, int)), default=1)
        for n, size in sizes.items():
            if size != widest:
                if _is_stretched(b, size, widest):
                    ones[n].add(axis - skipped)
                else:
                    b.require(equal(size, widest))
        common.append(widest)
    fitted = [_with_literal_ones(b, x, axes) for x, axes in zip(operands, ones, strict=True)]
    return fitted, tuple(map(b.simplify, common))


def array_shape(x: object) -> tuple[Size, ...]:
    """The shape as a back end will read it, before any renaming."""
    return shape_of(x) if is_array(x) else ()


def fitted(b: Builder, x: Any, shape: Sequence[Size], *, drop_leading: bool = False) -> Any:
    """The operand, fit to be broadcast to the shape. An assignment also drops leading axes of size 1."""
    extra = ndim_of(x) - len(shape)
    if extra > 0:
        if not drop_leading:
            raise WouldRaise
        for size in b.shape_of(x)[:extra]:
            b.require(equal(size, 1))
        x = sliced(b, x, [0] * extra)
    ones = set()
    for axis, size in enumerate(array_shape(x), -ndim_of(x)):
        if size != 1 and size != shape[axis]:
            if _is_stretched(b, size, shape[axis]):
                ones.add(axis)
            else:
                b.require(equal(size, shape[axis]))
    return _with_literal_ones(b, x, ones)
