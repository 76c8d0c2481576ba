"""Coordinate grids, and the objects such as `np.mgrid` and `np.r_` that build an array from an index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, ndim_of
from sot.ir.sizes import Size, at_least
from sot.ir.types import DType
from sot.ops.layout import require_room
from sot.ops.numpy.conversion import as_array, as_data, cast, progression, truncated
from sot.ops.numpy.creation import arange, filled, linspace, step_count
from sot.ops.numpy.joining import as_columns, joined
from sot.ops.numpy.ufuncs import apply
from sot.ops.numpy.views import copied, flattened, stretched, with_new_axes, with_rank
from sot.ops.operands import (
    FLOAT64,
    INTP,
    as_choice,
    as_dtype,
    as_flag,
    as_shape,
    as_size,
    is_constant,
    is_scalar,
    promoted,
    python_class,
)
from sot.ops.registry import declare, decline_unless

declare("numpy.s_")(lambda b, key, /: key)
declare("numpy.index_exp")(lambda b, key, /: key if isinstance(key, tuple) else (key,))


def _crossed(b: Builder, vectors: Sequence[Value], axes: Sequence[int] | None = None) -> list[Value]:
    """Views of the vectors, each along its own axis."""
    every = range(len(vectors))
    return [with_new_axes(b, x, [n for n in every if n != own]) for x, own in zip(vectors, axes or every, strict=True)]


def _stacked(b: Builder, vectors: Sequence[Value]) -> Value:
    """One array that holds each coordinate of every point."""
    shape = [1, *(b.shape_of(x)[0] for x in vectors)]
    require_room(b, dtype_of(vectors[0]), [len(vectors), *shape])
    return joined(b, [stretched(b, x, shape) for x in _crossed(b, vectors)], 0, order=range(len(shape)))


@declare("numpy.indices")
def indices(b: Builder, /, dimensions: object, dtype: object = int, sparse: object = False) -> Any:
    decline_unless(isinstance(dimensions, tuple | list) and len(dimensions) > 0 and as_dtype(dtype).kind in "iuf")
    vectors = [cast(b, progression(b, 0, 1, [size]), as_dtype(dtype)) for size in as_shape(b, dimensions)]
    return tuple(_crossed(b, vectors)) if as_flag(b, sparse) else _stacked(b, vectors)


@declare("numpy.meshgrid")
def meshgrid(b: Builder, /, *xi: object, sparse: object = False, indexing: object = "xy") -> Any:
    decline_unless(len(xi) > 0)
    vectors, axes = [flattened(b, as_array(b, x)) for x in xi], list(range(len(xi)))
    if as_choice(indexing, "xy", "ij") == "xy":
        axes[:2] = axes[:2][::-1]
    views = _crossed(b, vectors, axes)
    if as_flag(b, sparse):
        return tuple(copied(b, view, order=sorted(axes)) for view in views)
    shape = [b.shape_of(vectors[axis])[0] for axis in axes]
    require_room(b, max(map(dtype_of, views), key=lambda dtype: dtype.itemsize), shape)
    return tuple(filled(b, view, dtype_of(view), shape) for view in views)


@declare("numpy.ix_")
def open_mesh(b: Builder, /, *sequences: object) -> Any:
    vectors = [as_array(b, x) for x in sequences]
    decline_unless(all(ndim_of(x) == 1 and dtype_of(x).kind in "iu" for x in vectors))
    return tuple(_crossed(b, vectors))


def _bounds(key: Any) -> tuple[Any, Any, Any]:
    decline_unless(isinstance(key, slice))
    bounds = 0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step
    decline_unless(all(map(is_scalar, bounds)) and all(dtype_of(end) in (INTP, FLOAT64) for end in bounds[:2]))
    decline_unless(dtype_of(bounds[2]) in (INTP, FLOAT64, np.complex128))
    return bounds


def _point_count(b: Builder, step: object) -> Size:
    """What an imaginary step stands for."""
    count = truncated(b, apply(b, np.absolute, step))
    decline_unless(not isinstance(count, int) or count >= 2)
    b.require(at_least(count, 2))
    return count


def _coordinates(b: Builder, start: Any, stop: Any, step: Any, dtype: DType) -> Any:
    count: Size
    if dtype_of(step).kind == "c":
        count = _point_count(b, step)
        step = apply(b, np.divide, apply(b, np.subtract, stop, start), count - 1, loop=(FLOAT64,) * 3)
    elif all(dtype_of(bound) == INTP for bound in (start, stop, step)):
        start, stop, step = (as_size(b, bound) for bound in (start, stop, step))
        count = step_count(b, start, stop, step)
        b.require(at_least(count, 1))
        if dtype == INTP:
            return progression(b, start, step, [count])
    else:
        decline_unless(all(map(is_constant, (start, stop, step))) and step != 0)
        decline_unless(0 < (float(stop) - float(start)) / float(step) < math.inf)
        count = math.ceil((stop - start) / step)
    return apply(b, np.add, apply(b, np.multiply, cast(b, progression(b, 0, 1, [count]), dtype), step), start)


def _declare_grid(name: str) -> None:
    @declare(f"numpy.{name}")
    def grid(b: Builder, key: object, /) -> Any:
        if not isinstance(key, tuple):
            start, stop, step = _bounds(key)
            is_counted = dtype_of(step).kind == "c"
            return _coordinates(b, start, stop, step, FLOAT64) if is_counted else arange(b, start, stop, step)
        axes = [_bounds(part) for part in key]
        decline_unless(len(axes) > 0)
        dtype = INTP if all(dtype_of(bound) == INTP for bounds in axes for bound in bounds) else FLOAT64
        vectors = [_coordinates(b, *bounds, dtype) for bounds in axes]
        return tuple(_crossed(b, vectors)) if name == "ogrid" else _stacked(b, vectors)


_declare_grid("mgrid")
_declare_grid("ogrid")


def _pieces(b: Builder, key: object) -> tuple[list[Any], DType]:
    """The parts of an index to `np.r_` or `np.c_` as arrays, and their common dtype."""
    pieces = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            start, stop, step = _bounds(part)
            is_counted = dtype_of(step).kind == "c"
            part = linspace(b, start, stop, _point_count(b, step)) if is_counted else arange(b, start, stop, step)
        pieces.append(as_data(b, part))
    decline_unless(len(pieces) > 0)
    dtype = promoted(*pieces)
    return [as_array(b, piece, dtype if python_class(piece) else None) for piece in pieces], dtype


@declare("numpy.r_")
def join_rows(b: Builder, key: object, /) -> Value:
    pieces, dtype = _pieces(b, key)
    return joined(b, [with_rank(b, piece, 1) for piece in pieces], 0, dtype)


@declare("numpy.c_")
def join_columns(b: Builder, key: object, /) -> Value:
    pieces, dtype = _pieces(b, key)
    columns = [as_columns(b, piece) for piece in pieces]
    return joined(b, columns, ndim_of(columns[0]) - 1, dtype)
