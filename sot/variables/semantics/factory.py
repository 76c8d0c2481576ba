"""Chooses the Variable for a real value, and records the guards that make the choice right."""

from __future__ import annotations

import collections
import enum
import functools
import math
import types
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from guards import ConstTracker, DerivedTracker, GetAttrTracker, Guard, Tracker, predicates
from opcodes import UNBOUND
from sot.ir.facts import Facts
from sot.ir.sizes import INT_MAX, INT_MIN, Expr
from sot.ir.types import scalar_type_of
from sot.ops import api
from sot.variables.base import MISSING, Mutable, Variable
from sot.variables.immutables import SINGLETON_TYPES, is_builtin_class, is_immutable
from sot.variables.kinds import callables, nans
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.instances import CellVariable, ModuleVariable, ObjectVariable
from sot.variables.kinds.mappings import DictVariable, OrderedDictVariable, SetVariable, same_keys
from sot.variables.kinds.sequences import DequeVariable, ListVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    from_operand,
)
from sot.variables.libraries import Decorated
from sot.variables.semantics import dispatcher
from sot.variables.state.inputs import is_plain_array
from sot.variables.state.keys import LocalKey
from sot.variables.state.trace import Trace

Rule: TypeAlias = Callable[["Trace", Tracker, Any], Variable | None]

_TEXT_CHANGES = 2  # A string that has changed this often is data.
_NAMED_FLOATS = (math.pi, math.e, math.tau, math.inf)
_BUILTIN_CALLABLES = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)


class VariableFactory:
    """Tries its rules in order. A rule gives None for a value that is not its own."""

    def __init__(self) -> None:
        self._rules: list[Rule] = []

    def rule(self, *, before: Rule | None = None) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.insert(self._rules.index(before) if before else len(self._rules), rule)
            return rule

        return register

    def read(self, trace: Trace, tracker: Tracker, value: object) -> Variable:
        for rule in self._rules:
            if (variable := rule(trace, tracker, value)) is not None:
                return variable
        return tracked_object(trace, tracker, value, ObjectVariable)


FACTORY = VariableFactory()


def read(trace: Trace, tracker: Tracker, value: object) -> Variable:
    return FACTORY.read(trace, tracker, value)


def _by_identity(trace: Trace, tracker: Tracker, value: object, make: Callable[[], Variable]) -> Variable:
    if not isinstance(tracker, ConstTracker):
        trace.guards.add(Guard.identity(tracker, value))
    if id(value) not in trace.heap.identified:
        trace.heap.identified[id(value)] = make()
    return trace.heap.identified[id(value)]


def tracked_object(trace: Trace, tracker: Tracker, value: object, kind: Callable[..., Mutable]) -> Mutable:
    """One object has one Variable, however it is reached."""
    if found := trace.heap.tracked.get(id(value)):
        assert found.tracker is not None
        trace.guards.add(Guard.aliases(tracker, found.tracker, True))
        return found
    trace.guards.pin_type(tracker, value)
    made = trace.heap.tracked[id(value)] = kind(type(value), tracker, value)
    return made


@FACTORY.rule()
def singletons(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if value is not UNBOUND and not (type(type(value)) is type and type(value) in SINGLETON_TYPES):
        return None
    trace.guards.add(Guard(predicates.IS, tracker, value=value))
    return MISSING if value is UNBOUND else ConstantVariable(value)


@FACTORY.rule()
def classes(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not issubclass(type(value), type):
        return None
    return _by_identity(trace, tracker, value, lambda: ClassVariable(value))


@FACTORY.rule()
def numbers(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    scalar = scalar_type_of(value) if type(type(value)) is type else None
    if scalar is None:
        return None
    if any(value is named for named in (*_NAMED_FLOATS, np.pi, np.e, np.inf, np.nan, math.nan)):
        name = getattr(tracker, "free", {}).get("key")
        if name in ("pi", "e", "tau", "inf", "nan"):
            trace.guards.add(Guard(predicates.IS, tracker, value=value))
            return ConstantVariable(value)
    trace.guards.pin_type(tracker, value)
    if type(value) is not int:
        kind = SymbolicScalarVariable
        if nans.are_kept(trace) and nans.can_be_nan(type(value)):
            trace.guards.add(Guard(predicates.IS_NOT_NAN if value == value else predicates.IS_NAN, tracker))
            kind = kind if value == value else nans.NanVariable
        return kind(trace.inputs.add(tracker, value, scalar), type(value), tracker)
    if INT_MIN <= value <= INT_MAX:
        size = trace.inputs.integer(tracker, value)
        return SymbolicScalarVariable(size, int, tracker) if isinstance(size, Expr) else ConstantVariable(value)
    if trace.inputs.profile.changes((tracker, "huge"), value) < _TEXT_CHANGES:
        trace.guards.add(Guard.equals(tracker, value))
        return ConstantVariable(value)
    trace.guards.add(Guard(predicates.EXCEEDS_INT64, tracker, low=INT_MIN, high=INT_MAX))
    return ObjectVariable(int, tracker, value)


@FACTORY.rule()
def arrays(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if type(value) is not np.ndarray and type(value) is not np.memmap:
        return None
    trace.guards.pin_type(tracker, value)
    if is_plain_array(value):
        return ArrayVariable(trace.inputs.array(tracker, value), type(value), tracker)
    trace.guards.add(Guard(predicates.IS_UNUSUAL_ARRAY, tracker, is_plain=is_plain_array))
    return None


@FACTORY.rule()
def text(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if type(value) is not str and type(value) is not bytes:
        return None
    trace.guards.pin_type(tracker, value)

    def fold() -> Any:
        trace.guards.add(Guard.equals(tracker, value))
        return value

    if trace.inputs.profile.changes(tracker, hash(value)) < _TEXT_CHANGES:
        return ConstantVariable(fold(), tracker)
    variable = RuntimeObjectVariable(trace.inputs.object(tracker, value), type(value), fold)
    trace.folds[variable.operand] = fold
    variable.tracker = tracker
    return variable


@FACTORY.rule()
def ranges_and_slices(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if type(value) is not range and type(value) is not slice:
        return None
    trace.guards.pin_type(tracker, value)
    parts = [trace.wrap(GetAttrTracker(tracker, name), getattr(value, name)) for name in ("start", "stop", "step")]
    facts, trace.builder.facts = trace.builder.facts, Facts()  # The result is used on other paths too.
    try:
        made = SliceVariable(parts) if type(value) is slice else trace.apply(range, *parts)
    finally:
        trace.builder.facts = facts
    if isinstance(made, SliceVariable | RangeVariable):
        made.tracker = tracker
    return made


@FACTORY.rule()
def tuples(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    cls = type(value)
    if not issubclass(cls, tuple) or cls.__dictoffset__:
        return None
    trace.guards.pin_type(tracker, value)
    return TupleVariable.read(trace, tracker, value)


@FACTORY.rule()
def other_constants(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if not is_immutable(value):
        return None
    trace.guards.pin_type(tracker, value)
    if type(value) is frozenset:
        trace.guards.add(Guard(predicates.SAME_MEMBERS, tracker, same=same_keys, keys=tuple(value)))
    elif isinstance(value, np.dtype):
        trace.guards.add(Guard(predicates.SAME_DTYPE, tracker, value=value))
    else:
        trace.guards.add(Guard(predicates.IS, tracker, value=value))
    return ConstantVariable(value, tracker)


@FACTORY.rule()
def modules_and_members(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    cls = type(value)
    if not issubclass(cls, types.ModuleType | enum.Enum):
        return None
    kind = ModuleVariable if issubclass(cls, types.ModuleType) else ObjectVariable
    return _by_identity(trace, tracker, value, lambda: kind(cls, ConstTracker(value), value))


@FACTORY.rule()
def bound_methods(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if type(value) is types.MethodType:
        trace.guards.pin_type(tracker, value)
        parts = [trace.wrap(GetAttrTracker(tracker, name), getattr(value, name)) for name in ("__func__", "__self__")]
        return callables.MethodVariable(parts[0], parts[1], tracker)
    if type(value) is not types.BuiltinFunctionType and type(value) is not types.MethodWrapperType:
        return None
    receiver = value.__self__
    if receiver is None or issubclass(type(receiver), types.ModuleType | type):
        return None
    descriptor = _descriptor_of(value)
    if descriptor is None:
        return None
    trace.guards.pin_type(tracker, value)
    found = DerivedTracker("{find}({0})", tracker, find=_descriptor_of, phrase="(a part of {0})")
    trace.guards.add(Guard.identity(found, descriptor))
    owner = trace.wrap(GetAttrTracker(tracker, "__self__"), receiver)
    return callables.MethodVariable(trace.known(descriptor), owner, tracker=tracker)


def _descriptor_of(method: Any) -> Any:
    """The entry of a built-in class that gave this bound method."""
    for cls in filter(is_builtin_class, type(method.__self__).__mro__):
        found: Any = vars(cls).get(method.__name__)
        if type(found) in _BUILTIN_CALLABLES[1:3] and found.__get__(method.__self__) == method:
            return found
    return None


@FACTORY.rule(before=bound_methods)
def handled_functions(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not callable(value):
        return None
    if dispatcher.has_handler(value):
        return _by_identity(trace, tracker, value, lambda: callables.BuiltinVariable(value))
    if type(value) is types.BuiltinFunctionType and type(value.__self__) is np.ufunc:
        return None  # Made anew each time that it is looked up.
    if api.is_api(value) or api.is_foldable(value):
        return _by_identity(trace, tracker, value, lambda: callables.NumpyApiVariable(value))
    return None


@FACTORY.rule()
def builtin_functions(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if not any(type(value) is cls for cls in _BUILTIN_CALLABLES):
        return None
    owner = getattr(value, "__self__", None)
    if issubclass(type(owner), type) and vars(owner).get(value.__name__) is not value:
        return None  # A class method, made anew each time that it is looked up.
    if owner is not None and not issubclass(type(owner), types.ModuleType | type):
        return None
    return _by_identity(trace, tracker, value, lambda: callables.BuiltinVariable(value))


@FACTORY.rule()
def call_out_objects(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if not api.is_opaque_class(type(value)):
        return None
    trace.guards.pin_type(tracker, value)
    variable = RuntimeObjectVariable(trace.inputs.object(tracker, value), type(value), example=value)
    variable.tracker = tracker
    return variable


_KINDS: tuple[tuple[type, type[Mutable]], ...] = (
    (types.FunctionType, callables.UserDefinedFunctionVariable),
    (types.CellType, CellVariable),
    (collections.OrderedDict, OrderedDictVariable),
    (dict, DictVariable),
    (list, ListVariable),
    (collections.deque, DequeVariable),
    (set, SetVariable),
    (Decorated, callables.DecoratedVariable),
    (functools.partial, callables.PartialVariable),
)


@FACTORY.rule()
def mutables(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    kind = next((kind for cls, kind in _KINDS if type.__subclasscheck__(cls, type(value))), None)
    if kind is None:
        return None
    variable = tracked_object(trace, tracker, value, kind)
    if isinstance(variable, DequeVariable):
        variable.maxlen = collections.deque.maxlen.__get__(value)
        limit = DerivedTracker("{get}({0})", tracker, get=_maxlen, phrase="{0}.maxlen")
        trace.guards.add(Guard(predicates.LENGTH_IS, limit, length=variable.maxlen))
    return variable


_maxlen = vars(collections.deque)["maxlen"].__get__


def literal(trace: Trace, value: Any) -> Variable:
    """For a value that tracing itself made, or that nothing can change: its containers are new."""
    cls = type(value)
    if cls is LocalKey:
        return value.variable  # type: ignore[no-any-return]
    if cls is tuple:
        return TupleVariable([literal(trace, item) for item in value])
    if cls is slice:
        return SliceVariable([literal(trace, part) for part in (value.start, value.stop, value.step)])
    if cls is list:
        return ListVariable.new(trace, [literal(trace, item) for item in value])
    if cls is dict:
        return DictVariable.new(trace, [(key, literal(trace, item)) for key, item in value.items()])
    if cls is set:
        made = SetVariable(set)
        for member in value:
            made.edit(trace, "add", member)
        return made
    if is_immutable(value) and cls is not type:
        return from_operand(value)
    return trace.known(value)
