"""Python's rules for reading, writing and deleting attributes."""

from __future__ import annotations

import collections
import functools
import types
from typing import TYPE_CHECKING, Any

import numpy as np

from guards import GetAttrTracker
from guards.expression import describe_constant
from sot.ir.errors import WouldRaise
from sot.variables import bridge, folding, refusals
from sot.variables.base import MISSING, Mutable, Result, Variable
from sot.variables.callables import (
    BuiltinVariable,
    FunctionVariable,
    MethodVariable,
    TensorFunctionVariable,
    UserDefinedFunctionVariable,
)
from sot.variables.exceptions import GraphBreak, Raised
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.instances import (
    INSTANCE_DICT,
    ClassVariable,
    ExceptionVariable,
    Member,
    ModuleVariable,
    ObjectVariable,
    SuperVariable,
    may_be_missing,
)
from sot.variables.mappings import DictVariable
from sot.variables.sequences import DequeVariable, RangeVariable, SliceVariable, TupleVariable
from sot.variables.values import FALSE, NONE, TRUE, ConstantVariable, SymbolicScalarVariable, is_none

if TYPE_CHECKING:
    from sot.variables.trace import Trace

_FIELD_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_TUPLE_FIELD: type = type(vars(collections.namedtuple("Pair", "first"))["first"])
# Built-in classes that keep `object`'s way with attributes, though some have a `__getattribute__` entry of their own.
_ORDINARY: tuple[type, ...] = (
    *(object, dict, list, tuple, set, frozenset, str, bytes, int, float, complex, range, slice, BaseException),
    *(collections.deque, collections.defaultdict, types.SimpleNamespace, functools.partial, property),
    *(types.ModuleType, types.FunctionType, types.GeneratorType, types.BuiltinFunctionType, np.ufunc, type(np.sum)),
    *(type({}.keys()), type({}.values()), type({}.items())),
)
_FIXED_OF_A_CLASS = ("__mro__", "__bases__", "__base__")
_TEXT_OF_A_CLASS = ("__name__", "__qualname__", "__module__", "__flags__")


def lookup(trace: Trace, cls: type, name: str, *, after: type | None = None) -> Variable | None:
    """The first entry for the name along the class's MRO, not yet bound."""
    bases = trace.known_class(cls).mro(trace)
    if after is not None:
        bases = bases[[base is after for base in bases].index(True) + 1 :]
    for base in bases:
        found = trace.read(trace.known_class(base), name)
        if (trace.resolve(found) if may_be_missing(found) else found) is not MISSING:
            return found if is_builtin_class(base) else _unless_borrowed(trace, found, cls, name)
    return None


class _Borrowed(BuiltinVariable):
    """A built-in method under another name or class, as in `__setattr__ = dict.__setitem__`. It is simply called."""


def _unless_borrowed(trace: Trace, found: Variable, cls: type, name: str) -> Variable:
    value: Any = getattr(found, "value", None)
    if type(value) is not types.WrapperDescriptorType and type(value) is not types.MethodDescriptorType:
        return found
    trace.resolve(found)
    return found if value.__name__ == name and issubclass(cls, value.__objclass__) else _Borrowed(value)


def special_method(trace: Trace, owner: Variable, name: str) -> Variable | None:
    """As Python finds `__len__` and the like: on the class alone."""
    cls = trace.class_of(owner)
    found = lookup(trace, cls, name)
    return found and trace.force(_described(trace, found, owner, cls))


def builtin_owner(trace: Trace, method: Variable | None) -> Any:
    """The built-in class that defines it, or None if it is not built in."""
    method = method and trace.resolve(method)
    return (
        getattr(method.value, "__objclass__", None)
        if isinstance(method, BuiltinVariable) and type(method) is not _Borrowed
        else None
    )


def _refusal(owner: Variable, name: str) -> GraphBreak:
    return refusals.unsupported_use(f"the attribute `{name}` of a `{owner.type_name}` is not captured", owner)


def get(trace: Trace, owner: Variable, name: str) -> Result:
    owner = trace.resolve(owner)
    cls = trace.class_of(owner)
    if name == "__class__" and is_builtin_class(cls) and not isinstance(owner, SuperVariable):
        return trace.known(cls)
    if (special := _get_special(trace, owner, name)) is not None:
        return special
    getter = lookup(trace, cls, "__getattribute__")
    assert getter is not None
    fallback = lookup(trace, cls, "__getattr__")
    if fallback is None:
        return _get_through(trace, getter, owner, name)
    try:
        return trace.force(_get_through(trace, getter, owner, name))
    except Raised as raised:
        if not issubclass(raised.exception.cls, AttributeError):
            raise
    return trace.call_special(owner, "__getattr__", [ConstantVariable(name)])


def _get_through(trace: Trace, getter: Variable, owner: Variable, name: str) -> Result:
    definer = builtin_owner(trace, getter)
    if definer is None:
        return trace.call_special(owner, "__getattribute__", [ConstantVariable(name)])
    if definer is type and isinstance(owner, ClassVariable):
        return get_of_class(trace, owner, name)
    if definer in _ORDINARY or definer.__module__ in ("builtins", "itertools", "sys"):
        return get_ordinary(trace, owner, name)
    raise _refusal(owner, name)


def _get_special(trace: Trace, owner: Variable, name: str) -> Result | None:
    if isinstance(owner, SuperVariable):
        return _get_of_super(trace, owner, name)
    if bridge.is_numpy(owner):
        if bridge.has_method(trace, owner, name):
            return TensorFunctionVariable([owner], name)
        if owner.cls is np.ndarray and name in ("__array_ufunc__", "__array_function__"):
            return MethodVariable(trace.known(vars(np.ndarray)[name]), owner)
        if (
            not hasattr(owner.cls, name)
            and issubclass(owner.cls, np.ndarray | np.generic)
            and owner.cls is not np.memmap
        ):
            raise trace.error(AttributeError)
        return bridge.attribute(trace, owner, name)
    if isinstance(owner, MethodVariable):
        if name in ("__func__", "__self__") and owner.cls is types.MethodType:
            return owner.children[name == "__self__"]
        if owner.cls is types.MethodType and not hasattr(types.MethodType, name):
            return get(trace, owner.children[0], name)
    elif isinstance(owner, SliceVariable | RangeVariable) and name in ("start", "stop", "step"):
        return owner.children[("start", "stop", "step").index(name)]
    elif isinstance(owner, SymbolicScalarVariable) and name in ("real", "imag"):
        return trace.number_part(owner, name)
    elif isinstance(owner, DequeVariable) and name == "maxlen" and owner.cls is collections.deque:
        return ConstantVariable(owner.maxlen)
    elif isinstance(owner, BuiltinVariable) and owner.cls is not types.FunctionType:
        if not hasattr(owner.value, name):
            raise trace.error(AttributeError)
        value = getattr(owner.value, name)
        if is_immutable(value):
            return trace.literal(value)
        if owner.cls is np.ufunc and callable(value):
            return trace.ufunc_method(owner.value, name)
    elif isinstance(owner, ConstantVariable) and not isinstance(owner.value, str | bytes):
        value = getattr(owner.value, name, MISSING) if not name.startswith("_") else MISSING
        if is_immutable(value):
            return trace.literal(value)
    return None


def _get_of_super(trace: Trace, proxy: SuperVariable, name: str) -> Result:
    start, receiver = map(trace.resolve, proxy.children)
    if not isinstance(start, ClassVariable) or name == "__class__":
        raise _refusal(proxy, name)
    if isinstance(receiver, ClassVariable) and any(base is start.value for base in receiver.mro(trace)):
        cls, instance = receiver.value, None
    else:
        cls, instance = trace.class_of(receiver), receiver
    if not any(base is start.value for base in trace.known_class(cls).mro(trace)):
        raise WouldRaise
    found = lookup(trace, cls, name, after=start.value)
    if found is None:
        raise WouldRaise
    return _described(trace, found, instance, cls)


def _is_data_descriptor(trace: Trace, found: Variable, *, for_reading: bool) -> bool:
    cls = trace.class_of(found)
    if for_reading and lookup(trace, cls, "__get__") is None:
        return False
    return bool(lookup(trace, cls, "__set__") or lookup(trace, cls, "__delete__"))


def instance_dict(trace: Trace, owner: Variable) -> DictVariable | None:
    if not owner.cls.__dictoffset__:
        return None
    if not isinstance(owner, ObjectVariable) or (owner.tracker and not _dict_is_readable(trace, owner.cls)):
        raise _refusal(owner, "__dict__")
    found = trace.resolve(trace.read(owner, INSTANCE_DICT))
    if found is MISSING:
        found = DictVariable.new(trace)
        trace.heap.write(owner, INSTANCE_DICT, found)
    if not isinstance(found, DictVariable):
        raise _refusal(owner, "__dict__")
    return found


def _dict_is_readable(trace: Trace, cls: type) -> bool:
    """Whether `x.__dict__` in a guard runs no user code."""
    if is_builtin_class(cls):
        return any("__dict__" in vars(base) for base in cls.__mro__)
    entry = lookup(trace, cls, "__dict__")
    is_plain = entry is not None and trace.class_of(entry) in _FIELD_DESCRIPTORS
    return is_plain and builtin_owner(trace, lookup(trace, cls, "__getattribute__")) is not None


def get_ordinary(trace: Trace, owner: Variable, name: str) -> Result:
    """`object.__getattribute__`."""
    found = lookup(trace, owner.cls, name)
    if found and _is_data_descriptor(trace, found, for_reading=True):
        return _described(trace, found, owner, owner.cls)
    if (own := instance_dict(trace, owner)) is not None:
        if isinstance(owner, ModuleVariable) and name not in own.value:
            _load_lazily(owner.value, name)
        if (value := own.get(trace, name)) is not MISSING:
            return value
    if found:
        return _described(trace, found, owner, owner.cls)
    if isinstance(owner, ModuleVariable) and own and own.get(trace, "__getattr__") is not MISSING:
        raise _refusal(owner, name)
    raise trace.error(AttributeError)


def _load_lazily(module: types.ModuleType, name: str) -> None:
    """NumPy and SciPy import their subpackages on first use, which changes nothing that a program relies on."""
    if vars(module).get("__name__") in ("numpy", "scipy") and name in (
        "random",
        "fft",
        "linalg",
        "special",
        "sparse",
        "polynomial",
    ):
        getattr(module, name, None)


def get_of_class(trace: Trace, owner: ClassVariable, name: str) -> Result:
    """`type.__getattribute__`."""
    of_meta = lookup(trace, owner.cls, name)
    if of_meta and _is_data_descriptor(trace, of_meta, for_reading=True):
        return _described(trace, of_meta, owner, owner.cls)
    if found := lookup(trace, owner.value, name):
        return _described(trace, found, None, owner.value)
    if of_meta:
        return _described(trace, of_meta, owner, owner.cls)
    raise trace.error(AttributeError)


def _part(trace: Trace, descriptor: Variable, owner: type, name: str) -> Variable:
    descriptor = trace.resolve(descriptor)
    if not isinstance(descriptor, ObjectVariable):
        raise _refusal(descriptor, name)
    return trace.read(descriptor, Member(vars(owner)[name]))


def _described(trace: Trace, found: Variable, instance: Variable | None, cls: type) -> Result:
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
        descriptor, instance = trace.pin_identity(found), trace.resolve(instance)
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
    if isinstance(instance, ClassVariable):
        if name in _FIXED_OF_A_CLASS:
            instance.mro(trace)
            return trace.literal(descriptor.__get__(instance.value))
        if name in _TEXT_OF_A_CLASS:
            return trace.class_field(instance, descriptor)
    elif name == "__dict__" and (own := instance_dict(trace, instance)):
        return own
    elif isinstance(instance, UserDefinedFunctionVariable):
        if name in instance.FIELDS or name == "__globals__":
            return trace.read(instance, name)
        if name == "__code__":
            return ConstantVariable(instance.code(trace))
    elif isinstance(instance, ExceptionVariable) and not _is_slot(descriptor):
        return _exception_field(trace, instance, name)
    elif isinstance(instance, ObjectVariable) and type(descriptor) is types.MemberDescriptorType:
        if _is_slot(descriptor) or definer in (functools.partial, collections.defaultdict, property):
            value = trace.read(instance, Member(descriptor))
            if (trace.resolve(value) if may_be_missing(value) else value) is MISSING:
                raise trace.error(AttributeError)
            return value
    elif isinstance(instance, TupleVariable) and instance.tracker and is_builtin_class(instance.cls):
        return trace.wrap(GetAttrTracker(instance.tracker, name), descriptor.__get__(instance.value))
    elif isinstance(folded := folding.underlying(trace, instance), ConstantVariable) and is_immutable(
        value := descriptor.__get__(folded.value)
    ):
        return trace.literal(value)
    raise _refusal(instance, name)


def _exception_field(trace: Trace, exception: ExceptionVariable, name: str) -> Variable:
    slots = trace.heap.slots(exception)
    if name in slots:
        return slots[name]
    if name == "value" and issubclass(exception.cls, StopIteration) and "args" in slots:
        return next(iter(trace.unpack(slots["args"])), NONE)
    if name in ("__cause__", "__traceback__", "__suppress_context__"):
        return FALSE if name == "__suppress_context__" else NONE
    raise _refusal(exception, name)


def put(trace: Trace, owner: Variable, name: str, value: Variable) -> Result:
    """Set an attribute, or delete it if the value is MISSING."""
    owner = trace.resolve(owner)
    special = "__delattr__" if value is MISSING else "__setattr__"
    definer = builtin_owner(trace, lookup(trace, trace.class_of(owner), special))
    if definer is None:
        return trace.call_special(owner, special, [ConstantVariable(name), *([] if value is MISSING else [value])])
    if definer is type and isinstance(owner, ClassVariable):
        return _put_on_class(trace, owner, name, value)
    if definer in _ORDINARY or issubclass(definer, BaseException):
        return put_ordinary(trace, owner, name, value)
    raise _refusal(owner, name)


def _put_on_class(trace: Trace, owner: ClassVariable, name: str, value: Variable) -> Variable:
    if is_builtin_class(owner.value) or name.startswith("__") or lookup(trace, owner.cls, name):
        raise _refusal(owner, name)
    if value is MISSING:
        trace.present(trace.read(owner, name))
    trace.heap.write(owner, name, value)
    return NONE


def put_ordinary(trace: Trace, owner: Variable, name: str, value: Variable) -> Result:
    """`object.__setattr__` and `object.__delattr__`."""
    found = lookup(trace, owner.cls, name)
    if found and _is_data_descriptor(trace, found, for_reading=False):
        return _put_described(trace, trace.resolve(found), owner, value)
    own = instance_dict(trace, owner)
    if own is None or (value is MISSING and own.get(trace, name) is MISSING):
        raise WouldRaise
    if value is MISSING:
        own.delete(trace, name)
    else:
        own.set(trace, name, value)
    return NONE


def _put_described(trace: Trace, found: Variable, owner: Variable, value: Variable) -> Result:
    special, given = ("__delete__", []) if value is MISSING else ("__set__", [value])
    definer = builtin_owner(trace, lookup(trace, found.cls, special))
    if definer is None:
        return trace.call_special(found, special, [owner, *given])
    if definer is property:
        function = trace.resolve(_part(trace, found, property, "fset" if given else "fdel"))
        if is_none(function):
            raise WouldRaise
        return trace.invoke(function, [owner, *given])
    if definer not in _FIELD_DESCRIPTORS or not isinstance(found, Mutable) or not isinstance(owner, ObjectVariable):
        raise _refusal(owner, getattr(getattr(found, "value", None), "__name__", "of this kind"))
    descriptor = trace.pin_identity(found)
    name = descriptor.__name__
    if _is_slot(descriptor) and descriptor.__objclass__ in owner.cls.__mro__:
        if value is MISSING:
            trace.present(trace.read(owner, Member(descriptor)))
        trace.heap.write(owner, Member(descriptor), value)
    elif isinstance(owner, UserDefinedFunctionVariable) and not owner.tracker and _suits_function(trace, name, value):
        trace.heap.write(owner, name, value)
    elif isinstance(owner, ExceptionVariable) and name == "__traceback__" and name in trace.heap.slots(owner):
        if value is MISSING or trace.class_of(value) is not types.TracebackType:
            raise _refusal(owner, name)
    else:
        raise _refusal(owner, name)
    return NONE


def _suits_function(trace: Trace, name: str, value: Variable) -> bool:
    if value is MISSING:
        return False
    return name in ("__doc__", "__module__") or (name in ("__name__", "__qualname__") and trace.class_of(value) is str)


def has(trace: Trace, owner: Variable, name: str) -> Variable:
    return FALSE if get_or(trace, owner, name, MISSING) is MISSING else TRUE


def get_or(trace: Trace, owner: Variable, name: str, default: Variable) -> Variable:
    try:
        return trace.force(get(trace, owner, name))
    except Raised as raised:
        if not issubclass(raised.exception.cls, AttributeError):
            raise
    return default
