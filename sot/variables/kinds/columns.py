"""Strings and long lists of numbers that a loop reads: copied to an array when the guards run, and read natively."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from guards import DerivedTracker, Tracker
from sot import primitives as p
from sot.ir.graph import Value
from sot.ir.sizes import Size
from sot.ir.types import INT, PYTHON_NUMBERS, ArrayType, scalar_type_of
from sot.variables.base import Variable
from sot.variables.kinds.values import CharacterVariable, from_operand
from sot.variables.state.trace import Trace

_LAST_CODE_POINT = 0x10FFFF


def code_points(text: str) -> Any:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.int64)


def column(items: list[Any], cls: type) -> Any:
    """Raises, which fails the guards, unless each item is of that very class, fits, and is no NaN with an identity."""
    if operator.countOf(map(type, items), cls) != len(items):
        raise TypeError
    array = np.fromiter(items, np.dtype(cls), len(items))
    if array.dtype.kind in "fc" and np.isnan(array).any():
        raise TypeError
    return array


def _input(trace: Trace, tracker: Tracker, example: Any, length: Size) -> Value:
    if tracker not in trace.inputs.columns:
        trace.inputs.columns[tracker] = trace.inputs.add(tracker, example, ArrayType.dense(example.dtype, [length]))
        trace.guards.require_loadable(tracker)
    return trace.inputs.columns[tracker]


def character(trace: Trace, source: Tracker, text: str, length: Size, index: Size) -> Variable:
    """For an index that is in range."""
    tracker = DerivedTracker("{codes}({0})", source, codes=code_points, phrase="(the characters of {0})")
    array = _input(trace, tracker, code_points(text), length)
    code = Value(INT, 0, _LAST_CODE_POINT)
    loaded = trace.builder.emit(p.Load(), [array, index], scalar_type_of(np.int64(0)) or INT)
    trace.builder.add(p.Unwrap(), [loaded], [code])
    return CharacterVariable([from_operand(code)])


def number(trace: Trace, source: Tracker, items: list[Any], length: Size, index: Size) -> Variable | None:
    """For an index that is in range, and a list that the trace has not changed."""
    cls = type(items[0])
    if type(cls) is not type or scalar_type_of(items[0]) is None:
        return None
    tracker = DerivedTracker("{column}({0}, {cls})", source, column=column, cls=cls, phrase="(the {cls} items of {0})")
    array = trace.inputs.columns.get(tracker)
    if array is None:
        try:
            array = _input(trace, tracker, column(items, cls), length)
        except (TypeError, OverflowError):
            return None
    loaded = trace.builder.emit(p.Load(), [array, index], scalar_type_of(np.dtype(cls).type(0)) or INT)
    return from_operand(
        trace.builder.emit(p.Unwrap(), [loaded], PYTHON_NUMBERS[cls]) if cls in PYTHON_NUMBERS else loaded
    )
