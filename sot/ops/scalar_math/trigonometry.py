"""Circular functions, their inverses, and the functions that are left to the C library."""

import math

import numpy as np

from sot.ops.scalar_math.coefficients import ARCSIN, ARCTAN, COS, HALF_PI, SIN, Table
from sot.ops.scalar_math.floats import (
    bits,
    by_width,
    flip_sign,
    fma,
    has_sign,
    libm,
    libm_where,
    outlined,
    outside,
    replaced,
    rounding_shift,
    series,
)
from sot.ops.scalar_math.registry import LIBM_COST, body
from sot.ops.scalar_math.value import Vec, where


def is_large_angle(x: Vec) -> Vec:
    return abs(x) > by_width(x, 2.0**17, 2.0**40)


def in_quadrant(x: Vec) -> tuple[Vec, Vec, Vec]:
    """An integer whose low bits count quarter turns, and the sine and cosine of what is left.

    The subtraction cancels most of x, so it needs a fused multiply-add.
    """
    shifted = fma(x, 2 / math.pi, rounding_shift(x))
    turns = shifted - rounding_shift(x)
    for term in HALF_PI[x.width]:
        x = fma(turns, -term, x)
    square = x * x
    return bits(shifted), x * fma(series(square, SIN), square, 1), fma(series(square, COS), square, 1)


def is_odd(turns: Vec) -> Vec:
    return turns << turns.width - 1 < 0


def turned_sine(turns: Vec, sine: Vec, cosine: Vec) -> Vec:
    return flip_sign(where(is_odd(turns), cosine, sine), turns << turns.width - 2)


@body(np.sin, "f", cost=28, flags=True)
@outlined
def sin(x: Vec) -> Vec:
    if not x.lanes.has_fma:
        return x.lanes.libm("sin", x)
    rare = is_large_angle(x)
    return libm_where(rare, "sin", turned_sine(*in_quadrant(replaced(x, rare))), x)


@body(np.cos, "f", cost=28, flags=True)
@outlined
def cos(x: Vec) -> Vec:
    if not x.lanes.has_fma:
        return x.lanes.libm("cos", x)
    rare = is_large_angle(x)
    turns, sine, cosine = in_quadrant(replaced(x, rare))
    return libm_where(rare, "cos", turned_sine(turns + 1, sine, cosine), x)


@body(np.tan, "f", cost=34, flags=True)
@outlined
def tan(x: Vec) -> Vec:
    if not x.lanes.has_fma:
        return x.lanes.libm("tan", x)
    rare = is_large_angle(x)
    turns, sine, cosine = in_quadrant(replaced(x, rare))
    odd = is_odd(turns)
    usual = where(odd, -cosine, sine) / x.lanes.opaque(where(odd, sine, cosine))

    def of_large_angles() -> Vec:
        if x.width == 32:  # Double precision reaches much larger angles.
            return tan(x.to(np.float64)).to(x.dtype)
        return x.lanes.numpy_loop(np.tan, replaced(x, ~rare))  # It may have vector code, where the C library has none.

    return x.lanes.branch(rare, lambda: where(rare, of_large_angles(), usual), lambda: usual)


def odd_series(x: Vec, square: Vec, table: Table) -> Vec:
    return fma(x * square, series(square, table), x)


def first_quadrant_angle(rise: Vec, run: Vec) -> Vec:
    """Measure from the nearest of 0, pi / 4 and pi / 2, with one division."""
    steep = rise > run
    small, large = where(steep, run, rise), where(steep, rise, run)
    diagonal = small > large * (math.sqrt(2) - 1)
    slope = (small - where(diagonal, large, 0)) / (large + where(diagonal, small, 0))
    angle = odd_series(slope, slope * slope, ARCTAN) + where(diagonal, math.pi / 4, slope.like(0))
    return where(steep, math.pi / 2 - angle, angle)


@body(np.arctan, "f", cost=34)
@outlined
def arctan(x: Vec) -> Vec:
    return flip_sign(first_quadrant_angle(replaced(abs(x), abs(x) > 1e18, 1e18), x.like(1)), x)


@body(np.arctan2, "f", cost=44)
@outlined
def arctan2(y: Vec, x: Vec) -> Vec:
    size = larger_size(y, x)
    awkward = outside(size, by_width(x, 1e-36, 1e-306), by_width(x, 1e38, 1e307))
    angle = first_quadrant_angle(replaced(abs(y), awkward), replaced(abs(x), awkward, 1))
    rare = awkward & bits(size).ne(0)  # The origin's angle is that of the point that stands in for it.
    return libm_where(rare, "atan2", flip_sign(where(has_sign(x), math.pi - angle, angle), y), y, x)


def folded_arcsin(x: Vec) -> tuple[Vec, Vec]:
    """The lanes with |x| above a half, and arcsin(|x|), or for those lanes half of arccos(|x|)."""
    size = replaced(abs(x), abs(x) > 1)
    high = size > 0.5
    square = where(high, fma(size, -0.5, 0.5), size * size)
    return high, odd_series(where(high, square.call("sqrt"), size), square, ARCSIN)


@body(np.arcsin, "f", cost=32, flags=True)
@outlined
def arcsin(x: Vec) -> Vec:
    high, angle = folded_arcsin(x)
    return libm_where(abs(x) > 1, "asin", flip_sign(where(high, fma(angle, -2, math.pi / 2), angle), x), x)


@body(np.arccos, "f", cost=34, flags=True)
@outlined
def arccos(x: Vec) -> Vec:
    high, angle = folded_arcsin(x)
    signed = flip_sign(angle, x)
    near_an_end = fma(signed, 2, where(has_sign(x), math.pi, x.like(0)))
    return libm_where(abs(x) > 1, "acos", where(high, near_an_end, math.pi / 2 - signed), x)


def larger_size(a: Vec, b: Vec) -> Vec:
    """The larger magnitude, or NaN."""
    return bits(abs(a)).call("smax", bits(abs(b))).view(a.dtype)


def moderate_hypot(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """The lanes whose squares would overflow or vanish, and the length in the others."""
    limit, size = by_width(a, 2.0**50, 2.0**480), larger_size(a, b)
    rare = outside(size, 1 / limit, limit) & bits(size).ne(0)
    a, b = replaced(a, rare), replaced(b, rare)
    return rare, fma(a, a, b * b).call("sqrt")


@body(np.hypot, "f", cost=20, flags=True)
@outlined
def hypot(a: Vec, b: Vec) -> Vec:
    rare, usual = moderate_hypot(a, b)
    return libm_where(rare, "hypot", usual, a, b)


body(np.arcsinh, "f", cost=LIBM_COST)(libm("asinh"))
body(np.arccosh, "f", cost=LIBM_COST, flags=True)(libm("acosh"))
body(np.arctanh, "f", cost=LIBM_COST, flags=True)(libm("atanh"))
body(np.cbrt, "f", cost=LIBM_COST)(libm("cbrt"))
body(np.nextafter, "f", cost=LIBM_COST, flags=True, half=False)(libm("nextafter"))
