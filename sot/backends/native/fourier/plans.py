"""The radices and the twiddle factors of a transform, as NumPy's FFT chooses and rounds them."""

from __future__ import annotations

import decimal
import functools
import math
from typing import NamedTuple

import numpy as np

from sot.ir.types import Array

_PI_DIGITS = "3.141592653589793238462643383279502884"
_PI = np.longdouble(_PI_DIGITS)
_TAYLOR_TERMS = 50


class Stage(NamedTuple):
    """A pass that splits each of `count` sequences into `radix` sequences of `span` elements."""

    radix: int
    count: int  # type: ignore[assignment]
    span: int

    def twiddles(self, points: Array) -> Array:
        """For each of these points of a span, the factor of each part but the first."""
        return _roots(self.radix * self.count * self.span)[np.outer(points, np.arange(1, self.radix)) * self.count]


def stages(length: int, *, is_real: bool) -> list[Stage]:
    radices, rest = [], length
    for radix in (4, 2, 3, 5) if is_real else (8, 4, 2, 3, 5):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
            if radix == 2:
                radices[0], radices[-1] = radices[-1], radices[0]
    return [Stage(radix, math.prod(radices[:n]), math.prod(radices[n + 1 :])) for n, radix in enumerate(radices)]


@functools.cache
def rotation(turns: int, parts: int) -> complex:
    """The root of unity, correctly rounded. A long double would not do, since on Windows it is only a double."""
    with decimal.localcontext(decimal.Context(prec=40)):
        angle = 2 * decimal.Decimal(_PI_DIGITS) * turns / parts
        terms = [(-1) ** (n // 2) * angle**n / math.factorial(n) for n in range(_TAYLOR_TERMS)]
        return complex(float(sum(terms[::2])), float(sum(terms[1::2])))


@functools.lru_cache(maxsize=4)
def _roots(length: int) -> Array:
    """Each root of unity is the product of one from a coarse table and one from a fine table."""
    half = length // 2 + 1
    stride = 1 << max(((half - 1).bit_length() + 1) // 2, 1)
    fine = np.array([_by_octant(n, length) for n in range(stride)])[np.arange(half) % stride]
    coarse = np.array([_by_octant(n, length) for n in range(0, half, stride)])[np.arange(half) // stride]
    roots = np.empty(half, complex)
    roots.real = fine.real * coarse.real - fine.imag * coarse.imag
    roots.imag = fine.real * coarse.imag + fine.imag * coarse.real
    return np.concatenate([roots, roots[length - half : 0 : -1].conj()])


def _by_octant(turns: int, length: int) -> complex:
    """The root of unity, from the sine and the cosine of an angle of at most an eighth of a turn."""
    eighths = 8 * turns if 2 * turns < length else 8 * (length - turns)
    is_left = eighths >= 2 * length
    eighths -= 2 * length * is_left
    angle = min(eighths, 2 * length - eighths) * float(_PI / 4 / length)
    x, y = (math.cos(angle), math.sin(angle))[:: 1 if eighths < length else -1]
    x, y = (-y, x) if is_left else (x, y)
    return complex(x, y if 2 * turns < length else -y)
