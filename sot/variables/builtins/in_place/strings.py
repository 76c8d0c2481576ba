"""Strings that exist only while the graph runs. These handlers come after those for strings that guards can read."""

from __future__ import annotations

import sys

from sot.ir.graph import Operand
from sot.ir.sizes import at_least, equal
from sot.ir.types import INT, PYTHON_NUMBERS
from sot.primitives import objects
from sot.variables import polyfills_containers
from sot.variables.base import Variable
from sot.variables.builtins import text
from sot.variables.builtins.in_place.ordered import slice_bounds
from sot.variables.builtins.iteration import sequence_iterator
from sot.variables.kinds import boxing, real, runtime_lists
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import SliceVariable
from sot.variables.kinds.values import (
    CharacterVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    from_operand,
)
from sot.variables.semantics.conversions import index_of
from sot.variables.semantics.dispatcher import handles
from sot.variables.state import sampling
from sot.variables.state.trace import Trace


def _is_data(trace: Trace, variable: Variable) -> bool:
    """Whether no guard could make a constant of it."""
    variable = trace.resolve(variable)
    if isinstance(variable, SliceVariable):
        return any(_is_data(trace, part) for part in variable.children)
    if isinstance(variable, SymbolicScalarVariable):
        return trace.builder.hint(variable.operand) is None
    return isinstance(variable, CharacterVariable) or (
        isinstance(variable, RuntimeObjectVariable) and variable.fold is None
    )


def _operands(trace: Trace, cls: type, *given: Variable) -> list[Operand] | None:
    """If all are of the class, and one is data."""
    if not any(_is_data(trace, each) for each in given) or any(trace.class_of(each) is not cls for each in given):
        return None
    return [boxing.boxed(trace, trace.resolve(each)) for each in given]


@text.of_text("__len__")
def length(trace: Trace, string: Variable, /) -> Variable | None:
    operands = _operands(trace, str, string)
    return None if operands is None else from_operand(real.count(trace, str.__len__, *operands))


@text.of_text("__getitem__")
def get_item(trace: Trace, string: Variable, key: Variable, /) -> Variable | None:
    if not _is_data(trace, string) and not _is_data(trace, key):
        return None
    key, operand = trace.resolve(key), boxing.boxed(trace, string)
    if isinstance(key, SliceVariable):
        return RuntimeObjectVariable(real.create(trace, objects.sliced, operand, *slice_bounds(trace, key)), str)
    code = real.count(trace, objects.code_point, operand, index_of(trace, key), most=sys.maxunicode, can_fail=True)
    return CharacterVariable([from_operand(code)])


@text.of_text("__iter__")
def iterate(trace: Trace, string: Variable, /) -> Variable:
    return sequence_iterator(trace, string, type(iter("a")))


@handles(ord, receiver=RuntimeObjectVariable)
def code_point(trace: Trace, string: RuntimeObjectVariable, /) -> Variable | None:
    if (operands := _operands(trace, str, string)) is None:
        return None
    trace.builder.require(equal(real.count(trace, str.__len__, *operands), 1))
    return from_operand(real.count(trace, objects.code_point, *operands, 0, most=sys.maxunicode, can_fail=True))


@handles(chr)
def character(trace: Trace, code: Variable, /) -> Variable | None:
    if not _is_data(trace, code):
        return None
    number = index_of(trace, code)
    trace.builder.require(at_least(number, 0))
    trace.builder.require(at_least(sys.maxunicode, number))
    return CharacterVariable([from_operand(number)])


@handles(hash)
def hash_of(trace: Trace, value: Variable, /) -> Variable | None:
    operands = _operands(trace, str, value) or _operands(trace, bytes, value)
    return None if operands is None else from_operand(real.compute(trace, hash, *operands, gives=INT))


def _register_parser(cls: type) -> None:
    @handles(cls)
    def parse(trace: Trace, string: Variable, /) -> Variable | None:
        if (operands := _operands(trace, str, string)) is None:
            return None
        number = real.create(trace, cls, *operands, can_fail=True)
        return from_operand(real.compute(trace, objects.unbox, number, gives=PYTHON_NUMBERS[cls], can_fail=cls is int))


_register_parser(int)
_register_parser(float)


def _register_method(cls: type, name: str, gives: type, most_arguments: int) -> None:
    @handles(vars(cls)[name])
    def method(trace: Trace, /, *given: Variable) -> Variable | None:
        operands = _operands(trace, cls, *given) if len(given) <= 1 + most_arguments else None
        if operands is None:
            return None
        can_fail = not name.startswith("__")
        if gives is cls:
            return RuntimeObjectVariable(real.create(trace, vars(cls)[name], *operands, can_fail=can_fail), cls)
        if gives is not list:
            return from_operand(
                real.compute(trace, vars(cls)[name], *operands, gives=PYTHON_NUMBERS[gives], can_fail=can_fail)
            )
        kind = trace.forms.place(trace.interpreter.origin()).add(runtime_lists.list_kind())
        sampling.sample(trace.forms, kind.parts[sampling.ITEMS], cls())
        return RealVariable(real.create(trace, vars(cls)[name], *operands, can_fail=True), kind)


for _cls in (str, bytes):
    for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "__contains__", "startswith", "endswith"):
        _register_method(_cls, _name, bool, 1)
    for _name in ("isalpha", "isdigit", "isalnum", "isspace", "isupper", "islower"):
        _register_method(_cls, _name, bool, 0)
    for _name in ("__add__", "lower", "upper", "strip", "lstrip", "rstrip", "replace", "removeprefix", "removesuffix"):
        _register_method(_cls, _name, _cls, 2)
    for _name in ("find", "rfind", "index", "rindex", "count"):
        _register_method(_cls, _name, int, 1)
    _register_method(_cls, "split", list, 1)


@handles(polyfills_containers.joined)
def joined(trace: Trace, separator: Variable, parts: Variable, /) -> Variable:
    items = boxing.as_real(trace, parts)
    assert items is not None
    return RuntimeObjectVariable(
        real.create(trace, str.join, boxing.boxed(trace, separator), items.operand, can_fail=True), str
    )
