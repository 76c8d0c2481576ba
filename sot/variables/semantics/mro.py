"""Finds a name along a class's MRO, and tells built-in methods from the user's."""

from __future__ import annotations

import types
from typing import Any

from sot.variables.base import MISSING, Variable
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.callables import (
    BuiltinVariable,
)
from sot.variables.kinds.classes import known_class
from sot.variables.kinds.instances import (
    may_be_missing,
)
from sot.variables.state.trace import Trace


def lookup(trace: Trace, cls: type, name: str, *, after: type | None = None) -> Variable | None:
    """The first entry for the name along the class's MRO, not yet bound."""
    bases = known_class(trace, cls).mro(trace)
    if after is not None:
        bases = bases[[base is after for base in bases].index(True) + 1 :]
    for base in bases:
        found = trace.read(known_class(trace, base), name)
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


def builtin_owner(trace: Trace, method: Variable | None) -> type | None:
    """The built-in class that defines it, or None if it is not built in."""
    method = method and trace.resolve(method)
    return (
        getattr(method.value, "__objclass__", None)
        if isinstance(method, BuiltinVariable) and type(method) is not _Borrowed
        else None
    )


def definer_of(trace: Trace, cls: type, name: str) -> type | None:
    """The built-in class from which `cls` has the method, or None if it has none or one written in Python."""
    return builtin_owner(trace, lookup(trace, cls, name))


def has_base(trace: Trace, cls: type, base: type) -> bool:
    """Whether `base` is in the class's MRO. Unlike `issubclass`, it asks no metaclass."""
    return any(each is base for each in known_class(trace, cls).mro(trace))
