"""Python's bool and int. An int is held in 64 bits, and a result that needs more fails."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from sot.ops.scalar_math import integers
from sot.ops.scalar_math.casts import cast, truth
from sot.ops.scalar_math.comparisons import compare, integer_maximum, integer_minimum
from sot.ops.scalar_math.floats import replaced, unsigned
from sot.ops.scalar_math.python.rules import TOWER, Checked, Function, conjugate, imag, real, rule, same
from sot.ops.scalar_math.value import Vec, everywhere, where

COMPARISONS: dict[Function, str] = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
UNCHANGING: tuple[Function, ...] = (int, round, operator.pos, operator.index, real, conjugate)
EXACT_IN_FLOAT = 2**53

for _type in TOWER:
    rule(bool, _type, result=bool)(truth)
    rule(operator.truth, _type, result=bool)(truth)
    rule(operator.not_, _type, result=bool)(lambda x: ~truth(x))

_function: Any
for _type in (bool, int):
    for _function in (operator.and_, operator.or_, operator.xor):
        rule(_function, _type, _type, result=_type)(_function)

for _function in (*UNCHANGING, math.floor, math.ceil, math.trunc):
    rule(_function, int, result=int)(same)

for _function, _symbol in COMPARISONS.items():
    rule(_function, int, int, result=bool)(partial(compare, _symbol))

# Inverting a bool is deprecated, and min and max return one of their operands as it is.
rule(operator.invert, int, result=int, promotes=False)(operator.invert)
rule(min, bool, bool, result=bool)(operator.and_)
rule(max, bool, bool, result=bool)(operator.or_)
rule(min, int, int, result=int, promotes=False)(integer_minimum)
rule(max, int, int, result=int, promotes=False)(integer_maximum)
rule(imag, int, result=int)(lambda x: x.like(0))


def checked(symbol: str, a: Vec, b: Vec) -> Checked:
    return a.lanes.overflowing(symbol, a, b)


for _function, _symbol in ((operator.add, "+"), (operator.sub, "-"), (operator.mul, "*")):
    rule(_function, int, int, result=int, fails=True)(partial(checked, _symbol))


@rule(operator.neg, int, result=int, fails=True)
def negative(x: Vec) -> Checked:
    return -x, integers.is_smallest(x)


@rule(abs, int, result=int, fails=True)
def absolute(x: Vec) -> Checked:
    return abs(x), integers.is_smallest(x)


@rule(operator.floordiv, int, int, result=int, fails=True)
def floor_divide(a: Vec, b: Vec) -> Checked:
    quotient, _ = integers.floored_divmod(a, integers.safe_divisor(a, b))
    return quotient, b.eq(0) | integers.quotient_overflows(a, b)


@rule(operator.mod, int, int, result=int, fails=True)
def modulo(a: Vec, b: Vec) -> Checked:
    return integers.floored_divmod(a, integers.safe_divisor(a, b))[1], b.eq(0)


def is_long(x: Vec) -> Vec:
    """Whether converting it to a float might round."""
    return unsigned(x + EXACT_IN_FLOAT) > 2 * EXACT_IN_FLOAT


@rule(operator.truediv, int, int, result=float, fails=True)
def divide(a: Vec, b: Vec) -> Checked:
    divisor = cast(b, np.float64) if b.constant else replaced(cast(b, np.float64), b.eq(0), 1)
    return cast(a, np.float64) / divisor, b.eq(0) | is_long(a) | is_long(b)


@rule(operator.lshift, int, int, result=int, fails=True)
def left_shift(x: Vec, count: Vec) -> Checked:
    shifted = x << (count & 63)
    return shifted, (unsigned(count) > 63) | (shifted >> (count & 63)).ne(x)


@rule(operator.rshift, int, int, result=int, fails=True)
def right_shift(x: Vec, count: Vec) -> Checked:
    return integers.right_shift(x, count), count < 0


def checked_product(a: Checked, b: Checked) -> Checked:
    product, wrapped = checked("*", a[0], b[0])
    return product, wrapped | a[1] | b[1]


@rule(operator.pow, int, int, result=int, fails=True)
def power(x: Vec, exponent: Vec) -> Checked:
    """A negative exponent fails, because its result is a float."""
    if exponent.constant is not None and exponent.constant > 0:
        return integers.repeated_product((x, everywhere(x, False)), exponent.constant, checked_product)

    def step(result: Vec, failed: Vec, base: Vec, rest: Vec) -> Sequence[Vec]:
        result, wrapped = checked("*", result, where((rest & 1).ne(0), base, 1))
        base, too_large = checked("*", base, base)
        return result, failed | wrapped | (too_large & (rest > 1)), base, rest >> 1

    result, failed, *_ = x.lanes.repeat((x.like(1), exponent < 0, x, exponent), lambda *s: s[3] > 0, step)
    return result, failed


@rule(math.gcd, int, int, result=int, fails=True)
def gcd(a: Vec, b: Vec) -> Checked:
    divisor = integers.gcd(a, b)
    return divisor, divisor < 0


@rule(math.isqrt, int, result=int, fails=True)
def isqrt(x: Vec) -> Checked:
    """The float's root is never too small, and at most one too large."""
    size = integer_maximum(x, x.like(0))
    root = size.to(np.float64).call("sqrt").to(np.int64)
    return root - (root * root > size).to(np.int64), x < 0


@rule(int.bit_count, int, result=int)
def bit_count(x: Vec) -> Vec:
    return abs(x).call("ctpop")
