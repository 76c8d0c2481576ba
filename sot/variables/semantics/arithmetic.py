"""Python's own numbers, where some are symbolic. Ints stay polynomials for as long as that is exact."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from guards import DerivedTracker, Tracker
from sot import primitives as p
from sot.ir.graph import Value, values_in
from sot.ir.sizes import (
    INT_MAX,
    INT_MIN,
    Condition,
    Expr,
    Size,
    Truth,
    at_least,
    derive,
    equal,
    less,
    negation,
    terms_of,
)
from sot.ir.types import PYTHON_NUMBERS
from sot.ops import numbers
from sot.variables.base import Arguments, Variable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ConstantVariable, SymbolicScalarVariable, from_operand, scalar_operand
from sot.variables.semantics import folding
from sot.variables.state.trace import Trace

_MAX_TERMS, _MAX_DEGREE = 8, 3
_POLYNOMIAL = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos)
_RELATIONS: dict[Any, Callable[[Size, Size], Truth]] = {
    operator.lt: less,
    operator.le: lambda a, b: at_least(b, a),
    operator.gt: lambda a, b: less(b, a),
    operator.ge: at_least,
    operator.eq: equal,
    operator.ne: lambda a, b: negation(equal(a, b)),
}


def is_number(variable: Variable) -> bool:
    return isinstance(variable, ConstantVariable | SymbolicScalarVariable) and variable.cls in PYTHON_NUMBERS


def apply(trace: Trace, function: Any, args: Arguments) -> Variable:
    """For resolved variables that are all Python numbers."""
    operands = [scalar_operand(arg) for arg in args]
    if all(isinstance(arg, ConstantVariable) for arg in args) or any(operand is None for operand in operands):
        return folding.fold(trace, function, args, {})
    classes = [arg.cls for arg in args]
    hints = [trace.builder.hint(operand) for operand in operands]
    is_hinted = all(hint is not None for hint in hints)
    cls = numbers.result_type(function, classes)
    likely = _likely(function, hints) if is_hinted else None
    if is_hinted and (likely is None or (cls is not None and type(likely) is not cls)):
        return folding.fold(trace, function, args, {})
    if all(each is int for each in classes) and (exact := _on_ints(trace, function, operands, is_hinted)) is not None:
        return from_operand(trace.builder.named(exact) if isinstance(exact, Expr) else exact)
    if cls is None:
        return folding.fold(trace, function, args, {})
    result = _emit(trace, function, operands, classes, cls)
    if is_hinted:
        trace.inputs.hint(result, _tracker(trace, function, operands), likely)
    return from_operand(result)


def _likely(function: Any, hints: list[Any]) -> Any:
    """This call's result, unless it is an error or too big for the graph."""
    if folding.is_too_large(getattr(function, "__name__", ""), hints):
        return None
    try:
        result = function(*hints)
    except (ArithmeticError, ValueError, TypeError):
        return None
    return None if type(result) is int and not INT_MIN <= result <= INT_MAX else result


def _tracker(trace: Trace, function: object, operands: Sequence[object]) -> DerivedTracker:
    inputs: list[Tracker] = []
    texts: list[str] = []
    free = {"function": function}
    for operand in operands:
        if isinstance(operand, Value | Expr | Condition):
            texts.append(f"{{{len(inputs)}}}")
            inputs.append(trace.inputs.tracker_of(operand))
        else:
            texts.append(f"{{c{len(texts)}}}")
            free[f"c{len(texts) - 1}"] = operand
    return DerivedTracker(f"{{function}}({', '.join(texts)})", *inputs, phrase=None, **free)


def _emit(trace: Trace, function: Any, operands: Sequence[Any], classes: Sequence[type], cls: type) -> Value:
    low, high = INT_MIN, INT_MAX
    if function is operator.and_ and all(each is int for each in classes):
        masks = [high for low, high in map(trace.builder.facts.range_of, operands) if low >= 0]
        low, high = (0, min(*masks, INT_MAX)) if masks else (low, high)
    result = Value(PYTHON_NUMBERS[cls], low, high)
    if numbers.can_fail(function, classes):
        trace.builder.add(p.Number(function), operands, [result], can_fail=True)
    else:
        trace.builder.add_infallible(p.Number(function), operands, [result])
    return result


def _on_ints(trace: Trace, function: object, operands: list[Any], is_hinted: bool) -> Size | Truth | None:
    b = trace.builder
    operands = [b.simplify(operand) for operand in operands]
    left, right = operands[0], operands[-1]
    if function is operator.pow and len(operands) == 2 and right == 2:
        function, operands = operator.mul, [left, left]
    if function in _POLYNOMIAL:
        result: Size = function(*operands)
        terms = terms_of(result)
        if len(terms) > _MAX_TERMS or any(len(m) > _MAX_DEGREE or abs(c) > INT_MAX for m, c in terms.items()):
            return None
        if not b.facts.fits(result):
            _check_fits(trace, function, operands, result, is_hinted)
        return result
    if len(operands) == 1:
        if function in (int, operator.index, math.floor, math.ceil, math.trunc, round):
            return left  # type: ignore[no-any-return]
        return b.facts.maximum(left, -left) if function is abs and b.facts.fits(left * 2) else None
    if len(operands) != 2:
        return None
    if function in _RELATIONS:
        gap = left - right
        is_safe = b.facts.fits(gap + 1) and b.facts.fits(gap - 1) and b.facts.fits(-gap - 1)
        if is_safe or (function in (operator.eq, operator.ne) and 0 in (left, right)):
            return b.settle(_RELATIONS[function](left, right))
        is_sign_test = (function in (operator.ge, operator.le)) and 0 in (left, right) and b.facts.fits(gap)
        return b.settle(at_least(left, 0)) if is_sign_test and function is operator.ge and right == 0 else None
    if function in (min, max) and b.facts.fits(left - right) and b.facts.fits(right - left):
        return (b.facts.minimum if function is min else b.facts.maximum)(left, right)
    if (
        function in (operator.floordiv, operator.mod)
        and b.facts.fits(left)
        and b.facts.fits(right)
        and (b.facts.range_of(right)[0] >= 0 or b.facts.fits(-left))
    ):
        b.require(negation(equal(right, 0)))
        return derive("floordiv" if function is operator.floordiv else "mod", left, right)
    return None


def _check_fits(trace: Trace, function: object, operands: list[Any], result: Size, is_hinted: bool) -> None:
    """By a guard where that can be had, so that a call with bigger numbers is translated for them."""
    if is_hinted and trace.builder.optimistic and all(value.node is None for value in values_in(result)):
        trace.guards.add(trace.inputs.fits_guard(result))
    else:
        _emit(trace, function, operands, [int] * len(operands), int)


def number_truth(trace: Trace, number: SymbolicScalarVariable) -> Truth | Value:
    if number.cls is bool:
        return trace.builder.settle(number.operand) if isinstance(number.operand, Condition) else number.operand
    if number.cls is int:
        return trace.builder.settle(negation(equal(number.operand, 0)))
    return scalar_operand(apply(trace, operator.ne, [number, ConstantVariable(0)]))  # type: ignore[no-any-return]


def negated(trace: Trace, truth: Truth | Value) -> Variable:
    if isinstance(truth, Value):
        return apply(trace, operator.not_, [from_operand(truth)])
    return from_operand(negation(truth))


def number_part(trace: Trace, number: Variable, name: str) -> Variable:
    return apply(trace, numbers.real if name == "real" else numbers.imag, [number])


def quotient_and_remainder(trace: Trace, left: Variable, right: Variable) -> Variable:
    if isinstance(left, ConstantVariable) and isinstance(right, ConstantVariable):
        return folding.fold(trace, divmod, [left, right], {})
    return TupleVariable([apply(trace, function, [left, right]) for function in (operator.floordiv, operator.mod)])
