"""Why a call did not fit a translation."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np

from guards import Guard, GuardKind, predicates, read_values
from sot.report.wording import LOOP_SOURCE, is_about_cursor, spell
from sot.variables.cursors import Cursor

_CURSOR = "a loop's iterator"


def why_retranslated(guard: Guard, function: FunctionType, state: list[Any]) -> str:
    now = _present_value(guard, function, state) if guard.inputs else None
    if now is _CURSOR or is_about_cursor(guard):
        return "translated again, because the loop has passed between CPython and compiled code"
    change = f"; {name} is now {now}" if now and (name := spell(guard.inputs[0])) != LOOP_SOURCE else ""
    return f"translated again, because this no longer holds: {spell(guard)}{change}"


def _present_value(guard: Guard, function: FunctionType, state: list[Any]) -> str | None:
    """Only for the few types whose description runs none of the user's code."""
    found = read_values(guard.inputs[:1], function, state)
    if found is None:
        return None
    value = found[0]
    cls = type(value)
    if cls is Cursor:
        return _CURSOR
    if guard.predicate is predicates.TYPE_IS:
        return f"of type {type.__dict__['__name__'].__get__(cls)}"
    if guard.kind is GuardKind.ARRAY and type(value) is np.ndarray:
        strides = "" if value.flags.c_contiguous else f" and strides {value.strides}"
        return f"a {'' if value.flags.writeable else 'read-only '}{value.dtype} array of shape {value.shape}{strides}"
    is_short = (type(value) is int and value.bit_length() <= 64) or (type(value) is str and len(value) <= 40)
    return repr(value) if is_short or value is None or cls is bool or cls is float else None
