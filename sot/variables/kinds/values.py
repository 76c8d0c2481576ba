"""Constants, and values that the graph computes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from guards import Tracker
from sot.ir.graph import Operand, Value, as_operand, type_of
from sot.ir.sizes import INT_MAX, INT_MIN, Condition, Expr, Size
from sot.ir.types import ArrayType, ScalarType, scalar_type_of
from sot.variables.base import Arguments, Composite, GraphVariable, Variable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term


class ConstantVariable(Variable):
    """An immutable value that is the same on every call. Tuples have their own class."""

    def __init__(self, value: Any, tracker: Tracker | None = None) -> None:
        self.value, self.cls, self.tracker = value, type(value), tracker

    def rebuild(self, out: Rebuilder) -> Term:
        return out.constant(self.value)


NONE = ConstantVariable(None)
TRUE = ConstantVariable(True)
FALSE = ConstantVariable(False)
ZERO, ONE = ConstantVariable(0), ConstantVariable(1)
NOT_IMPLEMENTED = ConstantVariable(NotImplemented)


class SymbolicScalarVariable(GraphVariable):
    """A Python number or a NumPy scalar."""


class ArrayVariable(GraphVariable):
    """An `np.ndarray`, or an `np.memmap`."""

    operand: Value

    @property
    def type(self) -> ArrayType:
        assert isinstance(self.operand.type, ArrayType)
        return self.operand.type


class MappedViewVariable(ArrayVariable):
    """A view of an `np.memmap`. The real one is made again from its base, so that it keeps its class."""

    def __init__(self, operand: Value, remake: Callable[..., Any], arguments: Arguments) -> None:
        super().__init__(operand, np.memmap)
        self.remake, self.arguments = remake, arguments

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(self.remake, *out.items(self.arguments))


class RuntimeObjectVariable(GraphVariable):
    """An object that exists only when the graph runs, such as a formatted string. Its class is known.

    `fold` gives its value now, at the price of guards on whatever it is made from.
    """

    operand: Value

    def __init__(self, operand: Value, cls: type, fold: Callable[[], Any] | None = None, example: Any = None) -> None:
        super().__init__(operand, cls)
        self.fold, self.example = fold, example
        self.has_known_class = cls is not Unknown


class Unknown:
    """The class of a run-time object of which nothing is known."""


def from_operand(operand: Operand) -> Variable:
    if isinstance(operand, Value):
        operand = as_operand(operand)
    if not isinstance(operand, Value | Expr | Condition):
        return ConstantVariable(operand)
    type = type_of(operand)
    if isinstance(type, ScalarType):
        return SymbolicScalarVariable(operand, type.cls)
    assert isinstance(operand, Value)
    if isinstance(type, ArrayType):
        return ArrayVariable(operand, np.ndarray)
    return RuntimeObjectVariable(operand, Unknown)


def scalar_operand(variable: Variable) -> Any:
    """The operand for a number that the graph can hold, or None."""
    if isinstance(variable, SymbolicScalarVariable):
        return variable.operand
    if isinstance(variable, ConstantVariable) and scalar_type_of(variable.value):
        is_huge = variable.cls is int and not INT_MIN <= variable.value <= INT_MAX
        return None if is_huge else variable.value
    return None


def size_of(variable: Variable) -> Size:
    """For a variable that the tracer itself made from a size."""
    size = variable.value if isinstance(variable, ConstantVariable) else scalar_operand(variable)
    assert isinstance(size, int | Expr)
    return size


def is_none(variable: Variable) -> bool:
    return isinstance(variable, ConstantVariable) and variable.value is None


class IdentityVariable(Composite):
    """`id` of the child."""

    cls = int

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(id, *out.items(self.children))


class CharacterVariable(Composite):
    """A string of one character. The child is its code point."""

    cls = str

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(chr, *out.items(self.children))
