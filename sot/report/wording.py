"""Guards in the user's words. Their own text is the code that checks them, which names our helpers and the stack."""

from __future__ import annotations

from guards import Guard, GuardKind, StringifyExpression, predicates
from guards.expression import Weak, describe_constant
from guards.trackers import (
    CellTracker,
    ConstTracker,
    GetAttrTracker,
    GetItemTracker,
    GlobalTracker,
    LocalTracker,
    MemberTracker,
)
from opcodes import UNBOUND
from sot.variables.cursors import Cursor

_INTERMEDIATE = "(intermediate value)"  # One on the frame's stack, in the middle of a statement.
LOOP_SOURCE = "(what the loop runs over)"
_LONGEST_INPUT = 200  # Text can double at each level.


def spell(expression: StringifyExpression) -> str:
    """A guard, or the place that a value came from."""
    return _Speller().spell(expression).replace(f"({_INTERMEDIATE})", _INTERMEDIATE)


def is_about_cursor(guard: Guard) -> bool:
    """Whether it checks that a `for` loop's iterator is still in the form that a graph can read."""
    is_unopened = guard.predicate is predicates.IS_UNOPENED_CURSOR and _is_on_stack(guard.inputs[0])
    return is_unopened or any(_held(value) is Cursor for value in guard.free.values())


def _is_on_stack(source: StringifyExpression) -> bool:
    return isinstance(source, LocalTracker) and source.name.startswith("<")


def _held(value: object) -> object:
    return value.get() if type(value) is Weak else value


class _Speller:
    def __init__(self) -> None:
        self._known: dict[StringifyExpression, str] = {}

    def spell(self, expression: StringifyExpression) -> str:
        if expression not in self._known:
            inputs = [text if len(text) <= _LONGEST_INPUT else "(...)" for text in map(self.spell, expression.inputs)]
            self._known[expression] = _name(expression, inputs) or _phrase(expression, inputs)
        return self._known[expression]


def _name(source: StringifyExpression, inputs: list[str]) -> str | None:
    """For a variable, an attribute or an item."""
    if isinstance(source, LocalTracker):
        return source.name if source.name.isidentifier() else _INTERMEDIATE
    if isinstance(source, GlobalTracker | ConstTracker):
        return str(source)
    if isinstance(source, CellTracker):
        return inputs[0]
    if isinstance(source, GetAttrTracker) and source.name == "fields" and _is_on_stack(source.inputs[0]):
        return LOOP_SOURCE
    if isinstance(source, MemberTracker):
        return f"{inputs[0]}.{source.name}"
    if isinstance(source, GetItemTracker):
        owner, key = inputs[0], source.free["key"]
        if owner == LOOP_SOURCE:
            return owner
        if type(key) is str and key.isidentifier() and owner.endswith(".__dict__"):
            return owner.removesuffix("__dict__") + key
    return None


def _phrase(expression: StringifyExpression, inputs: list[str]) -> str:
    phrase, free = expression.phrase or expression.template, expression.free
    if isinstance(expression, Guard):
        if is_about_cursor(expression):
            return "the loop has not been handed to CPython"
        if set(inputs) == {LOOP_SOURCE} and expression.kind is not GuardKind.ARRAY:
            return "the loop's bounds and position suit this translation"
        if expression.predicate is predicates.IS:
            phrase = _identity(free["value"])
    names = {name: describe_constant(value) for name, value in free.items()} | {"wrap": "index_from_either_end"}
    return phrase.format(*inputs, **names)


def _identity(value: object) -> str:
    if _held(value) is UNBOUND:
        return "{0} is unset"
    if issubclass(type(_held(value)), type):
        return "{0} is the class {value}"
    is_literal = value is None or type(value) in (bool, float, type(...))
    return "{0} is {value}" if is_literal else "{0} is the same object"
