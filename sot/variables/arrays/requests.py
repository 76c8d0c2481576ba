"""The table in which each kind of array says what it does with NumPy's functions, methods and attributes."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from sot.ir.errors import WouldRaise
from sot.ops.registry import accepts
from sot.variables.base import Arguments, Keywords, Result, Variable
from sot.variables.exceptions import GraphBreak, unsupported
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ArrayVariable, scalar_operand
from sot.variables.semantics import bridge, overrides
from sot.variables.state.trace import Trace

Rule = TypeVar("Rule", bound=Callable[..., Result | None])

JOINING = (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack)
IN_PLACE = {
    getattr(operator, f"i{name}"): getattr(operator, f"__{name}__")
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
}


def members(*names: str) -> list[Any]:
    """How a request names these methods or attributes, of scalars too."""
    return [vars(np.ndarray)[name] for name in names]


def is_among(function: object, functions: Any) -> bool:
    return any(function is each for each in functions)


class Rules:
    """A rule takes the trace, the function, and the call's arguments. It gives None if it cannot capture them."""

    def __init__(self) -> None:
        self._rules: dict[int, list[Callable[..., Result | None]]] = {}

    def __call__(self, *functions: object) -> Callable[[Rule], Rule]:
        def add(rule: Rule) -> Rule:
            for function in functions:
                self._rules.setdefault(id(function), []).append(rule)
            return rule

        return add

    def covers(self, function: object) -> bool:
        return id(function) in self._rules

    def attempt(self, trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Result | None:
        """Rules get their arguments resolved."""
        for rule in self._rules.get(id(function), ()):
            if accepts(rule, 2 + len(args), tuple(kwargs)):
                named = {name: trace.resolve(value) for name, value in kwargs.items()}
                if (result := rule(trace, function, *map(trace.resolve, args), **named)) is not None:
                    return result
        return None


def operands(trace: Trace, function: object, args: Arguments, kwargs: Keywords) -> Iterator[Variable]:
    """The arguments, resolved, and the arrays in a sequence that is to be joined."""
    yield from map(trace.resolve, (*args, *kwargs.values()))
    if args and is_among(function, JOINING):
        yield from items(trace, args[0]) or ()


def items(trace: Trace, sequence: Variable) -> list[Variable] | None:
    """Those of a tuple or a short list, resolved."""
    found = overrides.items_of(trace, trace.resolve(sequence))
    return None if found is None else [*map(trace.resolve, found)]


def index_parts(trace: Trace, key: Variable) -> list[Variable]:
    return [*map(trace.resolve, key.children)] if isinstance(key, TupleVariable) else [key]


def is_integer(variable: Variable) -> bool:
    """Whether it is one integer, and not a bool."""
    return scalar_operand(variable) is not None and np.dtype(variable.cls).kind in "iu"


def apply(trace: Trace, function: Any, /, *args: Variable, **kwargs: Variable) -> Variable:
    """Makes a request anew, to its end. If that leaves the graph, CPython redoes the user's whole instruction."""
    result: Result
    if type(function) is types.GetSetDescriptorType:
        result = bridge.attribute(trace, args[0], function.__name__)
    elif type(function) is types.MethodDescriptorType:
        result = bridge.call_method(trace, args[0], function.__name__, args[1:], kwargs)
    else:
        result = trace.delegate(function, *args, **kwargs)
    return trace.resolve(trace.force(result))


def plain_array(variable: Variable) -> ArrayVariable:
    assert isinstance(variable, ArrayVariable)
    return variable


def require_writeable(array: Variable) -> None:
    if not plain_array(array).type.writeable:
        raise WouldRaise


def refusal(function: object, what: str, remedy: str) -> GraphBreak:
    name = getattr(function, "__name__", "this function")
    return unsupported(f"this use of `{name}` on {what} is not captured", remedy)
