"""Derive the polynomials and split constants of the vector maths, and write their table module.

    python -m sot.ops.scalar_math.derive_coefficients

Each polynomial minimises the largest relative error of the function that it is a part of.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import mpmath as mp

TABLE = Path(__file__).with_name("coefficients.py")
PRECISION = {32: 24, 64: 53}
GRID_POINTS = 500
EXCHANGES = 40

Real = Any  # An mpmath number.


@dataclass(frozen=True)
class Fit:
    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]  # The result's relative error for a unit error in the polynomial.
    shapes: dict[int, tuple[int, Real, Real]]  # Float width: the number of terms and the interval.


def rounded(value: Real, bits: int, mode: str = "n") -> float:
    return float(mp.fadd(value, 0, prec=bits, rounding=mode))


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def weighted_errors(samples: list[tuple[Real, Real, Real]], terms: list[Real]) -> list[Real]:
    def at(x: Real) -> Real:
        total = 0
        for term in reversed(terms):
            total = total * x + term
        return total

    return [(y - at(x)) * weight for x, y, weight in samples]


def remez(samples: list[tuple[Real, Real, Real]], count: int) -> list[Real]:
    """The minimax polynomial of `count` terms over (x, y, weight) samples, lowest power first."""
    peaks = [(2 * k + 1) * len(samples) // (2 * count + 2) + k % 2 for k in range(count + 1)]
    for _ in range(EXCHANGES):
        chosen = [samples[i] for i in peaks]
        rows = [[x**p for p in range(count)] + [(-1) ** k / w] for k, (x, _, w) in enumerate(chosen)]
        terms = list(mp.lu_solve(rows, [y for _, y, _ in chosen]))[:count]
        previous, peaks = peaks, alternating_peaks(weighted_errors(samples, terms), count + 1)
        assert len(peaks) > count, "the error does not alternate"
        if peaks == previous:
            break
    return terms


def polynomial(fit: Fit, width: int) -> tuple[list[float], Real]:
    """The terms, rounded to the width, and their error."""
    count, low, high = fit.shapes[width]
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    grid = [(low + high - (high - low) * mp.cos(angle)) / 2 for angle in angles]
    samples = [(x, fit.target(x), abs(fit.weight(x))) for x in grid]
    terms = [rounded(term, PRECISION[width]) for term in remez(samples, count)]
    return terms, max(map(abs, weighted_errors(samples, terms)))


def odd_series(name: str, function: Callable[[Real], Real], end: Real, counts: dict[int, int]) -> Fit:
    return Fit(
        name,
        f"{name.lower()}(x) = x + x**3 * P(x**2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        {width: (count, 0, end**2) for width, count in counts.items()},
    )


def fits() -> Iterator[Fit]:
    half_ln2, root2 = mp.ln2 / 2 * 1.001, mp.sqrt(2)
    quadrant = mp.pi / 4 * 1.01  # The reduction's quotient is inexact for large angles.
    log_end = ((root2 - 1) / (root2 + 1)) ** 2

    def log_ratio(z: Real) -> Real:
        return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)

    yield Fit(
        "EXP",
        "exp(r) = 1 + r * P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        {32: (5, -half_ln2, half_ln2), 64: (11, -half_ln2, half_ln2)},
    )
    yield Fit(
        "EXP2",
        "2**r = 1 + r * P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        {32: (5, -0.5, 0.5), 64: (11, -0.5, 0.5)},
    )
    yield Fit(
        "EXPM1",
        "exp(r) = 1 + r + r**2 * P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        {32: (5, -half_ln2, half_ln2), 64: (11, -half_ln2, half_ln2)},
    )
    yield Fit(
        "LOG1P",
        "log(1 + f) = f + f**2 * P(f)",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        {32: (8, 1 / root2 - 1, root2 - 1)},
    )
    ratio = "log((1 + s) / (1 - s)) = 2 * s + s**3 * P(s**2)"
    yield Fit("LOG_RATIO", ratio, lambda z: (log_ratio(z) - 2) / z, lambda z: z / 2, {64: (7, 0, log_end)})
    yield Fit(
        "LONG_LOG_RATIO",
        ratio,
        lambda z: (log_ratio(z) - 2) / z,
        lambda z: 1.5,
        {32: (4, 0, log_end), 64: (8, 0, log_end)},
    )
    yield odd_series("SIN", mp.sin, quadrant, {32: 3, 64: 6})
    yield Fit(
        "COS",
        "cos(x) = 1 + x**2 * P(x**2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        {32: (4, 0, quadrant**2), 64: (7, 0, quadrant**2)},
    )
    yield odd_series("ARCTAN", mp.atan, (root2 - 1) * 1.001, {32: 4, 64: 11})
    yield odd_series("ARCSIN", mp.asin, mp.mpf(0.5), {32: 5, 64: 12})
    yield Fit(
        "ERF",
        "erf(x) = 1 - exp(-x - x * P(x))",
        lambda x: -mp.log(mp.erfc(x)) / x - 1,
        # The floor keeps the fit close enough at the far end for the result to round to 1.
        lambda x: x * mp.erfc(x) / mp.erf(x) + (mp.erfc(x) ** 0.9 if x > 3 else 0),
        {32: (9, 0, 4), 64: (24, 0, 6)},
    )


def split(value: Real, bits: list[int]) -> list[float]:
    """Positive terms of the given lengths whose sum is nearly `value`."""
    terms: list[float] = []
    for length in bits:
        terms.append(rounded(value - mp.fsum(terms), length, "d"))
    return terms


def constants() -> Iterator[tuple[str, str, dict[int, list[float]]]]:
    short = {32: [15, 24], 64: [41, 53]}  # The first term times any exponent is exact.
    for name, meaning, value, lengths in (
        ("LN2", "log(2)", mp.ln2, short),
        ("LOG10_2", "log10(2)", mp.log10(2), short),
        ("LOG10_E", "log10(e)", 1 / mp.ln10, {width: [bits] * 2 for width, bits in PRECISION.items()}),
        ("HALF_PI", "pi / 2", mp.pi / 2, {width: [bits] * 3 for width, bits in PRECISION.items()}),
    ):
        yield name, f"{meaning} as a sum", {width: split(value, bits) for width, bits in lengths.items()}


def entry(name: str, comment: str, table: dict[int, list[float]]) -> str:
    lines = [f"# {comment}", f"{name}: Table = {{"]
    for width, terms in table.items():
        lines += [f"    {width}: (", *(f"        {term!r}," for term in terms), "    ),"]
    return "\n".join([*lines, "}"])


def table_source() -> str:
    sections = [
        '"""Written by derive_coefficients.py: do not edit.\n\n'
        'Each table maps a float width to its terms. Polynomials start at the lowest power.\n"""',
        "Table = dict[int, tuple[float, ...]]",
    ]
    with mp.workdps(80):
        for fit in fits():
            found = {width: polynomial(fit, width) for width in fit.shapes}
            errors = " and ".join(f"2**{float(mp.log(error, 2)):.1f}" for _, error in found.values())
            table = {width: terms for width, (terms, _) in found.items()}
            sections.append(entry(fit.name, f"{fit.meaning}, within {errors}", table))
        sections += [entry(*constant) for constant in constants()]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table_source(), encoding="utf-8")
