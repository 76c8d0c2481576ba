"""A program: its placeholders, and the steps that compute from them."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sot.ir.errors import Unsupported
from sot.ir.operands import is_array
from sot.ir.types import is_numeric
from sot.ops.arguments import leaves, map_leaves
from sot.specs import InputSpec
from sot.static.callables import infer_traced
from sot.static.inference import infer, is_symbolic, new_array
from sot.static.steps import Form, Statement
from sot.static.variable import Variable, variable_class


class Program:
    """It only grows, so what has been compiled from it stays right."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.placeholders: dict[str, InputSpec] = {}
        self.steps: list[Statement] = []
        self.plans: dict[Any, Any] = {}  # What executors have compiled.
        self._serials: dict[str, Iterator[int]] = {}

    def list_vars(self) -> list[Variable]:
        return list(self.variables.values())

    def _claim(self, name: object) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a variable's name must be a str, not {name!r}")
        if not name:
            raise ValueError("a variable's name cannot be empty")
        if name in self.variables:
            raise ValueError(f"this program already has a variable named {name!r}")

    def add_placeholder(self, name: str, shape: Sequence[object], dtype: object) -> Variable:
        self._claim(name)
        spec = InputSpec(shape, dtype, name)
        if not is_numeric(spec.dtype):
            raise TypeError(f"a program cannot compute with the dtype {spec.dtype}")
        self.placeholders[name] = spec
        made = self.variables[name] = Variable(self, name, new_array(spec.shape, spec.dtype), None)
        return made

    def rename(self, variable: Variable, name: str) -> None:
        if variable.step is None:
            raise AttributeError(f"the placeholder {variable.name!r} is fed by its name, which cannot change")
        if name != variable.name:
            self._claim(name)
            self.variables[name] = self.variables.pop(variable.name)
            variable._name = name
            self.plans.clear()

    def record(self, step: Statement) -> Any:
        return self._add(step, infer(step, *self._operands(step)))

    def record_whole(self, step: Statement, direct: Callable[..., Any]) -> Any:
        try:
            results = infer_traced(step, *self._operands(step))
        except Unsupported:
            results = _UNTRACED
        return direct(*step.args, **step.kwargs) if results is _UNTRACED else self._add(step, results)

    def _operands(self, step: Statement) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def operand(x: Any) -> Any:
            if isinstance(x, Variable) and x.program is not self:
                raise ValueError(f"`{step.label}` mixes two programs: {x.name!r} belongs to another one")
            return x.operand if isinstance(x, Variable) else x

        step.args, step.kwargs = map_leaves((step.args, step.kwargs), lambda x: x)  # The caller's lists may change.
        operands: tuple[tuple[Any, ...], dict[str, Any]] = map_leaves((step.args, step.kwargs), operand)
        return operands

    def _add(self, step: Statement, results: object) -> Any:
        def variable(operand: Any) -> Any:
            if not is_symbolic(operand):
                return operand
            stem = "".join(c if c.isalnum() else "_" for c in step.label).strip("_").lower()
            names = (f"{stem}_{n}" for n in self._serials.setdefault(stem, itertools.count()))
            name = next(name for name in names if name not in self.variables)
            made = self.variables[name] = variable_class(step, operand)(self, name, operand, step)
            return made

        step.results = map_leaves(results, variable)
        if variables_in(step.results):
            self.steps.append(step)
        return map_leaves(step.results, lambda x: x)

    def needed_for(self, wanted: Iterable[Variable]) -> tuple[list[Variable], list[Statement]]:
        """The placeholders and the steps that some variables depend on, in the program's order."""
        seen, pending = set[int](), list(wanted)
        while pending:
            variable = pending.pop()
            if variable.step is not None and id(variable.step) not in seen:
                pending += variables_in((variable.step.args, variable.step.kwargs))
            seen.add(id(variable.step or variable))
        placeholders = (self.variables[name] for name in self.placeholders)
        return [each for each in placeholders if id(each) in seen], [step for step in self.steps if id(step) in seen]

    def __str__(self) -> str:
        _, steps = self.needed_for(each for each in self.variables.values() if type(each) is Variable)
        lines = [f"program({', '.join(_declared(self.variables[name]) for name in self.placeholders)}):"]
        for step in steps:
            arguments = [*map(_shown, step.args), *(f"{key}={_shown(x)}" for key, x in step.kwargs.items())]
            results = ", ".join(_declared(x) if isinstance(x, Variable) else "_" for x in leaves(step.results))
            lines.append(f"    {results} = {step.label}({', '.join(arguments)})")
        return "\n".join(lines)

    __repr__ = __str__


_UNTRACED = object()


def variables_in(nest: object) -> list[Variable]:
    return [x for x in leaves(nest) if isinstance(x, Variable)]


def _declared(variable: Variable) -> str:
    return f"{_shown(variable)}: {variable.type_text}"


def _shown(x: object) -> str:
    if isinstance(x, Variable):
        return x.name if x.name.isidentifier() else repr(x.name)
    if isinstance(x, np.ndarray):
        return f"<{x.dtype}[{', '.join(map(str, x.shape))}]>"
    if isinstance(x, slice):
        return ":".join("" if part is None else _shown(part) for part in (x.start, x.stop, x.step)).removesuffix(":")
    if isinstance(x, tuple | list):
        items = ", ".join([*map(_shown, x[:8]), *["..."] * (len(x) > 8)])
        return f"[{items}]" if isinstance(x, list) else f"({items}{',' * (len(x) == 1)})"
    return "..." if x is ... else x.__name__ if isinstance(x, type) else repr(x)


_main = Program()
_guarded: contextvars.ContextVar[Program] = contextvars.ContextVar("sot_program")


def default_main_program() -> Program:
    """The program that `data` adds to."""
    return _guarded.get(_main)


@contextlib.contextmanager
def program_guard(main_program: Program) -> Iterator[Program]:
    """Make a program the default one inside the block, for this thread."""
    if not isinstance(main_program, Program):
        raise TypeError(f"program_guard needs a Program, not a {type(main_program).__name__}")
    token = _guarded.set(main_program)
    try:
        yield main_program
    finally:
        _guarded.reset(token)


def data(name: str, shape: Sequence[object], dtype: object = None, lod_level: int = 0) -> Variable:
    """A placeholder for an array that is fed at run time. `None` or -1 is any size, and the dtype is float32."""
    if type(lod_level) is not int or lod_level != 0:
        raise ValueError(f"lod_level must be 0, since every array is dense, not {lod_level!r}")
    return default_main_program().add_placeholder(name, shape, dtype)


def constant(array: Any) -> Variable:
    """An array as a variable of the default program, so that variables can index it. It is held, not copied."""
    made: Variable = default_main_program().record(Statement(Form.CALL, np.asarray, (np.asanyarray(array),)))
    return made


def setitem(x: Any, index: object, value: object) -> Any:
    """A copy of `x` in which `x[index] = value`. `x` is left as it was."""
    variables = variables_in((x, index, value))
    if not (is_array(x.operand) if isinstance(x, Variable) else isinstance(x, np.ndarray)):
        raise TypeError(f"setitem needs an array or a variable that is one, not a {type(x).__name__}")
    if variables:
        return variables[0].program.record(Statement(Form.UPDATE, operator.setitem, (x, index, value)))
    changed = copy.copy(x)
    changed[index] = value
    return changed
