"""Elementwise ufuncs: promotion, broadcasting, `out=` and `where=`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import INT_MAX, INT_MIN, Size, at_least
from sot.ir.types import DType, ScalarType, is_numeric
from sot.ops.layout import dense, dense_or_scalar, iteration_order, require_room
from sot.ops.numpy.conversion import as_data, as_strong, cast, checked_cast, truth
from sot.ops.numpy.views import broadcast, fitted, with_new_axes
from sot.ops.operands import (
    BOOLS,
    INTP,
    as_choice,
    as_dtype,
    is_constant,
    python_class,
    range_conditions,
    require_range,
    require_writable,
    unwrap,
)
from sot.ops.registry import Declined, declare, decline_unless

CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
COMPARISONS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})


def resolve(
    ufunc: np.ufunc, inputs: Sequence[Any], dtype: DType | None = None, out: Any = None, casting: Any = "same_kind"
) -> tuple[DType, ...]:
    """The dtypes of the loop that NumPy picks: those of the inputs, then the output's."""
    given: list[Any] = [cls if (cls := python_class(x)) in (int, float, complex) else dtype_of(x) for x in inputs]
    if dtype is None and not any(isinstance(entry, np.dtype) for entry in given):
        decline_unless(all(type(x) is not int or INT_MIN <= x <= INT_MAX for x in inputs), "an integer past 64 bits")
        given = [dtype_of(x) for x in inputs]
    # `resolve_dtypes` can crash when it is given one of Python's classes under a stricter rule.
    decline_unless(casting in ("same_kind", "unsafe") or all(isinstance(entry, np.dtype) for entry in given))
    options: Any = {} if dtype is None else {"signature": (*[None] * ufunc.nin, dtype)}
    try:
        loop = ufunc.resolve_dtypes((*given, None if out is None else dtype_of(out)), casting=casting, **options)
    except TypeError:
        raise Declined(f"`{ufunc.__name__}` has no loop for these dtypes") from None
    decline_unless(all(map(is_numeric, loop)), "a result that is not a number")
    casts = zip(map(dtype_of, inputs), loop, strict=False)
    decline_unless(all(source.kind != "c" or target.kind in "cb" for source, target in casts), "a cast to real")
    return loop


def result_layout(b: Builder, dtype: DType, operands: Sequence[Any], shape: Sequence[Size]) -> Any:
    """The type of an elementwise result."""
    if shape and all(b.shape_of(x).count(1) + len(shape) - ndim_of(x) > list(shape).count(1) for x in operands):
        require_room(b, dtype, shape)
    return dense_or_scalar(dtype, shape, iteration_order(b, operands, len(shape)))


def require_all(b: Builder, bools: object) -> None:
    if is_array(bools):
        axes = tuple(range(ndim_of(bools)))
        bools = b.emit(p.Reduce(np.logical_and, axes), [bools], ScalarType(BOOLS))
    b.require(truth(b, bools))


def _require_natural(b: Builder, exponent: Any) -> None:
    if dtype_of(exponent).kind != "i":
        return
    if is_array(exponent):
        require_all(b, apply(b, np.greater_equal, exponent, 0))
    else:
        b.require(at_least(unwrap(b, exponent), 0))


def _weak_input(b: Builder, x: Any, dtype: DType) -> Any:
    """Check that one of Python's numbers fits the loop's dtype."""
    if python_class(x) is int and dtype.kind in "iu":
        require_range(b, x, dtype)
    if not python_class(x) or not is_constant(x):
        return x
    converted = checked_cast(b, x, dtype)
    return converted if type(x) is int and not INT_MIN <= x <= INT_MAX else x


def _compare_with_int(b: Builder, ufunc: np.ufunc, inputs: list[Any], loop: tuple[DType, ...]) -> Any:
    """An integer compared with a Python int that may lie outside its dtype. None if it does not."""
    side = next((side for side, x in enumerate(inputs) if python_class(x) is int), None)
    if side is None or dtype_of(inputs[1 - side]).kind not in "iu" or loop[side].kind not in "iu":
        return None
    number, other = inputs[side], inputs[1 - side]
    if all(b.prefers(condition) for condition in range_conditions(number, loop[side])):
        return None
    result = result_layout(b, BOOLS, [other], b.shape_of(other))
    if isinstance(number, int):
        beyond = 1 if number > 0 else -1
        return b.emit(p.Cast(), [ufunc(0, beyond) if side else ufunc(beyond, 0)], result)
    wide = [INTP, INTP]
    wide[1 - side] = loop[side] if loop[side] == np.uint64 else INTP
    inputs = [cast(b, x, INTP) if x is number else x for x in inputs]
    return b.emit(p.Ufunc(ufunc, tuple(wide)), inputs, result)


def _folded(b: Builder, ufunc: np.ufunc, inputs: Sequence[object], loop: tuple[DType, ...], spelling: Any) -> Any:
    """The result for constant inputs, unless computing it warns."""
    with contextlib.suppress(ArithmeticError), np.errstate(all="raise"):
        return spelling(*inputs) if spelling else ufunc(*inputs, signature=loop, casting="unsafe")
    return None


def apply(
    b: Builder, ufunc: np.ufunc, *inputs: object, loop: tuple[DType, ...] | None = None, spelling: Any = None
) -> Any:
    """A ufunc with one output, on arrays and scalars. `spelling` is the operator, if that is how it was written."""
    loop = loop or resolve(ufunc, inputs)
    if ufunc in COMPARISONS and (compared := _compare_with_int(b, ufunc, list(inputs), loop)) is not None:
        return compared
    operands = [_weak_input(b, x, dtype) for x, dtype in zip(inputs, loop, strict=False)]
    if ufunc is np.power and loop[1].kind in "iu":
        _require_natural(b, operands[1])
    if all(map(is_constant, operands)) and (folded := _folded(b, ufunc, operands, loop, spelling)) is not None:
        return folded
    if not any(map(is_array, operands)):
        return b.emit(p.Ufunc(ufunc, loop[:-1], spelling), operands, ScalarType(loop[-1]))
    operands, shape = broadcast(b, operands)
    return b.emit(p.Ufunc(ufunc, loop[:-1]), operands, result_layout(b, loop[-1], operands, shape))


@contextlib.contextmanager
def unwarned(b: Builder, applies: bool = True) -> Iterator[None]:
    """Mark the arithmetic added inside as quiet, for functions in which NumPy reports no floating-point fault."""
    start = len(b.region.nodes)
    yield
    for node in b.region.nodes[start:] if applies else ():
        if isinstance(node.op, p.Ufunc | p.Reduce | p.MatMul):
            node.op = replace(node.op, quiet=True)


def select(
    b: Builder, mask: object, yes: object, no: object, dtype: DType, order: Sequence[int] | None = None
) -> Value:
    """As `np.where`, with this dtype."""
    choices = [x if is_array(x) else checked_cast(b, x, dtype) for x in (yes, no)]
    operands, shape = broadcast(b, [mask, *choices])
    result = result_layout(b, dtype, operands, shape) if shape and order is None else dense(dtype, shape, order)
    return b.emit(p.Where(), [cast(b, operands[0], BOOLS), *operands[1:]], result)


def write(b: Builder, target: Value, value: Any, mask: object = None) -> Value:
    """Cast and broadcast a value into an array, where the mask is true."""
    require_writable(target)
    if dtype_of(value).kind == "c" and dtype_of(target).kind not in "cb":
        raise WouldRaise
    shape = b.shape_of(target)
    value = fitted(b, value, shape) if is_array(value) else cast(b, value, dtype_of(target))
    b.add(p.Assign(), [target, value, *([] if mask is None else [fitted(b, mask, shape)])], [])
    return target


def as_mask(b: Builder, where: object) -> Any:
    """A `where=` argument. None if it selects everything."""
    if where is True:
        return None
    mask = as_strong(b, where)
    decline_unless(dtype_of(mask) == BOOLS, "a mask that is not boolean")
    return mask


def as_out(out: Any) -> Any:
    """An `out=` argument: one writable array, or None."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is not None:
        decline_unless(is_array(out), "this `out`")
        require_writable(out)
    return out


@functools.cache
def _harmless_input(ufunc: np.ufunc, loop: tuple[DType, ...]) -> int | None:
    """A number that the ufunc takes without a warning, to stand in for elements that `where=` leaves out."""
    for number in (1, 0, 2):
        with contextlib.suppress(ArithmeticError), np.errstate(all="raise"):
            ufunc(*(np.full(1, number, dtype) for dtype in loop[:-1]))
            return number
    return None


@declare("ufunc.__call__")
def call_ufunc(
    b: Builder,
    ufunc: np.ufunc,
    /,
    *args: object,
    out: object = None,
    where: object = True,
    dtype: object = None,
    casting: object = "same_kind",
) -> Any:
    decline_unless(ufunc.signature is None)
    if ufunc is np.divmod and len(args) == 2 and out is None and where is True and dtype is None:
        pair = [as_data(b, x) for x in args]
        decline_unless(all(dtype_of(x).kind != "c" for x in pair) and casting == "same_kind")
        return apply(b, np.floor_divide, *pair), apply(b, np.remainder, *pair)
    decline_unless(ufunc.nout == 1 and ufunc.nin <= len(args) <= ufunc.nin + (out is None))
    if len(args) > ufunc.nin:
        decline_unless(is_array(args[-1]) or args[-1] is None)
        decline_unless(ufunc not in (np.maximum, np.minimum), "a positional `out`, which NumPy may warn of,")
        out = args[-1]
    out, mask = as_out(out), as_mask(b, where)
    inputs = [as_data(b, x) for x in args[: ufunc.nin]]
    loop = resolve(ufunc, inputs, None if dtype is None else as_dtype(dtype), out, as_choice(casting, *CASTINGS))
    if out is None:
        decline_unless(mask is None, "`where` without `out`")
        return apply(b, ufunc, *inputs, loop=loop)
    shape = b.shape_of(out)
    inputs = [fitted(b, x, shape) for x in inputs]
    if mask is not None:
        mask, harmless = fitted(b, mask, shape), _harmless_input(ufunc, loop)
        decline_unless(harmless is not None and dtype_of(out).kind == loop[-1].kind)
        inputs = [select(b, mask, x, harmless, wanted) for x, wanted in zip(inputs, loop, strict=False)]
    return write(b, out, apply(b, ufunc, *inputs, loop=loop), mask)


@declare("ufunc.outer")
def outer(
    b: Builder, ufunc: np.ufunc, first: object, second: object, /, *, out: object = None, dtype: object = None
) -> Any:
    decline_unless(ufunc.nin == 2)
    first, second = as_strong(b, first), as_strong(b, second)
    if is_array(first):
        first = with_new_axes(b, first, range(ndim_of(first), ndim_of(first) + ndim_of(second)))
    return call_ufunc(b, ufunc, first, second, out=out, dtype=dtype)
