"""Attributes, and the functions that give a view of an array in another shape."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, at_least, equal, exact_quotient, product
from sot.ir.types import ArrayType, ScalarType
from sot.ops.callouts.nodes import add_call
from sot.ops.layout import dense, is_contiguous, kept_order, native_order, require_countable, reshaped_strides
from sot.ops.numpy.conversion import as_array, as_data, as_strong, sole_element
from sot.ops.numpy.views import (
    Span,
    broadcast,
    copied,
    fitted,
    main_diagonal,
    permuted,
    reshaped,
    reshaped_copy,
    sliced,
    slid,
    stretched,
    transposed,
    with_new_axes,
)
from sot.ops.operands import (
    as_axes,
    as_axis,
    as_choice,
    as_count,
    as_dtype,
    as_int,
    as_items,
    as_offset,
    as_sequence,
    as_shape,
    as_size,
    ask,
    is_constant,
    python_class,
)
from sot.ops.registry import declare, declare_attribute, decline_unless, numpy_is_at_least

_SET_SHAPE = functools.partial(setattr, np.empty(0), "shape", 0)

declare_attribute("dtype")(lambda b, x: dtype_of(x))
declare_attribute("itemsize")(lambda b, x: dtype_of(x).itemsize)
declare_attribute("nbytes")(lambda b, x: b.array_type(x).size * dtype_of(x).itemsize)


@declare("numpy.shape")
@declare_attribute("shape")
def shape_tuple(b: Builder, /, a: object) -> tuple[Size, ...]:
    return b.shape_of(as_data(b, a))


@declare("numpy.ndim")
@declare_attribute("ndim")
def rank(b: Builder, /, a: object) -> int:
    return ndim_of(as_data(b, a))


@declare("numpy.size")
@declare_attribute("size")
def element_count(b: Builder, /, a: object, axis: object = None) -> Size:
    shape = shape_tuple(b, a)
    return product(shape) if axis is None else shape[as_axis(b, axis, len(shape))]


def _part(b: Builder, x: Any, name: Literal["real", "imag"]) -> Any:
    if is_constant(x):
        return getattr(x, name)
    base, dtype = b.array_type(x), np.finfo(dtype_of(x)).dtype
    result = replace(base, dtype=dtype, strides=tuple(2 * stride for stride in base.strides))
    return b.emit(p.Part(name), [x], result if is_array(x) else ScalarType(dtype))


@declare("numpy.real")
@declare_attribute("real")
def real_part(b: Builder, /, val: object) -> Any:
    decline_unless(not python_class(val))
    x = as_data(b, val)
    return _part(b, x, "real") if dtype_of(x).kind == "c" else x


@declare("numpy.imag")
@declare_attribute("imag")
def imaginary_part(b: Builder, /, val: object) -> Any:
    decline_unless(not python_class(val))
    x = as_data(b, val)
    if dtype_of(x).kind == "c":
        return _part(b, x, "imag")
    if not is_array(x):
        return dtype_of(x).type(0)
    zeros = b.emit(p.Zeros(), [], dense(dtype_of(x), b.shape_of(x), native_order(b, x)))
    return stretched(b, zeros, b.shape_of(x))  # Only to make it read-only.


@declare("numpy.transpose")
@declare_attribute("T")
def transpose(b: Builder, /, a: object, axes: object = None) -> Any:
    if not is_array(a) and not python_class(a) and ndim_of(a := as_data(b, a)) == 0:
        decline_unless(axes is None)
        return a
    x = as_array(b, a)
    order = as_axes(b, axes, ndim_of(x))
    if len(order) != ndim_of(x):
        raise WouldRaise
    return transposed(b, x, order[::-1] if axes is None else order)


@declare("ndarray.transpose")
def transpose_method(b: Builder, x: object, /, *axes: object) -> Any:
    return transpose(b, x, axes[0] if len(axes) == 1 else axes or None)


@declare("numpy.swapaxes", "ndarray.swapaxes")
def swap_axes(b: Builder, /, a: object, axis1: object, axis2: object) -> Any:
    x = as_array(b, a)
    first, second = as_axis(b, axis1, ndim_of(x)), as_axis(b, axis2, ndim_of(x))
    return transposed(b, x, [{first: second, second: first}.get(axis, axis) for axis in range(ndim_of(x))])


@declare("numpy.matrix_transpose", "numpy.linalg.matrix_transpose")
@declare_attribute("mT")
def matrix_transpose(b: Builder, x: object, /) -> Any:
    if ndim_of(x := as_data(b, x)) < 2:
        raise WouldRaise
    return swap_axes(b, x, -1, -2)


@declare("numpy.moveaxis")
def move_axes(b: Builder, /, a: Any, source: object, destination: object) -> Any:
    decline_unless(source is not None and destination is not None and is_array(a))
    sources, places = as_axes(b, source, ndim_of(a)), as_axes(b, destination, ndim_of(a))
    if len(sources) != len(places):
        raise WouldRaise
    moved = dict(zip(places, sources, strict=True))
    others = (axis for axis in range(ndim_of(a)) if axis not in sources)
    return transposed(b, a, [moved[place] if place in moved else next(others) for place in range(ndim_of(a))])


@declare("numpy.rollaxis")
def roll_axis(b: Builder, /, a: Any, axis: object, start: object = 0) -> Any:
    decline_unless(is_array(a))
    axis, start = as_axis(b, axis, ndim_of(a)), as_int(b, start, "the axis")
    start += ndim_of(a) * (start < 0)
    if not 0 <= start <= ndim_of(a):
        raise WouldRaise
    return move_axes(b, a, axis, start - (axis < start))


def resolved_shape(b: Builder, total: Size, shape: object) -> list[Size]:
    """A new shape for this many elements, with its unknown size worked out."""
    sizes = [as_size(b, size) for size in as_items(b, shape)]
    unknown = [axis for axis, size in enumerate(sizes) if (b.hint(size) or 0) < 0 and ask(b, at_least(-1, size))]
    if len(unknown) > 1:
        raise WouldRaise
    known = [size for axis, size in enumerate(sizes) if axis not in unknown]
    for size in known:
        b.require(at_least(size, len(unknown)))
    rest = None if 0 in known else exact_quotient(total, product(known))
    if rest is None:  # Nothing shows that their product is no more than the total.
        require_countable(b, known)
    if unknown:
        sizes[unknown[0]] = total // product(known) if rest is None else rest
    b.require(equal(product(sizes), total))
    return [b.simplify(size) for size in sizes]


@declare("numpy.reshape")
def reshape(b: Builder, a: Any, /, shape: Any, order: Any = "C") -> Any:
    x = as_array(b, a)
    sizes = resolved_shape(b, b.array_type(x).size, shape)
    decline_unless(is_array(a) or bool(sizes))
    if as_choice(order, "C", "F") == "C":
        return reshaped(b, x, sizes)
    return transpose(b, reshaped(b, transpose(b, x), sizes[::-1]))


def reshaped_in_place(b: Builder, array: Any, shape: object) -> Any:
    """The view that stands for the array after `array.shape = shape`."""
    base = b.array_type(array)
    sizes = resolved_shape(b, base.size, shape)
    if not is_array(array) or (sizes and reshaped_strides(b, base, sizes) is None):
        raise WouldRaise
    if numpy_is_at_least("2.5"):  # It is deprecated there, so let NumPy say so.
        add_call(b, _SET_SHAPE, "ndarray.shape", [], {}, None, effectful=True)
    return reshaped(b, array, sizes)


@declare("ndarray.reshape")
def reshape_method(b: Builder, x: object, first: object, /, *rest: object, order: object = "C") -> Any:
    return reshape(b, x, (first, *rest) if rest else first, order)


def _in_order(b: Builder, x: Any, order: object) -> Any:
    """The array transposed so that this order is C order."""
    letter = as_choice(order, "C", "F", "K")
    decline_unless(letter != "K" or b.array_type(x).dense_order() is not None)
    return permuted(b, x, kept_order(b, x) if letter == "K" else range(ndim_of(x))[:: 1 if letter == "C" else -1])


@declare("numpy.ravel", "ndarray.ravel")
def ravel(b: Builder, /, a: object, order: object = "C") -> Any:
    x = _in_order(b, as_array(b, a), order)
    return (reshaped if is_contiguous(b, x) else reshaped_copy)(b, x, [b.array_type(x).size])


@declare("ndarray.flatten")
def flatten(b: Builder, x: Any, /, order: object = "C") -> Any:
    return reshaped_copy(b, _in_order(b, x, order), [b.array_type(x).size])


@declare("numpy.squeeze", "ndarray.squeeze")
def squeeze(b: Builder, /, a: object, axis: object = None) -> Any:
    decline_unless(not isinstance(axis, list | range))
    x = as_array(b, a) if python_class(a) else as_data(b, a)
    shape = b.shape_of(x)
    axes = (
        [a for a, size in enumerate(shape) if ask(b, equal(size, 1))] if axis is None else as_axes(b, axis, len(shape))
    )
    for dropped in axes:
        b.require(equal(shape[dropped], 1))
    return sliced(b, x, [0 if a in axes else Span(0, size) for a, size in enumerate(shape)]) if axes else x


@declare("numpy.expand_dims")
def expand_dims(b: Builder, /, a: object, axis: object) -> Any:
    decline_unless(axis is not None and bool(as_sequence(axis)))
    x = as_array(b, a)
    return with_new_axes(b, x, as_axes(b, axis, ndim_of(x) + len(as_sequence(axis))))


def at_least_rank(b: Builder, a: object, ndim: int) -> Any:
    x = as_strong(b, a)
    missing = range(ndim - ndim_of(x))
    return with_new_axes(b, x, {1: [0, 2], 2: [2]}.get(ndim_of(x), missing) if ndim == 3 else missing)


def _declare_at_least(ndim: int) -> None:
    @declare(f"numpy.atleast_{ndim}d")
    def each(b: Builder, /, *arrays: object) -> Any:
        results = tuple(at_least_rank(b, x, ndim) for x in arrays)
        return results[0] if len(results) == 1 else results


for _ndim in (1, 2, 3):
    _declare_at_least(_ndim)


@declare("numpy.broadcast_to")
def broadcast_to(b: Builder, /, array: object, shape: object) -> Any:
    sizes = as_shape(b, shape)
    require_countable(b, sizes)
    return stretched(b, fitted(b, as_array(b, array), sizes), sizes)


@declare("numpy.broadcast_arrays")
def broadcast_arrays(b: Builder, first: object, /, *rest: object) -> Any:
    arrays = [as_array(b, x) for x in (first, *rest)]
    _, shape = broadcast(b, arrays)
    if any(b.shape_of(x) != shape for x in arrays):
        raise Unsupported("`broadcast_arrays` gives views that warn when written, which are not captured")
    return tuple(arrays)


@declare("numpy.flip")
def flip(b: Builder, /, m: object, axis: object = None) -> Any:
    x = as_array(b, m)
    decline_unless(ndim_of(x) > 0)
    axes = as_axes(b, axis, ndim_of(x))
    return sliced(b, x, [Span(n - 1, n, -1) if a in axes else Span(0, n) for a, n in enumerate(b.shape_of(x))])


declare("numpy.flipud")(lambda b, /, m: flip(b, m, 0))
declare("numpy.fliplr")(lambda b, /, m: flip(b, m, 1))


@declare("numpy.rot90")
def rotate(b: Builder, /, m: object, k: object = 1, axes: object = (0, 1)) -> Any:
    x = as_array(b, m)
    decline_unless(isinstance(axes, tuple | list) and len(axes) == 2)
    first, second = as_axes(b, axes, ndim_of(x))
    turns = b.constant(as_size(b, k) % 4, "the number of turns")
    if turns % 2 == 0:
        return flip(b, x, (first, second) if turns else ())
    return swap_axes(b, flip(b, x, second if turns == 1 else first), first, second)


@declare("numpy.diagonal", "ndarray.diagonal")
def diagonal(b: Builder, /, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1) -> Any:
    x, offset = as_array(b, a), as_offset(b, offset)
    pair = as_axes(b, (axis1, axis2), ndim_of(x))
    x = permuted(b, x, [*(axis for axis in range(ndim_of(x)) if axis not in pair), *pair])
    if offset != 0:
        skipped = [0] * (ndim_of(x) - 2) + [b.maximum(-offset, 0), b.maximum(offset, 0)]
        x = sliced(b, x, [Span(n, b.maximum(size - n, 0)) for n, size in zip(skipped, b.shape_of(x), strict=True)])
    return main_diagonal(b, x)


declare("numpy.linalg.diagonal")(lambda b, x, /, *, offset=0: diagonal(b, x, offset, -2, -1))


@declare("ndarray.view")
def view(b: Builder, x: Any, /, dtype: object = ...) -> Any:
    decline_unless(dtype is not None)
    if not is_array(x):
        wanted = as_dtype(dtype)
        decline_unless(wanted.itemsize == dtype_of(x).itemsize)
        return sole_element(b, view(b, copied(b, x), wanted))
    if dtype is ... or dtype is np.ndarray:
        return sliced(b, x, [])
    base, wanted = b.array_type(x), as_dtype(dtype)
    decline_unless(wanted.kind != "b" or base.dtype.kind == "b", "a view of other bytes as bools")
    decline_unless(wanted.alignment <= base.dtype.alignment, "a view that may be misaligned")
    old, new = base.dtype.itemsize, wanted.itemsize
    if old == new:
        return b.emit(p.Reinterpret(), [x], replace(base, dtype=wanted))
    decline_unless(base.ndim > 0 and (base.shape[-1] == 1 or base.strides[-1] == 1))
    for size in (base.shape[-1], *base.strides[:-1]):
        decline_unless(b.prefers(equal(size * old % new, 0)))
    shape = (*base.shape[:-1], base.shape[-1] * old // new)
    strides = (*(stride * old // new for stride in base.strides[:-1]), 1)
    return b.emit(p.Reinterpret(), [x], ArrayType(wanted, shape, strides, base.writeable))


@declare("numpy.lib.stride_tricks.sliding_window_view")
def windows(b: Builder, /, x: object, window_shape: object, axis: object = None) -> Any:
    x = as_array(b, x)
    widths = [as_count(b, width) for width in as_sequence(window_shape)]
    axes = range(ndim_of(x)) if axis is None else [as_axis(b, entry, ndim_of(x)) for entry in as_sequence(axis)]
    if len(axes) != len(widths):
        raise WouldRaise
    return slid(b, x, axes, widths)
