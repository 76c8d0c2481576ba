"""Python's float: arithmetic that never warns, exact comparisons with ints, and conversions."""

import math
import operator
from functools import partial

import numpy as np

from sot.ops.scalar_math import modulo
from sot.ops.scalar_math.comparisons import compare, first_if
from sot.ops.scalar_math.floats import is_finite, is_nan, libm, outside
from sot.ops.scalar_math.powers import c_power
from sot.ops.scalar_math.python.integers import COMPARISONS, is_long
from sot.ops.scalar_math.python.rules import (
    Checked,
    Function,
    conjugate,
    imag,
    real,
    rule,
    same,
    smaller_than,
    unspeculated,
    without_flags,
)
from sot.ops.scalar_math.value import Body, Flags, Vec, everywhere

NEGLIGIBLE = 2.0**969  # Added to the largest float, anything smaller rounds away.
MODERATE = 2.0**500  # Products and quotients of smaller numbers, and their sums, are finite.
ROUNDINGS: dict[Function, str] = {
    int: "trunc",
    math.trunc: "trunc",
    math.floor: "floor",
    math.ceil: "ceil",
    round: "rint",
}

for _function in (float, operator.pos, real, conjugate):
    rule(_function, float, result=float)(same)

rule(imag, float, result=float)(lambda x: x.like(0))
rule(operator.neg, float, result=float)(operator.neg)
rule(abs, float, result=float)(operator.abs)
rule(min, float, float, result=float, promotes=False)(lambda a, b: first_if("<", b, a))
rule(max, float, float, result=float, promotes=False)(lambda a, b: first_if(">", b, a))


def known_size(x: Vec) -> float:
    """NaN, which passes no test, unless `x` is a constant."""
    return math.nan if x.constant is None else float(abs(x.constant))


def sum_of(operation: Body, a: Vec, b: Vec) -> Vec:
    """It takes two huge operands to raise a flag, so the usual path tests only one."""
    if a.lanes.flags is Flags.IGNORED or known_size(a) < NEGLIGIBLE or known_size(b) < NEGLIGIBLE:
        return operation(a, b)
    return a.lanes.branch(
        abs(b) >= NEGLIGIBLE,
        lambda: without_flags(operation.__name__, operation, (a, b), lambda a, _: abs(a) < NEGLIGIBLE),
        lambda: unspeculated(operation, a, b),
    )


add = rule(operator.add, float, float, result=float)(partial(sum_of, operator.add))
subtract = rule(operator.sub, float, float, result=float)(partial(sum_of, operator.sub))


@rule(operator.mul, float, float, result=float)
def multiply(a: Vec, b: Vec) -> Vec:
    if 0 < known_size(a) <= 1 or 0 < known_size(b) <= 1:
        return a * b
    return without_flags("mul", operator.mul, (a, b), partial(smaller_than, MODERATE))


@rule(operator.truediv, float, float, result=float, fails=True)
def divide(a: Vec, b: Vec) -> Checked:
    if 1 <= known_size(b) < math.inf:
        return a / b, everywhere(a, False)

    def is_tame(a: Vec, b: Vec) -> Vec:
        return smaller_than(MODERATE, a) & ~smaller_than(1 / MODERATE, b)

    return without_flags("div", operator.truediv, (a, b), is_tame), b.eq(0)


def floored(operation: Body, a: Vec, b: Vec) -> Checked:
    return without_flags(operation.__name__, operation, (a, b), lambda a, b: ~modulo.is_awkward(a, b)), b.eq(0)


rule(operator.floordiv, float, float, result=float, fails=True)(partial(floored, modulo.floor_divide))
rule(operator.mod, float, float, result=float, fails=True)(partial(floored, modulo.remainder))


def range_checked(result: Vec, *operands: Vec) -> Checked:
    """CPython raises on a NaN that is new, and on an infinity that came from finite numbers."""

    def is_new() -> Vec:
        was_nan, was_finite = everywhere(result, False), everywhere(result, True)
        for operand in operands:
            was_nan, was_finite = was_nan | is_nan(operand), was_finite & is_finite(operand)
        return was_finite | (is_nan(result) & ~was_nan)

    return result, result.lanes.branch(~is_finite(result), is_new, lambda: everywhere(result, False))


@rule(operator.pow, float, float, result=float, fails=True)
@rule(math.pow, float, float, result=float, fails=True)
def power(x: Vec, y: Vec) -> Checked:
    """It fails where the result is complex."""
    is_whole = y.constant is not None and y.constant % 1 == 0

    def is_tame(x: Vec, y: Vec) -> Vec:
        return ~outside(abs(x) if is_whole else x, 2.0**-50, 2.0**50) & smaller_than(20, y)

    return range_checked(c_power(x, y, lambda *values: without_flags("pow", libm("pow"), values, is_tame)), x, y)


def compare_with_int(symbol: str, a: Vec, b: Vec) -> Vec:
    """Exactly: where rounding the int makes the two equal, what it lost decides."""
    whole = a if a.dtype.kind == "i" else b
    rounded, other = whole.to(np.float64), b if whole is a else a

    def ordered(left: Vec, right: Vec) -> Vec:
        return compare(symbol, left, right) if whole is a else compare(symbol, right, left)

    def by_loss() -> Vec:
        loss = (whole & -2048).to(np.float64) - rounded + (whole & 2047).to(np.float64)
        return a.lanes.select(rounded.eq(other), ordered(loss, loss.like(0)), ordered(rounded, other))

    if known_size(whole) < 2**53:
        return ordered(rounded, other)
    return a.lanes.branch(is_long(whole), by_loss, lambda: ordered(rounded, other))


for _function, _symbol in COMPARISONS.items():
    rule(_function, float, float, result=bool)(partial(compare, _symbol))
    rule(_function, int, float, result=bool)(partial(compare_with_int, _symbol))
    rule(_function, float, int, result=bool)(partial(compare_with_int, _symbol))


def to_int(rounding: str, x: Vec) -> Checked:
    failed = ~(abs(x) < 2.0**63)

    def converted() -> Vec:
        return (x if rounding == "trunc" else x.call(rounding)).to(np.int64)

    return x.lanes.branch(failed, lambda: x.lanes.constant(0, np.int64), converted), failed


for _function, _rounding in ROUNDINGS.items():
    rule(_function, float, result=int, fails=True)(partial(to_int, _rounding))
