"""One stage of a transform, from one buffer to another, in Stockham's order: the result needs no sorting.

Real data is in FFTPACK's half-complex form. A span has a real first point, then complex ones, and a real last point if
it is even. Of the `radix` spans that a forward stage makes, every other one is conjugated and runs backwards.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sot.backends.native.assembler import Int, Register
from sot.backends.native.fourier.butterflies import HALF_ROOT, butterfly, cosine_terms, sine_terms
from sot.backends.native.fourier.plans import Stage
from sot.backends.native.fourier.vectors import Buffer, Complex, Real


@contextmanager
def _sequences(stage: Stage, size: int, whole: Buffer, split: Buffer) -> Iterator[tuple[list[Buffer], list[Buffer]]]:
    """Loops over the sequences. Gives the spans of each, of `size` vectors, as they lie together and apart."""
    with whole.c.range(0, stage.count) as sequence:
        together, apart = whole.shifted(sequence * (stage.radix * size)), split.shifted(sequence * size)
        parts = range(stage.radix)
        yield [together.shifted(n * size) for n in parts], [apart.shifted(n * stage.count * size) for n in parts]


def _twiddled(points: Sequence[Complex], like: Buffer, table: Buffer, row: Int, is_forward: bool) -> list[Complex]:
    factors = table.shifted(row * (2 * (len(points) - 1)))
    return [points[0], *(z.turned(like.spread(factors.pair(2 * n)), is_forward) for n, z in enumerate(points[1:]))]


def complex_pass(
    stage: Stage, source: Buffer, out: Buffer, is_forward: bool, *, packed: int = 1, rows: int = 1
) -> None:
    """If the lanes share a row, they hold `packed` neighbours within a span, or `rows` neighbouring sequences."""
    c, span = source.c, stage.span // packed
    factors = stage.twiddles(np.arange(stage.span))
    factors[0] = complex(math.nan, math.nan)  # A span's first point is not turned, and a NaN raises no flag for it.
    table = source.constants(factors.reshape(span, packed, -1).transpose(0, 2, 1))
    if packed > 1:  # If LLVM could see the NaN, it would put any number in that lane.
        table = replace(table, start=c.opaque(table.start))
    with _sequences(stage._replace(count=stage.count // rows), 2 * span, source, out) as (before, after):

        def point(index: Int) -> None:
            made = butterfly([part.pair(2 * index) for part in before], is_forward)
            if not isinstance(index, int):
                made = _twiddled(made, source, table, index, is_forward)
            elif packed > 1:
                made = list(map(_with_first_lane, _twiddled(made, source, table, 0, is_forward), made))
            for part, z in zip(after, made, strict=True):
                part.put(2 * index, z)

        point(0)
        if span > 1:
            with c.range(1, span) as index:
                point(index)


def _with_first_lane(z: Complex, first: Complex) -> Complex:
    lanes = z.real.raw.type.count
    picks = [lanes, *range(1, lanes)]
    return Complex(Real(z.real.raw.shuffled(picks, first.real.raw)), Real(z.imag.raw.shuffled(picks, first.imag.raw)))


def transposing_pass(stage: Stage, source: Buffer, out: Buffer) -> None:
    """Before this stage, moves the lanes from neighbours within a sequence to neighbouring sequences."""
    c, lanes, length = source.c, source.lanes, stage.radix * stage.span
    picks = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
    with c.range(0, stage.count // lanes) as group, c.range(0, length // lanes) as block, c.range(0, 2) as part:
        before = source.shifted((group * length + block) * 2 + part)
        after = out.shifted((group * length + block * lanes) * 2 + part)
        square = [before[2 * n * length // lanes].raw for n in range(lanes)]
        for _ in range(lanes.bit_length() - 1):
            pairs = zip(square, square[lanes // 2 :], strict=False)
            square = [a.shuffled(half, b) for a, b in pairs for half in (picks[:lanes], picks[lanes:])]
        for n, raw in enumerate(square):
            after[2 * n] = Real(raw)


@contextmanager
def _complex_points(stage: Stage, like: Buffer) -> Iterator[tuple[Buffer, Register, list[Register]]]:
    """Loops over those of a real span. Gives the twiddles, the point's number, and its place in each packed span."""
    count = (stage.span - 1) // 2
    table = like.constants(stage.twiddles(np.arange(1, count + 1))[..., None])
    with like.c.range(0, count) as index:
        yield table, index, [stage.span - 3 - index * 2 if n % 2 else index * 2 + 1 for n in range(stage.radix)]


def real_forward_pass(stage: Stage, source: Buffer, out: Buffer) -> None:
    last = stage.span - 1
    with _sequences(stage, stage.span, out, source) as (packed, parts):
        for n, x in enumerate(_forward_first([part[0] for part in parts])):
            packed[n][last if n % 2 else 0] = x
        if stage.span % 2 == 0:
            for n, x in enumerate(_forward_last([part[last] for part in parts])):
                packed[n][0 if n % 2 else last] = x
        if stage.span > 2:
            with _complex_points(stage, source) as (table, index, places):
                points = _twiddled([part.pair(places[0]) for part in parts], source, table, index, is_forward=True)
                for span, place, z in zip(packed, places, _forward_points(points), strict=True):
                    span.put(place, z)


def real_backward_pass(stage: Stage, source: Buffer, out: Buffer) -> None:
    last = stage.span - 1
    with _sequences(stage, stage.span, source, out) as (packed, parts):
        for n, x in enumerate(_backward_first([span[last if n % 2 else 0] for n, span in enumerate(packed)])):
            parts[n][0] = x
        if stage.span % 2 == 0:
            for n, x in enumerate(_backward_last([span[0 if n % 2 else last] for n, span in enumerate(packed)])):
                parts[n][last] = x
        if stage.span > 2:
            with _complex_points(stage, source) as (table, index, places):
                stored = list(map(Buffer.pair, packed, places))
                made = butterfly([*stored[::2], *(z.conjugate() for z in stored[1::2][::-1])], is_forward=False)
                for part, z in zip(parts, _twiddled(made, source, table, index, is_forward=False), strict=True):
                    part.put(places[0], z)


def _forward_first(x: Sequence[Real]) -> list[Real]:
    if len(x) == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if len(x) == 4:
        even, odd = x[0] + x[2], x[3] + x[1]
        return [even + odd, x[0] - x[2], x[3] - x[1], even - odd]
    mirrored = list(zip(x[1 : len(x) // 2 + 1], x[::-1], strict=False))
    total, reals = cosine_terms(x[0], [b + a for a, b in mirrored])
    return [
        total,
        *(each for pair in zip(reals, sine_terms([b - a for a, b in mirrored]), strict=True) for each in pair),
    ]


def _forward_last(x: Sequence[Real]) -> list[Real]:
    if len(x) == 2:
        return [x[0], -x[1]]
    real, imag = (x[1] - x[3]) * HALF_ROOT, (x[1] + x[3]) * -HALF_ROOT
    return [x[0] + real, imag - x[2], x[0] - real, imag + x[2]]


def _forward_points(z: Sequence[Complex]) -> list[Complex]:
    """A difference is conjugated by swapping its terms, since a negation would give the other zero."""

    def mirrored(a: Complex, b: Complex) -> Complex:
        return Complex(a.real - b.real, b.imag - a.imag)

    def crossed(a: Complex, b: Complex) -> Complex:
        return Complex(a.imag - b.imag, b.real - a.real)

    if len(z) == 2:
        return [z[0] + z[1], mirrored(z[0], z[1])]
    if len(z) == 4:
        even, odd, rest, turned = z[0] + z[2], z[1] + z[3], z[0] - z[2], crossed(z[1], z[3])
        return [even + odd, mirrored(rest, turned), rest + turned, mirrored(even, odd)]
    pairs = list(zip(z[1 : len(z) // 2 + 1], z[::-1], strict=False))
    total, common = cosine_terms(z[0], [a + b for a, b in pairs])
    terms = zip(common, sine_terms([crossed(a, b) for a, b in pairs]), strict=True)
    return [total, *(each for a, b in terms for each in (mirrored(a, b), a + b))]


def _backward_first(x: Sequence[Real]) -> list[Real]:
    if len(x) == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if len(x) == 4:
        even, odd, real, imag = x[0] + x[3], x[0] - x[3], x[1] * 2.0, x[2] * 2.0
        return [even + real, odd - imag, even - real, odd + imag]
    total, common = cosine_terms(x[0], [each * 2.0 for each in x[1::2]])
    # For three points NumPy doubles the constant, which overflows later than doubling the data does.
    pairs = list(
        zip(common, sine_terms([x[2]], 2) if len(x) == 3 else sine_terms([each * 2.0 for each in x[2::2]]), strict=True)
    )
    return [total, *(a - b for a, b in pairs), *(a + b for a, b in pairs[::-1])]


def _backward_last(x: Sequence[Real]) -> list[Real]:
    if len(x) == 2:
        return [x[0] * 2.0, x[1] * -2.0]
    real, imag = x[0] - x[2], x[3] + x[1]
    return [(x[0] + x[2]) * 2.0, (real - imag) * (2 * HALF_ROOT), (x[3] - x[1]) * 2.0, (real + imag) * (-2 * HALF_ROOT)]
