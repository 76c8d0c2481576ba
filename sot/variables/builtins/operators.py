"""Operators and conversions: numbers first, then NumPy, then the operands' special methods by Python's rules."""

from __future__ import annotations

import operator
import types
from typing import Any

from sot.ir.errors import WouldRaise
from sot.ir.types import FLOAT, INT
from sot.variables import polyfills
from sot.variables.base import Result, Variable
from sot.variables.builtins import hints
from sot.variables.builtins.inspection import identical
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.arrays import EncodedVariable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.mappings import DictViewVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    NOT_IMPLEMENTED,
    ArrayVariable,
    ConstantVariable,
    IdentityVariable,
    SymbolicScalarVariable,
    from_operand,
    is_none,
)
from sot.variables.semantics import arithmetic, bridge, folding, mixed_numbers, overrides, refusals
from sot.variables.semantics.conversions import converted, index_of, to_index, truth
from sot.variables.semantics.descriptors import call_special, special_method
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.mro import builtin_owner, definer_of, has_base, lookup
from sot.variables.state.trace import Trace

ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_SEQUENCES = (list, tuple, str, bytes)
_VALUE_CLASSES = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, range, types.NoneType)


@handles(operator.truth, bool)
def to_bool(trace: Trace, variable: Variable, /) -> Variable:
    return from_operand(truth(trace, variable))


@handles(operator.not_)
def logical_not(trace: Trace, variable: Variable, /) -> Variable:
    return arithmetic.negated(trace, truth(trace, variable))


@handles(len)
def length(trace: Trace, variable: Variable, /) -> Result:
    variable = trace.resolve(variable)
    if bridge.is_numpy(variable):
        return bridge.call(trace, len, [variable], {})
    result = trace.resolve(trace.force(call_special(trace, variable, "__len__", [])))
    if not is_builtin_class(variable.cls):
        result = from_operand(index_of(trace, result))
        trace.builder.require(truth(trace, trace.apply(operator.ge, result, ConstantVariable(0))))
    return result


handles(operator.index)(to_index)


def _register_conversion(cls: type, name: str) -> None:
    @handles(cls)
    def convert(trace: Trace, variable: Variable, /) -> Result | None:
        variable = trace.resolve(variable)
        if bridge.is_numpy(variable):
            return bridge.call(trace, cls, [variable], {})
        if arithmetic.is_number(variable):
            return variable if variable.cls is cls else arithmetic.apply(trace, cls, [variable])
        if not is_builtin_class(variable.cls) and lookup(trace, variable.cls, name):
            return converted(trace, variable, name, cls)
        return None


for _cls in (int, float, complex):
    _register_conversion(_cls, f"__{_cls.__name__}__")


@handles(complex)
def complex_from_parts(trace: Trace, real: Variable, imag: Variable) -> Result | None:
    parts = [trace.resolve(real), trace.resolve(imag)]
    if any(map(bridge.is_numpy, parts)):
        return bridge.call(trace, complex, parts, {})
    return arithmetic.apply(trace, complex, parts) if all(map(arithmetic.is_number, parts)) else None


def _register_unary(function: object, name: str) -> None:
    @handles(function)
    def unary(trace: Trace, variable: Variable, /) -> Result:
        variable = trace.resolve(variable)
        if bridge.is_numpy(variable):
            return bridge.call(trace, function, [variable], {})
        if arithmetic.is_number(variable):
            return arithmetic.apply(trace, abs if function is operator.abs else function, [variable])
        return call_special(trace, variable, name, [])


for _function in (operator.neg, operator.pos, operator.invert, operator.abs, abs, round):
    _register_unary(_function, f"__{_function.__name__}__")


@handles(round)
def round_to(trace: Trace, number: Variable, ndigits: Variable) -> Result:
    given = [trace.resolve(number), trace.resolve(ndigits)]
    if is_none(given[1]):
        return trace.delegate(round, number)
    if bridge.is_numpy(given[0]):
        return bridge.call(trace, round, given, {})
    if not all(map(arithmetic.is_number, given)):
        return call_special(trace, number, "__round__", [ndigits])
    if given[0].cls is float and not isinstance(given[0], ConstantVariable):
        return folding.at_run_time(trace, round, given, {}, FLOAT)
    return arithmetic.apply(trace, round, given)


@handles(pow)
def modular_power(trace: Trace, base: Variable, exp: Variable, mod: Variable) -> Result | None:
    given = [trace.resolve(each) for each in (base, exp, mod)]
    if all(each.cls is int for each in given) and any(isinstance(each, SymbolicScalarVariable) for each in given):
        return folding.at_run_time(trace, pow, given, {}, INT)
    return None


class _Operator:
    def __init__(self, function: Any, name: str, in_place: object = None) -> None:
        self.function, self.name, self.in_place = function, name, in_place
        self.reflected = f"__{_MIRRORED[name]}__" if name in _MIRRORED else f"__r{name}__"

    def apply(self, trace: Trace, left: Variable, right: Variable) -> Result:
        if mixed := mixed_numbers.apply(trace, self.function, left, right):
            return mixed
        left, right = trace.resolve(left), trace.resolve(right)
        if arithmetic.is_number(left) and arithmetic.is_number(right):
            if self.function is divmod:
                return arithmetic.quotient_and_remainder(trace, left, right)
            return arithmetic.apply(trace, self.function, [left, right])
        if isinstance(left, ConstantVariable) and isinstance(right, ConstantVariable):
            return folding.fold(trace, self.function, [left, right], {})
        if self.name == "or" and (hint := hints.either(left, right)):
            return hint
        if isinstance(left, IdentityVariable) and isinstance(right, IdentityVariable) and self.name in ("eq", "ne"):
            return trace.apply(operator.is_ if self.name == "eq" else operator.is_not, *left.children, *right.children)
        if bridge.is_numpy(left) or (bridge.is_numpy(right) and self._leaves_it_to_numpy(left, right)):
            return self._by_numpy(trace, left, right)
        return self._by_methods(trace, left, right)

    def _leaves_it_to_numpy(self, left: Variable, right: Variable) -> bool:
        if left.cls in (str, bytes) or (left.cls is list and self.in_place and self.name == "add"):
            return False
        if left.cls in _SEQUENCES and self.name == "mul":
            return isinstance(right, ArrayVariable)
        return left.cls in (int, bool, float, complex, list, tuple, range)

    def _by_numpy(self, trace: Trace, left: Variable, right: Variable) -> Result:
        if isinstance(left, EncodedVariable):
            return bridge.call(trace, self.in_place or self.function, [left, right], {})
        if right.cls in _SEQUENCES and self.name == "mul" and not isinstance(left, ArrayVariable):
            return self._by_methods(trace, right, left)
        if self.name in ("eq", "ne") and not isinstance(left, ArrayVariable) and right.cls in (str, types.NoneType):
            return folding.fold(trace, self.function, [ConstantVariable(left.cls(0)), right], {})
        override = overrides.ufunc_override(trace, right)
        if override is None or self.function not in overrides.OPERATOR_UFUNCS:
            return bridge.call(trace, self.in_place or self.function, [left, right], {})
        is_in_place = self.in_place is not None and isinstance(left, ArrayVariable)
        if is_none(trace.resolve(override)) and not is_in_place:
            return self._first_answer(trace, [(right, self.reflected, left)])
        # These take short cuts before the ufunc.
        if (self.name == "pow" or not isinstance(left, ArrayVariable)) and (self.name in _MIRRORED or is_in_place):
            raise unsupported("this operator between a NumPy scalar and an array wrapper is not captured")
        out = {"out": TupleVariable([left])} if is_in_place else {}
        return bridge.call(trace, overrides.OPERATOR_UFUNCS[self.function], [left, right], out)

    def _by_methods(self, trace: Trace, left: Variable, right: Variable) -> Result:
        first, second = trace.class_of(left), trace.class_of(right)
        attempts = [(left, f"__{self.name}__", right)]
        if first is not second or self.name in _MIRRORED:
            goes_first = first is not second and has_base(trace, second, first)
            if goes_first and self.name not in _MIRRORED:
                own, inherited = (lookup(trace, cls, self.reflected) for cls in (second, first))
                goes_first = own is not inherited
            attempts.insert(0 if goes_first else 1, (right, self.reflected, left))
        if self.in_place:
            attempts.insert(0, (left, f"__i{self.name}__", right))
        if (
            issubclass(first, _SEQUENCES)
            and self.name in ("add", "mul")
            and not is_builtin_class(second)
            and lookup(trace, second, self.reflected)
            and not issubclass(second, _SEQUENCES)
        ):
            if not is_builtin_class(first):
                raise unsupported("this operator on a subclass of a sequence is not captured")
            attempts.sort(key=lambda attempt: attempt[1] != self.reflected)
        return self._first_answer(trace, attempts, (left, right))

    def _first_answer(
        self, trace: Trace, attempts: list[tuple[Variable, str, Variable]], operands: tuple[Variable, ...] = ()
    ) -> Variable:
        for owner, name, other in attempts:
            if bridge.is_numpy(owner):
                if overrides.ufunc_override(trace, other) is None:
                    raise refusals.odd_operand(other)
                raise WouldRaise
            found = lookup(trace, owner.cls, name)
            if found is None or _declines(builtin_owner(trace, found), name, other.cls):
                continue
            if self.name in ("eq", "ne") and operands and _compares_by_identity(trace, owner.cls, name):
                continue
            result = trace.force(call_special(trace, owner, name, [other]))
            if not overrides.is_not_implemented(trace, result):
                return result
        if operands and self.name in ("eq", "ne"):
            same = identical(trace, *operands)
            return from_operand(same) if self.name == "eq" else arithmetic.negated(trace, same)
        raise WouldRaise


def _declines(definer: object, name: str, other: type) -> bool:
    """Whether a built-in class's method gives `NotImplemented` for an operand of that class."""
    if definer in (int, bool, float, complex):
        return not issubclass(other, int | float | complex)
    is_comparison = name.strip("_") in _MIRRORED
    if definer in _VALUE_CLASSES and is_comparison and definer is not bytes:
        return not issubclass(other, (set, frozenset) if definer in (set, frozenset) else definer)
    return False


def _compares_by_identity(trace: Trace, cls: type, name: str) -> bool:
    return definer_of(trace, cls, name) is object and definer_of(trace, cls, "__eq__") is object


def _register_binary(function: object, rule: _Operator) -> None:
    @handles(function)
    def binary(trace: Trace, left: Variable, right: Variable, /) -> Result:
        return rule.apply(trace, left, right)


for _name in (*ARITHMETIC, *_MIRRORED):
    _function = getattr(operator, f"__{_name}__")
    _register_binary(_function, _Operator(_function, _name))
    if _in_place := getattr(operator, f"__i{_name}__", None):
        _register_binary(_in_place, _Operator(_function, _name, _in_place))
_register_binary(pow, _Operator(operator.pow, "pow"))
_register_binary(divmod, _Operator(divmod, "divmod"))

_of_object = DISPATCHER.methods(object, object)


@_of_object("__eq__")
def same_object(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return ConstantVariable(True) if _decided(trace, left, right) else NOT_IMPLEMENTED


def _decided(trace: Trace, left: Variable, right: Variable) -> bool:
    same = identical(trace, trace.resolve(left), trace.resolve(right))
    if not isinstance(same, bool):
        raise unsupported("whether these are the same object is known only at run time")
    return same


@_of_object("__ne__")
def opposite_of_equal(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    result = trace.force(call_special(trace, left, "__eq__", [right]))
    return result if overrides.is_not_implemented(trace, result) else logical_not(trace, result)


@_of_object("__lt__", "__le__", "__gt__", "__ge__")
def unordered(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return NOT_IMPLEMENTED


@handles(operator.is_)
def is_same(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return from_operand(identical(trace, left, right))


@handles(operator.is_not)
def is_not_same(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return arithmetic.negated(trace, identical(trace, left, right))


@handles(operator.getitem)
def get_item(trace: Trace, owner: Variable, key: Variable, /) -> Result | None:
    owner = trace.resolve(owner)
    if bridge.is_numpy(owner) or bridge.is_index_helper(owner):
        return bridge.call(trace, operator.getitem, [owner, key], {})
    if hint := hints.subscripted(trace, owner, key):
        return hint
    if isinstance(owner, ClassVariable) and not lookup(trace, owner.cls, "__getitem__"):
        return None
    return call_special(trace, owner, "__getitem__", [key])


@handles(operator.setitem)
def set_item(trace: Trace, owner: Variable, key: Variable, value: Variable, /) -> Result:
    owner = trace.resolve(owner)
    if bridge.is_numpy(owner):
        return bridge.call(trace, operator.setitem, [owner, key, value], {})
    return call_special(trace, owner, "__setitem__", [key, value])


@handles(operator.delitem)
def delete_item(trace: Trace, owner: Variable, key: Variable, /) -> Result:
    return call_special(trace, owner, "__delitem__", [key])


@handles(operator.contains)
def contains(trace: Trace, container: Variable, item: Variable, /) -> Result:
    container = trace.resolve(container)
    if bridge.is_numpy(container):
        return bridge.call(trace, operator.contains, [container, item], {})
    is_view = isinstance(container, DictViewVariable) and container.form == "values"
    if not is_view and (method := special_method(trace, container, "__contains__")):
        return to_bool(trace, trace.call(method, [item]))
    return trace.delegate(polyfills.contains, container, item)
