"""Keeps the identity of NaNs in code that can notice it. Keys, `in` and `count` find a NaN by its identity alone.

A number in a register has no identity. So once a site is known to look a float up, a NaN that it reads from a
container is left to CPython, and one that is a constant or an input is never merged with another number.
"""

from __future__ import annotations

import operator

import numpy as np

from sot.variables.base import Variable
from sot.variables.exceptions import Restart
from sot.variables.kinds.values import ConstantVariable, SymbolicScalarVariable, scalar_operand
from sot.variables.state.trace import Trace


class NanVariable(SymbolicScalarVariable):
    """An input that is guarded to be a NaN."""


def can_be_nan(cls: type) -> bool:
    return issubclass(cls, float | complex | np.inexact)


def is_nan(variable: Variable) -> bool:
    """Whether it is known to be one, and which."""
    if isinstance(variable, ConstantVariable):
        return can_be_nan(variable.cls) and bool(variable.value != variable.value)
    return isinstance(variable, NanVariable)


def are_kept(trace: Trace) -> bool:
    return trace.inputs.profile.keeps_nans


def keep(trace: Trace) -> None:
    """For code that looks a float up. A derivative's call has no way out to CPython."""
    profile = trace.inputs.profile
    if not profile.keeps_nans and not profile.is_derivative:
        profile.keeps_nans = True
        raise Restart


def exclude(trace: Trace, number: Variable) -> None:
    """Leaves the instruction to CPython if the number is a NaN."""
    if can_be_nan(number.cls):
        trace.builder.require(scalar_operand(trace.apply(bool, trace.apply(operator.eq, number, number))))


def unboxed(trace: Trace, number: Variable) -> Variable:
    """For a number that is parted from its object."""
    if are_kept(trace):
        exclude(trace, number)
    return number
