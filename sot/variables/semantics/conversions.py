"""The conversions that Python makes by itself: to a truth value, and to an index."""

from __future__ import annotations

import operator

from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Size, Truth, at_least, equal, less, negation
from sot.variables.base import Variable
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.instances import underlying
from sot.variables.kinds.sequences import RangeVariable, length_of
from sot.variables.kinds.values import (
    ConstantVariable,
    SymbolicScalarVariable,
    scalar_operand,
    size_of,
)
from sot.variables.semantics import arithmetic, bridge
from sot.variables.semantics.descriptors import call_special, special_method
from sot.variables.semantics.mro import lookup
from sot.variables.state.trace import Trace


def truth(trace: Trace, variable: Variable) -> Truth | Value:
    variable = trace.resolve(variable)
    if isinstance(variable, ConstantVariable):
        return bool(variable.value)
    if bridge.is_numpy(variable):
        return truth(trace, trace.force(bridge.call(trace, operator.truth, [variable], {})))
    if isinstance(variable, SymbolicScalarVariable):
        return arithmetic.number_truth(trace, variable)
    if isinstance(variable, RangeVariable):
        return negation(equal(size_of(variable.children[3]), 0))
    if method := special_method(trace, variable, "__bool__"):
        answer = trace.resolve(trace.call(method, []))
        if answer.cls is not bool:
            raise WouldRaise
        return truth(trace, answer)
    if lookup(trace, variable.cls, "__len__"):
        return trace.builder.settle(negation(equal(length_of(trace, variable), 0)))
    return True


def to_index(trace: Trace, variable: Variable, /) -> Variable:
    variable = underlying(trace, variable)
    if bridge.is_numpy(variable):
        return trace.force(bridge.call(trace, operator.index, [variable], {}))
    if arithmetic.is_number(variable) and variable.cls in (int, bool):
        return variable if variable.cls is int else arithmetic.apply(trace, int, [variable])
    return converted(trace, variable, "__index__", int)


def index_of(trace: Trace, variable: Variable) -> Size:
    number = to_index(trace, variable)
    if scalar_operand(number) is None:
        raise WouldRaise
    return size_of(number)


def converted(trace: Trace, variable: Variable, name: str, cls: type) -> Variable:
    result = trace.resolve(trace.force(call_special(trace, variable, name, [])))
    if result.cls is not cls:
        raise WouldRaise
    return result


def checked_index(trace: Trace, key: Variable, length: Size, message: str | None = None) -> Size:
    """In range and not negative."""
    b, index = trace.builder, index_of(trace, key)
    if isinstance(index, int) and isinstance(length, int) and not -length <= index < length:
        raise python_error(trace, IndexError, [ConstantVariable(message)] if message else None)
    if b.prefers(at_least(index, 0)):
        b.require(less(index, length))
        return index
    b.require(at_least(index, -length))
    b.require(less(index, length))
    return index + length if b.knows(less(index, 0)) else index % length
