"""Division by a number that does not change along the vector loop, as multiplications with the very same result."""

from __future__ import annotations

import numpy as np

from sot.backends.native.assembler import I64, Code, Register
from sot.backends.native.lanes import Lanes
from sot.ops import scalar_math
from sot.ops.scalar_math import Vec
from sot.ops.scalar_math.floats import by_width, flip_sign, fma, outside, unsigned

_HALF = 32
_LOW_HALF = (1 << _HALF) - 1


class IntegerDivisor:
    """What is worked out once for an integer, at the builder's position. One that is not positive divides as usual.

    This is Granlund and Montgomery's method for unsigned division, which needs no branch on the divisor.
    """

    def __init__(self, lanes: Lanes, divisor: Vec) -> None:
        c, self.divisor, word = lanes.builder, divisor, unsigned(divisor).dtype
        self.is_usual = divisor < 1
        positive = lanes.select(self.is_usual, divisor.like(1), divisor).view(word).to(np.uint64).raw
        bits = 64 - c.call("llvm.ctlz.i64", I64, positive - 1, False)
        excess = c.select(bits < 64, c.wrap(1) << (bits & 63), 0) - positive
        numbers = _fraction(c, excess, positive, divisor.width) + 1, c.min(bits, 1), c.max(bits - 1, 0)
        self.factor, self.first_shift, self.last_shift = (lanes.wrap(n, np.uint64).to(word) for n in numbers)

    def apply(self, ufunc: np.ufunc, lanes: Lanes, dividend: Vec) -> Vec:
        """`floor_divide` or `remainder`."""
        divisor = lanes.splat(self.divisor)

        def by_multiplying() -> Vec:
            quotient = self._quotient(lanes, dividend)
            return quotient if ufunc is np.floor_divide else dividend - quotient * divisor

        if self.divisor.constant is not None and self.divisor.constant > 0:
            return by_multiplying()
        one = lanes.with_count(1)
        chosen = one.branch(self.is_usual, lambda: scalar_math.apply(ufunc, [dividend, divisor]), by_multiplying)
        return lanes.wrap(chosen.raw, chosen.dtype)

    def _quotient(self, lanes: Lanes, dividend: Vec) -> Vec:
        # The floor of a negative quotient is the complement of the complement's.
        sign = unsigned(dividend >> dividend.width - 1 if dividend.dtype.kind == "i" else dividend.like(0))
        number = unsigned(dividend) ^ sign
        high = _high_product(number, lanes.splat(self.factor))
        quotient = (high + ((number - high) >> lanes.splat(self.first_shift))) >> lanes.splat(self.last_shift)
        return (quotient ^ sign).view(dividend.dtype)


class FloatDivisor:
    """Multiplies by the reciprocal, and corrects that by the exact remainder.

    Brisebarre, Muller and Raina prove that this rounds as the division does, so long as nothing overflows or
    underflows. Any vector in which something might is divided as usual.
    """

    def __init__(self, lanes: Lanes, divisor: Vec) -> None:
        self.divisor, self.reach = divisor, by_width(divisor, 2.0**24, 2.0**100)
        self.is_usual = outside(abs(divisor), 1 / self.reach, self.reach)
        self.magnitude = lanes.opaque(lanes.select(self.is_usual, divisor.like(1), abs(divisor)))
        self.reciprocal = self.magnitude.like(1) / self.magnitude

    def apply(self, ufunc: np.ufunc, lanes: Lanes, dividend: Vec) -> Vec:
        divisor, limit = lanes.splat(self.divisor), by_width(dividend, 2.0**72, 2.0**860)
        magnitude, reciprocal = lanes.splat(self.magnitude), lanes.splat(self.reciprocal)

        def by_multiplying() -> Vec:
            signed = lanes.anchored(flip_sign(dividend, divisor))
            guess = signed * reciprocal
            return fma(-fma(guess, magnitude, -signed), reciprocal, guess)  # In this form, a zero keeps its sign.

        is_extreme = outside(abs(dividend), 1 / limit, limit) & unsigned(abs(dividend)).ne(0)
        return lanes.branch(
            is_extreme | lanes.splat(self.is_usual), lambda: lanes.anchored(dividend) / divisor, by_multiplying
        )


def _fraction(c: Code, numerator: Register, denominator: Register, bits: int) -> Register:
    """The first bits of a ratio that is less than 1."""
    if bits <= _HALF:
        return (numerator << bits) // denominator
    ratio = c.variable(0)

    def by_halves() -> None:
        shifted = numerator << _HALF
        ratio.set((shifted // denominator) << _HALF | ((shifted % denominator) << _HALF) // denominator)

    def bit_by_bit() -> None:
        rest = c.variable(numerator)
        with c.range(0, bits):
            doubled = rest.get() << 1
            fits = (rest.get() < 0) | c.compare(">=", doubled, denominator, "u")
            rest.set(doubled - c.select(fits, denominator, 0))
            ratio.set(ratio.get() << 1 | c.select(fits, 1, 0))

    c.choose(((denominator >> _HALF).eq(0), by_halves), (True, bit_by_bit))
    return ratio.get()


def _high_product(a: Vec, b: Vec) -> Vec:
    """The high half of an unsigned product. Vector units multiply at most 32 bits by 32."""
    if a.width <= _HALF:
        wide = np.dtype(f"u{2 * a.dtype.itemsize}")
        return (a.to(wide) * b.to(wide) >> a.width).to(a.dtype)
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> _HALF, b & _LOW_HALF, b >> _HALF
    middle = a_high * b_low + (a_low * b_low >> _HALF)
    return a_high * b_high + (middle >> _HALF) + (a_low * b_high + (middle & _LOW_HALF) >> _HALF)
