"""Where traced values came from, what was assumed of them, and the code that checks it."""

from guards.compiler import Source, compile_guards, failed_guard, read_values
from guards.expression import StringifyExpression, Weak
from guards.guard import Guard
from guards.interruptions import is_interruption, pass_on_interruption
from guards.predicates import GuardKind, Predicate
from guards.trackers import (
    BuiltinTracker,
    CellTracker,
    ConstTracker,
    DerivedTracker,
    FunctionTracker,
    GetAttrTracker,
    GetItemTracker,
    GlobalTracker,
    LocalTracker,
    Tracker,
)

__all__ = [
    "BuiltinTracker",
    "CellTracker",
    "ConstTracker",
    "DerivedTracker",
    "FunctionTracker",
    "GetAttrTracker",
    "GetItemTracker",
    "GlobalTracker",
    "Guard",
    "GuardKind",
    "LocalTracker",
    "Predicate",
    "Source",
    "StringifyExpression",
    "Tracker",
    "Weak",
    "compile_guards",
    "failed_guard",
    "is_interruption",
    "pass_on_interruption",
    "read_values",
]
