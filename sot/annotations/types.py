"""The types that a signature can declare. Equal declarations give equal objects, however they were spelt."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sot.specs import InputSpec


class AnnotationError(ValueError, RuntimeError):
    """A declaration cannot be read. The message starts with its file and line, where those are known."""


@dataclass(frozen=True)
class Place:
    filename: str
    line: int


def error_at(place: Place | None, message: str) -> AnnotationError:
    return AnnotationError(f"{place.filename}:{place.line}: {message}" if place else message)


class Type:
    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class ArrayType(Type):
    """`dtype` and `shape` are None where they are not declared. An inferred array was not declared at all."""

    dtype: np.dtype[Any] | None = field(default=None, compare=False)
    shape: tuple[int, ...] | None = None
    name: str | None = field(default=None, compare=False)
    is_inferred: bool = field(default=False, compare=False)
    _dtype_name: str = field(default="", init=False)  # Compared in place of `dtype`, since float64 equals None.

    def __post_init__(self) -> None:
        object.__setattr__(self, "_dtype_name", "" if self.dtype is None else str(self.dtype))

    @property
    def spec(self) -> InputSpec | None:
        return None if self.shape is None else InputSpec(self.shape, self.dtype, self.name)

    def __str__(self) -> str:
        parts = [str(part) for part in (self.dtype, self.shape) if part is not None]
        return f"ndarray[{', '.join(parts)}]" if parts else "ndarray"


@dataclass(frozen=True, repr=False)
class ScalarType(Type):
    """One of Python's numbers, `str`, `bytes`, or one of NumPy's scalar classes."""

    cls: type

    def __str__(self) -> str:
        return self.cls.__name__


@dataclass(frozen=True, repr=False)
class NumberType(Type):
    def __str__(self) -> str:
        return "number"


@dataclass(frozen=True, repr=False)
class NoneType(Type):
    def __str__(self) -> str:
        return "None"


@dataclass(frozen=True, repr=False)
class AnyType(Type):
    def __str__(self) -> str:
        return "Any"


@dataclass(frozen=True, repr=False)
class TupleType(Type):
    """If it `repeats`, it has any number of its one element."""

    elements: tuple[Type, ...]
    repeats: bool = False

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.elements)) or '()'}{', ...' * self.repeats}]"


@dataclass(frozen=True, repr=False)
class ListType(Type):
    element: Type

    def __str__(self) -> str:
        return f"list[{self.element}]"


@dataclass(frozen=True, repr=False)
class DictType(Type):
    key: Type
    value: Type

    def __str__(self) -> str:
        return f"dict[{self.key}, {self.value}]"


@dataclass(frozen=True, repr=False)
class OptionalType(Type):
    element: Type

    def __str__(self) -> str:
        return f"{self.element} | None"


@dataclass(frozen=True, repr=False)
class UnionType(Type):
    members: frozenset[Type]

    def __str__(self) -> str:
        return " | ".join(sorted(map(str, self.members)))


@dataclass(frozen=True, repr=False)
class ClassType(Type):
    cls: type

    def __str__(self) -> str:
        return self.cls.__qualname__


@dataclass(frozen=True, repr=False)
class EnumType(ClassType):
    value: Type


@dataclass(frozen=True, repr=False)
class NamedTupleType(ClassType):
    fields: tuple[tuple[str, Type], ...]


@dataclass(frozen=True, repr=False)
class TypedDictType(ClassType):
    fields: tuple[tuple[str, Type], ...]


INFERRED = ArrayType(is_inferred=True)
_NUMBERS = frozenset(map(ScalarType, (int, float, complex)))


def union_of(types: Iterable[Type]) -> Type:
    """In one form, whatever the order and nesting."""
    members: set[Type] = set()
    pending = list(types)
    while pending:
        match pending.pop():
            case OptionalType(element):
                pending += [element, NoneType()]
            case UnionType(inner):
                pending += inner
            case NumberType():
                pending += _NUMBERS
            case member:
                members.add(member)
    if AnyType() in members:
        return AnyType()
    if members >= _NUMBERS:
        members = members - _NUMBERS | {NumberType()}
    rest = members - {NoneType()}
    if not rest:
        return NoneType()
    single = next(iter(rest)) if len(rest) == 1 else UnionType(frozenset(rest))
    return single if rest == members else OptionalType(single)
