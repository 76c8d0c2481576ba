"""Bit operations, division, powers and overflow warnings of integers."""

import functools
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from sot.ops.scalar_math.floats import replaced, unsigned
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Vec, everywhere, where

T = TypeVar("T")

body(np.bitwise_and, "b i u")(operator.and_)
body(np.bitwise_or, "b i u")(operator.or_)
body(np.bitwise_xor, "b i u")(operator.xor)
body(np.invert, "b i u")(operator.invert)


@body(np.bitwise_count, "i u", cost=6)
def bitwise_count(x: Vec) -> Vec:
    return abs(x).call("ctpop").to(np.uint8)


@body(np.left_shift, "i u", cost=2)
def left_shift(x: Vec, count: Vec) -> Vec:
    return where(unsigned(count) < x.width, x << count, 0)


@body(np.right_shift, "i u", cost=2)
def right_shift(x: Vec, count: Vec) -> Vec:
    if x.dtype.kind == "i":
        return x >> unsigned(count).call("umin", x.width - 1).view(x.dtype)
    return where(count < x.width, x >> count, 0)


def is_smallest(x: Vec) -> Vec:
    return x.eq(np.iinfo(x.dtype).min)


def quotient_overflows(a: Vec, b: Vec) -> Vec:
    return is_smallest(a) & b.eq(-1) if a.dtype.kind == "i" else everywhere(a, False)


def exact_float(x: Vec) -> type[np.floating]:
    """Vector units divide only floats. In this one, a quotient of up to 32 bits is close enough to truncate exactly."""
    return np.float64 if x.width == 32 else np.float32


def truncated_divmod(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """C's quotient and remainder, for operands that cannot trap."""
    if a.width == 64 and a.lanes.count >= 8:  # Only the widest vector units convert 64-bit integers.
        x, y = a.view(np.int64), b.view(np.int64)
        is_large = unsigned(abs(a) | abs(b)) >= 1 << 51
        quotient = a.lanes.branch(
            is_large, lambda: a / b, lambda: (x.to(np.float64) / y.to(np.float64)).to(np.int64).view(a.dtype)
        )
        return quotient, a - quotient * b
    if a.lanes.count == 1 or a.width == 64 or b.constant is not None:
        return a / b, a % b
    exact = exact_float(a)
    quotient = (a.to(exact) / b.to(exact)).to(a.dtype)
    return quotient, a - quotient * b


def floored_divmod(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """Python's quotient and remainder, for operands that cannot trap."""
    if b.constant is not None and b.constant > 0 and b.constant.bit_count() == 1:
        return a >> b.constant.bit_length() - 1, a & b.constant - 1
    quotient, rest = truncated_divmod(a, b)
    if a.dtype.kind == "u":
        return quotient, rest
    past = rest < 0 if b.constant is not None and b.constant > 0 else rest.ne(0) & (rest ^ b < 0)
    return quotient - past.to(a.dtype), where(past, rest + b, rest)


def safe_divisor(a: Vec, b: Vec) -> Vec:
    """1 in the lanes that would trap, which gives them NumPy's remainder of 0."""
    if b.constant not in (None, 0, -1):
        return b
    return where(b.eq(0) | quotient_overflows(a, b), 1, b)


@body(np.divmod, "i u", cost=25, flags=True)
def divmod_(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    a.lanes.signal("divide", b.eq(0))
    a.lanes.signal("overflow", quotient_overflows(a, b))
    quotient, rest = floored_divmod(a, safe_divisor(a, b))
    return where(b.eq(0), 0, quotient), rest


@body(np.floor_divide, "i u", cost=25, flags=True)
def floor_divide(a: Vec, b: Vec) -> Vec:
    return divmod_(a, b)[0]


@body(np.remainder, "i u", cost=25, flags=True)
def remainder(a: Vec, b: Vec) -> Vec:
    a.lanes.signal("divide", b.eq(0))
    return floored_divmod(a, safe_divisor(a, b))[1]


@body(np.fmod, "i u", cost=20, flags=True)
def fmod(a: Vec, b: Vec) -> Vec:
    a.lanes.signal("divide", b.eq(0))
    return truncated_divmod(a, safe_divisor(a, b))[1]


@body(np.reciprocal, "i u", cost=10, flags=True)
def reciprocal(x: Vec) -> Vec:
    return (1 / x.to(np.float64 if x.width >= 32 else np.float32)).to(x.dtype)


def repeated_product(base: T, count: int, multiply: Callable[[T, T], T]) -> T:
    """`base` to a known positive power, by squaring."""
    result = base
    for digit in f"{count:b}"[1:]:
        result = multiply(result, result)
        if digit == "1":
            result = multiply(result, base)
    return result


@body(np.power, "i u", cost=15)
def power(x: Vec, exponent: Vec) -> Vec:
    """The caller has refused negative exponents."""
    if exponent.constant is not None and exponent.constant >= 0:
        return repeated_product(x, exponent.constant, operator.mul) if exponent.constant else x.like(1)

    def step(result: Vec, base: Vec, rest: Vec) -> Sequence[Vec]:
        return where((rest & 1).ne(0), result * base, result), base * base, rest >> 1

    return x.lanes.repeat((x.like(1), x, unsigned(exponent)), lambda *state: state[2].ne(0), step)[0]


def euclid(a: Vec, b: Vec) -> Vec:
    """The greatest common divisor of unsigned integers, or of floats that hold such."""

    def step(x: Vec, y: Vec) -> Sequence[Vec]:
        is_done = y.eq(0)
        divisor = replaced(y, is_done, 1)
        rest = x - (x / divisor).call("trunc") * divisor if x.dtype.kind == "f" else truncated_divmod(x, divisor)[1]
        return where(is_done, x, y), rest

    return a.lanes.repeat((a, b), lambda _, y: y.ne(0), step)[0]


@body(np.gcd, "i u", cost=120)
def gcd(a: Vec, b: Vec) -> Vec:
    x, y = unsigned(abs(a)), unsigned(abs(b))
    if a.lanes.count == 1 or a.width == 64:
        return euclid(x, y).view(a.dtype)
    exact = exact_float(a)  # Converting at each step would cost more than dividing.
    return a.lanes.branch(y.ne(0), lambda: euclid(x.to(exact), y.to(exact)).to(x.dtype), lambda: x).view(a.dtype)


@body(np.lcm, "i u", cost=140)
def lcm(a: Vec, b: Vec) -> Vec:
    size, divisor = unsigned(abs(a)), unsigned(gcd(a, b))
    share = a.lanes.branch(divisor > 1, lambda: truncated_divmod(size, divisor.call("umax", 1))[0], lambda: size)
    return (share * unsigned(abs(b))).view(a.dtype)


def warning_of_overflow(symbol: str, a: Vec, b: Vec) -> Vec:
    result, wrapped = a.lanes.overflowing(symbol, a, b)
    a.lanes.signal("overflow", wrapped)
    return result


for _ufunc, _symbol in ((np.add, "+"), (np.subtract, "-")):
    body(_ufunc, "i u", flags=True, operator=True)(partial(warning_of_overflow, _symbol))


@functools.cache
def _compares_magnitudes(dtype: np.dtype[np.integer]) -> bool:
    """Whether NumPy finds an overflow by `abs`, which misjudges the smallest int. It does with Microsoft's compiler."""
    raised = []
    with np.errstate(all="call", call=lambda *flag: raised.append(flag)):
        dtype.type(2) * dtype.type(np.iinfo(dtype).min)
    return dtype.kind == "i" and not raised


@body(np.multiply, "i u", flags=True, operator=True)
def scalar_product(a: Vec, b: Vec) -> Vec:
    result, wrapped = a.lanes.overflowing("*", a, b)
    a.lanes.signal(
        "overflow", (wrapped | is_smallest(result)) & ~is_smallest(b) if _compares_magnitudes(a.dtype) else wrapped
    )
    return result


@body(np.negative, "i u", flags=True, operator=True)
def scalar_negative(x: Vec) -> Vec:
    return warning_of_overflow("-", x.like(0), x)


@body(np.absolute, "i", flags=True, operator=True)
def scalar_absolute(x: Vec) -> Vec:
    x.lanes.signal("overflow", is_smallest(x))
    return abs(x)
