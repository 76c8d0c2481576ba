"""Turns guards into one function with shared subexpressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guards.expression import StringifyExpression, Weak
from guards.guard import LOADABLE, Guard
from guards.interruptions import pass_on_interruption
from guards.trackers import ConstTracker, FunctionTracker


class Source:
    """The body of a generated function. Each tracker is evaluated once, where it is first needed."""

    def __init__(self, prefix: str = "t") -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self.on_failure = "return None"
        self._prefix = prefix
        self._loaded: dict[StringifyExpression | Weak, str] = {FunctionTracker(): "function"}
        self._constants: dict[int, str] = {}

    def assign(self, text: str) -> str:
        name = f"{self._prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def constant(self, value: Any) -> str:
        if value is None or type(value) is bool or (type(value) is int and value.bit_length() < 64):
            return repr(value) if not value or value > 0 else f"({value!r})"
        if type(value) is tuple and any(type(item) in (Weak, tuple) for item in value):
            return f"({''.join(self.constant(item) + ', ' for item in value)})"
        if type(value) is Weak:
            return self._dereference(value)
        if id(value) not in self._constants:
            name = self._constants[id(value)] = f"{self._prefix}c{len(self._constants)}"
            self.namespace[name] = value
        return self._constants[id(value)]

    def _dereference(self, weak: Weak) -> str:
        if weak.is_strong:
            return self.constant(weak.get())
        if weak not in self._loaded:
            name = self._loaded[weak] = self.assign(f"{self.constant(weak.get)}()")
            self.lines.append(f"if {name} is None: {self.on_failure}")
        return self._loaded[weak]

    @property
    def anchors(self) -> list[Weak]:
        """The objects without which the guards can never pass again."""
        return [key for key in self._loaded if isinstance(key, Weak)]

    def render(self, expression: StringifyExpression) -> str:
        inputs = [self.load(source) for source in expression.inputs]
        free = {name: self.constant(value) for name, value in expression.free.items()}
        return expression.template.format(*inputs, **free)

    def load(self, tracker: StringifyExpression) -> str:
        if tracker not in self._loaded:
            text = self.render(tracker)
            self._loaded[tracker] = text if isinstance(tracker, ConstTracker) else self.assign(text)
        return self._loaded[tracker]

    def check(self, guards: Iterable[Guard]) -> None:
        for guard in guards:
            if guard.template == LOADABLE:
                self.load(guard.inputs[0])
                continue
            self.lines.append(f"if not ({self.render(guard)}): {self.on_failure}")

    def shielded(self) -> list[str]:
        """The lines so far, where a path that no longer exists fails as a guard does."""
        handling = f"    {self.constant(pass_on_interruption)}(failure); {self.on_failure}"
        return ["try:", *indented(self.lines or ["pass"]), "except Exception as failure:", handling]

    def define(self, name: str, parameters: str, lines: Sequence[str]) -> Callable[..., Any]:
        text = "\n".join([f"def {name}({parameters}):", *indented(lines)])
        exec(compile(text, f"<sot {name}>", "exec"), self.namespace)
        function: Callable[..., Any] = self.namespace.pop(name)  # Left there, it would be a reference cycle.
        return function


def indented(lines: Iterable[str]) -> list[str]:
    return ["    " + line for line in lines]


def compile_guards(guards: Sequence[Guard]) -> Callable[[Any, list[Any]], Guard | None]:
    """A function of `(function, state)` that gives the first guard to fail, or None."""
    source = Source()
    source.on_failure = "return guards[position]"
    source.namespace["guards"] = guards
    for position, guard in enumerate(guards):
        source.lines.append(f"position = {position}")
        source.check([guard])
    return source.define("guards_", "function, state", source.shielded())


def failed_guard(guards: Sequence[Guard], function: Any, state: list[Any]) -> Guard | None:
    return compile_guards(guards)(function, state)
