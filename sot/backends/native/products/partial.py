"""Logic on values that may be known now or only at run time. What is known now costs no code."""

import functools
import operator

from sot.backends.native.assembler import Bool, Int, Register


def equal(first: Int, second: Int) -> Bool:
    if isinstance(first, Register):
        return first.eq(second)
    return second.eq(first) if isinstance(second, Register) else first == second


def negate(condition: Bool) -> Bool:
    return ~condition if isinstance(condition, Register) else not condition


def all_of(*conditions: Bool) -> Bool:
    if any(condition is False for condition in conditions):
        return False
    unknown = [condition for condition in conditions if isinstance(condition, Register)]
    return functools.reduce(operator.and_, unknown) if unknown else True


def any_of(*conditions: Bool) -> Bool:
    if any(condition is True for condition in conditions):
        return True
    unknown = [condition for condition in conditions if isinstance(condition, Register)]
    return functools.reduce(operator.or_, unknown) if unknown else False


def pick(condition: Bool, chosen: Int, otherwise: Int) -> Int:
    if not isinstance(condition, Register):
        return chosen if condition else otherwise
    if equal_now(chosen, otherwise):
        return chosen
    return condition.select(chosen, otherwise)


def equal_now(first: Int, second: Int) -> bool:
    """Whether the two are already known to be equal."""
    return first is second or (isinstance(first, int) and isinstance(second, int) and first == second)
