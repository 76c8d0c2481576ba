"""Arithmetic on a value that is an int on some paths and a float on others, as many fields of objects are.

Tracing the operator for each pair of alternatives would give four copies of it, where two serve.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from sot import primitives as p
from sot.ir.graph import Node, Region, Value
from sot.ir.sizes import Size, at_least, equal
from sot.ir.types import FLOAT
from sot.variables.base import UnionVariable, Variable
from sot.variables.kinds.values import from_operand, scalar_operand, size_of
from sot.variables.semantics import arithmetic
from sot.variables.state.trace import Trace

_EXACT = 1 << 53
_CONVERTING = (operator.add, operator.sub, operator.mul)
_EXACTLY = (operator.truediv, operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
"""These treat an int as a float only where that loses nothing."""


class _Mixed(NamedTuple):
    """`floatness` is positive where it is a float, and otherwise 0."""

    floatness: Size
    whole: Variable | None
    real: Variable | None


def _mixed(trace: Trace, variable: Variable) -> _Mixed | None:
    variable = trace.narrow(variable)
    if not isinstance(variable, UnionVariable):
        variable = trace.resolve(variable)
        if scalar_operand(variable) is None or variable.cls not in (int, float):
            return None
        return _Mixed(0, variable, None) if variable.cls is int else _Mixed(1, None, variable)
    codes = {each.cls: code for code, each in variable.alternatives.items() if scalar_operand(each) is not None}
    if len(variable.alternatives) != 2 or codes.keys() != {int, float}:
        return None
    floatness = (variable.tag - codes[int]) * (1 if codes[float] > codes[int] else -1)
    return _Mixed(floatness, variable.alternatives[codes[int]], variable.alternatives[codes[float]])


def _as_float(trace: Trace, number: _Mixed, *, is_exact: bool) -> Variable:
    if number.whole is None:
        assert number.real is not None
        return number.real
    is_whole = trace.builder.settle(equal(number.floatness, 0))
    if is_whole is False and number.real is not None:
        return number.real
    whole = size_of(number.whole)
    if is_exact:
        for condition in (at_least(_EXACT, whole), at_least(whole, -_EXACT)):
            trace.builder.require(condition)
    converted = arithmetic.apply(trace, float, [number.whole])
    if is_whole is True or number.real is None:
        return converted
    arms = Region(results=(scalar_operand(converted),)), Region(results=(scalar_operand(number.real),))
    trace.builder.append(Node(p.If(), (is_whole,), (result := Value(FLOAT),), arms, trace.interpreter.location()))
    return from_operand(result)


def as_float(trace: Trace, variable: Variable) -> Variable | None:
    """As `float` converts it, if it is such a value."""
    number = _mixed(trace, variable) if _applies(trace, variable) else None
    return number and _as_float(trace, number, is_exact=False)


def _applies(trace: Trace, *given: Variable) -> bool:
    """Without objects such a value is a running total that began as 0, which `passes.unions` does better for."""
    return trace.objects.is_used and any(isinstance(trace.narrow(each), UnionVariable) for each in given)


def apply(trace: Trace, function: Callable[..., object], *given: Variable) -> Variable | None:
    if function not in (*_CONVERTING, *_EXACTLY) or not _applies(trace, *given):
        return None
    numbers = [number for each in given if (number := _mixed(trace, each))]
    if len(numbers) < len(given) or any(_is_huge(number) for number in numbers):
        return None

    def on_floats() -> Variable:
        return arithmetic.apply(
            trace, function, [_as_float(trace, each, is_exact=function in _EXACTLY) for each in numbers]
        )

    wholes = [number.whole for number in numbers if number.whole is not None]
    if function in _EXACTLY or len(wholes) < len(numbers):
        return on_floats()
    are_whole = equal(sum(number.floatness for number in numbers), 0)
    return trace.interpreter.branch(are_whole, lambda: arithmetic.apply(trace, function, wholes), on_floats)


def _is_huge(number: _Mixed) -> bool:
    return number.whole is not None and isinstance(whole := size_of(number.whole), int) and abs(whole) > _EXACT
