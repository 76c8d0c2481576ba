"""The descriptor protocol: what an entry of a class gives when it is read or written through an instance."""

from __future__ import annotations

import collections
import functools
import types
from typing import Any

from guards import GetAttrTracker
from guards.expression import describe_constant
from sot.ir.errors import WouldRaise
from sot.ir.graph import Held
from sot.primitives import objects
from sot.variables.base import MISSING, Arguments, Keywords, Mutable, Result, Variable
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.kinds import boxing, real
from sot.variables.kinds.callables import (
    FunctionVariable,
    MethodVariable,
    UserDefinedFunctionVariable,
)
from sot.variables.kinds.classes import ClassVariable, class_field
from sot.variables.kinds.errors import ExceptionVariable, python_error
from sot.variables.kinds.instances import (
    INSTANCE_DICT,
    Member,
    ObjectVariable,
    may_be_missing,
    underlying,
)
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import TupleVariable, tuple_items
from sot.variables.kinds.values import FALSE, NONE, ConstantVariable, is_none
from sot.variables.semantics import refusals
from sot.variables.semantics.dispatcher import DISPATCHER
from sot.variables.semantics.mro import builtin_owner, definer_of, lookup
from sot.variables.semantics.refusals import attribute_refusal
from sot.variables.state.trace import Trace

_FIELD_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_TUPLE_FIELD: type = type(vars(collections.namedtuple("Pair", "first"))["first"])
_FIXED_OF_A_CLASS = ("__mro__", "__bases__", "__base__")
_TEXT_OF_A_CLASS = ("__name__", "__qualname__", "__module__", "__flags__")


def special_method(trace: Trace, owner: Variable, name: str) -> Variable | None:
    """As Python finds `__len__` and the like: on the class alone."""
    cls = trace.class_of(owner)
    found = lookup(trace, cls, name)
    return found and trace.force(bound_value(trace, found, owner, cls))


def call_special(trace: Trace, owner: Variable, name: str, args: Arguments, kwargs: Keywords | None = None) -> Result:
    """Call a special method. If the class has none, CPython raises."""
    method = special_method(trace, owner, name)
    if method is None:
        raise WouldRaise
    return trace.invoke(method, args, kwargs)


def is_data_descriptor(trace: Trace, found: Variable, *, for_reading: bool) -> bool:
    cls = trace.class_of(found)
    if for_reading and lookup(trace, cls, "__get__") is None:
        return False
    return bool(lookup(trace, cls, "__set__") or lookup(trace, cls, "__delete__"))


def instance_dict(trace: Trace, owner: Variable) -> DictVariable | None:
    if not owner.cls.__dictoffset__:
        return None
    if not isinstance(owner, ObjectVariable) or (owner.tracker and not _dict_is_readable(trace, owner.cls)):
        raise attribute_refusal(owner, "__dict__")
    found = trace.resolve(trace.read(owner, INSTANCE_DICT))
    if found is MISSING:
        found = DictVariable.new(trace)
        trace.heap.write(owner, INSTANCE_DICT, found)
    if not isinstance(found, DictVariable):
        raise attribute_refusal(owner, "__dict__")
    return found


def _dict_is_readable(trace: Trace, cls: type) -> bool:
    """Whether `x.__dict__` in a guard runs no user code."""
    if is_builtin_class(cls):
        return any("__dict__" in vars(base) for base in cls.__mro__)
    entry = lookup(trace, cls, "__dict__")
    is_plain = entry is not None and trace.class_of(entry) in _FIELD_DESCRIPTORS
    return is_plain and definer_of(trace, cls, "__getattribute__") is not None


def _part(trace: Trace, descriptor: Variable, owner: type, name: str) -> Variable:
    descriptor = trace.resolve(descriptor)
    if not isinstance(descriptor, ObjectVariable):
        raise attribute_refusal(descriptor, name)
    return trace.read(descriptor, Member(vars(owner)[name]))


def bound_value(trace: Trace, found: Variable, instance: Variable | None, cls: type) -> Result:
    """What a class's entry gives for an instance, or for the class itself."""
    kind = trace.class_of(found)
    getter = lookup(trace, kind, "__get__")
    if getter is None:
        return found
    found = trace.resolve(found)
    if kind is types.ClassMethodDescriptorType:
        return MethodVariable(found, trace.known(cls))
    if isinstance(found, FunctionVariable):
        return found if instance is None else found.bind(instance)
    definer = builtin_owner(trace, getter)
    if definer is None:
        return trace.invoke(getter, [found, instance or NONE, trace.known(cls)])
    if definer is staticmethod:
        return _part(trace, found, staticmethod, "__func__")
    if definer is classmethod:
        function = trace.resolve(_part(trace, found, classmethod, "__func__"))
        if isinstance(function, FunctionVariable):
            return MethodVariable(function, trace.known(cls))
    elif kind is types.MethodType or (instance is None and definer in (property, _TUPLE_FIELD, *_FIELD_DESCRIPTORS)):
        return found
    elif instance is not None and definer is property:
        function = trace.resolve(_part(trace, found, property, "fget"))
        if is_none(function):
            raise WouldRaise
        return trace.invoke(function, [instance])
    elif instance is not None and isinstance(found, ObjectVariable):
        descriptor, instance = trace.guards.pin_identity(found), trace.resolve(instance)
        if definer in _FIELD_DESCRIPTORS:
            return _read_field(trace, descriptor, instance)
        if definer is _TUPLE_FIELD and isinstance(instance, TupleVariable):
            position: int = descriptor.__get__(tuple(range(len(instance.children))))
            return instance.children[position]
        if kind is functools._lru_cache_wrapper:
            return MethodVariable(found, instance)
    reason = f"this attribute of a `{describe_constant(cls)}` is computed by code that is not traced"
    raise refusals.unsupported_use(reason, instance or found)


def _is_slot(descriptor: Any) -> bool:
    """Whether it comes from `__slots__`."""
    definer = descriptor.__objclass__
    return type(descriptor) is types.MemberDescriptorType and "__slots__" in vars(definer)


def _read_field(trace: Trace, descriptor: Any, instance: Variable) -> Result:
    name, definer = descriptor.__name__, descriptor.__objclass__
    if not any(base is definer for base in instance.cls.__mro__):
        raise WouldRaise
    if name == "__class__":
        return trace.known(instance.cls)
    if DISPATCHER.handles(descriptor) and (handled := DISPATCHER.attempt(trace, descriptor, [instance], {})):
        return handled
    if isinstance(instance, ClassVariable):
        if name in _FIXED_OF_A_CLASS:
            instance.mro(trace)
            return trace.literal(descriptor.__get__(instance.value))
        if name in _TEXT_OF_A_CLASS:
            return class_field(trace, instance, descriptor)
    elif name == "__dict__" and (own := instance_dict(trace, instance)):
        return own
    elif isinstance(instance, UserDefinedFunctionVariable):
        if name in instance.FIELDS or name == "__globals__":
            return trace.read(instance, name)
        if name == "__code__":
            return ConstantVariable(instance.code(trace))
    elif isinstance(instance, ExceptionVariable) and not _is_slot(descriptor):
        return _exception_field(trace, instance, name)
    elif isinstance(instance, RealVariable) and _is_slot(descriptor):
        operand = real.compute(trace, objects.slot, instance.operand, Held(descriptor))
        return real.load_or_leave(trace, operand, trace.forms.field(instance.cls, name))
    elif isinstance(instance, ObjectVariable) and type(descriptor) is types.MemberDescriptorType:
        if _is_slot(descriptor) or definer in (functools.partial, collections.defaultdict, property):
            value = trace.read(instance, Member(descriptor))
            if (trace.resolve(value) if may_be_missing(value) else value) is MISSING:
                raise python_error(trace, AttributeError)
            return value
    elif isinstance(instance, TupleVariable) and instance.tracker and is_builtin_class(instance.cls):
        return trace.wrap(GetAttrTracker(instance.tracker, name), descriptor.__get__(instance.value))
    elif isinstance(folded := underlying(trace, instance), ConstantVariable) and is_immutable(
        value := descriptor.__get__(folded.value)
    ):
        return trace.literal(value)
    raise attribute_refusal(instance, name)


def _exception_field(trace: Trace, exception: ExceptionVariable, name: str) -> Variable:
    slots = trace.heap.slots(exception)
    if name in slots:
        return slots[name]
    if name == "value" and issubclass(exception.cls, StopIteration) and "args" in slots:
        return next(iter(tuple_items(trace, slots["args"])), NONE)
    if name in ("__cause__", "__traceback__", "__suppress_context__"):
        return FALSE if name == "__suppress_context__" else NONE
    raise attribute_refusal(exception, name)


def put_through_descriptor(trace: Trace, found: Variable, owner: Variable, value: Variable) -> Result:
    special, given = ("__delete__", []) if value is MISSING else ("__set__", [value])
    definer = definer_of(trace, found.cls, special)
    if definer is None:
        return call_special(trace, found, special, [owner, *given])
    if definer is property:
        function = trace.resolve(_part(trace, found, property, "fset" if given else "fdel"))
        if is_none(function):
            raise WouldRaise
        return trace.invoke(function, [owner, *given])
    if (
        isinstance(owner, RealVariable)
        and definer is types.MemberDescriptorType
        and isinstance(found, Mutable)
        and given
    ):
        descriptor = trace.guards.pin_identity(found)
        if _is_slot(descriptor) and descriptor.__objclass__ in owner.cls.__mro__:
            boxing.set_slot(trace, owner, descriptor, value)
            return NONE
    if definer not in _FIELD_DESCRIPTORS or not isinstance(found, Mutable) or not isinstance(owner, ObjectVariable):
        raise attribute_refusal(owner, getattr(getattr(found, "value", None), "__name__", "of this kind"))
    descriptor = trace.guards.pin_identity(found)
    name = descriptor.__name__
    if _is_slot(descriptor) and descriptor.__objclass__ in owner.cls.__mro__:
        if value is MISSING:
            trace.present(trace.read(owner, Member(descriptor)))
        trace.heap.write(owner, Member(descriptor), value)
    elif isinstance(owner, UserDefinedFunctionVariable) and not owner.tracker and _suits_function(trace, name, value):
        trace.heap.write(owner, name, value)
    elif isinstance(owner, ExceptionVariable) and name == "__traceback__" and name in trace.heap.slots(owner):
        if value is MISSING or trace.class_of(value) is not types.TracebackType:
            raise attribute_refusal(owner, name)
    else:
        raise attribute_refusal(owner, name)
    return NONE


def _suits_function(trace: Trace, name: str, value: Variable) -> bool:
    if value is MISSING:
        return False
    return name in ("__doc__", "__module__") or (name in ("__name__", "__qualname__") and trace.class_of(value) is str)
