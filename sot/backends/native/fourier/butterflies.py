"""Transforms of 2, 3, 4, 5 and 8 points. The order of their operations is that of NumPy's, down to signs of zeros."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeVar

from sot.backends.native.fourier.plans import rotation
from sot.backends.native.fourier.vectors import Complex, Real

HALF_ROOT = math.sqrt(0.5)
Number = TypeVar("Number", Real, Complex)


def butterfly(x: Sequence[Complex], is_forward: bool) -> list[Complex]:
    if len(x) == 1:
        return [x[0]]
    if len(x) % 2:
        mirrored = list(zip(x[1 : len(x) // 2 + 1], x[::-1], strict=False))
        total, even = cosine_terms(x[0], [a + b for a, b in mirrored])
        odd = sine_terms([a - b for a, b in mirrored], -1 if is_forward else 1)
        pairs = [(a, b.quarter_turn(is_forward=False)) for a, b in zip(even, odd, strict=True)]
        return [total, *(a + b for a, b in pairs), *(a - b for a, b in pairs[::-1])]
    even, odd = butterfly(x[::2], is_forward), butterfly(x[1::2], is_forward)
    pairs = [(a, _by_eighths(b, 8 * n // len(x), is_forward)) for n, (a, b) in enumerate(zip(even, odd, strict=True))]
    return [*(a + b for a, b in pairs), *(a - b for a, b in pairs)]


def _by_eighths(z: Complex, eighths: int, is_forward: bool) -> Complex:
    if eighths % 2 == 0:
        return z.quarter_turn(is_forward) if eighths else z
    x, y = z.real, z.imag
    if eighths == 1:
        return (Complex(x + y, y - x) if is_forward else Complex(x - y, y + x)) * HALF_ROOT
    return (Complex(y - x, -x - y) if is_forward else Complex(-x - y, x - y)) * HALF_ROOT


def cosine_terms(first: Number, sums: Sequence[Number]) -> tuple[Number, list[Number]]:
    """For an odd radix: the total, and the part that each pair of mirrored results has in common."""
    radix, orders = 2 * len(sums) + 1, range(1, len(sums) + 1)
    rows = [[x * rotation(j * k, radix).real for k, x in enumerate(sums, 1)] for j in orders]
    return functools.reduce(operator.add, sums, first), [functools.reduce(operator.add, row, first) for row in rows]


def sine_terms(differences: Sequence[Number], sign: int = 1) -> list[Number]:
    """The part by which they differ."""
    radix, orders = 2 * len(differences) + 1, range(1, len(differences) + 1)
    rows = [[x * (sign * rotation(j * k, radix).imag) for k, x in enumerate(differences, 1)] for j in orders]
    return [functools.reduce(operator.add, row) for row in rows]
