"""Turning values into strings, where that involves more than folding."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from sot.ir.errors import WouldRaise
from sot.variables import attributes, folding
from sot.variables.base import Result, Variable
from sot.variables.dispatcher import DISPATCHER, handles
from sot.variables.immutables import is_builtin_class
from sot.variables.instances import ExceptionVariable
from sot.variables.sequences import TupleVariable
from sot.variables.values import ConstantVariable

if TYPE_CHECKING:
    from sot.variables.trace import Trace

EMPTY = ConstantVariable("")


def _by_method(trace: Trace, variable: Variable, name: str, *args: Variable) -> Variable | None:
    variable = trace.resolve(variable)
    if is_builtin_class(trace.class_of(variable)) and not isinstance(variable, ExceptionVariable):
        return None
    result = trace.force(trace.call_special(variable, name, args))
    if trace.class_of(result) is not str:
        raise WouldRaise
    return result


@handles(str)
def to_text(trace: Trace, variable: Variable, /) -> Variable | None:
    return variable if trace.class_of(variable) is str else _by_method(trace, variable, "__str__")


@handles(repr)
def to_source(trace: Trace, variable: Variable, /) -> Variable | None:
    return _by_method(trace, variable, "__repr__")


@handles(format)
def formatted(trace: Trace, variable: Variable, specification: Variable = EMPTY, /) -> Variable | None:
    if specification is EMPTY and trace.class_of(variable) is str:
        return variable
    return _by_method(trace, variable, "__format__", specification)


@handles(object.__format__)
def format_object(trace: Trace, variable: Variable, specification: Variable, /) -> Result:
    if trace.constant(specification, "the format") != "":
        raise WouldRaise
    return trace.delegate(str, variable)


@handles(object.__str__)
def object_text(trace: Trace, variable: Variable, /) -> Result:
    return trace.delegate(repr, variable)


def _register_exception(cls: type, show: Any) -> None:
    @DISPATCHER.methods(ExceptionVariable, cls)("__str__")
    def exception_text(trace: Trace, exception: Variable, /) -> Result:
        args = trace.unpack(trace.force(attributes.get(trace, exception, "args")))
        if len(args) == 1:
            return trace.delegate(show, args[0])
        return trace.delegate(str, TupleVariable(args)) if args else EMPTY


_register_exception(BaseException, str)
_register_exception(KeyError, repr)


@handles(str.join)
def join(trace: Trace, separator: Variable, parts: Variable, /) -> Variable | None:
    return folding.attempt(trace, str.join, [separator, TupleVariable(trace.unpack(parts))], {})


@handles(hash)
def hash_of(trace: Trace, variable: Variable, /) -> Variable | None:
    if is_builtin_class(trace.class_of(variable)):
        return None
    result = trace.force(trace.call_special(variable, "__hash__", []))
    value = trace.constant(trace.apply(operator.index, result), "the hash")
    return ConstantVariable(value if abs(value) < 2**63 - 1 and value != -1 else hash(value))
