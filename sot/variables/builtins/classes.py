"""`__new__` and `__init__` of the built-in classes whose instances can be made in a trace."""

from __future__ import annotations

import collections
import inspect
import types
from typing import Any

from sot.ir.errors import WouldRaise
from sot.variables.base import Variable
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.callables import BuiltinVariable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.errors import ExceptionVariable
from sot.variables.kinds.instances import INSTANCE_DICT, ObjectVariable
from sot.variables.kinds.mappings import DEFAULT_FACTORY, DictVariable, SetVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable
from sot.variables.kinds.values import NONE
from sot.variables.semantics.descriptors import instance_dict
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.instantiation import SIMPLE_EXCEPTIONS
from sot.variables.semantics.iterables import unpack
from sot.variables.semantics.mro import lookup
from sot.variables.state.trace import Trace


def _checked(trace: Trace, given: Variable, *bases: type) -> Any:
    """The class, if its instances are made as those of one of these built-in classes are."""
    cls = trace.resolve(given)
    if not isinstance(cls, ClassVariable):
        raise WouldRaise
    builtin = [base for base in cls.mro(trace) if is_builtin_class(base)]
    if builtin[0] not in bases or any(not issubclass(builtin[0], base) for base in builtin if base.__basicsize__ > 16):
        raise unsupported(f"making a `{cls.value.__name__}` is not captured")
    if lookup(trace, cls.value, "__del__"):
        reason = f"a `{cls.value.__name__}` has `__del__`, so only CPython knows when that runs"
        raise unsupported(reason, "make the object outside the function, or clean up with `with` and not `__del__`")
    if inspect.isabstract(cls.value):
        raise WouldRaise
    return cls.value


def _with_dict(trace: Trace, instance: ObjectVariable) -> Variable:
    if instance.cls.__dictoffset__ and instance.cls is not collections.OrderedDict:
        attributes = DictVariable.new(trace)
        attributes.origin = INSTANCE_DICT
        trace.heap.write(instance, INSTANCE_DICT, attributes)
    return instance


def _is_objects_own(trace: Trace, cls: type, name: str) -> bool:
    found = lookup(trace, cls, name)
    found = found and trace.resolve(found)
    return isinstance(found, BuiltinVariable) and found.value is vars(object)[name]


@handles(object.__new__)
def new_object(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    cls = _checked(trace, given, object)
    if (args or kwargs) and (_is_objects_own(trace, cls, "__init__") or not _is_objects_own(trace, cls, "__new__")):
        raise WouldRaise
    made = ObjectVariable(cls)
    made.origin = trace.interpreter.origin()
    return _with_dict(trace, made)


@handles(object.__init__)
def initialise_object(trace: Trace, instance: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    cls = instance.cls
    if (args or kwargs) and (_is_objects_own(trace, cls, "__new__") or not _is_objects_own(trace, cls, "__init__")):
        raise WouldRaise
    return NONE


@handles(types.SimpleNamespace.__new__)
def new_namespace(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    return _with_dict(trace, ObjectVariable(_checked(trace, given, types.SimpleNamespace)))


@handles(types.SimpleNamespace.__init__)
def initialise_namespace(trace: Trace, instance: Variable, /, **kwargs: Variable) -> Variable:
    own = instance_dict(trace, instance)
    assert own is not None
    for name, value in kwargs.items():
        own.set(trace, name, value)
    return NONE


@handles(list.__new__)
def new_list(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    return _with_dict(trace, ListVariable.new(trace, [], _checked(trace, given, list)))


@handles(set.__new__)
def new_set(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    return _with_dict(trace, SetVariable.new(trace, _checked(trace, given, set)))


@handles(dict.__new__, collections.OrderedDict.__new__, collections.defaultdict.__new__)
def new_dict(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    cls = _checked(trace, given, dict, collections.OrderedDict, collections.defaultdict)
    made = DictVariable.new(trace, (), cls)
    if issubclass(cls, collections.defaultdict):
        trace.heap.write(made, DEFAULT_FACTORY, NONE)
    return _with_dict(trace, made)


@handles(tuple.__new__)
def new_tuple(trace: Trace, given: Variable, items: Variable | None = None, /) -> Variable | None:
    cls = _checked(trace, given, tuple)
    return None if cls.__dictoffset__ else TupleVariable(unpack(trace, items) if items else (), cls)


@handles(*dict.fromkeys(vars(cls)["__new__"] for cls in SIMPLE_EXCEPTIONS if "__new__" in vars(cls)))
def new_exception(trace: Trace, given: Variable, /, *args: Variable, **kwargs: Variable) -> Variable:
    cls = trace.resolve(given)
    if isinstance(cls, ClassVariable) and any(
        is_builtin_class(base) and base not in (*SIMPLE_EXCEPTIONS, object) for base in cls.mro(trace)
    ):
        raise unsupported(f"making a `{cls.value.__name__}` is not captured")
    made = ExceptionVariable(_checked(trace, given, *SIMPLE_EXCEPTIONS))
    trace.heap.write(made, "args", TupleVariable(args))
    return _with_dict(trace, made)


@DISPATCHER.methods(ExceptionVariable, *SIMPLE_EXCEPTIONS)("__init__")
def initialise_exception(trace: Trace, exception: ExceptionVariable, /, *args: Variable) -> Variable:
    trace.heap.write(exception, "args", TupleVariable(args))
    return NONE
