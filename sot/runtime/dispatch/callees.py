"""Finds the user's functions that a library is given at a break, which are translated too."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import FunctionType, GetSetDescriptorType, MethodType
from typing import Any, cast

from sot.runtime.deopt.resuming import Departure, State
from sot.runtime.eligibility import is_worth_translating
from sot.variables import libraries
from sot.variables.immutables import is_builtin_class

_DEEPEST_CALLBACK = 4  # Containers inside one another, as in `**{"constraints": [{"fun": f}]}`.
_LONGEST_OPTIONS = 32  # A container with more items holds data.


def initialiser_of(callee: object) -> FunctionType | None:
    """The `__init__` of a class, if that is all the code that a call of it runs, and is worth translating."""
    if not issubclass(type(callee), type) or _class_entry(type(callee), "__call__") is not vars(type)["__call__"]:
        return None
    cls = cast(type, callee)
    initialise = _class_entry(cls, "__init__")
    is_plain = _class_entry(cls, "__new__") is vars(object)["__new__"]
    if not is_plain or type(initialise) is not FunctionType or libraries.is_own_module(initialise.__globals__):
        return None
    return initialise if is_worth_translating(initialise) else None


def handed_functions(departure: Departure, state: State) -> list[FunctionType]:
    """The user's functions that the call at a break gives to code which is not traced."""
    if (index := departure.library_index) is None:
        return []
    found: dict[FunctionType, None] = {}
    if _is_library(state[index]):
        _search(state[index:], found, _DEEPEST_CALLBACK)
    departure.note_search(has_callbacks=bool(found))
    return [*found]


def _is_library(callee: Any) -> bool:
    """Whether it is neither the user's, and so translated with its own breaks, nor `sot`'s."""
    callee = callee.func if type(callee) is functools.partial else callee
    callee = callee.__func__ if type(callee) is MethodType else callee
    if type(callee) is FunctionType:
        return libraries.library_of(callee) not in (None, "sot")
    return not issubclass(type(callee), libraries.Decorated)


def _search(values: Iterable[Any], found: dict[FunctionType, None], depth: int) -> None:
    """It runs none of the user's code."""
    for value in values:
        cls = type(value)
        if cls is FunctionType:
            if not libraries.is_own_module(value.__globals__) and is_worth_translating(value):
                found[value] = None
        elif cls is MethodType:
            _search((value.__func__, value.__self__), found, depth)
        elif cls is functools.partial:
            _search((value.func, *value.args, *value.keywords.values()), found, depth)
        elif cls is tuple or cls is list or cls is dict:
            if depth and len(value) <= _LONGEST_OPTIONS:
                _search([*value.values()] if cls is dict else value, found, depth - 1)
        elif depth and not is_builtin_class(cls):
            _search(_parts(value), found, 0)


def _parts(instance: object) -> list[object]:
    """The `__call__` of a user's object, or the attributes in which a library's object may keep a function."""
    cls = type(instance)
    if issubclass(cls, libraries.Decorated):
        return []
    module = type.__dict__["__module__"].__get__(cls)
    if type(module) is not str or not libraries.is_library_module(module):
        return [_class_entry(cls, "__call__")]
    reader = _class_entry(cls, "__dict__")
    attributes = reader.__get__(instance) if type(reader) is GetSetDescriptorType else None
    return [*attributes.values()] if type(attributes) is dict else []


def _class_entry(cls: type, name: str) -> object:
    namespaces = map(type.__dict__["__dict__"].__get__, type.__dict__["__mro__"].__get__(cls))
    return next((namespace[name] for namespace in namespaces if name in namespace), None)
