"""exp and its relatives. Each writes x as n * log(2) + r, and scales a polynomial in r by 2**n.

NaN flows through the arithmetic quietly, so it needs no path of its own.
"""

import math
from functools import partial

import numpy as np

from sot.ops.scalar_math.coefficients import ERF, EXP, EXP2, EXPM1, LN2
from sot.ops.scalar_math.floats import (
    bits,
    by_width,
    exponent_bias,
    flip_sign,
    fma,
    fraction_bits,
    libm_where,
    outlined,
    overflowed,
    polynomial,
    replaced,
    rounding_shift,
    series,
    special_or_libm_where,
)
from sot.ops.scalar_math.registry import LIBM_COST, body
from sot.ops.scalar_math.value import Vec, where

LOG2_E = 1 / math.log(2)


def nearest_power_of_two(x: Vec, factor: float = 1) -> tuple[Vec, Vec]:
    """n, the whole number nearest to x * factor, and 2**n."""
    shift = rounding_shift(x) + exponent_bias(x)
    shifted = x + shift if factor == 1 else fma(x, factor, shift)
    return shifted - shift, (bits(shifted) << fraction_bits(x)).view(x.dtype)


def reduced(x: Vec) -> tuple[Vec, Vec]:
    """r and 2**n."""
    n, scale = nearest_power_of_two(x, LOG2_E)
    high, low = LN2[x.width]
    return fma(n, -low, fma(n, -high, x)), scale


def small_expm1(r: Vec) -> Vec:
    return fma(r * r, series(r, EXPM1), r)


def normal_limit(x: Vec) -> float:
    """exp gives a normal number for anything up to this size."""
    return by_width(x, 87.3, 708.3)


def overflow_limit(x: Vec) -> float:
    """Even half of exp overflows for anything larger."""
    return by_width(x, 89.5, 710.5)


def bounded_exp(x: Vec) -> Vec:
    r, scale = reduced(x)
    return fma(series(r, EXP), r, 1) * scale


def bounded_expm1(x: Vec) -> Vec:
    r, scale = reduced(x)
    return fma(small_expm1(r), scale, scale - 1)


@body(np.exp, "f", cost=20, flags=True)
@outlined
def exp(x: Vec) -> Vec:
    far = abs(x) > normal_limit(x)
    vanishes = x < by_width(x, -104, -745.2)  # Common, as masked scores: they stay on the fast path.
    usual, special = where(far, 0, bounded_exp(replaced(x, far))), partial(overflowed, x, overflow_limit(x))
    return special_or_libm_where(far ^ vanishes, "exp", usual, special, x)


@body(np.exp2, "f", cost=18, flags=True)
@outlined
def exp2(x: Vec) -> Vec:
    far, vanishes = abs(x) > by_width(x, 126, 1022), x < by_width(x, -150, -1075)
    safe = replaced(x, far)
    n, scale = nearest_power_of_two(safe)
    r = safe - n
    return libm_where(far ^ vanishes, "exp2", where(far, 0, fma(series(r, EXP2), r, 1) * scale), x)


@body(np.expm1, "f", cost=24, flags=True)
@outlined
def expm1(x: Vec) -> Vec:
    rare = x > normal_limit(x)
    usual = bounded_expm1(replaced(x, rare | (x < -40), -40))
    return libm_where(rare, "expm1", usual.call("copysign", x), x)


@body(np.tanh, "f", cost=24)
@outlined
def tanh(x: Vec) -> Vec:
    """h / (h + 1), where h is half of expm1(2 |x|). The large n that magnify an inexact log(2) give 1."""
    limit = by_width(x, 10, 20)
    size = replaced(abs(x), abs(x) > limit, limit)
    n, scale = nearest_power_of_two(size, 2 * LOG2_E)
    r = fma(n, -math.log(2) / 2, size)
    doubled = [term * 2 ** (power + 1) for power, term in enumerate(EXPM1[x.width])]
    half = fma(fma(r * r, polynomial(r, doubled), r), scale, fma(scale, 0.5, -0.5))
    return flip_sign(half / (half + 1), x)


@body(np.sinh, "f", cost=32, flags=True)
@outlined
def sinh(x: Vec) -> Vec:
    rare = abs(x) > normal_limit(x)
    grown = bounded_expm1(replaced(abs(x), rare))
    usual, special = (grown + grown / (grown + 1)) * 0.5, partial(overflowed, abs(x), overflow_limit(x))
    return flip_sign(special_or_libm_where(rare, "sinh", usual, special, abs(x)), x)


@body(np.cosh, "f", cost=26, flags=True)
@outlined
def cosh(x: Vec) -> Vec:
    rare = abs(x) > normal_limit(x)
    grown = bounded_exp(replaced(abs(x), rare))
    return libm_where(rare, "cosh", fma(grown, 0.5, 0.5 / grown), x)


@body("expit", "f", cost=28, half=False)
@outlined
def expit(x: Vec) -> Vec:
    far = x < -normal_limit(x)
    vanishes = x < -math.log(np.finfo(x.dtype).max)  # SciPy gives 0 once exp(-x) overflows.
    r, scale = reduced(-replaced(x, far | (x > 40), 40))
    return libm_where(far ^ vanishes, "exp", where(far, 0, 1 / fma(small_expm1(r), scale, scale + 1)), x)


@body("erf", "f", cost=32, half=False)
@outlined
def erf(x: Vec) -> Vec:
    limit = by_width(x, 4, 6)
    size = replaced(abs(x), abs(x) > limit, limit)
    return bounded_expm1(fma(-size, series(size, ERF), -size)).call("copysign", x)


@body("erfc", "f", cost=LIBM_COST, half=False)
def erfc(x: Vec) -> Vec:
    vanishes = x > math.sqrt(math.log(np.finfo(np.float64).max))  # SciPy gives 0 once exp(x * x) overflows.
    return where(vanishes, 0, x.lanes.libm("erfc", x))
