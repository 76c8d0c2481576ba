"""Renders guards and trackers as Python source. Lines are only ever appended: nothing reads or edits them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from guards import predicates
from guards.expression import StringifyExpression, Weak, tuple_of
from guards.guard import Guard
from guards.interruptions import pass_on_interruption
from guards.trackers import ConstTracker, FunctionTracker


class Source:
    """The body of a generated function. Each tracker is evaluated once, where it is first needed.

    `on_failure` is the statement that runs where a guard fails. `names` are globals for the function.
    """

    def __init__(self, on_failure: str = "return None", /, **names: object) -> None:
        self.lines: list[str] = []
        self.on_failure = on_failure
        self._namespace = names
        self._indent = "    "
        self._loaded: dict[StringifyExpression | Weak, str] = {FunctionTracker(): "function"}
        self._constants: dict[int, str] = {}

    def write(self, *lines: str) -> None:
        self.lines += [self._indent + line for line in lines]

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        """What is written inside is the body of a compound statement."""
        self.write(header)
        outer, start, self._indent = self._indent, len(self.lines), self._indent + "    "
        yield
        if len(self.lines) == start:
            self.write("pass")
        self._indent = outer

    @contextlib.contextmanager
    def guarding(self) -> Iterator[None]:
        """Inside, a tracker whose path no longer exists fails as a guard does."""
        with self.block("try:"):
            yield
        with self.block("except Exception as failure:"):
            self.write(f"{self.constant(pass_on_interruption)}(failure)", self.on_failure)

    def assign(self, text: str) -> str:
        """Evaluates the expression here, and gives the name of its value."""
        name = f"t{len(self.lines)}"
        self.lines.append(f"{self._indent}{name} = {text}")
        return name

    def constant(self, value: object) -> str:
        if value is None or type(value) is bool or (type(value) is int and value.bit_length() < 64):
            return repr(value) if not value or value > 0 else f"({value!r})"
        if type(value) is tuple and any(type(item) in (Weak, tuple) for item in value):
            return tuple_of(map(self.constant, value))
        if type(value) is Weak:
            return self._dereference(value)
        if id(value) not in self._constants:
            name = self._constants[id(value)] = f"c{len(self._constants)}"
            self._namespace[name] = value
        return self._constants[id(value)]

    def _dereference(self, weak: Weak) -> str:
        if weak.is_strong:
            return self.constant(weak.get())
        if weak not in self._loaded:
            name = self._loaded[weak] = self.assign(f"{self.constant(weak.get)}()")
            self.write(f"if {name} is None: {self.on_failure}")
        return self._loaded[weak]

    @property
    def weak_references(self) -> list[Weak]:
        """The objects without which the guards can never pass again."""
        return [key for key in self._loaded if isinstance(key, Weak)]

    def _render(self, expression: StringifyExpression) -> str:
        inputs = [self.load(source) for source in expression.inputs]
        free = {name: self.constant(value) for name, value in expression.free.items()}
        return expression.template.format(*inputs, **free)

    def load(self, tracker: StringifyExpression) -> str:
        """The name of the tracker's value."""
        if (name := self._loaded.get(tracker)) is None:
            text = self._render(tracker)
            name = self._loaded[tracker] = text if isinstance(tracker, ConstTracker) else self.assign(text)
        return name

    def check(self, guards: Iterable[Guard]) -> None:
        for guard in guards:
            if guard.predicate is predicates.EXISTS:
                self.load(guard.inputs[0])
            else:
                self.write(f"if not ({self._render(guard)}): {self.on_failure}")

    def text(self, name: str, parameters: str) -> str:
        return "\n".join([f"def {name}({parameters}):", *self.lines])

    def define(self, name: str, parameters: str) -> Callable[..., Any]:
        scope: dict[str, Callable[..., Any]] = {}  # In its own globals, the function would be a reference cycle.
        exec(compile(self.text(name, parameters), f"<sot {name}>", "exec"), self._namespace, scope)
        return scope[name]


def compile_guards(guards: Sequence[Guard]) -> Callable[[object, Sequence[object]], Guard | None]:
    """A function of `(function, state)` that gives the first guard to fail, or None."""
    source = Source("return guards[position]", guards=guards)
    with source.guarding():
        for position, guard in enumerate(guards):
            source.write(f"position = {position}")
            source.check([guard])
    return source.define("guards_", "function, state")


def failed_guard(guards: Sequence[Guard], function: object, state: Sequence[object]) -> Guard | None:
    return compile_guards(guards)(function, state)


def read_values(
    trackers: Iterable[StringifyExpression], function: object, state: Sequence[object]
) -> list[object] | None:
    """What the trackers give in that frame, or None if one of their paths no longer exists."""
    source = Source()
    with source.guarding():
        source.write(f"return [{', '.join(map(source.load, trackers))}]")
    values: list[object] | None = source.define("read", "function, state")(function, state)
    return values
