"""Complex arithmetic and functions."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sot.ops.scalar_math.casts import truth
from sot.ops.scalar_math.exponentials import normal_limit, reduced, small_expm1
from sot.ops.scalar_math.floats import fma, is_finite, is_infinite, is_nan, libm, outlined, replaced
from sot.ops.scalar_math.registry import LIBM_COST, body
from sot.ops.scalar_math.trigonometry import in_quadrant, is_large_angle, moderate_hypot, turned_sine
from sot.ops.scalar_math.value import Vec, everywhere, where

LARGEST_MULTIPLIED_POWER = 99


def pair(real: Vec, imag: Vec) -> Vec:
    return real.lanes.pair(real, imag)


@body(np.add, "c", cost=2, flags=True)
def add(a: Vec, b: Vec) -> Vec:
    return pair(a.real + b.real, a.imag + b.imag)


@body(np.subtract, "c", cost=2, flags=True)
def subtract(a: Vec, b: Vec) -> Vec:
    return pair(a.real - b.real, a.imag - b.imag)


@body(np.negative, "c", cost=2)
def negative(z: Vec) -> Vec:
    return pair(-z.real, -z.imag)


@body(np.conjugate, "c")
def conjugate(z: Vec) -> Vec:
    return pair(z.real, -z.imag)


@body(np.rint, "c", cost=2)
def rint(z: Vec) -> Vec:
    return pair(z.real.call("rint"), z.imag.call("rint"))


@body(np.multiply, "c", cost=4, flags=True)
def multiply(a: Vec, b: Vec) -> Vec:
    """Fused where NumPy's loop is, so that chaotic iterations keep to its bits."""
    return pair(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


@body(np.multiply, "c", flags=True, operator=True)
def unfused_multiply(a: Vec, b: Vec) -> Vec:
    return pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@body(np.square, "c", cost=4, flags=True)
def square(z: Vec) -> Vec:
    return multiply(z, z)


def ordered_parts(z: Vec) -> tuple[Vec, Vec, Vec]:
    """The lanes where the real part is the larger one, the larger part, and the smaller."""
    wide = abs(z.real) >= abs(z.imag)
    return wide, where(wide, z.real, z.imag), where(wide, z.imag, z.real)


def scaled_products(a: Vec, wide: Vec, ratio: Vec) -> tuple[Vec, Vec]:
    """Smith's method: the parts of a * conj(b), over the larger part of b. No square can overflow."""
    first, second = where(wide, a.real, a.imag), where(wide, a.imag, a.real)
    scaled = first * ratio
    return first + second * ratio, where(wide, second, scaled) - where(wide, scaled, second)


@body(np.divide, "c", cost=30, flags=True)
def divide(a: Vec, b: Vec) -> Vec:
    b.lanes.signal("invalid", isnan(b))
    by_zero = ~truth(b)
    wide, large, small = ordered_parts(b)
    large = replaced(large, by_zero, 1)
    ratio = small / large
    scale = 1 / (large + small * ratio)
    real, imag = scaled_products(pair(replaced(a.real, by_zero), replaced(a.imag, by_zero)), wide, ratio)
    usual = pair(real * scale, imag * scale)

    def with_zeros() -> Vec:
        zero = replaced(large.like(0), ~by_zero, 1)
        return where(by_zero, pair(a.real / zero, a.imag / zero), usual)

    return a.lanes.branch(by_zero, with_zeros, lambda: usual)


@body(np.reciprocal, "c", cost=25, flags=True)
def reciprocal(z: Vec) -> Vec:
    z.lanes.signal("invalid", isnan(z))
    wide, large, small = ordered_parts(z)
    ratio = small / large
    size = large + small * ratio
    return pair(z.lanes.opaque(where(wide, 1, ratio)) / size, -z.lanes.opaque(where(wide, ratio, 1)) / size)


@body(np.absolute, "c", cost=20)
@outlined
def absolute(z: Vec) -> Vec:
    """NumPy's loop does not warn when the modulus overflows."""
    rare, usual = moderate_hypot(z.real, z.imag)

    def quiet_hypot(a: Vec, b: Vec) -> Vec:
        return a.lanes.quietly("hypot", libm("hypot"), (a, b))

    def cold() -> Vec:
        is_lost = (is_nan(z.real) | is_nan(z.imag)) & ~(is_infinite(z.real) | is_infinite(z.imag))
        known = where(is_lost, math.nan, usual)
        return z.lanes.patch("modulus", rare & ~is_lost, known, quiet_hypot, (z.real, z.imag))

    return z.lanes.branch(rare, cold, lambda: usual)


@body(np.equal, "c", cost=3)
def equal(a: Vec, b: Vec) -> Vec:
    return a.real.eq(b.real) & a.imag.eq(b.imag)


@body(np.not_equal, "c", cost=3)
def not_equal(a: Vec, b: Vec) -> Vec:
    return ~equal(a, b)


@body(np.isnan, "c", cost=2)
def isnan(z: Vec) -> Vec:
    return is_nan(z.real) | is_nan(z.imag)


@body(np.isinf, "c", cost=5)
def isinf(z: Vec) -> Vec:
    return is_infinite(z.real) | is_infinite(z.imag)


@body(np.isfinite, "c", cost=5)
def isfinite(z: Vec) -> Vec:
    return is_finite(z.real) & is_finite(z.imag)


def in_numpy(ufunc: np.ufunc, *values: Vec) -> Vec:
    """Platforms differ in how C passes complex numbers, and on some NumPy replaces the C library's functions."""
    return values[0].lanes.numpy_loop(ufunc, *values)


@body(np.exp, "c", cost=60, flags=True)
@outlined
def complex_exp(z: Vec) -> Vec:
    if not z.lanes.has_fma:
        return in_numpy(np.exp, z)
    rare = ~(abs(z.real) <= normal_limit(z.real)) | is_large_angle(z.imag) | is_nan(z.imag)
    r, scale = reduced(replaced(z.real, rare))
    size = fma(small_expm1(r), scale, scale)
    turns, sine, cosine = in_quadrant(replaced(z.imag, rare))
    usual = pair(size * turned_sine(turns + 1, sine, cosine), size * turned_sine(turns, sine, cosine))
    return z.lanes.patch("cexp", rare, usual, partial(in_numpy, np.exp), (z,))


def multiplied_power(z: Vec, count: Vec) -> Vec:
    """z ** count for one lane, in the order of multiplication that both NumPy and CPython use."""

    def step(result: Vec, base: Vec, rest: Vec) -> Sequence[Vec]:
        even, last = (rest & 1).eq(0), rest <= 1
        result = z.lanes.branch(even, lambda: result, lambda: unfused_multiply(result, base))
        return result, z.lanes.branch(last, lambda: base, lambda: unfused_multiply(base, base)), rest >> 1

    return z.lanes.repeat((z.like(1), z, count), lambda *state: state[2] > 0, step)[0]


def short_power(z: Vec, count: int) -> Vec:
    return z if count == 1 else unfused_multiply(z, short_power(z, count - 1))


def lane_power(z: Vec, exponent: Vec) -> Vec:
    """NumPy's cases, for one lane."""
    lanes, n = z.lanes, exponent.real

    def of_zero() -> Vec:
        lanes.signal("invalid", ~(n > 0))
        return where(n > 0, z.like(0), lanes.constant(complex(math.nan, math.nan), z.dtype))

    def multiplied() -> Vec:
        result = multiplied_power(z, abs(n).to(np.int32))
        return lanes.branch(n < 0, lambda: divide(z.like(1), result), lambda: result)

    is_real = exponent.imag.eq(0)
    lanes.signal("invalid", is_real & is_nan(n))
    cases: list[tuple[Vec, Callable[[], Vec]]] = [
        (~truth(exponent), lambda: z.like(1)),
        (~truth(z), of_zero),
        *((is_real & n.eq(count), partial(short_power, z, count)) for count in (1, 2, 3)),
        (is_real & (abs(n) <= LARGEST_MULTIPLIED_POWER) & n.call("rint").eq(n), multiplied),
    ]
    result = partial(in_numpy, np.power, z, exponent)
    for applies, case in reversed(cases):
        result = partial(lanes.branch, applies, case, result)
    return result()


@body(np.power, "c", cost=2 * LIBM_COST, flags=True)
def power(z: Vec, exponent: Vec) -> Vec:
    if exponent.constant in (1, 2, 3):
        return where(truth(z), short_power(z, int(exponent.constant.real)), 0)
    return z.lanes.patch("complex_power", everywhere(z, True), z, lane_power, (z, exponent))


for _ufunc in (np.sqrt, np.log, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh):
    body(_ufunc, "c", cost=2 * LIBM_COST, flags=True)(partial(in_numpy, _ufunc))
