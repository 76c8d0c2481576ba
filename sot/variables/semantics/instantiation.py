"""Calling a class: `__new__`, then `__init__`, unless its metaclass says otherwise."""

from __future__ import annotations

import builtins
import collections
import types

from sot.ops import api
from sot.variables import polyfills
from sot.variables.base import Arguments, Keywords, Result, Variable
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.classes import ClassVariable
from sot.variables.semantics import attributes, bridge, folding
from sot.variables.semantics.descriptors import call_special, special_method
from sot.variables.semantics.dispatcher import DISPATCHER
from sot.variables.semantics.mro import definer_of, has_base
from sot.variables.state.trace import Trace

_MODELLED = (object, list, dict, set, collections.OrderedDict, collections.defaultdict, types.SimpleNamespace)
# The other built-in exceptions keep fields that they parse from their arguments.
SIMPLE_EXCEPTIONS = tuple(
    cls
    for cls in vars(builtins).values()
    if isinstance(cls, type)
    and issubclass(cls, BaseException)
    and not issubclass(cls, OSError | SyntaxError | ImportError | UnicodeError | SystemExit | BaseExceptionGroup)
    and cls is not MemoryError
)


def instantiate(trace: Trace, cls: ClassVariable, args: Arguments, kwargs: Keywords) -> Result:
    if definer_of(trace, cls.cls, "__call__") is None:
        return call_special(trace, cls, "__call__", args, kwargs)
    if api.is_api(cls.value) or api.is_foldable(cls.value):
        return bridge.call(trace, cls.value, args, kwargs)
    if DISPATCHER.handles(cls.value) or folding.is_pure(cls.value):
        return DISPATCHER.call(trace, cls.value, args, kwargs)
    return new_and_initialise(trace, cls, *args, **kwargs)


@DISPATCHER.methods(ClassVariable, type)("__call__")
def new_and_initialise(trace: Trace, cls: ClassVariable, /, *args: Variable, **kwargs: Variable) -> Result:
    if is_builtin_class(cls.value) and cls.value not in (*_MODELLED, *SIMPLE_EXCEPTIONS):
        raise DISPATCHER.refusal(cls.value, [*args, *kwargs.values()])
    new = trace.force(attributes.get_of_class(trace, cls, "__new__"))
    instance = trace.resolve(trace.call(new, [cls, *args], kwargs))
    if not has_base(trace, trace.class_of(instance), cls.value):
        return instance
    initialise = special_method(trace, instance, "__init__")
    assert initialise is not None
    if definer_of(trace, instance.cls, "__init__") is not None and not (args and cls.value in (set, dict)):
        trace.call(initialise, args, kwargs)
        return instance
    return trace.delegate(polyfills.construct, instance, initialise, *args, **kwargs)
