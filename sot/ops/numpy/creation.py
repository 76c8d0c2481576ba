"""New arrays: filled, converted, copied or counted out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, at_least, derive
from sot.ir.types import DType, is_same_class
from sot.ops.layout import chosen_order, dense, is_contiguous, require_room
from sot.ops.numpy.conversion import (
    as_array,
    as_data,
    as_element,
    as_strong,
    cast,
    checked_cast,
    iota,
    progression,
    sole_element,
    truth,
)
from sot.ops.numpy.ufuncs import CASTINGS, apply, as_mask, select, write
from sot.ops.numpy.views import copied, diagonal_of_dense, fitted, with_rank
from sot.ops.operands import (
    BOOLS,
    FLOAT64,
    INTP,
    as_choice,
    as_count,
    as_dtype,
    as_flag,
    as_int,
    as_offset,
    as_shape,
    as_size,
    ask,
    is_constant,
    is_integer,
    is_scalar,
    promoted,
    python_class,
    require_range,
    require_writable,
    unwrap,
)
from sot.ops.registry import declare, decline_unless

_SMALL_EYE = 1024


def filled(b: Builder, value: object, dtype: DType, shape: Sequence[Size], order: Sequence[int] | None = None) -> Value:
    """A fresh array that holds a broadcast value."""
    if is_array(value) and dtype_of(value).kind == "c" and dtype.kind not in "cb":
        raise WouldRaise
    value = fitted(b, value, shape, drop_leading=True) if is_array(value) else checked_cast(b, value, dtype)
    return b.emit(p.Cast(), [value], dense(dtype, shape, order))


def _new(b: Builder, content: object, dtype: DType, shape: Sequence[Size], order: Sequence[int]) -> Value:
    if isinstance(content, p.Creation):
        return b.emit(content, [], dense(dtype, shape, order))
    return filled(b, content, dtype, shape, order)


def _new_of_shape(b: Builder, content: object, shape: object, dtype: DType, order: object) -> Value:
    sizes = as_shape(b, shape)
    require_room(b, dtype, sizes)
    return _new(b, content, dtype, sizes, range(len(sizes))[:: 1 if as_choice(order, "C", "F") == "C" else -1])


def _new_like(b: Builder, content: object, model: object, dtype: object, order: object, shape: object) -> Value:
    model = as_strong(b, model)
    dtype, axes = as_dtype(dtype, dtype_of(model)), chosen_order(b, model, order)
    if shape is None:
        return _new(b, content, dtype, b.shape_of(model), axes)
    decline_unless(order != "F" and list(axes) == sorted(axes))
    return _new_of_shape(b, content, shape, dtype, "C")


def _declare_constant(name: str, content: object) -> None:
    @declare(f"numpy.{name}")
    def of_shape(b: Builder, /, shape: object, dtype: object = None, order: object = "C") -> Value:
        return _new_of_shape(b, content, shape, as_dtype(dtype), order)

    @declare(f"numpy.{name}_like")
    def like(b: Builder, model: object, /, dtype: object = None, order: object = "K", *, shape: object = None) -> Value:
        return _new_like(b, content, model, dtype, order, shape)


_declare_constant("empty", p.Empty())
_declare_constant("zeros", p.Zeros())
_declare_constant("ones", 1)


@declare("numpy.ndarray")
def construct(b: Builder, /, shape: object, dtype: object = None, *, order: object = "C") -> Value:
    return _new_of_shape(b, p.Empty(), shape, as_dtype(dtype), order)


@declare("numpy.full")
def full(b: Builder, /, shape: object, fill_value: object, dtype: object = None, order: object = "C") -> Value:
    value = as_strong(b, fill_value) if dtype is None else as_data(b, fill_value)
    return _new_of_shape(b, value, shape, as_dtype(dtype, dtype_of(value)), order)


@declare("numpy.full_like")
def full_like(
    b: Builder, /, a: object, fill_value: object, dtype: object = None, order: object = "K", *, shape: object = None
) -> Value:
    return _new_like(b, as_data(b, fill_value), a, dtype, order, shape)


def _converted(b: Builder, x: Value, dtype: DType, order: object, copy: bool | None) -> Value:
    """The array itself if it will do and `copy` allows, and otherwise a copy."""
    letter = as_choice(order, "C", "F", "A", "K")
    if not copy and dtype == dtype_of(x):
        decline_unless(letter != "A")
        if letter == "K" or is_contiguous(b, x, letter):
            return x
    if copy is False:
        raise WouldRaise
    return copied(b, x, dtype, chosen_order(b, x, letter))


@declare("numpy.array")
def array(
    b: Builder, /, object: object, dtype: object = None, *, copy: object = True, order: object = "K", ndmin: object = 0
) -> Any:
    wanted = None if dtype is None else as_dtype(dtype)
    copy, order = None if copy is None else as_flag(b, copy), "K" if order is None else order
    if wanted is not None and is_array(object) and wanted == dtype_of(object):
        decline_unless(is_same_class(wanted, dtype_of(object)))  # NumPy gives a view where only the class changes.
    if not is_array(object):
        if copy is False:
            raise WouldRaise
        object, copy = as_array(b, object, wanted), None
    result = _converted(b, object, as_dtype(wanted, dtype_of(object)), order, copy)
    return with_rank(b, result, as_int(b, ndmin, "the rank"))


@declare("numpy.asarray", "numpy.asanyarray")
def asarray(b: Builder, /, a: object, dtype: object = None, order: object = None, *, copy: object = None) -> Any:
    return array(b, a, dtype, copy=copy, order=order)


declare("numpy.ascontiguousarray")(lambda b, /, a, dtype=None: array(b, a, dtype, copy=None, order="C", ndmin=1))
declare("numpy.asfortranarray")(lambda b, /, a, dtype=None: array(b, a, dtype, copy=None, order="F", ndmin=1))
declare("numpy.copy")(lambda b, /, a, order="K": array(b, a, order=order))


@declare("ndarray.copy")
def copy_method(b: Builder, x: object, /, order: object = "C") -> Any:
    axes = chosen_order(b, x, order)
    return copied(b, x, order=axes) if is_array(x) else x


@declare("ndarray.astype")
def astype(
    b: Builder, x: Any, /, dtype: Any, order: object = "K", casting: object = "unsafe", *, copy: object = True
) -> Any:
    dtype = as_dtype(dtype)
    rule: Any = as_choice(casting, *CASTINGS)
    if not np.can_cast(dtype_of(x), dtype, rule):
        raise WouldRaise
    return _converted(b, x, dtype, order, as_flag(b, copy) or None) if is_array(x) else cast(b, x, dtype)


@declare("numpy.astype")
def astype_function(b: Builder, x: object, dtype: object, /, *, copy: object = True) -> Any:
    decline_unless(is_array(x))
    return astype(b, x, dtype, copy=copy)


@declare("generic.__new__")
def construct_scalar(b: Builder, cls: type, value: object = 0, /) -> Any:
    dtype = as_dtype(cls)
    if is_scalar(value):
        return checked_cast(b, value, dtype)
    converted = as_array(b, value, dtype)
    return converted if ndim_of(converted) else sole_element(b, converted)


@declare("ndarray.item")
def item(b: Builder, x: object, /) -> Any:
    return unwrap(b, sole_element(b, x))


@declare("ndarray.fill")
def fill(b: Builder, x: Any, value: object, /) -> None:
    decline_unless(is_array(x) and is_scalar(value))
    require_writable(x)
    write(b, x, as_element(b, value, dtype_of(x)))


@declare("numpy.copyto")
def copy_to(b: Builder, /, dst: Any, src: object, casting: object = "same_kind", where: object = True) -> None:
    require_writable(dst)
    value, dtype = as_data(b, src), dtype_of(dst)
    rule: Any = as_choice(casting, *CASTINGS)
    decline_unless(not python_class(value) or rule in ("same_kind", "unsafe"))
    decline_unless(np.can_cast(promoted(dst, value) if python_class(value) else dtype_of(value), dtype, rule))
    value = fitted(b, value, b.shape_of(dst), drop_leading=True) if is_array(value) else checked_cast(b, value, dtype)
    write(b, dst, value, as_mask(b, where))


def step_count(b: Builder, start: Size, stop: Size, step: Size) -> Size:
    """The length of a range."""
    gap, stride = (stop - start, step) if ask(b, at_least(step, 0)) else (start - stop, -step)
    b.require(at_least(stride, 1))
    return b.maximum((gap + stride - 1) // stride, 0)


@declare("numpy.arange")
def arange(b: Builder, first: Any, /, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, first) if stop is None else (first, stop)
    bounds = start, stop, step = start, stop, 1 if step is None else step
    decline_unless(all(is_scalar(x) and dtype_of(x).kind in "if" for x in bounds))
    wanted = as_dtype(dtype, np.result_type(INTP, *map(dtype_of, bounds)))
    if all(map(is_integer, bounds)):
        start, stop, step = (as_size(b, x) for x in bounds)
        for narrow in {dtype_of(x) for x in bounds} - {INTP}:  # NumPy counts in the scalars' own dtype.
            for number in (start, stop, step, stop - start, start + step):
                require_range(b, number, narrow)
        count = step_count(b, start, stop, step)
        if wanted.kind in "iu":
            require_range(b, start, wanted)
            require_range(b, start + step, wanted)
            return cast(b, progression(b, start, step, [count]), wanted)
    else:
        decline_unless(all(is_constant(x) and math.isfinite(x) and dtype_of(x).itemsize == 8 for x in bounds))
        decline_unless(step != 0 and 2 < (float(stop) - float(start)) / float(step) < math.inf)
        count = math.ceil((stop - start) / step)
    decline_unless(wanted in (np.float32, FLOAT64) and is_constant(start) and is_constant(step))
    # NumPy sets the first two elements, and takes their difference for its step.
    origin, second = cast(b, start, wanted), cast(b, start + step, wanted)
    delta = second - origin
    decline_unless(origin + delta == second and (origin != 0 or not np.signbit(origin)))
    result = cast(b, progression(b, 0, 1, [count]), wanted)
    result = result if delta == 1 else apply(b, np.multiply, result, delta)
    return result if origin == 0 and delta > 0 else apply(b, np.add, origin, result)


@declare("numpy.linspace")
def linspace(
    b: Builder,
    /,
    start: Any,
    stop: Any,
    num: object = 50,
    endpoint: object = True,
    retstep: object = False,
    dtype: object = None,
) -> Any:
    decline_unless(all(is_scalar(x) and dtype_of(x).kind != "c" for x in (start, stop)))
    count, endpoint, retstep = as_count(b, num), as_flag(b, endpoint), as_flag(b, retstep)
    working = promoted(start, stop, 0.0)
    decline_unless(working != np.float16 and (not retstep or b.prefers(at_least(count, 2))))
    start, stop = cast(b, start, working), cast(b, stop, working)
    delta = apply(b, np.subtract, stop, start)
    intervals = derive("max", count - endpoint, 1)
    step = apply(b, np.divide, delta, intervals)
    has_underflowed = apply(b, np.logical_xor, step, delta)
    b.require(truth(b, apply(b, np.logical_not, has_underflowed)))
    index = progression(b, 0, 1, [count])
    result = apply(b, np.add, apply(b, np.multiply, cast(b, index, working), step), start)
    if endpoint:
        result = select(b, apply(b, np.equal, index, intervals), stop, result, working)
    wanted = as_dtype(dtype, working)
    result = cast(b, apply(b, np.floor, result) if wanted.kind in "iu" else result, wanted)
    return (result, step) if retstep else result


def band(b: Builder, ufunc: np.ufunc, rows: Size, columns: Size, k: Size) -> Any:
    """The bools `ufunc(row + k, column)`."""
    require_room(b, BOOLS, [rows, columns])
    return apply(b, ufunc, progression(b, k, 1, [rows, 1]), iota(b, [columns]))


@declare("numpy.eye")
def eye(b: Builder, /, N: object, M: object = None, k: object = 0, dtype: object = None) -> Any:
    """A square or small one is a formula, to be fused. Any other is zeros and a diagonal: its rows may be short."""
    rows, offset, wanted = as_count(b, N), as_offset(b, k), as_dtype(dtype)
    columns = rows if M is None else as_count(b, M)
    if rows == columns or (isinstance(size := rows * columns, int) and size <= _SMALL_EYE):
        return cast(b, band(b, np.equal, rows, columns, offset), wanted)
    require_room(b, wanted, [rows, columns])
    top, left = derive("min", derive("max", -offset, 0), rows), derive("min", derive("max", offset, 0), columns)
    count = derive("min", rows - top, columns - left)
    result = b.emit(p.Zeros(), [], dense(wanted, [rows, columns]))
    write(b, diagonal_of_dense(b, result, top, left, count), cast(b, 1, wanted))
    return result


declare("numpy.identity")(lambda b, /, n, dtype=None: eye(b, n, dtype=dtype))


@declare("numpy.tri")
def tri(b: Builder, /, N: object, M: object = None, k: object = 0, dtype: object = None) -> Any:
    rows = as_count(b, N)
    below = band(b, np.greater_equal, rows, rows if M is None else as_count(b, M), as_offset(b, k))
    return cast(b, below, as_dtype(dtype))
