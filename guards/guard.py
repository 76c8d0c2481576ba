"""A guard is data: a kind, the values it concerns, and what was expected of them."""

from __future__ import annotations

import enum
import math
from typing import Any

from guards.expression import StringifyExpression, Weak, lasts
from guards.trackers import Tracker

LOADABLE = "{0} is {0}"


class GuardKind(enum.Enum):
    TYPE = enum.auto()
    IDENTITY = enum.auto()
    VALUE = enum.auto()
    STRUCTURE = enum.auto()  # Lengths, keys and attributes.
    ALIAS = enum.auto()
    ARRAY = enum.auto()  # Dtype, shape, strides and flags: a native entry checks these itself.
    SIZE = enum.auto()  # A relation between symbolic integers.
    STATE = enum.auto()  # A setting of the process, such as `np.errstate`.


class Guard(StringifyExpression):
    __slots__ = ("kind",)

    def __init__(self, kind: GuardKind, template: str, /, *inputs: Tracker, **free: object) -> None:
        super().__init__(template, *inputs, **free)
        self.kind = kind

    @staticmethod
    def type_is(source: Tracker, cls: type) -> Guard:
        return Guard(GuardKind.TYPE, "type({0}) is {cls}", source, cls=hold(cls))

    @staticmethod
    def loadable(source: Tracker) -> Guard:
        return Guard(GuardKind.STRUCTURE, LOADABLE, source)

    def __str__(self) -> str:
        return f"{self.inputs[0]} exists" if self.template == LOADABLE else super().__str__()

    @staticmethod
    def identity(source: Tracker, value: object) -> Guard:
        return Guard(GuardKind.IDENTITY, "{0} is {value}", source, value=hold(value))

    @staticmethod
    def equals(source: Tracker, value: Any) -> Guard:
        """For an immutable value whose type is already guarded."""
        is_inexact = isinstance(value, float | complex) or getattr(getattr(value, "dtype", None), "kind", "") in (
            "f",
            "c",
        )
        if is_inexact and (value != value or not (value.real and isinstance(value, float))):
            return Guard(GuardKind.VALUE, "{same}({0}, {value})", source, same=same_number, value=value)
        return Guard(GuardKind.VALUE, "{0} == {value}", source, value=value)

    @staticmethod
    def aliases(first: Tracker, second: Tracker, same: bool) -> Guard:
        return Guard(GuardKind.ALIAS, "{0} is {1}" if same else "{0} is not {1}", first, second)

    @staticmethod
    def distinct(sources: list[Tracker]) -> Guard:
        ids = ", ".join(f"id({{{position}}})" for position in range(len(sources)))
        return Guard(GuardKind.ALIAS, f"len({{{{{ids}}}}}) == {len(sources)}", *sources)


def hold(value: object) -> object:
    """A free variable for an object known by identity: weak, unless the object lasts as long as the process."""
    if value is None or lasts(value):
        return value
    return Weak(value)


def same_number(first: Any, second: Any) -> bool:
    """Equality that tells the zeros apart, and holds between NaNs."""
    return all(
        (a == b or (a != a and b != b)) and math.copysign(1, a) == math.copysign(1, b)
        for a, b in ((first.real, second.real), (first.imag, second.imag))
    )
