"""A guard is data: a predicate, the tracked values that it concerns, and what was expected of them."""

from __future__ import annotations

import math

import numpy as np

from guards import predicates
from guards.expression import StringifyExpression, Weak, is_permanent
from guards.predicates import Predicate
from guards.trackers import Tracker


class Guard(StringifyExpression):
    __slots__ = ("kind", "predicate")

    def __init__(self, predicate: Predicate, /, *inputs: Tracker, **free: object) -> None:
        super().__init__(predicate.template, *inputs, **free)
        self.predicate, self.kind, self.phrase = predicate, predicate.kind, predicate.phrase

    def __str__(self) -> str:
        return f"{self.inputs[0]} exists" if self.predicate is predicates.EXISTS else super().__str__()

    @staticmethod
    def type_is(source: Tracker, cls: type) -> Guard:
        return Guard(predicates.TYPE_IS, source, cls=hold(cls))

    @staticmethod
    def loadable(source: Tracker) -> Guard:
        return Guard(predicates.EXISTS, source)

    @staticmethod
    def identity(source: Tracker, value: object) -> Guard:
        return Guard(predicates.IS, source, value=hold(value))

    @staticmethod
    def equals(source: Tracker, value: object) -> Guard:
        """For an immutable value whose type is already guarded."""
        is_inexact = isinstance(value, float | complex | np.inexact)
        if is_inexact and not (isinstance(value, float) and value and not math.isnan(value)):
            return Guard(predicates.SAME_NUMBER, source, same=same_number, value=value)
        return Guard(predicates.EQUALS, source, value=value)

    @staticmethod
    def aliases(first: Tracker, second: Tracker, same: bool) -> Guard:
        return Guard(predicates.SAME_OBJECT if same else predicates.DIFFERENT_OBJECTS, first, second)

    @staticmethod
    def distinct(sources: list[Tracker]) -> Guard:
        return Guard(predicates.all_different(len(sources)), *sources)


def hold(value: object) -> object:
    """A free variable for an object known by identity: weak, unless the object lasts as long as the process."""
    return value if value is None or is_permanent(value) else Weak(value)


def same_number(first: complex, second: complex) -> bool:
    """Equality that tells the zeros apart, and holds between NaNs."""
    return all(
        (a == b or (a != a and b != b)) and math.copysign(1, a) == math.copysign(1, b)
        for a, b in ((first.real, second.real), (first.imag, second.imag))
    )
