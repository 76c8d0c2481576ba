"""Reductions, arg-reductions and running totals, computed in the same steps as NumPy's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import INT_MAX, Size, at_least, product
from sot.ir.types import DType, is_numeric
from sot.ops.layout import dense, dense_or_scalar, iteration_order
from sot.ops.numpy.conversion import as_array, as_data, as_element, as_strong, cast, require_shape, truth
from sot.ops.numpy.shapes import imaginary_part, real_part
from sot.ops.numpy.ufuncs import apply, as_mask, as_out, select, write
from sot.ops.numpy.views import fitted, flattened, permuted, with_new_axes
from sot.ops.operands import (
    BOOLS,
    FLOAT64,
    INTP,
    as_axes,
    as_axis,
    as_dtype,
    as_flag,
    as_offset,
    is_constant,
    is_scalar,
    python_class,
)
from sot.ops.registry import Declined, declare, decline_unless
from sot.primitives.reductions import depends_on_order

_REORDERABLE = frozenset(
    {np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin}
    | {np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}
)
_EXACT_IN_FLOAT32 = 2**24


def _reduced_dtype(method: Any, x: Any, dtype: object) -> DType:
    wanted = None if dtype is None else as_dtype(dtype)
    decline_unless(wanted is None or dtype_of(x).kind != "c" or wanted.kind in "cb", "a cast to real")
    try:
        result: DType = method(np.ones(1, dtype_of(x)), dtype=wanted).dtype
    except (TypeError, ValueError, RuntimeError):
        raise Declined("this reduction is not captured") from None
    decline_unless(is_numeric(result))
    return result


def reduced_axes(b: Builder, x: Any, axis: object) -> tuple[int, ...]:
    decline_unless(not isinstance(axis, list | range))
    return tuple(sorted(as_axes(b, axis, ndim_of(x))))


def count_along(b: Builder, x: Any, axes: Sequence[int]) -> Size:
    shape = b.shape_of(x)
    return product([shape[axis] for axis in axes])


def require_elements(b: Builder, x: Any, axes: Sequence[int]) -> None:
    for axis in axes:
        b.require(at_least(b.shape_of(x)[axis], 1))


def reduce(
    b: Builder, ufunc: np.ufunc, x: Any, axes: Sequence[int], dtype: object = None, keepdims: bool = False
) -> Any:
    """Reduce an array or one of NumPy's scalars over sorted axes."""
    dtype = _reduced_dtype(ufunc.reduce, x, dtype)
    if ufunc.identity is None:
        require_elements(b, x, axes)
    shape = b.shape_of(x)
    kept = [axis for axis in range(len(shape)) if keepdims or axis not in axes]
    order = [kept.index(axis) for axis in iteration_order(b, [x], len(shape)) if axis in kept]
    result = dense_or_scalar(dtype, [1 if axis in axes else shape[axis] for axis in kept], order)
    if depends_on_order(ufunc, dtype) and len(axes) > 1:
        by_memory = (axis for axis in iteration_order(b, [x], len(shape)) if axis in axes)
        x = permuted(b, x, [next(by_memory) if axis in axes else axis for axis in range(len(shape))])
    if not axes:
        if ufunc is np.add and dtype.kind in "fc":  # A sum starts from 0.0, and so loses -0.0.
            return b.emit(p.Ufunc(np.add, (dtype, dtype)), [x, dtype.type(0)], result)
        return b.emit(p.Cast(), [x], result)
    return b.emit(p.Reduce(ufunc, tuple(axes), keepdims=keepdims), [x], result)


def delivered(b: Builder, result: Any, out: object) -> Any:
    """Copy a result into an `out=` array that has exactly its dtype and shape."""
    if (out := as_out(out)) is None:
        return result
    decline_unless(dtype_of(out) == dtype_of(result) and ndim_of(out) == ndim_of(result), "this `out`")
    require_shape(b, result, b.shape_of(out))
    return write(b, out, result)


def _over_sizes(b: Builder, ufunc: np.ufunc, items: object) -> Size | None:
    """A reduction of Python's ints as an expression, so that `np.prod(x.shape)` is a size that is known in advance."""
    combine = {
        np.add: operator.add,
        np.multiply: operator.mul,
        np.maximum: b.facts.maximum,
        np.minimum: b.facts.minimum,
    }
    if ufunc not in combine or not isinstance(items, tuple | list) or {*map(python_class, items)} != {int}:
        return None
    result: Size = functools.reduce(combine[ufunc], items)
    is_known = b.optimistic and b.hint(result) is not None and b.facts.range_of(result)[0] >= 0
    fits = b.facts.fits(result) or (is_known and b.prefers(at_least(INT_MAX, result)))
    return result if fits and all(map(b.facts.fits, items)) else None


def _may_be_negative_zero(number: Any) -> bool:
    if dtype_of(number).kind not in "fc":
        return False
    return not is_constant(number) or any(part == 0 and np.signbit(part) for part in (number.real, number.imag))


@declare("ufunc.reduce")
def reduce_with(
    b: Builder,
    ufunc: np.ufunc,
    /,
    array: object,
    axis: object = 0,
    dtype: object = None,
    out: object = None,
    keepdims: object = False,
    initial: object = ...,
    where: object = True,
) -> Any:
    decline_unless(ufunc in _REORDERABLE, f"`{ufunc.__name__}.reduce`")
    is_plain = axis is None and dtype is None and out is None and keepdims is False and initial is ... and where is True
    if is_plain and (folded := _over_sizes(b, ufunc, array)) is not None:
        return cast(b, folded, INTP)
    x, mask = as_strong(b, array), as_mask(b, where)
    axes, dtype = reduced_axes(b, x, axis), _reduced_dtype(ufunc.reduce, x, dtype)
    # Below, `initial` is combined last and a mask becomes neutral elements. Neither may change how NumPy rounds.
    is_half_total = dtype == np.float16 and ufunc in (np.add, np.multiply)
    decline_unless(initial is ... or not (is_half_total or depends_on_order(ufunc, dtype)), "this `initial`")
    decline_unless(mask is None or not (is_half_total or (ufunc is np.multiply and dtype.kind == "c")), "this `where`")
    if initial is not ...:
        decline_unless(is_scalar(initial))
        decline_unless(ufunc.identity is not None or b.prefers(at_least(count_along(b, x, axes), 1)))
        if ufunc is np.add and dtype.kind in "fc":  # Our sums start from 0.0, which would swallow it.
            decline_unless(not _may_be_negative_zero(initial), "an `initial` that may be -0.0")
        initial = as_element(b, initial, dtype)
    if mask is not None:
        decline_unless(ufunc.identity is not None or initial is not ...)
        neutral = initial if ufunc.identity is None else np.asarray(ufunc.identity).astype(dtype)[()]
        x = select(b, fitted(b, mask, b.shape_of(x)), x, neutral, dtype)
    result = reduce(b, ufunc, x, axes, dtype, as_flag(b, keepdims))
    return delivered(b, result if initial is ... else apply(b, ufunc, initial, result), out)


def _declare_total(name: str, ufunc: np.ufunc) -> None:
    @declare(f"numpy.{name}", f"ndarray.{name}")
    def total(
        b: Builder,
        /,
        a: object,
        axis: object = None,
        dtype: object = None,
        out: object = None,
        keepdims: object = False,
        initial: object = ...,
        where: object = True,
    ) -> Any:
        return reduce_with(b, ufunc, a, axis, dtype, out, keepdims, initial, where)


def _declare_extreme(name: str, ufunc: np.ufunc) -> None:
    @declare(f"numpy.{name}", f"numpy.a{name}", f"ndarray.{name}")
    def extreme(
        b: Builder,
        /,
        a: object,
        axis: object = None,
        out: object = None,
        keepdims: object = False,
        initial: object = ...,
        where: object = True,
    ) -> Any:
        return reduce_with(b, ufunc, a, axis, None, out, keepdims, initial, where)

    @declare(f"numpy.arg{name}", f"ndarray.arg{name}")
    def position(b: Builder, /, a: object, axis: object = None, out: object = None, *, keepdims: object = False) -> Any:
        x = as_array(b, a)
        decline_unless(dtype_of(x).kind != "c" and ndim_of(x) > 0)
        dropped = list(range(ndim_of(x))) if axis is None else [as_axis(b, axis, ndim_of(x))]
        require_elements(b, x, dropped)
        x, along = (flattened(b, x), 0) if axis is None else (x, dropped[0])
        shape = b.shape_of(x)
        declared = dense_or_scalar(INTP, shape[:along] + shape[along + 1 :])
        result = b.emit(p.ArgMax(along) if name == "max" else p.ArgMin(along), [x], declared)
        return delivered(b, with_new_axes(b, result, dropped) if as_flag(b, keepdims) else result, out)


def _declare_logical(name: str, ufunc: np.ufunc) -> None:
    @declare(f"numpy.{name}", f"ndarray.{name}")
    def logical(
        b: Builder,
        /,
        a: object,
        axis: object = None,
        *,
        out: object = None,
        keepdims: object = False,
        where: object = True,
    ) -> Any:
        return reduce_with(b, ufunc, a, axis, BOOLS, out, keepdims, ..., where)


@declare("ufunc.accumulate")
def accumulate(
    b: Builder, ufunc: np.ufunc, /, array: object, axis: object = 0, dtype: object = None, out: object = None
) -> Any:
    decline_unless(ufunc.nin == 2 and ufunc.nout == 1 and ufunc.signature is None and ufunc is not np.power)
    x = as_array(b, array)
    axis, dtype = as_axis(b, axis, ndim_of(x)), _reduced_dtype(ufunc.accumulate, x, dtype)
    decline_unless(set(ufunc.resolve_dtypes((dtype, dtype, None))) == {dtype})
    result = dense(dtype, b.shape_of(x), iteration_order(b, [x], ndim_of(x)))
    return delivered(b, b.emit(p.Accumulate(ufunc, axis), [x], result), out)


def _declare_running(name: str, ufunc: np.ufunc) -> None:
    @declare(f"numpy.{name}", f"ndarray.{name}")
    def running(b: Builder, /, a: object, axis: object = None, dtype: object = None, out: object = None) -> Any:
        x = as_array(b, a)
        return accumulate(b, ufunc, flattened(b, x) if axis is None else x, 0 if axis is None else axis, dtype, out)


_declare_total("sum", np.add)
_declare_total("prod", np.multiply)
_declare_extreme("max", np.maximum)
_declare_extreme("min", np.minimum)
_declare_logical("any", np.logical_or)
_declare_logical("all", np.logical_and)
_declare_running("cumsum", np.add)
_declare_running("cumprod", np.multiply)


def divided_by_count(b: Builder, total: Any, count: object) -> Any:
    """NumPy divides by an `intp`, in double precision, and rounds back. For small counts float32 gives the same."""
    is_exact = dtype_of(total) == np.float32 and isinstance(count, int) and count <= _EXACT_IN_FLOAT32
    return cast(b, apply(b, np.divide, total, count if is_exact else cast(b, count, INTP)), dtype_of(total))


def _averaging_dtype(x: Any, dtype: object) -> DType:
    result = as_dtype(dtype, dtype_of(x) if dtype_of(x).kind in "fc" else FLOAT64)
    decline_unless(result.kind in "fc")
    return result


@declare("numpy.mean", "ndarray.mean")
def mean(
    b: Builder, /, a: Any, axis: object = None, dtype: object = None, out: object = None, keepdims: object = False
) -> Any:
    x = as_strong(b, a)
    axes, wanted = reduced_axes(b, x, axis), _averaging_dtype(x, dtype)
    require_elements(b, x, axes)
    widened = np.dtype(np.float32) if dtype is None and wanted == np.float16 else wanted
    total = reduce(b, np.add, x, axes, widened, as_flag(b, keepdims))
    return delivered(b, cast(b, divided_by_count(b, total, count_along(b, x, axes)), wanted), out)


def squared_modulus(b: Builder, x: Any) -> Any:
    if dtype_of(x).kind != "c":
        return apply(b, np.multiply, x, x)
    return apply(b, np.add, squared_modulus(b, real_part(b, x)), squared_modulus(b, imaginary_part(b, x)))


@declare("numpy.var", "ndarray.var")
def variance(
    b: Builder,
    /,
    a: object,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    ddof: object = 0,
    keepdims: object = False,
) -> Any:
    x = as_strong(b, a)
    axes, wanted = reduced_axes(b, x, axis), _averaging_dtype(x, dtype)
    count = count_along(b, x, axes)
    freedom = count - as_offset(b, ddof)
    require_elements(b, x, axes)
    b.require(at_least(freedom, 1))
    centre = divided_by_count(b, reduce(b, np.add, x, axes, wanted, keepdims=True), count)
    squares = squared_modulus(b, apply(b, np.subtract, x, centre))
    total = reduce(b, np.add, squares, axes, dtype, as_flag(b, keepdims))
    return delivered(b, divided_by_count(b, total, freedom), out)


@declare("numpy.std", "ndarray.std")
def deviation(
    b: Builder,
    /,
    a: object,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    ddof: object = 0,
    keepdims: object = False,
) -> Any:
    return delivered(b, apply(b, np.sqrt, variance(b, a, axis, dtype, None, ddof, keepdims)), out)


@declare("numpy.ptp")
def peak_to_peak(b: Builder, /, a: object, axis: object = None, out: object = None, keepdims: object = False) -> Any:
    x = as_strong(b, a)
    ends = [reduce_with(b, ufunc, x, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum)]
    return delivered(b, apply(b, np.subtract, *ends), out)


@declare("numpy.count_nonzero")
def count_nonzero(b: Builder, /, a: object, axis: object = None, *, keepdims: object = False) -> Any:
    return reduce_with(b, np.add, cast(b, as_strong(b, a), BOOLS), axis, INTP, keepdims=keepdims)


def everywhere(b: Builder, bools: object) -> Any:
    """The Python bool that says whether all are true."""
    return truth(b, reduce_with(b, np.logical_and, bools, None))


@declare("operator.contains")
def contains(b: Builder, x: object, item: object, /) -> Any:
    decline_unless(is_array(x))
    return truth(b, reduce_with(b, np.logical_or, apply(b, np.equal, x, as_data(b, item)), None))
