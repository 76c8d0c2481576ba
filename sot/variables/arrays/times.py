"""Dates and durations. NumPy's own type resolution gives each operation's dtypes, and `polyfills_times` its values."""

from __future__ import annotations

import operator
import warnings
from typing import Any

import numpy as np

from guards import DerivedTracker, Tracker
from sot.ir.types import DType, is_numeric
from sot.variables import polyfills_times as formulas
from sot.variables.arrays import encoded
from sot.variables.arrays.requests import (
    IN_PLACE,
    Rules,
    apply,
    is_integer,
    members,
    require_writeable,
)
from sot.variables.arrays.units import rescaled
from sot.variables.base import Variable
from sot.variables.kinds.arrays import EncodedVariable, TimeVariable, is_time
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import NONE, ArrayVariable, ConstantVariable, scalar_operand
from sot.variables.semantics import factory, folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.overrides import OPERATOR_UFUNCS
from sot.variables.state.inputs import is_plain_array
from sot.variables.state.trace import Trace

RULES = Rules()

_COUNTS = np.dtype(np.int64)
_AS_COUNTS, _ELLIPSIS = ConstantVariable(_COUNTS), ConstantVariable(...)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_FORMULAS: dict[Any, object] = {
    **dict.fromkeys((np.add, np.subtract), formulas.added),
    **dict.fromkeys(_COMPARISONS, formulas.compared),
    **dict.fromkeys((np.minimum, np.maximum, np.fmin, np.fmax), formulas.extreme),
    np.divide: formulas.ratio,
    np.floor_divide: formulas.quotient,
    np.remainder: formulas.remainder,
}


@factory.FACTORY.rule(before=factory.text)
def time_values(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not any(type(value) is cls for cls in (np.ndarray, np.datetime64, np.timedelta64)) or not is_time(value.dtype):
        return None
    counts = value.view(_COUNTS)
    if type(value) is np.ndarray and not is_plain_array(counts):
        return None
    source = DerivedTracker("{0}.view({counts})", tracker, counts=_COUNTS, phrase="{0}")
    return encoded.read(trace, TimeVariable, tracker, value, source, counts)


@handles(formulas.expect)
def expect(trace: Trace, condition: Variable, /) -> Variable:
    trace.builder.require(truth(trace, condition))
    return NONE


@handles(np.datetime64)
def new_date(trace: Trace, /, *args: Variable) -> Variable | None:
    return new_scalar(trace, np.datetime64, *map(trace.resolve, args))


def new_scalar(trace: Trace, cls: Any, /, *args: Variable) -> Variable | None:
    if not args or not all(folding.is_plain(trace, unit) for unit in args[1:]):
        return None
    value, unit = args[0], [as_constant(trace, each, "the unit") for each in args[1:]]
    if isinstance(value, TimeVariable) and value.cls is cls:
        dtype = folding.call_now(trace, cls, [np.int64(0).view(value.dtype), *unit], {}).dtype
        return TimeVariable.of(rescaled(trace, value.storage, value.dtype, dtype), dtype)
    if is_integer(value) and np.can_cast(value.cls, _COUNTS):
        dtype = folding.call_now(trace, cls, [value.cls(0), *unit], {}).dtype
        return TimeVariable.of(apply(trace, np.int64, value), dtype)
    if value.cls is not str or _depends_on_clock(text := as_constant(trace, value, "the date")):
        return None
    made = folding.call_now(trace, cls, [text, *unit], {})
    return TimeVariable.of(ConstantVariable(made.view(_COUNTS)), made.dtype)


def _depends_on_clock(text: str) -> bool:
    return text.strip().lower() in ("now", "today")


# Conversions.


def _dtype_of(variable: Variable) -> DType | None:
    if isinstance(variable, TimeVariable):
        return variable.dtype
    if isinstance(variable, ArrayVariable):
        return variable.type.dtype if variable.cls is np.ndarray else None
    return None if scalar_operand(variable) is None else np.dtype(variable.cls)


def _numbers(trace: Trace, x: Variable, dtype: DType) -> Variable:
    """The operand as NumPy casts it for a loop of that dtype: counts if it is a time."""
    if isinstance(x, TimeVariable):
        return rescaled(trace, x.storage, x.dtype, dtype)
    wanted = _COUNTS if dtype.kind in "Mmi" else dtype  # Not `longlong`, whose scalars are of another class.
    if isinstance(x, ArrayVariable):
        return x if x.type.dtype.char == wanted.char else apply(trace, *members("astype"), x, ConstantVariable(wanted))
    return apply(trace, wanted.type, x)


def assigned(trace: Trace, value: Variable, dtype: DType) -> Variable | None:
    """The counts of a value that is stored in an array of the dtype."""
    if value.cls is str:
        text, stored = as_constant(trace, value, "the date"), np.empty(1, dtype)
        if _depends_on_clock(text):
            return None
        folding.call_now(trace, operator.setitem, [stored, 0, text], {})
        return ConstantVariable(stored.view(_COUNTS)[0])
    if isinstance(value, TimeVariable):
        is_safe = value.dtype.kind == dtype.kind and np.can_cast(value.dtype, dtype, "same_kind")
        return rescaled(trace, value.storage, value.dtype, dtype) if is_safe else None
    has_unit = np.datetime_data(dtype)[0] != "generic"
    return _numbers(trace, value, dtype) if value.cls is int and is_integer(value) and has_unit else None


def converted(trace: Trace, x: Variable, dtype: DType) -> Variable | None:
    """`x.astype(dtype)`, where one of the two is a time."""
    source = _dtype_of(x)
    if source is None:
        return None
    if not isinstance(x, TimeVariable):
        is_possible = source.kind in "iu" and np.datetime_data(dtype)[0] != "generic" and x.cls is not int
        return TimeVariable.of(apply(trace, *members("astype"), x, _AS_COUNTS), dtype) if is_possible else None
    if is_numeric(dtype):
        return apply(trace, *members("astype"), x.storage, ConstantVariable(dtype))
    if not is_time(dtype) or dtype.kind != source.kind or np.datetime_data(dtype)[0] == "generic":
        return None
    counts = rescaled(trace, x.storage, source, dtype)
    if x.is_array and not isinstance(counts, ArrayVariable):
        counts = apply(trace, np.array, counts)
    return TimeVariable.of(apply(trace, np.array, counts) if x.is_array and counts is x.storage else counts, dtype)


def _numeric_dtype(trace: Trace, given: Variable) -> DType | None:
    dtype = encoded.spelled_dtype(trace, given)
    return dtype if dtype is not None and is_numeric(dtype) else None


@RULES(*members("astype"))
def to_numbers(trace: Trace, _: object, x: Variable, /, dtype: Variable) -> Variable | None:
    wanted = _numeric_dtype(trace, dtype)
    return None if wanted is None else converted(trace, x, wanted)


@RULES(*members("view"))
def view_as_numbers(trace: Trace, function: object, x: Variable, /, dtype: Variable) -> Variable | None:
    if not isinstance(x, TimeVariable) or (wanted := _numeric_dtype(trace, dtype)) is None:
        return None
    return apply(trace, function, x.storage, ConstantVariable(wanted))


@RULES(operator.truth)
def is_nonzero(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    return apply(trace, function, x.storage) if isinstance(x, TimeVariable) and x.dtype.kind == "m" else None


# Element by element.


def _loop(ufunc: np.ufunc, *operands: Variable) -> tuple[DType, ...] | None:
    """The dtypes of the inputs and the output, as NumPy computes them."""
    dtypes = [*map(_dtype_of, operands)]
    if any(dtype is None for dtype in dtypes):
        return None
    given: list[Any] = [x.cls if x.cls in (int, float) else dtype for x, dtype in zip(operands, dtypes, strict=True)]
    try:
        with warnings.catch_warnings(action="error"):
            loop: tuple[DType, ...] = ufunc.resolve_dtypes((*given, None))
            ufunc(*(each(1) if type(each) is type else np.empty(0, each) for each in given))  # It may be deprecated.
    except (TypeError, ValueError, OverflowError, Warning):
        return None
    return loop if all(is_time(dtype) or is_numeric(dtype) for dtype in loop) else None


def _result(trace: Trace, numbers: Variable, dtype: DType) -> Variable:
    if isinstance(numbers, ArrayVariable) and not numbers.type.ndim:
        numbers = apply(trace, operator.getitem, numbers, TupleVariable(()))
    if is_time(dtype):
        return TimeVariable.of(numbers, dtype)
    return apply(trace, *members("view"), numbers, ConstantVariable(dtype)) if dtype.kind == "i" else numbers


@RULES(*_FORMULAS, np.multiply, *OPERATOR_UFUNCS)
def binary(trace: Trace, function: Any, left: Variable, right: Variable, /) -> Variable | None:
    ufunc = OPERATOR_UFUNCS.get(function, function)
    if (ufunc not in _FORMULAS and ufunc is not np.multiply) or (loop := _loop(ufunc, left, right)) is None:
        return None
    a, b = _numbers(trace, left, loop[0]), _numbers(trace, right, loop[1])
    if is_time(loop[0]) and is_time(loop[1]):
        return _result(trace, apply(trace, _FORMULAS[ufunc], trace.known(ufunc), a, b), loop[2])
    if ufunc is not np.multiply and ufunc is not np.divide:
        return None
    duration, factor = (a, b) if is_time(loop[0]) else (b, a)
    return _result(trace, apply(trace, formulas.scaled, trace.known(ufunc), duration, factor), loop[2])


@RULES(*IN_PLACE)
def update(trace: Trace, function: Any, left: Variable, right: Variable, /) -> Variable | None:
    result = RULES.attempt(trace, IN_PLACE[function], [left, right], {})
    if left.cls is not np.ndarray:
        return None if result is None else trace.force(result)
    if not isinstance(left, TimeVariable) or not isinstance(result, TimeVariable):
        return None
    if result.dtype.kind != left.dtype.kind or len(result.shape) > len(left.shape):
        return None
    require_writeable(left.storage)
    return left if set_item(trace, operator.setitem, left, _ELLIPSIS, result) else None


_UNARY: dict[object, np.ufunc] = {
    **{operator.neg: np.negative, operator.pos: np.positive, operator.abs: np.absolute, abs: np.absolute},
    **{ufunc: ufunc for ufunc in (np.negative, np.positive, np.absolute)},
}


@RULES(*_UNARY)
def unary(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    """NaT wraps round to itself."""
    if not isinstance(x, TimeVariable) or x.dtype.kind != "m":
        return None
    return _result(trace, apply(trace, _UNARY[function], x.storage), x.dtype)


@RULES(np.isnat, np.isnan, np.isfinite)
def classify(trace: Trace, function: object, x: Variable, /) -> Variable | None:
    formula = formulas.is_known if function is np.isfinite else formulas.is_nat
    return apply(trace, formula, x.storage) if isinstance(x, TimeVariable) else None


def are_plain(*given: Variable) -> bool:
    return not any(isinstance(each, EncodedVariable) for each in given)


@RULES(operator.setitem)
def set_item(trace: Trace, function: object, x: Variable, key: Variable, value: Variable, /) -> Variable | None:
    if not isinstance(x, TimeVariable) or not x.is_array or (counts := assigned(trace, value, x.dtype)) is None:
        return None
    return apply(trace, function, x.storage, key, counts) if are_plain(key) else None
