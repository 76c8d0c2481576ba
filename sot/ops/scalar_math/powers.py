"""Powers of floats: NumPy's exact special cases, products for small exponents, and exp(y * log(x))."""

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from sot.ops.scalar_math.coefficients import EXPM1, LN2, LONG_LOG_RATIO
from sot.ops.scalar_math.exponentials import LOG2_E, nearest_power_of_two, normal_limit
from sot.ops.scalar_math.floats import (
    bits,
    by_width,
    flip_sign,
    fma,
    libm,
    libm_where,
    outlined,
    outside,
    replaced,
    rounding_shift,
    series,
)
from sot.ops.scalar_math.integers import repeated_product
from sot.ops.scalar_math.logarithms import decomposed, is_abnormal
from sot.ops.scalar_math.registry import body
from sot.ops.scalar_math.value import Body, Vec, where

Pair = tuple[Vec, Vec]  # A float and a much smaller correction to it.

# What NumPy's loop does for a scalar exponent.
EXACT_POWERS: dict[float, Callable[[Vec], Vec]] = {
    2: lambda x: x * x,
    0.5: lambda x: x.call("sqrt"),
    -1: lambda x: 1 / x,
    1: lambda x: x,
    0: lambda x: x.like(1),
}
MOST_ROUNDINGS = 4  # The last costs half an ULP, and each of the others less than one.
LARGEST_PRODUCT = 32


def is_small_multiple_of_half(exponent: float | None) -> bool:
    return exponent is not None and 0 < abs(exponent) <= LARGEST_PRODUCT and exponent % 0.5 == 0


def roundings(exponent: float) -> int:
    return int(abs(exponent)) - 1 + 2 * (exponent % 1 != 0) + (exponent < 0)


def plain_product(x: Vec, exponent: float) -> Vec:
    whole = int(abs(exponent))
    result = repeated_product(x, whole, operator.mul) if whole else None
    if exponent % 1:
        result = x.call("sqrt") if result is None else result * x.call("sqrt")
    assert result is not None
    return 1 / result if exponent < 0 else result


def multiply_pairs(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    low = fma(a[0], b[0], -high)
    for correction, factor in ((a[1], b[0]), (b[1], a[0])):
        if correction.constant is None:
            low = fma(correction, factor, low)
    return high, low


def exact_product(x: Vec, exponent: float) -> Pair:
    """x ** exponent to twice the precision, for a moderate x that is not zero."""
    whole = int(abs(exponent))
    high, low = repeated_product((x, x.like(0)), whole, multiply_pairs) if whole else (x, x)
    if exponent % 1:
        root = x.call("sqrt")
        root_pair = root, fma(-root, root, x) / (root + root)
        high, low = multiply_pairs((high, low), root_pair) if whole else root_pair
    if exponent > 0:
        return high, low
    inverse = 1 / high
    return inverse, fma(-inverse, low, fma(-inverse, high, 1)) * inverse


def is_immoderate(x: Vec, exponent: float, doublings: float) -> Vec:
    """The lanes where the power is not a real number within `doublings` factors of two from 1."""
    limit = 2.0 ** int(doublings / max(abs(exponent), 1))
    return outside(x if exponent % 1 else abs(x), 1 / limit, limit)


def product_power(x: Vec, y: Vec) -> Vec:
    """A constant exponent that is a small multiple of a half."""
    exponent = y.constant
    is_short = roundings(exponent) <= MOST_ROUNDINGS
    if is_short and exponent > 0 and exponent % 1 == 0:
        return plain_product(x, exponent)  # It overflows only if the result does.
    if not is_short and not x.lanes.has_fma:
        return general_power(x, y)
    awkward = is_immoderate(x, exponent, by_width(x, 100, 960))
    safe = replaced(x, awkward, 1)
    usual = plain_product(safe, exponent) if is_short else operator.add(*exact_product(safe, exponent))
    if exponent > 0:  # Zeros are too common for the cold path.
        usual, awkward = where(awkward, 0, usual), awkward & bits(x).ne(0)
    return libm_where(awkward, "pow", usual, x, y)


def power_of_parts(n: Vec, f: Vec, y: Vec) -> tuple[Vec, Vec]:
    """(2**n * (1 + f)) ** y, and the lanes where that is out of range.

    The logarithm and the last step are held as pairs, so that exact powers come out exact.
    """
    ln2_high, ln2_low = LN2[y.width]
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low, square = fma(-s, f, fma(s, -2, f)) * inverse, s * s
    tail = s * square * series(square, LONG_LOG_RATIO)
    high = fma(s, 2, n * ln2_high)
    low = fma(s, 2, n * ln2_high - high) + fma(s_low, fma(square, 2, 2), fma(n, ln2_low, tail))

    # The tail has only single-length precision, which a large y would magnify.
    far = (abs(y * high) > normal_limit(y) - 1) | (abs(y * tail) > 0.25)
    y = replaced(y, far)
    t = y * high
    t_low = fma(y, low, fma(y, high, -t))
    whole, scale = nearest_power_of_two(t + t_low, LOG2_E)
    first, second = fma(whole, -ln2_high, t), fma(whole, -ln2_low, t_low)
    r = first + second
    head = r + 1
    return (head + fma(r * r, series(r, EXPM1), (1 - head + first) + second)) * scale, far


@outlined
def general_power(x: Vec, y: Vec) -> Vec:
    if not x.lanes.has_fma:
        return x.lanes.libm("pow", x, y)
    wild = ~(abs(y) < by_width(y, 2.0**22, 2.0**51))
    tame = replaced(y, wild)
    size, far = power_of_parts(*decomposed(abs(x)), tame)

    def of_any_base() -> Vec:
        """Negative bases and zeros are too common to be left to the C library."""
        shifted = tame + rounding_shift(y)
        base = where((shifted - rounding_shift(y)).eq(tame), abs(x), x)
        is_of_zero = bits(base).eq(0) & (y >= 0)
        usual = flip_sign(where(is_of_zero & (y > 0), 0, size), bits(x) & bits(shifted) << x.width - 1)
        return libm_where(wild | ((far | is_abnormal(base)) & ~is_of_zero), "pow", usual, x, y)

    return x.lanes.branch(wild | far | is_abnormal(x), of_any_base, lambda: size)


@body(np.float_power, "f", cost=70, flags=True)
def inexact_power(x: Vec, y: Vec) -> Vec:
    return product_power(x, y) if is_small_multiple_of_half(y.constant) else general_power(x, y)


@body(np.power, "f", cost=70, flags=True)
def power(x: Vec, y: Vec) -> Vec:
    if not y.uniform:
        return inexact_power(x, y)
    if y.constant is not None:
        return EXACT_POWERS[y.constant](x) if y.constant in EXACT_POWERS else inexact_power(x, y)
    *others, (_, last) = EXACT_POWERS.items()
    result: Callable[[], Vec] = partial(last, x)
    for exponent, exact in reversed(others):
        # Each arm sees only its own operand, so that hoisting it out of the branch raises no flag.
        def matched(exponent: float = exponent, exact: Body = exact) -> Vec:
            return exact(replaced(x, y.ne(exponent), 1))

        result = partial(x.lanes.branch, y.ne(exponent), result, matched)
    is_exact = reduce(operator.or_, map(y.eq, EXACT_POWERS))
    return x.lanes.branch(~is_exact, partial(general_power, x, y), result)


def c_power(x: Vec, y: Vec, otherwise: Body) -> Vec:
    """The C library's pow to the bit, mostly without calling it. `otherwise` makes the call.

    pow errs by little more than half an ULP, so it gives the nearest float unless the true value
    is close to midway between two.
    """
    if not (x.lanes.has_fma and is_small_multiple_of_half(y.constant)):
        return otherwise(x, y)
    awkward = is_immoderate(x, y.constant, by_width(x, 16, 180))
    high, low = exact_product(replaced(x, awkward, 1), y.constant)
    nearest = high if y.constant in EXACT_POWERS else high + low
    excess = low if y.constant in EXACT_POWERS else high - nearest + low
    doubtful = fma(excess, by_width(x, 1.12, 1.04), nearest).ne(nearest)
    return x.lanes.branch(awkward | doubtful, lambda: otherwise(x, y), lambda: nearest)


@body(np.power, "f", flags=True, operator=True)
def scalar_power(x: Vec, y: Vec) -> Vec:
    """NumPy's scalars have no special cases: they call pow, which is not always x * x for a square."""
    if is_small_multiple_of_half(y.constant) and y.constant not in EXACT_POWERS:
        return product_power(x, y)
    return c_power(x, y, libm("pow"))
