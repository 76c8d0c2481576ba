"""Logic on values that may be known now or only at run time. What is known now costs no code."""

import functools
import operator

from sot.backends.native.support.code import Condition, Expr, Operand


def equal(first: Operand, second: Operand) -> Condition:
    if isinstance(first, Expr):
        return first.eq(second)
    return second.eq(first) if isinstance(second, Expr) else first == second


def negate(condition: Condition) -> Condition:
    return ~condition if isinstance(condition, Expr) else not condition


def all_of(*conditions: Condition) -> Condition:
    if any(condition is False for condition in conditions):
        return False
    unknown = [condition for condition in conditions if isinstance(condition, Expr)]
    return functools.reduce(operator.and_, unknown) if unknown else True


def any_of(*conditions: Condition) -> Condition:
    if any(condition is True for condition in conditions):
        return True
    unknown = [condition for condition in conditions if isinstance(condition, Expr)]
    return functools.reduce(operator.or_, unknown) if unknown else False


def pick(condition: Condition, chosen: Operand, otherwise: Operand) -> Operand:
    if not isinstance(condition, Expr):
        return chosen if condition else otherwise
    if equal_now(chosen, otherwise):
        return chosen
    return condition.select(chosen, otherwise)


def equal_now(first: Operand, second: Operand) -> bool:
    """Whether the two are already known to be equal."""
    return first is second or (isinstance(first, int) and isinstance(second, int) and first == second)
