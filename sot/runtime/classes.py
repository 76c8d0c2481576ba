"""Decorates a class in place, as `dataclass` does: it stays the same class, and its methods are translated."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from sot.runtime.options import Options
from sot.runtime.translated import Translated
from sot.variables import libraries

_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE

# Python calls these for its own bookkeeping, some of them while an object is half made or the process is ending.
_HOOKS = frozenset(
    f"__{name}__"
    for group in (
        ("new", "del", "init_subclass", "class_getitem", "subclasshook", "set_name", "annotate", "annotate_func"),
        ("getattr", "getattribute", "setattr", "delattr", "dir", "repr", "str", "format", "hash", "eq"),
        ("reduce", "reduce_ex", "getstate", "setstate", "getnewargs", "copy", "deepcopy", "replace"),
    )
    for name in group
)


class DecoratedClass:
    """What the decorator did to a class. It lies in the class's `__dict__`, where `record_of` finds it."""

    def __init__(self, cls: type, options: Options) -> None:
        self.cls, self.options = cls, options
        self.replaced: set[str] = set()

    def methods(self) -> list[Translated]:
        """The class's own translated methods, with those that had a decorator already."""
        return [method for _, method in own_methods(self.cls) if isinstance(method, Translated)]

    def compile(self, /, *args: object, **kwargs: object) -> type:
        """Build `__init__` now, for a blank instance, where making one runs none of the user's code."""
        cls: Any = self.cls
        initialiser = vars(cls).get("__init__")
        if isinstance(initialiser, Translated) and cls.__new__ is object.__new__ and not hasattr(cls, "__del__"):
            initialiser.compile(object.__new__(cls), *args, **kwargs)
        return self.cls


class _ClassOnly:
    """An attribute that the decorator's result has, and which its instances and subclasses do not inherit."""

    def __init__(self, record: DecoratedClass, name: str, value: object) -> None:
        self.record, self.name, self.value = record, name, value

    def __get__(self, instance: object, owner: type) -> object:
        # Before Python 3.11.9 and 3.12.3, `inspect.signature` takes a class that wraps itself for an endless chain.
        is_unwrapping = self.name == "__wrapped__" and sys._getframe(1).f_globals.get("__name__") == "inspect"
        if instance is None and owner is self.record.cls and not is_unwrapping:
            return self.value
        return getattr(super(self.record.cls, owner if instance is None else instance), self.name)


def record_of(target: object) -> DecoratedClass | None:
    entry = vars(target).get("__wrapped__") if isinstance(target, type) else None
    return entry.record if isinstance(entry, _ClassOnly) else None


def is_users_class(target: object) -> bool:
    """Whether it is a class that may be changed. Built-in classes and those of libraries belong to everybody."""
    if not isinstance(target, type) or target.__flags__ & _IMMUTABLE_TYPE:
        return False
    return not libraries.is_library_module(target.__module__)


def own_methods(cls: type) -> Iterator[tuple[str, FunctionType | Translated]]:
    """The functions in a class's body, static and class methods among them, without the hooks."""
    for name, entry in list(vars(cls).items()):
        method = entry.__func__ if type(entry) in (staticmethod, classmethod) else entry
        if name not in _HOOKS and isinstance(method, FunctionType | Translated):
            yield name, method


def can_decorate(target: object, options: Options) -> bool:
    """`input_spec` declares the arguments of `__init__`, so with it the class needs one of its own."""
    return is_users_class(target) and (options.input_spec is None or "__init__" in vars(target))


def decorate_class(cls: type, options: Options) -> type:
    earlier = record_of(cls)
    if earlier and options.input_spec is None:
        options = dataclasses.replace(options, input_spec=earlier.options.input_spec)
    record = DecoratedClass(cls, options)
    for name, method in own_methods(cls):
        if isinstance(method, Translated):
            if not (earlier and name in earlier.replaced):
                continue
            method = method.__wrapped__
        translated = Translated(
            method, options if name == "__init__" else dataclasses.replace(options, input_spec=None)
        )
        kind = type(vars(cls)[name])
        type.__setattr__(cls, name, kind(translated) if kind in (staticmethod, classmethod) else translated)
        record.replaced.add(name)
    type.__setattr__(cls, "__wrapped__", _ClassOnly(record, "__wrapped__", cls))
    is_taken = hasattr(cls, "compile") or "compile" in getattr(cls, "__annotations__", ())
    if not is_taken or isinstance(vars(cls).get("compile"), _ClassOnly):
        type.__setattr__(cls, "compile", _ClassOnly(record, "compile", record.compile))
    return cls
