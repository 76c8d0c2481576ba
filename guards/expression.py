"""Python expressions whose values are kept apart from their text."""

from __future__ import annotations

import reprlib
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

_PLAIN = frozenset({type(None), bool, int, str, bytes})
_NAMED = (types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_IMMUTABLE_TYPE = 1 << 8
_LONGEST_INPUT = 200


def is_permanent(value: Any) -> bool:
    """Whether the object will live as long as the process anyway."""
    cls = type(value)
    if cls is types.ModuleType:
        return str(vars(value).get("__name__")).partition(".")[0] in ("numpy", "scipy", "math", "builtins")
    if cls is types.BuiltinFunctionType:
        return type(value.__self__) is types.ModuleType
    return cls is type(np.sum) or (cls is type and bool(value.__flags__ & _IMMUTABLE_TYPE))


class Weak:
    """Names an object without keeping it alive, where Python allows that. Equal only for the same object."""

    __slots__ = ("_id", "get", "is_strong", "label")

    def __init__(self, target: object) -> None:
        self._id = id(target)
        self.label = describe_constant(target)
        self.get: Callable[[], object]
        self.is_strong = is_permanent(target) or not type(target).__weakrefoffset__
        self.get = (lambda: target) if self.is_strong else weakref.ref(target)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weak) and self._id == other._id and self.get() is other.get()


class StringifyExpression:
    """`template` names its inputs `{0}`, `{1}`... and its free variables `{name}`.

    A template is always our own text, and is only ever rendered. Whatever comes from the user is a free variable.
    `phrase` is a second template, for reports, where the first names a helper that the user has never seen.
    """

    __slots__ = ("_hash", "_key", "_text", "depth", "free", "inputs", "phrase", "template")

    def __init__(self, template: str, /, *inputs: StringifyExpression, **free: object) -> None:
        self.template, self.inputs, self.free = template, inputs, free
        self._key = (template, inputs, tuple(map(_identity, free.values())))
        self._hash = hash(self._key)
        self.depth: int = 1 + max([each.depth for each in inputs], default=0)
        self.phrase: str | None = None
        self._text: str | None = None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, StringifyExpression) and self._hash == other._hash and self._key == other._key
        )

    def __str__(self) -> str:
        """The expression as the user would write it. A long input is elided, as text can double at each level."""
        if self._text is None:
            free = {name: describe_constant(value) for name, value in self.free.items()}
            inputs = (text if len(text) <= _LONGEST_INPUT else "(...)" for text in map(str, self.inputs))
            self._text = self.template.format(*inputs, **free)
        return self._text


def _identity(value: object) -> Hashable:
    """Tells constants apart without running their code. An `id` is safe because the expression holds its object."""
    if type(value) in _PLAIN or type(value) is Weak:
        return type(value), value
    if type(value) is tuple:
        return tuple(map(_identity, value))
    return id(value)


def tuple_of(items: Iterable[str]) -> str:
    """The source of a tuple with those items."""
    items = list(items)
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def describe_constant(value: Any) -> str:
    """A short description that runs no user code."""
    cls = type(value)
    if cls is Weak:
        return str(value.label)
    if cls is tuple:
        return tuple_of(map(describe_constant, value[:8]))
    if cls is int and value.bit_length() > 256:
        return "<a huge int>"
    if cls in _PLAIN or cls in (float, complex, range, types.EllipsisType):
        return reprlib.repr(value)
    if issubclass(cls, type):
        return str(type.__dict__["__name__"].__get__(value))
    if cls is types.CodeType:
        return f"<code of {value.co_name}>"
    if cls in _NAMED or cls is np.ufunc:
        return str(getattr(value, "__name__", cls.__name__))
    if issubclass(cls, np.dtype):
        return str(value)
    return f"<{describe_constant(cls)}>"
