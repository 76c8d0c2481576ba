"""Operators and conversions: numbers first, then NumPy, then the operands' special methods by Python's rules."""

from __future__ import annotations

import operator
import types
from typing import TYPE_CHECKING, Any

from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Size, Truth, equal, negation
from sot.ir.types import FLOAT, INT
from sot.variables import attributes, bridge, folding, polyfills, protocols, refusals
from sot.variables.base import Result, Variable
from sot.variables.builtins import hints, numbers
from sot.variables.builtins.inspection import identical
from sot.variables.dispatcher import DISPATCHER, handles
from sot.variables.exceptions import unsupported
from sot.variables.identities import IdentityVariable
from sot.variables.immutables import is_builtin_class
from sot.variables.instances import ClassVariable
from sot.variables.mappings import DictViewVariable
from sot.variables.sequences import RangeVariable, TupleVariable
from sot.variables.values import (
    NOT_IMPLEMENTED,
    ArrayVariable,
    ConstantVariable,
    SymbolicScalarVariable,
    from_operand,
    is_none,
    scalar_operand,
    size_of,
)

if TYPE_CHECKING:
    from sot.variables.trace import Trace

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


def truth(trace: Trace, variable: Variable) -> Truth | Value:
    variable = trace.resolve(variable)
    if isinstance(variable, ConstantVariable):
        return bool(variable.value)
    if bridge.is_numpy(variable):
        return truth(trace, trace.force(bridge.call(trace, operator.truth, [variable], {})))
    if isinstance(variable, SymbolicScalarVariable):
        return numbers.number_truth(trace, variable)
    if isinstance(variable, RangeVariable):
        return negation(equal(size_of(variable.children[3]), 0))
    if method := attributes.special_method(trace, variable, "__bool__"):
        answer = trace.resolve(trace.call(method, []))
        if answer.cls is not bool:
            raise WouldRaise
        return truth(trace, answer)
    if attributes.lookup(trace, variable.cls, "__len__"):
        return trace.builder.settle(negation(equal(trace.length(variable), 0)))
    return True


@handles(operator.truth, bool)
def to_bool(trace: Trace, variable: Variable, /) -> Variable:
    return from_operand(truth(trace, variable))


@handles(operator.not_)
def logical_not(trace: Trace, variable: Variable, /) -> Variable:
    return numbers.negated(trace, truth(trace, variable))


@handles(len)
def length(trace: Trace, variable: Variable, /) -> Result:
    variable = trace.resolve(variable)
    if bridge.is_numpy(variable):
        return bridge.call(trace, len, [variable], {})
    result = trace.resolve(trace.force(trace.call_special(variable, "__len__", [])))
    if not is_builtin_class(variable.cls):
        result = from_operand(index_of(trace, result))
        trace.builder.require(truth(trace, trace.apply(operator.ge, result, ConstantVariable(0))))
    return result


@handles(operator.index)
def to_index(trace: Trace, variable: Variable, /) -> Variable:
    variable = folding.underlying(trace, variable)
    if bridge.is_numpy(variable):
        return trace.force(bridge.call(trace, operator.index, [variable], {}))
    if numbers.is_number(variable) and variable.cls in (int, bool):
        return variable if variable.cls is int else numbers.apply(trace, int, [variable])
    return _converted(trace, variable, "__index__", int)


def index_of(trace: Trace, variable: Variable) -> Size:
    number = to_index(trace, variable)
    if scalar_operand(number) is None:
        raise WouldRaise
    return size_of(number)


def _converted(trace: Trace, variable: Variable, name: str, cls: type) -> Variable:
    result = trace.resolve(trace.force(trace.call_special(variable, name, [])))
    if result.cls is not cls:
        raise WouldRaise
    return result


def _register_conversion(cls: type, name: str) -> None:
    @handles(cls)
    def convert(trace: Trace, variable: Variable, /) -> Result | None:
        variable = trace.resolve(variable)
        if bridge.is_numpy(variable):
            return bridge.call(trace, cls, [variable], {})
        if numbers.is_number(variable):
            return variable if variable.cls is cls else numbers.apply(trace, cls, [variable])
        if not is_builtin_class(variable.cls) and attributes.lookup(trace, variable.cls, name):
            return _converted(trace, variable, name, cls)
        return None


for _cls in (int, float, complex):
    _register_conversion(_cls, f"__{_cls.__name__}__")


@handles(complex)
def complex_from_parts(trace: Trace, real: Variable, imag: Variable) -> Result | None:
    parts = [trace.resolve(real), trace.resolve(imag)]
    if any(map(bridge.is_numpy, parts)):
        return bridge.call(trace, complex, parts, {})
    return numbers.apply(trace, complex, parts) if all(map(numbers.is_number, parts)) else None


def _register_unary(function: Any, name: str) -> None:
    @handles(function)
    def unary(trace: Trace, variable: Variable, /) -> Result:
        variable = trace.resolve(variable)
        if bridge.is_numpy(variable):
            return bridge.call(trace, function, [variable], {})
        if numbers.is_number(variable):
            return numbers.apply(trace, abs if function is operator.abs else function, [variable])
        return trace.call_special(variable, name, [])


for _function in (operator.neg, operator.pos, operator.invert, operator.abs, abs, round):
    _register_unary(_function, f"__{_function.__name__}__")


@handles(round)
def round_to(trace: Trace, number: Variable, ndigits: Variable) -> Result:
    given = [trace.resolve(number), trace.resolve(ndigits)]
    if is_none(given[1]):
        return trace.delegate(round, number)
    if bridge.is_numpy(given[0]):
        return bridge.call(trace, round, given, {})
    if not all(map(numbers.is_number, given)):
        return trace.call_special(number, "__round__", [ndigits])
    if given[0].cls is float and not isinstance(given[0], ConstantVariable):
        return folding.at_run_time(trace, round, given, {}, FLOAT)
    return numbers.apply(trace, round, given)


@handles(pow)
def modular_power(trace: Trace, base: Variable, exp: Variable, mod: Variable) -> Result | None:
    given = [trace.resolve(each) for each in (base, exp, mod)]
    if all(each.cls is int for each in given) and any(isinstance(each, SymbolicScalarVariable) for each in given):
        return folding.at_run_time(trace, pow, given, {}, INT)
    return None


class _Operator:
    def __init__(self, function: Any, name: str, in_place: Any = None) -> None:
        self.function, self.name, self.in_place = function, name, in_place
        self.reflected = f"__{_MIRRORED[name]}__" if name in _MIRRORED else f"__r{name}__"

    def apply(self, trace: Trace, left: Variable, right: Variable) -> Result:
        left, right = trace.resolve(left), trace.resolve(right)
        if numbers.is_number(left) and numbers.is_number(right):
            if self.function is divmod:
                return numbers.quotient_and_remainder(trace, left, right)
            return numbers.apply(trace, self.function, [left, right])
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
        if right.cls in _SEQUENCES and self.name == "mul" and not isinstance(left, ArrayVariable):
            return self._by_methods(trace, right, left)
        if self.name in ("eq", "ne") and not isinstance(left, ArrayVariable) and right.cls in (str, types.NoneType):
            return folding.fold(trace, self.function, [ConstantVariable(left.cls(0)), right], {})
        override = protocols.ufunc_override(trace, right)
        if override is None or self.function not in protocols.OPERATOR_UFUNCS:
            return bridge.call(trace, self.in_place or self.function, [left, right], {})
        is_in_place = self.in_place is not None and isinstance(left, ArrayVariable)
        if is_none(trace.resolve(override)) and not is_in_place:
            return self._first_answer(trace, [(right, self.reflected, left)])
        # These take short cuts before the ufunc.
        if (self.name == "pow" or not isinstance(left, ArrayVariable)) and (self.name in _MIRRORED or is_in_place):
            raise unsupported("this operator between a NumPy scalar and an array wrapper is not captured")
        out = {"out": TupleVariable([left])} if is_in_place else {}
        return bridge.call(trace, protocols.OPERATOR_UFUNCS[self.function], [left, right], out)

    def _by_methods(self, trace: Trace, left: Variable, right: Variable) -> Result:
        first, second = trace.class_of(left), trace.class_of(right)
        attempts = [(left, f"__{self.name}__", right)]
        if first is not second or self.name in _MIRRORED:
            goes_first = first is not second and any(base is first for base in trace.known_class(second).mro(trace))
            if goes_first and self.name not in _MIRRORED:
                own, inherited = (attributes.lookup(trace, cls, self.reflected) for cls in (second, first))
                goes_first = own is not inherited
            attempts.insert(0 if goes_first else 1, (right, self.reflected, left))
        if self.in_place:
            attempts.insert(0, (left, f"__i{self.name}__", right))
        if (
            issubclass(first, _SEQUENCES)
            and self.name in ("add", "mul")
            and not is_builtin_class(second)
            and attributes.lookup(trace, second, self.reflected)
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
                if protocols.ufunc_override(trace, other) is None:
                    raise refusals.odd_operand(other)
                raise WouldRaise
            found = attributes.lookup(trace, owner.cls, name)
            if found is None or _declines(attributes.builtin_owner(trace, found), name, other.cls):
                continue
            result = trace.force(trace.call_special(owner, name, [other]))
            if not protocols.is_not_implemented(trace, result):
                return result
        if operands and self.name in ("eq", "ne"):
            same = identical(trace, *operands)
            return from_operand(same) if self.name == "eq" else numbers.negated(trace, same)
        raise WouldRaise


def _declines(definer: Any, name: str, other: type) -> bool:
    """Whether a built-in class's method gives `NotImplemented` for an operand of that class."""
    if definer in (int, bool, float, complex):
        return not issubclass(other, int | float | complex)
    is_comparison = name.strip("_") in _MIRRORED
    if definer in _VALUE_CLASSES and is_comparison and definer is not bytes:
        return not issubclass(other, (set, frozenset) if definer in (set, frozenset) else definer)
    return False


def _register_binary(function: Any, rule: _Operator) -> None:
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
    result = trace.force(trace.call_special(left, "__eq__", [right]))
    return result if protocols.is_not_implemented(trace, result) else logical_not(trace, result)


@_of_object("__lt__", "__le__", "__gt__", "__ge__")
def unordered(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return NOT_IMPLEMENTED


@handles(operator.is_)
def is_same(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return from_operand(identical(trace, left, right))


@handles(operator.is_not)
def is_not_same(trace: Trace, left: Variable, right: Variable, /) -> Variable:
    return numbers.negated(trace, identical(trace, left, right))


@handles(operator.getitem)
def get_item(trace: Trace, owner: Variable, key: Variable, /) -> Result | None:
    owner = trace.resolve(owner)
    if bridge.is_numpy(owner) or bridge.is_index_helper(owner):
        return bridge.call(trace, operator.getitem, [owner, key], {})
    if hint := hints.subscripted(trace, owner, key):
        return hint
    if isinstance(owner, ClassVariable) and not attributes.lookup(trace, owner.cls, "__getitem__"):
        return None
    return trace.call_special(owner, "__getitem__", [key])


@handles(operator.setitem)
def set_item(trace: Trace, owner: Variable, key: Variable, value: Variable, /) -> Result:
    owner = trace.resolve(owner)
    if bridge.is_numpy(owner):
        return bridge.call(trace, operator.setitem, [owner, key, value], {})
    return trace.call_special(owner, "__setitem__", [key, value])


@handles(operator.delitem)
def delete_item(trace: Trace, owner: Variable, key: Variable, /) -> Result:
    return trace.call_special(owner, "__delitem__", [key])


@handles(operator.contains)
def contains(trace: Trace, container: Variable, item: Variable, /) -> Result:
    container = trace.resolve(container)
    if bridge.is_numpy(container):
        return bridge.call(trace, operator.contains, [container, item], {})
    is_view = isinstance(container, DictViewVariable) and container.form == "values"
    if not is_view and (method := attributes.special_method(trace, container, "__contains__")):
        return to_bool(trace, trace.call(method, [item]))
    return trace.delegate(polyfills.contains, container, item)
