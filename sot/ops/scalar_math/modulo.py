"""Floor division and remainders of floats."""

import math

import numpy as np

from sot.ops.scalar_math.floats import bits, fma, fraction_bits, libm_where, outlined, outside, replaced
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Vec, where


def is_awkward(a: Vec, b: Vec) -> Vec:
    """The lanes whose quotient may not be finite, or whose whole part is too long to be exact."""
    too_long = bits(abs(a)) - bits(abs(b)) > (fraction_bits(a) - 2) << fraction_bits(a)
    info = np.finfo(a.dtype)
    return too_long | outside(abs(b), float(info.tiny), 2.0 ** (info.maxexp - info.nmant))


@body(np.fmod, "f", cost=20, flags=True)
@outlined
def fmod(a: Vec, b: Vec) -> Vec:
    if not a.lanes.has_fma:
        return a.lanes.libm("fmod", a, b)
    rare = is_awkward(a, b)
    size, step = replaced(abs(a), rare), replaced(abs(b), rare, 1)
    rest = fma(-(size / step).call("trunc"), step, size)  # Exact, and at most one step too far.
    return libm_where(rare, "fmod", (rest + where(rest < 0, step, 0)).call("copysign", a), a, b)


def floored(rest: Vec, b: Vec) -> tuple[Vec, Vec]:
    """Give C's remainder the sign of the divisor. The mask has the lanes that moved."""
    moved = (abs(rest) > 0) & (bits(rest) ^ bits(b) < 0)
    return (rest + replaced(b, ~moved)).call("copysign", b), moved


@body(np.remainder, "f", cost=28, flags=True)
def remainder(a: Vec, b: Vec) -> Vec:
    return floored(fmod(a, b), b)[0]


@body(np.floor_divide, "f", cost=45, flags=True)
def floor_divide(a: Vec, b: Vec) -> Vec:
    by_zero = b.eq(0)
    rest = fmod(replaced(a, by_zero), replaced(b, by_zero, 1))
    quotient = (a - rest) / b - floored(rest, b)[1].to(a.dtype)
    whole = quotient.call("floor")
    excess = replaced(quotient, by_zero) - replaced(whole, by_zero)
    nearest = whole + (excess > 0.5).to(a.dtype)
    return where(abs(nearest) <= math.inf, nearest.call("copysign", (bits(a) ^ bits(b)).view(a.dtype)), nearest)


@body(np.divmod, "f", cost=50, flags=True)
def divmod_(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    return floor_divide(a, b), remainder(a, b)
