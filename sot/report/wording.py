"""Guards in the user's words. Their own text is the code that checks them, which names our helpers and the stack."""

from __future__ import annotations

import re

from guards import Guard, GuardKind, StringifyExpression
from guards.expression import Weak, describe_constant
from guards.trackers import CellTracker, ConstTracker, GetAttrTracker, GetItemTracker, GlobalTracker, LocalTracker
from opcodes import UNBOUND
from sot.ir.sizes import DERIVED_MEANINGS, INT_MAX, INT_MIN
from sot.variables.cursors import Cursor

_INTERMEDIATE = "(intermediate value)"  # One on the frame's stack, in the middle of a statement.
LOOP_SOURCE = "(what the loop runs over)"
_LONGEST_INPUT = 200  # Text can double at each level.

# By template. A helper of ours that has no entry here is left out of the text.
_PHRASES = {
    "{0} is {0}": "{0} exists",
    "{0} is {unbound}": "{0} is unset",
    "{0} is not {unbound}": "{0} is set",
    "{same}({0}, {value})": "{0} == {value}",
    "{same}({0}, {keys})": "the keys of {0} are {keys}",
    "{same}({layout}.__iter__({0}), {keys})": "the keys of {0} are {keys}",
    "{layout}.__contains__({0}, {key})": "{key} in {0}",
    "not ({layout}.__contains__({0}, {key}))": "{key} not in {0}",
    "not ({key} in {0})": "{key} not in {0}",
    "{layout}.__getitem__({0}, {key})": "{0}[{key}]",
    "{layout}.__len__({0})": "len({0})",
    "{layout}.get({0}, {key})": "{0}.get({key})",
    "not {is_plain}({0})": "{0} is not an array of ordinary numbers",
    "{is_empty}({0})": "{0} is unset",
    "{state}() is {last}[0] or {is_ordinary}()": "np.errstate is at its defaults, or ignores errors",
    "not {is_ordinary}()": "np.errstate needs each operation checked",
    "not {warnings_are_errors}()": "no filter turns warnings into errors",
    "{vars}({0})": "vars({0})",
    "{mro}({0})": "{0}.__mro__",
    "{get}({0})": "{0}.maxlen",
    "{codes}({0})": "(the characters of {0})",
    "{column}({0}, {cls})": "(the {cls} items of {0})",
    "{0} == {value} and {0}.metadata is None": "{0} == {value}",
}
_LAYOUT = re.compile(r"\{has\}\(\{0\}, \{dtype\}, (\(.*\)), (\(.*\)), (True|False)\)")


def spell(expression: StringifyExpression) -> str:
    """A guard, or the place that a value came from."""
    return _Speller().spell(expression).replace(f"({_INTERMEDIATE})", _INTERMEDIATE)


def is_about_cursor(guard: Guard) -> bool:
    """Whether it checks that a `for` loop's iterator is still in the form that a graph can read."""
    is_unopened = guard.template == "{0}.real is None" and _is_on_stack(guard.inputs[0])
    return is_unopened or any(_held(value) is Cursor for value in guard.free.values())


def _is_on_stack(source: StringifyExpression) -> bool:
    return isinstance(source, LocalTracker) and source.name.startswith("<")


def _held(value: object) -> object:
    return value.get() if type(value) is Weak else value


def _is_helper(name: str, value: object) -> bool:
    """Whether a free variable is a function of ours. Those of the user's are held weakly."""
    module = getattr(value, "__module__", None) if type(value) is type(spell) else None
    return name not in DERIVED_MEANINGS and str(module).partition(".")[0] in ("sot", "guards", "opcodes")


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
    if isinstance(source, GetAttrTracker) and source.template == "{0}.fields" and _is_on_stack(source.inputs[0]):
        return LOOP_SOURCE
    if source.template == "{read}({owner}, {name}, {0})":
        return f"{inputs[0]}.{source.free['name']}"
    if isinstance(source, GetItemTracker):
        owner, key = inputs[0], source.free["key"]
        if owner == LOOP_SOURCE:
            return owner
        if type(key) is str and key.isidentifier() and owner.endswith(".__dict__"):
            return owner.removesuffix("__dict__") + key
    return None


def _phrase(expression: StringifyExpression, inputs: list[str]) -> str:
    template, free = expression.template, expression.free
    names = {name: describe_constant(value) for name, value in free.items()} | {"wrap": "index_from_either_end"}
    if isinstance(expression, Guard):
        if is_about_cursor(expression):
            return "the loop has not been handed to CPython"
        if set(inputs) == {LOOP_SOURCE} and expression.kind is not GuardKind.ARRAY:
            return "the loop's bounds and position suit this translation"
        if (free.get("low"), free.get("high")) == (INT_MIN, INT_MAX):
            template = "{0} does not fit in 64 bits" if template.startswith("not") else "{0} fits in 64 bits"
        if expression.kind is GuardKind.ALIAS and template.startswith("len("):
            return f"these are all different objects: {', '.join(inputs)}"
        if expression.kind is GuardKind.IDENTITY and template == "{0} is {value}":
            template = _identity(free["value"])
    if layout := _LAYOUT.fullmatch(template):
        access = "writeable" if layout[3] == "True" else "read-only"
        shape, strides = (re.sub(r"(, .*),\)$", r"\1)", part) for part in layout.groups()[:2])
        template = f"{{0}} is a {access} {{dtype}} array of shape {shape} and strides {strides}"
    template = _PHRASES.get(template, template)
    if any(f"{{{name}}}" in template and _is_helper(name, value) for name, value in free.items()):
        subject = " and ".join(inputs) or "a setting"
        return f"{subject} is as it was" if isinstance(expression, Guard) else f"(a part of {subject})"
    return template.format(*inputs, **names)


def _identity(value: object) -> str:
    if _held(value) is UNBOUND:
        return "{0} is unset"
    if issubclass(type(_held(value)), type):
        return "{0} is the class {value}"
    is_literal = value is None or type(value) in (bool, float, type(...))
    return "{0} is {value}" if is_literal else "{0} is the same object"
