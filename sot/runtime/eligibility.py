"""Which of the functions that run outside a trace may be translated, with no decorator of their own."""

from __future__ import annotations

import inspect
from types import FunctionType

from sot.runtime import switches
from sot.variables import libraries

SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READS_FRAMES = frozenset({"_getframe", "currentframe", "warn", "f_back", "extract_stack"})
_CALL_NOTHING_COSTLY = ("collections", "copy", "dataclasses", "enum")


def is_worth_translating(function: FunctionType) -> bool:
    if function.__code__.co_flags & SUSPENDS or _looks_at_callers(function) or switches.wants_plain():
        return False
    if libraries.module_of(function) in _CALL_NOTHING_COSTLY:
        return False
    return libraries.library_of(function) is None and not libraries.is_disabled(function)


def _looks_at_callers(function: FunctionType) -> bool:
    """Such a function has to find its real caller right above it, and not the driver."""
    names = function.__code__.co_names
    if not _READS_FRAMES.isdisjoint(names):
        return True
    if "stack" not in names:  # Far more often it is NumPy's.
        return False
    named = (dict.get(function.__globals__, name) for name in names)
    return "inspect" in names or any(each is inspect or each is inspect.stack for each in named)
