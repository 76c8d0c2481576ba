"""Building blocks of floating-point bodies: bit fields, classification, polynomials and cold paths."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from sot.ops.scalar_math.coefficients import Table
from sot.ops.scalar_math.value import Body, Operand, Vec, where


def fraction_bits(x: Vec) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Vec) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def by_width(x: Vec, single: float, double: float) -> float:
    return single if x.width == 32 else double


def bits(x: Vec) -> Vec:
    return x.view(f"i{x.dtype.itemsize}")


def unsigned(x: Vec) -> Vec:
    return x.view(f"u{x.dtype.itemsize}")


def bits_of(number: float, model: Vec) -> int:
    return int(np.array(number, model.dtype).view(f"u{model.dtype.itemsize}"))


def is_nan(x: Vec) -> Vec:
    return x.ne(x)


def is_infinite(x: Vec) -> Vec:
    return abs(x) >= math.inf


def is_finite(x: Vec) -> Vec:
    return abs(x) < math.inf


def has_sign(x: Vec) -> Vec:
    return bits(x) < 0


def outside(x: Vec, low: float, high: float) -> Vec:
    """The lanes that are not in [low, high), for positive bounds. NaN is outside."""
    start = bits_of(low, x)
    return unsigned(x) - start >= bits_of(high, x) - start


def flip_sign(x: Vec, source: Vec) -> Vec:
    """Negate the lanes where the top bit of `source` is set."""
    return (bits(x) ^ (bits(source) & (1 << x.width - 1))).view(x.dtype)


def replaced(x: Vec, mask: Vec, harmless: Operand = 0.0) -> Vec:
    """`x` with the masked lanes made harmless, so that arithmetic on them raises no flag."""
    return x.lanes.opaque(where(mask, harmless, x))


def fma(a: Vec, b: Operand, c: Operand) -> Vec:
    """a * b + c, with one rounding on a CPU that can, and two on the others."""
    return a.call("fma", b, c) if a.lanes.has_fma else a * b + c


def horner(x: Vec, terms: Sequence[float]) -> Vec:
    total = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total


def polynomial(x: Vec, terms: Sequence[float]) -> Vec:
    """Long ones run as two interleaved chains, which halves the wait for each step's result."""
    if len(terms) < 7:
        return horner(x, terms)
    square = x * x
    upper = fma(horner(square, terms[2::2]), x, horner(square, terms[1::2]))
    return fma(upper, x, terms[0])


def series(x: Vec, table: Table) -> Vec:
    return polynomial(x, table[x.width])


def rounding_shift(x: Vec) -> float:
    """Adding this rounds to a whole number, which lands in the low bits of the sum."""
    return 1.5 * 2.0 ** fraction_bits(x)


def libm(name: str) -> Body:
    return lambda *values: values[0].lanes.libm(name, *values)


def libm_where(rare: Vec, name: str, usual: Vec, *operands: Vec) -> Vec:
    """Hand the rare lanes to the C library, which also raises their flags."""
    return usual.lanes.patch(name, rare, usual, libm(name), operands)


def special_or_libm_where(
    rare: Vec, name: str, usual: Vec, special: Callable[[], tuple[Vec, Vec]], *operands: Vec
) -> Vec:
    """As `libm_where`, for rare values that real data can be full of, such as zeros and NaN.

    `special` gives the rare lanes whose results are known and those results, and raises their flags.
    """

    def cold() -> Vec:
        known, results = special()
        return libm_where(rare & ~known, name, where(known, results, usual), *operands)

    return usual.lanes.branch(rare, cold, lambda: usual)


def overflowed(x: Vec, limit: float) -> tuple[Vec, Vec]:
    """The lanes above a limit, past which a function overflows, and infinity."""
    known = x > limit
    x.lanes.signal("overflow", known & is_finite(x))
    return known, x.like(math.inf)


def outlined(body: Body) -> Body:
    """Emit a large body once per module, however often it is used."""

    @functools.wraps(body)
    def call(*values: Vec) -> Vec:
        return values[0].lanes.outline(body.__name__, body, values)

    return call
