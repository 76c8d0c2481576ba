"""A recipe says, as data, how to make real objects from a graph's values: a function's result, or frames at an exit.

Tracing only records its terms. They are rendered as Python when the recipe is first needed, which for most side exits
is never.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from guards import Source, Tracker
from guards.expression import tuple_of
from sot.ir.graph import Value
from sot.ir.sizes import Condition, Expr

RunTimeOperand: TypeAlias = Value | Expr | Condition


@dataclass(slots=True, eq=False)
class ConstantTerm:
    """An immutable value, or an object of our own."""

    value: object


@dataclass(slots=True, eq=False)
class CallTerm:
    function: object
    arguments: Sequence[Term]
    keywords: Mapping[str, Term]


@dataclass(slots=True, eq=False)
class UnpackedTerm:
    """`*sequence`, among the arguments of a call."""

    sequence: Term


@dataclass(slots=True, eq=False)
class DisplayTerm:
    """A new tuple or list."""

    cls: type
    items: Sequence[Term]


@dataclass(slots=True, eq=False)
class ChoiceTerm:
    """The alternative that `tag` names. Inside an alternative that is not chosen, the tag may name none."""

    tag: Term
    alternatives: Mapping[int, Term]
    is_nested: bool


@dataclass(slots=True, eq=False)
class Mutation:
    """A call that changes an object. It is skipped if `unless` holds two terms for the same object."""

    call: CallTerm
    unless: tuple[Term, Term] | None = None


Construction: TypeAlias = CallTerm | DisplayTerm | ChoiceTerm
Term: TypeAlias = RunTimeOperand | Tracker | ConstantTerm | UnpackedTerm | Construction

# Calls for which Python has a quicker syntax, by function and number of arguments.
_SYNTAX: dict[tuple[int, int], str] = {
    (id(dict), 0): "{{}}",
    (id(operator.add), 2): "({} + {})",
    (id(operator.sub), 2): "({} - {})",
    (id(operator.mul), 2): "({} * {})",
}


@dataclass(frozen=True, eq=False)
class Recipe:
    """Takes the `steps` in order and then gives `result`. It holds no object of the user's.

    A construction among the steps is evaluated once, there, so that all its uses are the same object.
    """

    steps: Sequence[Construction | Mutation]
    result: Term
    operands: tuple[RunTimeOperand, ...]
    trackers: tuple[Tracker, ...]

    def render(self, source: Source, inputs: Sequence[str]) -> str:
        """Writes the steps, and gives the result's source. `inputs` names the operands and then the trackers."""
        renderer = _Renderer(source, dict(zip((*self.operands, *self.trackers), inputs, strict=True)))
        for step in self.steps:
            renderer.write(step)
        return renderer.spell(self.result)

    def compile(self) -> Callable[..., Any]:
        """A function of the operands and then the trackers' values."""
        source, inputs = Source(), [f"v{n}" for n in range(len(self.operands) + len(self.trackers))]
        source.write(f"return {self.render(source, inputs)}")
        return source.define("rebuild", ", ".join(inputs))


class _Renderer:
    def __init__(self, source: Source, names: dict[Term, str]) -> None:
        self._source, self._names = source, names

    def write(self, step: Construction | Mutation) -> None:
        if isinstance(step, Mutation):
            test = "" if step.unless is None else "if {} is not {}: ".format(*map(self.spell, step.unless))
            self._source.write(test + self._statement(step.call))
        elif step not in self._names:
            self._names[step] = self._source.assign(self.spell(step))

    def _statement(self, call: CallTerm) -> str:
        match call.arguments:
            case (owner, key, value) if call.function is operator.setitem:
                return f"{self.spell(owner)}[{self.spell(key)}] = {self.spell(value)}"
            case (owner, ConstantTerm(str(name)), value) if call.function is setattr and name.isidentifier():
                return f"{self.spell(owner)}.{name} = {self.spell(value)}"
        return self.spell(call)

    def spell(self, term: Term) -> str:
        if (name := self._names.get(term)) is not None:
            return name
        match term:
            case ConstantTerm(value):
                return self._source.constant(value)
            case UnpackedTerm(sequence):
                return f"*{self.spell(sequence)}"
            case DisplayTerm(cls, items):
                return f"[{', '.join(map(self.spell, items))}]" if cls is list else tuple_of(map(self.spell, items))
            case ChoiceTerm(tag, alternatives, is_nested):
                return ("{}.get({})" if is_nested else "{}[{}]").format(self._dict(alternatives), self.spell(tag))
        assert isinstance(term, CallTerm)
        arguments = [*map(self.spell, term.arguments)]
        if term.keywords:
            arguments.append(f"**{self._dict(term.keywords)}")
        elif syntax := _SYNTAX.get((id(term.function), len(arguments))):
            return syntax.format(*arguments)
        return f"{self._source.constant(term.function)}({', '.join(arguments)})"

    def _dict(self, entries: Mapping[int, Term] | Mapping[str, Term]) -> str:
        pairs = (f"{self._source.constant(key)}: {self.spell(value)}" for key, value in entries.items())
        return f"{{{', '.join(pairs)}}}"
