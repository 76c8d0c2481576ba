"""Calls that are given a dtype of records or of times, and so make such an array out of nothing or of numbers."""

from __future__ import annotations

import numpy as np

from sot.ir.types import DType
from sot.variables.arrays import packing, times
from sot.variables.arrays.encoded import spelled_dtype
from sot.variables.arrays.requests import Rules, apply, members
from sot.variables.base import Variable
from sot.variables.kinds.arrays import RecordDTypeVariable, TimeVariable, is_record, is_time
from sot.variables.kinds.values import ArrayVariable, ConstantVariable
from sot.variables.state.trace import Trace

RULES = Rules()
_AS_COUNTS = ConstantVariable(np.dtype(np.int64))

RULES(np.timedelta64)(times.new_scalar)


def _time_dtype(trace: Trace, given: Variable) -> DType | None:
    """One that has a unit."""
    dtype = spelled_dtype(trace, given)
    if dtype is None or not is_time(dtype) or np.datetime_data(dtype)[0] == "generic":
        return None
    return dtype


def _record_dtype(trace: Trace, given: Variable, **options: object) -> Variable | None:
    if (dtype := spelled_dtype(trace, given, **options)) is None or not is_record(dtype):
        return None
    return given if isinstance(given, RecordDTypeVariable) else RecordDTypeVariable(dtype)


@RULES(np.dtype)
def new_dtype(trace: Trace, _: object, spelling: Variable, /, align: Variable | None = None) -> Variable | None:
    if align is None:
        return _record_dtype(trace, spelling)
    return _record_dtype(trace, spelling, align=align.value) if isinstance(align, ConstantVariable) else None


@RULES(np.zeros, np.empty)
def allocate(trace: Trace, function: object, /, shape: Variable, dtype: Variable) -> Variable | None:
    if (found := _record_dtype(trace, dtype)) is not None:
        return packing.new_records(trace, function, shape, found)
    unit = _time_dtype(trace, dtype)
    return None if unit is None else TimeVariable.of(apply(trace, function, shape, _AS_COUNTS), unit)


@RULES(np.full)
def fill(
    trace: Trace, function: object, /, shape: Variable, fill_value: Variable, dtype: Variable | None = None
) -> Variable | None:
    if fill_value.cls is str:
        return None
    own = fill_value.dtype if isinstance(fill_value, TimeVariable) else None
    unit = own if dtype is None else _time_dtype(trace, dtype)
    if unit is None or (counts := times.assigned(trace, fill_value, unit)) is None:
        return None
    return TimeVariable.of(apply(trace, function, shape, counts), unit)


@RULES(*members("astype"))
def to_times(trace: Trace, _: object, x: Variable, /, dtype: Variable) -> Variable | None:
    unit = _time_dtype(trace, dtype)
    return None if unit is None else times.converted(trace, x, unit)


@RULES(*members("view"))
def view_as_times(trace: Trace, function: object, x: Variable, /, dtype: Variable) -> Variable | None:
    counts = x.storage if isinstance(x, TimeVariable) else x
    if not isinstance(counts, ArrayVariable) or counts.cls is not np.ndarray or counts.type.dtype != np.int64:
        return None
    unit = _time_dtype(trace, dtype)
    return None if unit is None else TimeVariable.of(apply(trace, function, counts, _AS_COUNTS), unit)
