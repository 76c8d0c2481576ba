"""Turning values into strings, where that involves more than folding."""

from __future__ import annotations

import operator

import numpy as np

from guards import DerivedTracker, Tracker
from sot.ir.errors import WouldRaise
from sot.variables import limits, polyfills, polyfills_containers
from sot.variables.base import Result, Variable
from sot.variables.builtins.iteration import sequence_iterator
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import columns
from sot.variables.kinds.errors import ExceptionVariable
from sot.variables.kinds.sequences import TupleVariable, length_of
from sot.variables.kinds.values import CharacterVariable, ConstantVariable, RuntimeObjectVariable, from_operand
from sot.variables.semantics import attributes, folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import checked_index
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.iterables import known_items, unpack
from sot.variables.state.trace import Trace

EMPTY = ConstantVariable("")


def _by_method(trace: Trace, variable: Variable, name: str, *args: Variable) -> Variable | None:
    variable = trace.resolve(variable)
    if is_builtin_class(trace.class_of(variable)) and not isinstance(variable, ExceptionVariable):
        return None
    result = trace.force(call_special(trace, variable, name, args))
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
    if as_constant(trace, specification, "the format") != "":
        raise WouldRaise
    return trace.delegate(str, variable)


@handles(object.__str__)
def object_text(trace: Trace, variable: Variable, /) -> Result:
    return trace.delegate(repr, variable)


def _register_exception(cls: type, show: object) -> None:
    @DISPATCHER.methods(ExceptionVariable, cls)("__str__")
    def exception_text(trace: Trace, exception: Variable, /) -> Result:
        args = unpack(trace, trace.force(attributes.get(trace, exception, "args")))
        if len(args) == 1:
            return trace.delegate(show, args[0])
        return trace.delegate(str, TupleVariable(args)) if args else EMPTY


_register_exception(BaseException, str)
_register_exception(KeyError, repr)


@DISPATCHER.methods(ExceptionVariable, BaseException)("__repr__")
def exception_source(trace: Trace, exception: Variable, /) -> Variable:
    args = unpack(trace, trace.force(attributes.get(trace, exception, "args")))
    inside = trace.apply(str.join, ConstantVariable(", "), TupleVariable([trace.apply(repr, arg) for arg in args]))
    name = trace.force(attributes.get(trace, trace.known(exception.cls), "__name__"))
    return trace.apply(str.format, ConstantVariable("{}({})"), name, inside)


@handles(str.join)
def join(trace: Trace, separator: Variable, parts: Variable, /) -> Result | None:
    if (items := known_items(trace, parts)) is None:
        return trace.delegate(polyfills_containers.join, separator, parts)
    return folding.attempt(trace, str.join, [separator, TupleVariable(items)], {})


@handles(hash)
def hash_of(trace: Trace, variable: Variable, /) -> Variable | None:
    if is_builtin_class(trace.class_of(variable)):
        return None
    result = trace.force(call_special(trace, variable, "__hash__", []))
    value = as_constant(trace, trace.apply(operator.index, result), "the hash")
    return ConstantVariable(value if abs(value) < 2**63 - 1 and value != -1 else hash(value))


of_text = DISPATCHER.methods(ConstantVariable | RuntimeObjectVariable | CharacterVariable, str)


def _source(trace: Trace, text: Variable) -> tuple[Tracker, str] | None:
    """For a string that the guards can read."""
    if isinstance(text, ConstantVariable):
        return DerivedTracker("{text}", text=text.value), text.value
    if isinstance(text, RuntimeObjectVariable) and text.tracker:
        return text.tracker, trace.inputs.examples[text.operand]
    return None


@of_text("__len__")
def length(trace: Trace, text: Variable, /) -> Variable | None:
    if isinstance(text, RuntimeObjectVariable) and (source := _source(trace, text)):
        return from_operand(trace.inputs.size(DerivedTracker("len({0})", source[0]), len(source[1]), varies=True))
    return ConstantVariable(1) if isinstance(text, CharacterVariable) else None


@of_text("__getitem__")
def character_at(trace: Trace, text: Variable, key: Variable, /) -> Variable | None:
    source = _source(trace, text)
    if source is None or not issubclass(trace.class_of(key), int | np.integer):
        return None
    if isinstance(text, ConstantVariable) and isinstance(trace.resolve(key), ConstantVariable):
        return None
    size = length_of(trace, text)
    return columns.character(trace, *source, size, checked_index(trace, key, size))


@of_text("__iter__")
def iterate(trace: Trace, text: Variable, /) -> Variable | None:
    return sequence_iterator(trace, text, type(iter("a"))) if _source(trace, text) else None


@handles(ord, receiver=CharacterVariable)
def code_point(trace: Trace, character: CharacterVariable, /) -> Variable:
    return character.children[0]


def _code_of(variable: Variable) -> Variable | None:
    if isinstance(variable, ConstantVariable) and variable.cls is str and len(variable.value) == 1:
        return ConstantVariable(ord(variable.value))
    return variable.children[0] if isinstance(variable, CharacterVariable) else None


def _register_comparison(name: str) -> None:
    @of_text(f"__{name}__")
    def compare(trace: Trace, first: Variable, second: Variable, /) -> Variable | None:
        left, right = _code_of(first), _code_of(trace.resolve(second))
        return left and right and trace.apply(getattr(operator, name), left, right)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _register_comparison(_name)


@DISPATCHER.methods(ConstantVariable, str)("__contains__")
def has_character(trace: Trace, text: ConstantVariable, wanted: Variable, /) -> Result | None:
    if isinstance(trace.resolve(wanted), CharacterVariable) and len(text.value) <= limits.SHORT_LIST:
        return trace.delegate(polyfills.contains, trace.literal(tuple(text.value)), wanted)
    return None
