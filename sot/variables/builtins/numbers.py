"""The functions of `math`, and methods of numbers."""

from __future__ import annotations

import math
import operator
from typing import Any

from sot.ops import numbers
from sot.variables.base import Variable
from sot.variables.kinds import real
from sot.variables.kinds.instances import underlying
from sot.variables.kinds.values import ConstantVariable, SymbolicScalarVariable, from_operand
from sot.variables.semantics import arithmetic, bridge, mixed_numbers
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace


@handles(complex.conjugate, receiver=SymbolicScalarVariable)
def conjugate(trace: Trace, number: Variable) -> Variable:
    return arithmetic.apply(trace, numbers.conjugate, [number])


@handles(int.bit_length, receiver=SymbolicScalarVariable)
def bit_length(trace: Trace, number: SymbolicScalarVariable) -> Variable | None:
    return from_operand(real.count(trace, int.bit_length, number.operand, most=64)) if number.cls is int else None


def python_number(trace: Trace, variable: Variable, *, to_float: bool) -> Variable | None:
    """The Python number that a built-in function would take the argument for."""
    variable = underlying(trace, (to_float and mixed_numbers.as_float(trace, variable)) or variable)
    if arithmetic.is_number(variable):
        return variable
    if not bridge.is_numpy(variable) or not isinstance(variable, ConstantVariable | SymbolicScalarVariable):
        return None
    kind = variable.cls(0).dtype.kind
    if kind == "c" or (not to_float and kind not in "iu"):
        return None
    return trace.force(bridge.call(trace, float if to_float else operator.index, [variable], {}))


def _register_maths(function: Any) -> None:
    takes_ints = function.__name__ in ("gcd", "lcm", "isqrt", "factorial", "comb", "perm")
    rounds = function.__name__ in ("floor", "ceil", "trunc")

    @handles(function)
    def maths(trace: Trace, *args: Variable) -> Variable | None:
        if (
            rounds
            and not all(issubclass(trace.class_of(arg), int | float) for arg in args)
            and (function is math.trunc or any(issubclass(trace.class_of(arg), bridge.INTEGERS) for arg in args))
        ):
            return None
        given = [python_number(trace, arg, to_float=not takes_ints) for arg in args]
        converted = [number for number in given if number is not None]
        return arithmetic.apply(trace, function, converted) if converted and len(converted) == len(args) else None


for _name, _function in vars(math).items():
    if callable(_function) and _name[0] != "_" and _name not in ("fsum", "prod", "dist", "sumprod", "ldexp"):
        _register_maths(_function)
