"""Logarithms. Each writes x as 2**n * (1 + f), with 1 + f between the roots of a half and of two."""

import math
from functools import partial

import numpy as np

from sot.ops.scalar_math.coefficients import LN2, LOG1P, LOG10_2, LOG10_E, LOG_RATIO
from sot.ops.scalar_math.exponentials import LOG2_E, exp, exp2
from sot.ops.scalar_math.floats import (
    bits,
    bits_of,
    by_width,
    exponent_bias,
    fma,
    fraction_bits,
    is_nan,
    libm_where,
    outlined,
    outside,
    replaced,
    series,
    special_or_libm_where,
    unsigned,
)
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Body, Vec, where


def is_abnormal(x: Vec) -> Vec:
    """The lanes that are not positive normal numbers."""
    return outside(x, float(np.finfo(x.dtype).tiny), math.inf)


def special_logarithms(x: Vec) -> tuple[Vec, Vec]:
    """The lanes that are zero, negative or infinite, and their logarithm in any base."""
    is_zero, is_negative = x.eq(0), x < 0
    x.lanes.signal("divide", is_zero)
    x.lanes.signal("invalid", is_negative)
    return is_zero | is_negative | x.eq(math.inf), where(is_zero, -math.inf, where(is_negative, -math.nan, x))


def logarithm(name: str, of_parts: Body, x: Vec) -> Vec:
    """`of_parts(n, f)` for normal numbers. NaN marks missing data, so it stays on the fast path, in the place of n."""
    (n, f), missing = decomposed(x), is_nan(x)
    usual = of_parts(where(missing, x, n), f)
    return special_or_libm_where(is_abnormal(x) & ~missing, name, usual, partial(special_logarithms, x), x)


def decomposed(x: Vec) -> tuple[Vec, Vec]:
    """n and f. They are finite whatever bits x has."""
    places, start = fraction_bits(x), bits_of(math.sqrt(0.5), x)
    moved = bits(x) + ((0 if x.width == 32 else bits_of(1, x)) - start)  # Only a double's exponent keeps its bias.
    f = ((moved & (1 << places) - 1) + start).view(x.dtype) - 1
    if x.width == 32:
        return (moved >> places).to(x.dtype), f
    # Few vector units convert 64-bit integers: put the exponent in the low bits of a large float.
    biased = (unsigned(moved) >> places | bits_of(2.0**places, x)).view(x.dtype)
    return biased - (2.0**places + exponent_bias(x)), f


def curvature(f: Vec) -> tuple[Vec, Vec]:
    """Two factors whose product is log(1 + f) - f."""
    if f.width == 32:
        return f * f, series(f, LOG1P)
    s = f / (f + 2)
    return s, fma(s * s, series(s * s, LOG_RATIO), -f)


def natural_log(n: Vec, f: Vec) -> Vec:
    if f.width == 32:
        return fma(n, math.log(2), fma(*curvature(f), f))
    high, low = LN2[f.width]
    return fma(n, high, fma(*curvature(f), fma(n, low, f)))


@body(np.log, "f", cost=22, flags=True)
@outlined
def log(x: Vec) -> Vec:
    return logarithm("log", natural_log, x)


@body(np.log2, "f", cost=22, flags=True)
@outlined
def log2(x: Vec) -> Vec:
    return logarithm("log2", lambda n, f: fma(fma(*curvature(f), f), LOG2_E, n), x)


def decimal_log(n: Vec, f: Vec) -> Vec:
    """Small terms first, so that powers of ten give whole numbers: people count digits with it."""
    (e_high, e_low), (two_high, two_low) = LOG10_E[f.width], LOG10_2[f.width]
    first, second = curvature(f)
    small = fma(first * second, e_high, fma(f, e_low, n * two_low))
    return fma(n, two_high, fma(f, e_high, small))


@body(np.log10, "f", cost=26, flags=True)
@outlined
def log10(x: Vec) -> Vec:
    return logarithm("log10", decimal_log, x)


@body(np.log10, "e", cost=23, flags=True)
def half_log10(x: Vec) -> Vec:
    """Rounding to float16 is enough to give whole numbers for powers of ten."""
    return log(x) * math.log10(math.e)


@body(np.log1p, "f", cost=30, flags=True)
@outlined
def log1p(x: Vec) -> Vec:
    rare = (x <= -1) | (x > by_width(x, 1e37, 1e307))
    safe = replaced(x, rare)
    n, _ = decomposed(safe + 1)
    # Rounding 1 + x loses x's low bits, so scale x itself by 2**-n.
    exponent = (bits(safe + 1) - bits_of(math.sqrt(0.5), x)) & (-1 << fraction_bits(x))
    scale = (bits_of(1, x) - exponent).view(x.dtype)
    usual = natural_log(n, fma(safe, scale, scale - 1))
    return libm_where(rare, "log1p", usual.call("copysign", x), x)


def log_of_sum(power: Body, unit: float, a: Vec, b: Vec) -> Vec:
    a.lanes.signal("invalid", a.ne(a) | b.ne(b))
    equal = a.eq(b)  # Equal infinities must not be subtracted.
    gap = abs(replaced(a, equal) - replaced(b, equal))
    return where(a > b, a, b) + where(equal, math.log(2) * unit, log1p(power(-gap)) * unit)


body(np.logaddexp, "f", cost=60, flags=True)(partial(log_of_sum, exp, 1.0))
body(np.logaddexp2, "f", cost=60, flags=True)(partial(log_of_sum, exp2, LOG2_E))
