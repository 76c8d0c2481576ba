"""Turns the steps that a fetch needs into a Python function, for the tracer to compile like any other."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from guards import Source
from sot.ir.graph import Location
from sot.ir.operands import is_array
from sot.ops.frames import call_from, relocate
from sot.static.steps import Form, Statement
from sot.static.variable import Variable


class _Writer:
    """The text holds only our own names, and those of NumPy's methods. All else is a constant of the function."""

    def __init__(self) -> None:
        self.source = Source()
        self.names: dict[int, str] = {}

    def name(self, variable: Variable) -> str:
        return self.names.setdefault(id(variable), f"v{len(self.names)}")

    def spell(self, x: object, *, copies: bool = False) -> str:
        if isinstance(x, Variable):
            return self.name(x) + ".copy('K')" * (copies and is_array(x.operand))
        if isinstance(x, tuple | list):
            items = "".join(f"{self.spell(item, copies=copies)}, " for item in x)
            if hasattr(x, "_make"):
                return f"{self.source.constant(type(x))}({items})"
            return f"[{items}]" if isinstance(x, list) else f"({items})"
        if isinstance(x, dict):
            return f"{{{', '.join(f'{self.spell(k)}: {self.spell(v, copies=copies)}' for k, v in x.items())}}}"
        if isinstance(x, slice):
            return f"slice{self.spell((x.start, x.stop, x.step))}"
        return f"({x!r})" if type(x) is float and math.isfinite(x) else self.source.constant(x)

    def unpacking(self, results: Any, text: str) -> list[str]:
        items = results.items() if isinstance(results, dict) else enumerate(results) if _is_nest(results) else None
        if items is None:
            return [f"{self.name(results)} = {text}"] if isinstance(results, Variable) else []
        return [line for key, item in items for line in self.unpacking(item, f"{text}[{self.spell(key)}]")]

    def callee(self, target: Any) -> str:
        """A ufunc's method is a new object each time that it is looked up, so it is named through the ufunc."""
        is_method = type(getattr(target, "__self__", None)) is np.ufunc
        return f"{self.spell(target.__self__)}.{target.__name__}" if is_method else self.spell(target)

    def statement(self, step: Statement, home: str) -> str:
        arguments = [self.spell(x, copies=step.copies) for x in step.args]
        arguments += [f"**{self.spell(step.kwargs, copies=step.copies)}"] if step.kwargs else []
        if step.form is Form.ATTRIBUTE:
            return "; ".join([f"r = {arguments[0]}.{step.target}", *self.unpacking(step.results, "r")])
        function = f"{arguments.pop(0)}.{step.target}" if step.form is Form.METHOD else self.callee(step.target)
        if step.location.filename != home:
            function, arguments = self.spell(call_from(step.location)), [function, *arguments]
        if step.form is Form.UPDATE:
            at = len(arguments) - len(step.args)
            original, arguments[at] = arguments[at], self.name(step.results)
            return f"{arguments[at]} = {original}.copy('K'); {function}({', '.join(arguments)})"
        call = f"{function}({', '.join(arguments)})"
        if isinstance(step.results, Variable):
            return f"{self.name(step.results)} = {call}"
        return "; ".join([f"r = {call}", *self.unpacking(step.results, "r")])


def _is_nest(x: object) -> bool:
    return isinstance(x, tuple | list)


def as_function(
    placeholders: Sequence[Variable], steps: Sequence[Statement], fetched: Sequence[Variable]
) -> FunctionType:
    """It takes the placeholders' arrays and gives a list of arrays. Each step keeps the user's file and line."""
    writer = _Writer()
    parameters = ", ".join(map(writer.name, placeholders))
    files = Counter(step.location.filename for step in steps)
    home = max(
        (step.location for step in steps), key=lambda at: files[at.filename], default=Location("<program>", 1, "")
    )
    writer.source.write(*(writer.statement(step, home.filename) for step in steps))
    results = [
        writer.name(x) if is_array(x.operand) else f"{writer.spell(np.asarray)}({writer.name(x)})" for x in fetched
    ]
    writer.source.write(f"return [{', '.join(results)}]")
    function: Any = writer.source.define("program", parameters)
    at_home = {n: step.location.line for n, step in enumerate(steps, 2) if step.location.filename == home.filename}
    where = replace(home, function="program")
    function.__code__ = relocate(function.__code__, where, lambda line: at_home.get(line, home.line))
    made: FunctionType = function
    return made
