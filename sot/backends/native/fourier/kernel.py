"""The kernel for one length. It copies rows into a buffer, one in each lane, runs the passes, and copies them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sot.backends.native import jit
from sot.backends.native.assembler import Int, Module, Register, vector
from sot.backends.native.callouts import rows
from sot.backends.native.fourier import passes
from sot.backends.native.fourier.plans import Stage, stages
from sot.backends.native.fourier.vectors import Buffer, Complex, Real
from sot.ir.types import DType
from sot.primitives.meanings import FourierKind

_MOST_LANES = 8  # Each has an address in a register.
_BUFFER_BYTES = 512 << 10


class Kernel(NamedTuple):
    """If it `is_split`, the lanes share one row, which has at least the length. Otherwise each has its own."""

    kind: FourierKind
    dtype: DType
    length: int
    lanes: int
    is_split: bool

    @property
    def rows_at_once(self) -> int:
        return 1 if self.is_split else self.lanes


def choose_kernel(kind: FourierKind, dtype: DType, length: int, count: int | None, is_padded: bool) -> Kernel:
    """For so many rows, if that is known."""
    widest = min(jit.host().vector_bytes // dtype.itemsize, _MOST_LANES)
    widths = [widest >> shift for shift in range(widest.bit_length())]
    row_bytes = length * dtype.itemsize * (2 if kind in ("fft", "ifft") else 1)
    together = next(n for n in widths if n == 1 or (n * row_bytes <= _BUFFER_BYTES and n < 2 * (count or n)))
    if kind in ("fft", "ifft") and not is_padded:
        split = next((n for n in widths if _turning_stage(length, n)), 1)
        if split > together:
            return Kernel(kind, dtype, length, split, is_split=True)
    return Kernel(kind, dtype, length, together, is_split=False)


def _turning_stage(length: int, lanes: int) -> Stage | None:
    """The first before which there are enough sequences to fill the lanes, if each is still long enough to."""
    fitting = (
        each for each in stages(length, is_real=False) if each.count % lanes == each.radix * each.span % lanes == 0
    )
    return next(fitting, None)


class _Lanes(NamedTuple):
    """Where each lane's elements start in an array, and how many bytes apart they are."""

    starts: Sequence[Register]
    step: Int

    def read(self, into: Buffer, begin: Int, end: Int, parts: int) -> None:
        """Elements that have one part, or two."""
        type, itemsize = vector(into.type.element, parts), into.dtype.itemsize
        with into.c.range(begin, end) as index:
            offset = index * self.step
            joined = [(start + offset).load(type, itemsize) for start in self.starts]
            while len(joined) > 1:
                pairs = zip(joined[::2], joined[1::2], strict=True)
                joined = [a.shuffled(range(2 * a.type.count), b) for a, b in pairs]
            for part in range(parts):
                into[index * parts + part] = Real(joined[0].shuffled(range(part, parts * into.lanes, parts)))

    def write(self, source: Buffer, begin: Int, end: Int, parts: int, factor: Real) -> None:
        lanes = source.lanes
        with source.c.range(begin, end) as index:
            offset, scaled = index * self.step, [(source[index * parts + part] * factor).raw for part in range(parts)]
            joined = scaled[0].shuffled(
                [lane + part * lanes for lane in range(lanes) for part in range(parts)], scaled[-1]
            )
            for lane, start in enumerate(self.starts):
                (start + offset).store(joined.shuffled(range(lane * parts, (lane + 1) * parts)), source.dtype.itemsize)

    def pairs_in(self, like: Buffer, size: Int) -> tuple[_Lanes, Register]:
        """Contiguous reals move two at a time. Gives those pairs, and how many there are."""
        c, itemsize = like.c, like.dtype.itemsize
        return self._replace(step=2 * itemsize), c.select(c.wrap(self.step).eq(itemsize), c.wrap(size) >> 1, 0)


def write_kernel(module: Module, kernel: Kernel) -> None:
    kind, dtype, length, lanes, is_split = kernel
    is_real = kind in ("rfft", "irfft")
    # Half-complex data has a spare vector at each end, so that it can be copied as complex numbers.
    size = length + 2 if is_real else 2 * length // (lanes if is_split else 1)
    with (
        rows.define_run(module) as (c, (job, begin, end)),
        rows.scratch(c, job, 2 * size * lanes * dtype.itemsize) as room,
    ):
        first = Buffer(c, room, dtype, lanes).shifted(int(is_real))
        scale = replace(first, start=job + rows.FACTOR, lanes=1)[0]
        factor, steps = first.spread(Complex(scale, scale)).real, (job[rows.OUT_STEP], job[rows.SOURCE_STEP])
        with c.range(begin, end, kernel.rows_at_once) as row:
            if is_split:
                ends = zip(rows.row_of(c, job, row), steps, strict=True)
                out, source = (_Lanes([at + step * lane for lane in range(lanes)], step * lanes) for at, step in ends)
            else:  # Lanes past the last row repeat it, and so raise no flag of their own.
                starts = zip(*(rows.row_of(c, job, c.min(row + lane, end - 1)) for lane in range(lanes)), strict=True)
                out, source = map(_Lanes, starts, steps)
            _read(kernel, source, first, job[rows.SOURCE_SIZE])
            _write(kernel, out, _run_passes(kernel, first, first.shifted(size)), factor)


def _read(kernel: Kernel, source: _Lanes, into: Buffer, size: Register) -> None:
    c, length = into.c, kernel.length
    if kernel.is_split:
        source.read(into, 0, length // kernel.lanes, 2)
        return
    needed, parts = length // 2 + 1 if kernel.kind == "irfft" else length, 1 if kernel.kind == "rfft" else 2
    given, target = c.min(size, needed), into.shifted(-1 if kernel.kind == "irfft" else 0)
    if kernel.kind == "rfft":
        pairs, count = source.pairs_in(into, given)
        pairs.read(target, 0, count, 2)
        source.read(target, count * 2, given, 1)
    else:
        source.read(target, 0, given, 2)
    with c.range(given * parts, needed * parts) as index:
        target[index] = into.zero()
    if kernel.kind == "irfft":
        into[0] = into[-1]


def _run_passes(kernel: Kernel, data: Buffer, spare: Buffer) -> Buffer:
    plan = stages(kernel.length, is_real=kernel.kind in ("rfft", "irfft"))
    turning = _turning_stage(kernel.length, kernel.lanes) if kernel.is_split else None
    for stage in plan[::-1] if kernel.kind == "rfft" else plan:
        if stage == turning:
            passes.transposing_pass(stage, data, spare)
            data, spare = spare, data
        if kernel.kind == "rfft":
            passes.real_forward_pass(stage, data, spare)
        elif kernel.kind == "irfft":
            passes.real_backward_pass(stage, data, spare)
        else:
            shared = {"packed" if stage.count < turning.count else "rows": kernel.lanes} if turning else {}
            passes.complex_pass(stage, data, spare, kernel.kind == "fft", **shared)
        data, spare = spare, data
    return data


def _write(kernel: Kernel, out: _Lanes, data: Buffer, factor: Real) -> None:
    length = kernel.length
    if kernel.kind == "rfft":
        data[-1] = data[0]
        data[0] = data[length] = data.zero()
        out.write(data.shifted(-1), 0, length // 2 + 1, 2, factor)
    elif kernel.kind == "irfft":
        pairs, count = out.pairs_in(data, length)
        pairs.write(data, 0, count, 2, factor)
        out.write(data, count * 2, length, 1, factor)
    else:
        out.write(data, 0, length // (kernel.lanes if kernel.is_split else 1), 2, factor)
