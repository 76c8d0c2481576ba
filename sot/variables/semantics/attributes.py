"""Python's rules for reading, writing and deleting attributes."""

from __future__ import annotations

import collections
import functools
import sys
import types
from collections.abc import Callable

import numpy as np

from guards import ConstTracker, GetAttrTracker
from sot.ir.errors import WouldRaise
from sot.ir.graph import Held
from sot.ir.sizes import equal, negation
from sot.primitives import objects
from sot.variables.base import MISSING, Result, UnionVariable, Variable
from sot.variables.exceptions import Raised
from sot.variables.immutables import is_builtin_class, is_immutable
from sot.variables.kinds import boxing, real
from sot.variables.kinds.callables import (
    BuiltinVariable,
    MethodVariable,
    NumpyApiVariable,
    TensorFunctionVariable,
)
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.instances import (
    ModuleVariable,
    SuperVariable,
)
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import DequeVariable, RangeVariable, SliceVariable
from sot.variables.kinds.values import FALSE, NONE, TRUE, ConstantVariable, SymbolicScalarVariable, from_operand
from sot.variables.semantics import arithmetic, bridge
from sot.variables.semantics.descriptors import (
    bound_value,
    call_special,
    instance_dict,
    is_data_descriptor,
    put_through_descriptor,
)
from sot.variables.semantics.mro import builtin_owner, definer_of, has_base, lookup
from sot.variables.semantics.refusals import attribute_refusal
from sot.variables.state.trace import Trace

# Built-in classes that keep `object`'s way with attributes, though some have a `__getattribute__` entry of their own.
_ORDINARY: tuple[type, ...] = (
    *(object, dict, list, tuple, set, frozenset, str, bytes, int, float, complex, range, slice, BaseException),
    *(collections.deque, collections.defaultdict, types.SimpleNamespace, functools.partial, property),
    *(types.ModuleType, types.FunctionType, types.GeneratorType, types.BuiltinFunctionType, np.ufunc, type(np.sum)),
    *(type({}.keys()), type({}.values()), type({}.items())),
)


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
    if isinstance(owner, RealVariable) and builtin_owner(trace, getter) is object:
        return get_ordinary(
            trace, owner, name, lambda: call_special(trace, owner, "__getattr__", [ConstantVariable(name)])
        )
    try:
        return trace.force(_get_through(trace, getter, owner, name))
    except Raised as raised:
        if not issubclass(raised.exception.cls, AttributeError):
            raise
    return call_special(trace, owner, "__getattr__", [ConstantVariable(name)])


def _get_through(trace: Trace, getter: Variable, owner: Variable, name: str) -> Result:
    definer = builtin_owner(trace, getter)
    if definer is None:
        return call_special(trace, owner, "__getattribute__", [ConstantVariable(name)])
    if definer is type and isinstance(owner, ClassVariable):
        return get_of_class(trace, owner, name)
    if definer in _ORDINARY or definer.__module__ in ("builtins", "itertools", "sys"):
        return get_ordinary(trace, owner, name)
    raise attribute_refusal(owner, name)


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
            and owner.cls not in (np.memmap, np.recarray, np.record)
        ):
            raise python_error(trace, AttributeError)
        return bridge.attribute(trace, owner, name)
    if isinstance(owner, MethodVariable):
        if name in ("__func__", "__self__") and owner.cls is types.MethodType:
            return owner.children[name == "__self__"]
        if owner.cls is types.MethodType and not hasattr(types.MethodType, name):
            return get(trace, owner.children[0], name)
    elif isinstance(owner, SliceVariable | RangeVariable) and name in ("start", "stop", "step"):
        return owner.children[("start", "stop", "step").index(name)]
    elif isinstance(owner, SymbolicScalarVariable) and name in ("real", "imag"):
        return arithmetic.number_part(trace, owner, name)
    elif isinstance(owner, DequeVariable) and name == "maxlen" and owner.cls is collections.deque:
        return ConstantVariable(owner.maxlen)
    elif isinstance(owner, BuiltinVariable) and owner.cls is not types.FunctionType:
        if not hasattr(owner.value, name):
            raise python_error(trace, AttributeError)
        value = getattr(owner.value, name)
        if is_immutable(value):
            return trace.literal(value)
        if owner.cls is np.ufunc and callable(value):
            return _ufunc_method(owner.value, name)
    elif isinstance(owner, ConstantVariable) and not isinstance(owner.value, str | bytes):
        value = getattr(owner.value, name, MISSING) if not name.startswith("_") else MISSING
        if is_immutable(value):
            return trace.literal(value)
    return None


def _ufunc_method(ufunc: np.ufunc, name: str) -> Variable:
    method = NumpyApiVariable(ufunc if name == "__call__" else getattr(ufunc, name))
    method.cls = type(getattr(ufunc, name))
    method.tracker = GetAttrTracker(ConstTracker(ufunc), name)
    return method


def _get_of_super(trace: Trace, proxy: SuperVariable, name: str) -> Result:
    start, receiver = map(trace.resolve, proxy.children)
    if not isinstance(start, ClassVariable) or name == "__class__":
        raise attribute_refusal(proxy, name)
    if isinstance(receiver, ClassVariable) and any(base is start.value for base in receiver.mro(trace)):
        cls, instance = receiver.value, None
    else:
        cls, instance = trace.class_of(receiver), receiver
    if not has_base(trace, cls, start.value):
        raise WouldRaise
    found = lookup(trace, cls, name, after=start.value)
    if found is None:
        raise WouldRaise
    return bound_value(trace, found, instance, cls)


def get_ordinary(trace: Trace, owner: Variable, name: str, if_absent: Callable[[], Result] | None = None) -> Result:
    """`object.__getattribute__`. A real object may lack the attribute on some trips, which `if_absent` then serves."""
    found = lookup(trace, owner.cls, name)
    if found and is_data_descriptor(trace, found, for_reading=True):
        return bound_value(trace, found, owner, owner.cls)
    if isinstance(owner, RealVariable) and owner.cls.__dictoffset__:
        return _field(trace, owner, name, (lambda: bound_value(trace, found, owner, owner.cls)) if found else if_absent)
    if if_absent and not found:
        return if_absent()
    if (own := instance_dict(trace, owner)) is not None:
        if isinstance(owner, ModuleVariable) and name not in own.value:
            _load_lazily(owner.value, name)
        if (value := own.get(trace, name)) is not MISSING:
            return value
    if found:
        return bound_value(trace, found, owner, owner.cls)
    if isinstance(owner, ModuleVariable) and own and own.get(trace, "__getattr__") is not MISSING:
        raise attribute_refusal(owner, name)
    raise python_error(trace, AttributeError)


def _field(trace: Trace, owner: RealVariable, name: str, otherwise: Callable[[], Result] | None) -> Result:
    trace.objects.fields_read.add(name)
    operand = real.compute(trace, objects.field, owner.operand, Held(sys.intern(name)))
    own = real.load(trace, operand, trace.forms.field(owner.cls, name), may_be_missing=otherwise is not None)
    if otherwise is None:
        return own
    return otherwise() if own is MISSING else real.or_else(trace, own, lambda: trace.force(otherwise()))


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
    if of_meta and is_data_descriptor(trace, of_meta, for_reading=True):
        return bound_value(trace, of_meta, owner, owner.cls)
    if found := lookup(trace, owner.value, name):
        return bound_value(trace, found, None, owner.value)
    if of_meta:
        return bound_value(trace, of_meta, owner, owner.cls)
    raise python_error(trace, AttributeError)


def put(trace: Trace, owner: Variable, name: str, value: Variable) -> Result:
    """Set an attribute, or delete it if the value is MISSING."""
    owner = trace.resolve(owner)
    special = "__delattr__" if value is MISSING else "__setattr__"
    definer = builtin_owner(trace, lookup(trace, trace.class_of(owner), special))
    if definer is None:
        return call_special(trace, owner, special, [ConstantVariable(name), *([] if value is MISSING else [value])])
    if definer is type and isinstance(owner, ClassVariable):
        return _put_on_class(trace, owner, name, value)
    if definer in _ORDINARY or issubclass(definer, BaseException):
        return put_ordinary(trace, owner, name, value)
    raise attribute_refusal(owner, name)


def _put_on_class(trace: Trace, owner: ClassVariable, name: str, value: Variable) -> Variable:
    if is_builtin_class(owner.value) or name.startswith("__") or lookup(trace, owner.cls, name):
        raise attribute_refusal(owner, name)
    if value is MISSING:
        trace.present(trace.read(owner, name))
    trace.heap.write(owner, name, value)
    return NONE


def put_ordinary(trace: Trace, owner: Variable, name: str, value: Variable) -> Result:
    """`object.__setattr__` and `object.__delattr__`."""
    found = lookup(trace, owner.cls, name)
    if found and is_data_descriptor(trace, found, for_reading=False):
        return put_through_descriptor(trace, trace.resolve(found), owner, value)
    if isinstance(owner, RealVariable) and owner.cls.__dictoffset__ and value is not MISSING:
        trace.objects.fields_set.add(name)
        boxing.set_field(trace, owner, name, value)
        return NONE
    own = instance_dict(trace, owner)
    if own is None or (value is MISSING and own.get(trace, name) is MISSING):
        raise WouldRaise
    if value is MISSING:
        own.delete(trace, name)
    else:
        own.set(trace, name, value)
    return NONE


def has(trace: Trace, owner: Variable, name: str) -> Variable:
    found = trace.narrow(get_or(trace, owner, name, MISSING))
    for code, each in found.alternatives.items() if isinstance(found, UnionVariable) else ():
        if each is MISSING and isinstance(found, UnionVariable):
            return from_operand(negation(equal(found.tag, code)))
    return FALSE if found is MISSING else TRUE


def get_or(trace: Trace, owner: Variable, name: str, default: Variable) -> Variable:
    try:
        owner = trace.resolve(owner)
        is_ordinary = isinstance(owner, RealVariable) and definer_of(trace, owner.cls, "__getattribute__") is object
        if is_ordinary and lookup(trace, owner.cls, "__getattr__") is None:
            return trace.force(get_ordinary(trace, owner, name, lambda: default))
        return trace.force(get(trace, owner, name))
    except Raised as raised:
        if not issubclass(raised.exception.cls, AttributeError):
            raise
    return default
