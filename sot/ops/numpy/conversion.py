"""Conversions between Python's numbers, NumPy's scalars, sequences and arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Held, Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import INT_MAX, INT_MIN, Expr, Size, at_least, equal
from sot.ir.types import INT, ArrayType, DType, ScalarType, is_numeric, is_same_class
from sot.ops.arguments import Listed, SymbolicRange
from sot.ops.layout import dense, require_room
from sot.ops.numpy.views import copied, with_new_axes
from sot.ops.operands import BOOLS, INTP, is_constant, is_scalar, python_class, require_range, unwrap
from sot.ops.registry import Declined, decline_unless


def cast(b: Builder, x: Any, dtype: DType) -> Any:
    """As `astype` converts, for reading: a scalar stays a scalar, and what has the dtype already is not copied."""
    if is_same_class(dtype_of(x), dtype) and not python_class(x):
        return x
    if is_array(x):
        return copied(b, x, dtype)
    if dtype_of(x).kind == "c" and dtype.kind not in "cb":
        raise WouldRaise
    if is_constant(x):
        try:
            with np.errstate(all="raise", under="raise" if b.precise else "ignore"):
                return np.asarray(x).astype(dtype)[()]
        except ArithmeticError:
            raise WouldRaise from None
    return b.emit(p.Cast(), [x], ScalarType(dtype))


def truncated(b: Builder, x: Any) -> Size:
    """`int` of a real scalar."""
    kind = dtype_of(x).kind
    if kind == "c":
        raise WouldRaise
    number = unwrap(b, cast(b, x, INTP) if kind == "b" else x)
    if kind != "f":
        return number  # type: ignore[no-any-return]
    if not is_constant(number):
        return Expr.of(b.emit(p.Number(int), [number], INT, can_fail=True))
    if not np.isfinite(number):
        raise WouldRaise
    return int(number)


def checked_cast(b: Builder, x: object, dtype: DType) -> Any:
    """As `np.array(x, dtype)` converts: one of Python's numbers has to fit an integer dtype."""
    if dtype.kind in "iu" and python_class(x) in (int, float):
        x = truncated(b, x)
        require_range(b, x, dtype)
    return cast(b, x, dtype)


def as_element(b: Builder, x: Any, dtype: DType) -> Any:
    """A scalar as `array[i] = x` converts it: even one of NumPy's has to fit a signed integer dtype."""
    if dtype.kind == "i" and not python_class(x) and not np.can_cast(dtype_of(x), dtype):
        x = truncated(b, x)
    return checked_cast(b, x, dtype)


def sole_element(b: Builder, x: object) -> Any:
    """The scalar in an array of size 1."""
    if not is_array(x):
        return x
    for size in b.shape_of(x):
        b.require(equal(size, 1))
    return b.emit(p.Load(), [x, *[0] * ndim_of(x)], ScalarType(dtype_of(x)))


def truth(b: Builder, x: object) -> Any:
    """The Python bool of a scalar, or of an array of size 1."""
    return unwrap(b, cast(b, sole_element(b, x), BOOLS))


def iota(b: Builder, shape: Sequence[Size], axis: int = 0) -> Value:
    return b.emit(p.Iota(axis), [], dense(INTP, shape))


def progression(b: Builder, start: Size, step: Size, shape: Sequence[Size], axis: int = 0) -> Value:
    """`start + step * index` along one axis."""
    require_room(b, INTP, shape)
    result = iota(b, shape, axis)
    for ufunc, number in ((np.multiply, step), (np.add, start)):
        if number != ufunc.identity:
            result = b.emit(p.Ufunc(ufunc, (INTP, INTP)), [result, number], result.type)
    return result


def as_data(b: Builder, x: object) -> Any:
    """An array or a scalar. Python's numbers stay weak, and a sequence becomes a fresh array."""
    return x if is_array(x) or is_scalar(x) else from_sequence(b, x)


def as_strong(b: Builder, x: object) -> Any:
    """An array or one of NumPy's scalars."""
    x = as_data(b, x)
    decline_unless(type(x) is not int or INT_MIN <= x <= INT_MAX, "an integer past 64 bits")
    return cast(b, x, dtype_of(x))


def as_array(b: Builder, x: object, dtype: DType | None = None) -> Value:
    """As `np.asarray`."""
    if is_scalar(x):
        x = as_strong(b, x) if dtype is None else checked_cast(b, x, dtype)
        return copied(b, x)
    if not is_array(x):
        return from_sequence(b, x, dtype)
    return x if dtype is None or dtype == dtype_of(x) else copied(b, x, dtype)


def _is_literal(x: Any) -> bool:
    return all(map(_is_literal, x)) if isinstance(x, tuple | list) else is_constant(x)


def literal(b: Builder, data: Any) -> Value:
    decline_unless(is_numeric(data.dtype), f"an array of {data.dtype}")
    return b.emit(p.Literal(np.array(data, order="C")), [], dense(data.dtype, data.shape))


def from_sequence(b: Builder, x: object, dtype: DType | None = None) -> Value:
    """As `np.array` of a list, tuple or range."""
    if isinstance(x, Listed):
        return _from_real_list(b, x, dtype)
    if isinstance(x, range | SymbolicRange):
        return _from_range(b, x, dtype)
    if not isinstance(x, tuple | list):
        raise Declined("an argument that is not made of numbers is not captured")
    if _is_literal(x):
        decline_unless(dtype is None or dtype.kind in "cb" or not _has_complex(x), "dropping an imaginary part")
        try:
            with np.errstate(all="raise", under="ignore"):
                return literal(b, np.array(x, dtype))
        except (ArithmeticError, ValueError, TypeError):
            raise WouldRaise from None
    if dtype is None:
        items = [as_strong(b, item) for item in x]
        dtype = np.result_type(*{dtype_of(item).char for item in items})
    else:
        items = [as_element(b, item, dtype) if is_scalar(item) else as_array(b, item, dtype) for item in x]
    shape = b.shape_of(items[0])
    for item in items[1:]:
        require_shape(b, item, shape)
    rows = [with_new_axes(b, item, [0]) for item in items]
    return b.emit(p.Concatenate(0), rows, dense(dtype, (len(rows), *shape)))


def _has_complex(x: Any) -> bool:
    return any(map(_has_complex, x)) if isinstance(x, tuple | list) else dtype_of(x).kind == "c"


def require_shape(b: Builder, x: Any, shape: Sequence[Size]) -> None:
    if ndim_of(x) != len(shape):
        raise WouldRaise
    for have, want in zip(b.shape_of(x), shape, strict=True):
        b.require(equal(have, want))


def _from_range(b: Builder, x: range | SymbolicRange, dtype: DType | None) -> Value:
    if isinstance(x, range):
        decline_unless(all(abs(bound) <= INT_MAX // 2 for bound in (x.start, x.stop, x.step)), "so wide a range")
    length = len(x) if isinstance(x, range) else x.length
    if dtype is None:
        if length == 0:
            return literal(b, np.array([]))
        b.require(at_least(length, 1))  # An empty one gives floats.
    elif dtype.kind in "iu" and dtype != INTP:
        require_range(b, x.start, dtype)
        require_range(b, x.start + x.step * (length - 1), dtype)
    return as_array(b, progression(b, x.start, x.step, [length]), dtype)


def _array_of_list(items: object, _length: int, dtype: DType | None = None) -> Any:
    return np.array(items, dtype)


def _from_real_list(b: Builder, x: Listed, dtype: DType | None) -> Value:
    sizes = [b.new_size() if size is None else size for size in x.item_shape]
    shape = [x.length, *(Expr.of(size) if isinstance(size, Value) else size for size in sizes)]
    result = Value(ArrayType.dense(x.dtype if dtype is None else dtype, shape))
    results = [result, *(size for size in sizes if isinstance(size, Value))]
    # The length is an operand so that two conversions on either side of an `append` differ.
    operands = [x.value, x.length, *([] if dtype is None else [Held(dtype)])]
    b.add(p.Call("numpy.array", 0, function=_array_of_list), operands, results, can_fail=True)
    return result
