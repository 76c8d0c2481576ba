"""Functions that NumPy composes from ufuncs, composed here in the same steps so that they round alike."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import at_least, equal
from sot.ops.layout import kept_order, native_order
from sot.ops.numpy.conversion import as_array, as_data, as_strong, cast, sole_element, truncated
from sot.ops.numpy.creation import filled
from sot.ops.numpy.indexing import get_item, span
from sot.ops.numpy.joining import joined
from sot.ops.numpy.reductions import delivered, everywhere, reduce
from sot.ops.numpy.shapes import imaginary_part, real_part
from sot.ops.numpy.ufuncs import apply, call_ufunc, require_all, select
from sot.ops.numpy.views import along, in_order, stretched, with_new_axes
from sot.ops.operands import (
    FLOAT64,
    as_axes,
    as_axis,
    as_flag,
    as_int,
    integer_range,
    is_scalar,
    promoted,
    python_class,
    unwrap,
)
from sot.ops.registry import declare, decline_unless

_CLIP: np.ufunc = importlib.import_module("numpy._core.umath").clip
_EXACT_POWERS_OF_TEN = 22
_MOST_TERMS = 32


@declare("ndarray.clip")
def clip(b: Builder, x: object, /, min: object = None, max: object = None, out: object = None) -> Any:
    x = as_strong(b, x)
    decline_unless(min is not None or max is not None)
    if dtype_of(x).kind in "iu":
        low, high = integer_range(dtype_of(x))
        min, max = (low if type(min) is int and min < low else min), (high if type(max) is int and max > high else max)
    if min is None or max is None:
        return call_ufunc(b, np.minimum if min is None else np.maximum, x, max if min is None else min, out=out)
    return call_ufunc(b, _CLIP, x, min, max, out=out)


@declare("numpy.clip")
def clip_function(
    b: Builder, /, a: object, a_min: object = ..., a_max: object = ..., out: object = None, **bounds: object
) -> Any:
    if a_min is ... and a_max is ...:
        a_min, a_max = bounds.pop("min", None), bounds.pop("max", None)
    decline_unless(not bounds and a_min is not ... and a_max is not ...)
    return clip(b, a, a_min, a_max, out)


@declare("numpy.round", "numpy.around", "ndarray.round")
def round_to(b: Builder, /, a: object, decimals: object = 0, out: object = None) -> Any:
    x, places = as_strong(b, a), as_int(b, decimals, "the number of decimals")
    decline_unless(dtype_of(x).kind == "f" and abs(places) <= _EXACT_POWERS_OF_TEN)
    if places == 0:
        return call_ufunc(b, np.rint, x, out=out)
    there, back = (np.multiply, np.divide) if places > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(places)
    result = apply(b, back, apply(b, np.rint, apply(b, there, x, scale)), scale)
    return delivered(b, in_order(b, result, native_order(b, x)), out)


@declare("builtins.round")
def round_scalar(b: Builder, /, number: Any, ndigits: object = None) -> Any:
    if is_array(number):
        raise WouldRaise
    decline_unless(is_scalar(number) and not python_class(number) and dtype_of(number).kind in "iuf")
    if ndigits is not None:
        return round_to(b, number, ndigits)
    return truncated(b, apply(b, np.rint, number) if dtype_of(number).kind == "f" else number)


@declare("ndarray.conj", "ndarray.conjugate")
def conjugate(b: Builder, x: Any, /) -> Any:
    decline_unless(is_array(x) or dtype_of(x).kind != "b")
    return apply(b, np.conjugate, x) if dtype_of(x).kind == "c" else x


@declare("numpy.angle")
def angle(b: Builder, /, z: object, deg: object = False) -> Any:
    x = as_strong(b, z)
    radians = apply(b, np.arctan2, imaginary_part(b, x) if dtype_of(x).kind == "c" else 0, real_part(b, x))
    return apply(b, np.multiply, radians, 180 / np.pi) if as_flag(b, deg) else radians


def _declare_infinity(name: str, value: float) -> None:
    @declare(f"numpy.{name}")
    def is_infinity(b: Builder, /, x: object) -> Any:
        decline_unless(dtype_of(x := as_strong(b, x)).kind == "f")
        return apply(b, np.equal, x, value)


_declare_infinity("isposinf", np.inf)
_declare_infinity("isneginf", -np.inf)


@declare("numpy.nan_to_num")
def make_finite(b: Builder, /, x: object, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = as_strong(b, x)
    dtype = dtype_of(x)
    decline_unless(dtype.kind == "f")
    limits = np.finfo(dtype)
    values = nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    decline_unless(all(is_scalar(value) and dtype_of(value).kind != "c" for value in values))
    masks = apply(b, np.isnan, x), apply(b, np.equal, x, np.inf), apply(b, np.equal, x, -np.inf)
    result = x
    for mask, value in zip(masks, values, strict=True):
        result = select(b, mask, value, result, dtype, kept_order(b, x))
    return result if ndim_of(result) else sole_element(b, result)


@declare("numpy.isclose")
def is_close(
    builder: Builder, /, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> Any:
    return _is_close(builder, as_data(builder, a), as_data(builder, b), rtol, atol, as_flag(builder, equal_nan))


def _is_close(b: Builder, x: object, y: Any, rtol: object, atol: object, equal_nan: bool) -> Any:
    decline_unless(all(python_class(tolerance) in (int, float) for tolerance in (rtol, atol)))
    for tolerance in (rtol, atol):
        require_all(b, apply(b, np.isfinite, tolerance))
    is_weak = python_class(y) is not None
    decline_unless(not is_weak or dtype_of(y).kind != "c")
    y = cast(b, y, FLOAT64 if is_weak else promoted(y, 1.0))
    # NumPy silences the invalid operations on an infinite `y`. Their results are not used, so we skip them.
    is_finite = apply(b, np.isfinite, y)
    finite = select(b, is_finite, y, 0, dtype_of(y), kept_order(b, y) if is_array(y) else None)
    finite = finite if is_array(y) else sole_element(b, finite)
    limit = apply(b, np.add, atol, apply(b, np.multiply, rtol, apply(b, np.absolute, finite)))
    if is_weak:
        y, finite, limit = unwrap(b, y), unwrap(b, finite), unwrap(b, limit)
    gap = apply(b, np.absolute, apply(b, np.subtract, x, finite))
    is_near = apply(b, np.logical_and, apply(b, np.less_equal, gap, limit), is_finite)
    result = apply(b, np.logical_or, is_near, apply(b, np.equal, x, y))
    if equal_nan:
        are_nan = apply(b, np.logical_and, apply(b, np.isnan, x), apply(b, np.isnan, y))
        return in_order(b, apply(b, np.logical_or, result, are_nan), kept_order(b, result))
    return result


@declare("numpy.allclose")
def all_close(
    builder: Builder, /, a: object, b: object, rtol: object = 1e-5, atol: object = 1e-8, equal_nan: object = False
) -> Any:
    return everywhere(builder, is_close(builder, a, b, rtol, atol, equal_nan))


@declare("numpy.array_equal")
def array_equal(b: Builder, /, a1: object, a2: object) -> Any:
    x, y = as_strong(b, a1), as_strong(b, a2)
    if ndim_of(x) != ndim_of(y):
        return False
    decline_unless(all(b.prefers(equal(*sizes)) for sizes in zip(b.shape_of(x), b.shape_of(y), strict=True)))
    return everywhere(b, apply(b, np.equal, x, y))


def _part(b: Builder, x: Value, axis: int, start: int | None, stop: int | None) -> Value:
    return along(b, x, axis, span(b, slice(start, stop), b.shape_of(x)[axis]))


@declare("numpy.diff")
def differences(
    b: Builder, /, a: object, n: object = 1, axis: object = -1, prepend: object = ..., append: object = ...
) -> Any:
    x, rounds = as_array(b, a), as_int(b, n, "the order of the difference")
    decline_unless(0 < rounds <= _MOST_TERMS)
    axis = as_axis(b, axis, ndim_of(x))
    face = [1 if number == axis else size for number, size in enumerate(b.shape_of(x))]
    parts = [as_array(b, part) for part in (prepend, x, append) if part is not ...]
    if len(parts) > 1:
        x = joined(b, [part if ndim_of(part) else stretched(b, part, face) for part in parts], axis)
    for _ in range(rounds):
        ufunc = np.not_equal if dtype_of(x).kind == "b" else np.subtract
        x = apply(b, ufunc, _part(b, x, axis, 1, None), _part(b, x, axis, None, -1))
    return x


def _slopes(b: Builder, x: Value, axis: int, spacing: object) -> Value:
    b.require(at_least(b.shape_of(x)[axis], 2))
    is_weak = python_class(spacing) is not None
    doubled = apply(b, np.multiply, 2.0, spacing)
    parts = []
    for later, earlier, distance in (
        ((1, 2), (0, 1), spacing),
        ((2, None), (None, -2), unwrap(b, doubled) if is_weak else doubled),
        ((-1, None), (-2, -1), spacing),
    ):
        rise = apply(b, np.subtract, _part(b, x, axis, *later), _part(b, x, axis, *earlier))
        parts.append(apply(b, np.divide, rise, distance))
    return joined(b, parts, axis, dtype_of(x), kept_order(b, x))


@declare("numpy.gradient")
def gradient(b: Builder, f: object, /, *spacings: Any, axis: object = None) -> Any:
    x = as_array(b, f)
    axes = as_axes(b, axis, ndim_of(x))
    decline_unless(len(axes) > 0 and len(spacings) in (0, 1, len(axes)) and dtype_of(x).kind != "b")
    decline_unless(all(is_scalar(spacing) and dtype_of(spacing).kind in "iuf" for spacing in spacings))
    x, spacings = x if dtype_of(x).kind in "fc" else cast(b, x, FLOAT64), spacings or (1.0,)
    results = tuple(_slopes(b, x, axis, spacings[n % len(spacings)]) for n, axis in enumerate(axes))
    return results[0] if len(results) == 1 else results


@declare("numpy.trapezoid")
def trapezoid(b: Builder, /, y: object, x: object = None, dx: object = 1.0, axis: object = -1) -> Any:
    heights = as_array(b, y)
    axis = as_axis(b, axis, ndim_of(heights))
    widths = as_data(b, dx if x is None else x)
    decline_unless(ndim_of(widths) in ((0,) if x is None else (1, ndim_of(heights))))
    if ndim_of(widths):
        widths = differences(b, widths, axis=axis if ndim_of(widths) > 1 else 0)
        widths = with_new_axes(b, widths, [n for n in range(ndim_of(heights)) if n != axis and ndim_of(widths) == 1])
    sums = apply(b, np.add, _part(b, heights, axis, 1, None), _part(b, heights, axis, None, -1))
    return reduce(b, np.add, apply(b, np.divide, apply(b, np.multiply, widths, sums), 2.0), [axis])


@declare("numpy.polyval")
def polynomial_value(b: Builder, /, p: object, x: object) -> Any:
    coefficients, x = as_array(b, p), as_array(b, x)
    count = b.hint(b.shape_of(coefficients)[0]) if ndim_of(coefficients) == 1 else None
    decline_unless(count is not None and 0 < count <= _MOST_TERMS)
    result = filled(b, 0, dtype_of(x), b.shape_of(x), kept_order(b, x))
    for term in range(b.constant(b.shape_of(coefficients)[0], "the degree")):
        result = apply(b, np.add, apply(b, np.multiply, result, x), get_item(b, coefficients, term))
    return result
