"""The loops of a sparse product. Lanes hold different elements of the result, so each keeps its order of additions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import I64, Block, Code, Int, Register, integer
from sot.backends.native.kernels.memory import Memory
from sot.backends.native.lanes import Flags, Lanes
from sot.ir.types import DType
from sot.ops import scalar_math
from sot.ops.scalar_math import Vec

_SHORT_ROWS, _SAMPLED_ROWS = range(1, 10), 16
_BANDS, _BAND_ROWS = (3, 5, 7), 8  # The diagonals of a stencil in one, two and three dimensions.
_VECTORS_PER_STRIP = 4


class Form(NamedTuple):
    """The compressed axis is the result's, unless the product `scatters`. A dense factor that `is_wide` is a matrix."""

    format: str
    scatters: bool
    is_wide: bool
    data: DType
    dense: DType
    result: DType


def index_at(start: Register, position: Int, nbytes: int) -> Register:
    return (start + position * nbytes).load(integer(8 * nbytes)).cast("sext", I64)


class Product(NamedTuple):
    """Writes the loops over some of the compressed rows or columns."""

    c: Code
    form: Form
    index_bytes: int
    out: Register
    starts: Register
    indices: Register
    data: Register
    dense: Register
    step: Register
    width: Register

    def write(self, begin: Register, end: Register) -> None:
        c, form = self.c, self.form
        if not form.is_wide:
            packed = self._replace(step=c.wrap(form.dense.itemsize))
            is_packed = self.step.eq(packed.step)
            c.choose(
                (not form.scatters and is_packed & self._is_regular(begin, end), lambda: packed._by_runs(begin, end)),
                (is_packed, lambda: packed._singly(begin, end)),
                (True, lambda: self._singly(begin, end)),
            )
            return
        vector = Lanes(c, jit.host().vector_bytes // form.result.itemsize, Flags.IGNORED)
        strip = Memory(vector.with_count(_VECTORS_PER_STRIP * vector.count))
        # A scatter soon reads back what it has stored, which is slow after a store under a mask.
        narrower = (Memory(vector.with_count(vector.count >> n)) for n in range(vector.count.bit_length()))
        with c.range(begin, end) as major:
            done = c.wrap(0)
            for memory in (strip, *narrower) if form.scatters else (strip,):
                with c.range(done, done := self.width & -memory.lanes.count, memory.lanes.count) as column:
                    self._strip(major, column, memory, self.width)
            if not form.scatters:
                with c.range(done, self.width, vector.count) as column:
                    rest = Memory.first(vector, c.min(self.width - column, vector.count))
                    self._strip(major, column, rest, self.width)

    @property
    def _scalars(self) -> Memory:
        return Memory(Lanes(self.c, 1, Flags.IGNORED))

    def _singly(self, begin: Register, end: Register) -> None:
        with self.c.range(begin, end) as major:
            self._strip(major, 0, self._scalars, 1)

    def _is_regular(self, begin: Register, end: Register) -> Register:
        """Whether most of the first rows are as long as the next one. Otherwise looking for runs costs time."""
        alike = self.c.variable(0)
        with self.c.range(begin, self.c.min(begin + _SAMPLED_ROWS, end - 1)) as row:
            alike.set(alike.get() + self._length(row).eq(self._length(row + 1)).to(I64))
        return alike.get() * 4 >= 3 * _SAMPLED_ROWS

    def _by_runs(self, begin: Register, end: Register) -> None:
        """Neighbouring rows often have the same few terms, and then a loop with those written out takes them all."""
        c, form, row = self.c, self.form, self.c.variable(begin)
        vector = Memory(Lanes(c, min(jit.host().vector_bytes // form.result.itemsize, _BAND_ROWS), Flags.IGNORED))

        def run(length: int) -> None:
            stop = end
            if length in _BANDS and form.data.kind == form.result.kind == "f":
                with c.loop() as banded:
                    c.require(row.get() + vector.lanes.count <= end, banded)
                    self._require_band(row.get(), length, vector.lanes.count, banded)
                    self._rows(row.get(), length, vector)
                    row.set(row.get() + vector.lanes.count)
                stop = c.min(end, row.get() + vector.lanes.count)
            with c.loop() as running:
                c.require(row.get() < stop, running)
                c.require(self._length(row.get()).eq(length), running)
                self._rows(row.get(), length, self._scalars)
                row.set(row.get() + 1)

        def alone() -> None:
            self._strip(row.get(), 0, self._scalars, 1)
            row.set(row.get() + 1)

        with c.loop() as rows:
            c.require(row.get() < end, rows)
            length = self._length(row.get())
            c.choose(*((length.eq(n), partial(run, n)) for n in _SHORT_ROWS), (True, alone))

    def _require_band(self, row: Register, length: int, count: int, otherwise: Block) -> None:
        """Goes on if so many rows have that length, and each has the columns just after those of the one before."""
        dtype = np.dtype(f"i{self.index_bytes}")

        def require_rise(start: Register, size: int, apart: int, rise: int) -> None:
            lanes = Lanes(self.c, size)
            before, after = (lanes.load(start + n * dtype.itemsize, dtype) for n in (0, apart))
            self.c.require(lanes.all((after - before).eq(rise)), otherwise)

        require_rise(self.starts + row * dtype.itemsize, count, 1, length)
        size = (count - 1) * length
        piece, indices = 1 << size.bit_length() - 1, self.indices + self._start(row) * dtype.itemsize
        for first in (0, size - piece):  # Two vectors cover them, since a vector's size is a power of two.
            require_rise(indices + first * dtype.itemsize, piece, length, 1)

    def _rows(self, row: Register, length: int, memory: Memory) -> None:
        """A row of that length in each lane. Several must be a band, whose factors then lie side by side."""
        form, lanes, first = self.form, memory.lanes, self._start(row)
        total, data = lanes.constant(0, form.result), self.data + first * form.data.itemsize
        stored = [lanes.load(data + n * lanes.count * form.data.itemsize, form.data) for n in range(length)]
        for term in range(length):
            element = stored[term] if lanes.count == 1 else _every_nth(lanes, stored, term)
            x = self._factor(memory, index_at(self.indices, first + term, self.index_bytes), 0)
            total = _plus_product(lanes, total, scalar_math.cast(element, form.result), x)
        lanes.store(total, self.out + row * form.result.itemsize)

    def _length(self, major: Register) -> Register:
        return self._start(major + 1) - self._start(major)

    def _start(self, major: Register) -> Register:
        return index_at(self.starts, major, self.index_bytes)

    def _factor(self, memory: Memory, row: Register, column: Int) -> Vec:
        address = self.dense + row * self.step + column * self.form.dense.itemsize
        return scalar_math.cast(memory.load(address, self.form.dense, 1), self.form.result)

    def _term(self, position: Register, lanes: Lanes) -> tuple[Register, Vec]:
        """Its index along the other axis, and the matrix's element."""
        form = self.form
        element = lanes.with_count(1).load(self.data + position * form.data.itemsize, form.data)
        return index_at(self.indices, position, self.index_bytes), lanes.splat(scalar_math.cast(element, form.result))

    def _strip(self, major: Register, column: Int, memory: Memory, width: Int) -> None:
        """A vector of the dense factor's columns, from this one on."""
        form, lanes = self.form, memory.lanes

        def target(row: Register) -> Register:
            return self.out + (row * width + column) * form.result.itemsize

        terms = self.c.range(self._start(major), self._start(major + 1))
        if form.scatters:
            x = self._factor(memory, major, column)
            with terms as position:
                minor, element = self._term(position, lanes)
                before = memory.load(target(minor), form.result, 1)
                memory.store(_plus_product(lanes, before, element, x), target(minor), 1)
            return
        total = self.c.variable(lanes.constant(0, form.result).raw)
        with terms as position:
            minor, element = self._term(position, lanes)
            x = self._factor(memory, minor, column)
            total.set(_plus_product(lanes, lanes.wrap(total.get(), form.result), element, x).raw)
        memory.store(lanes.wrap(total.get(), form.result), target(major), 1)


def _every_nth(lanes: Lanes, stored: Sequence[Vec], first: int) -> Vec:
    """Of the elements in n vectors."""
    places, picked = [divmod(first + lane * len(stored), lanes.count) for lane in range(lanes.count)], stored[0]
    for number, vector in enumerate(stored):
        picks = [lanes.count + at if holder == number else lane for lane, (holder, at) in enumerate(places)]
        picked = lanes.shuffle(picked, vector, picks)
    return picked


def _plus_product(lanes: Lanes, total: Vec, a: Vec, x: Vec) -> Vec:
    """With every step rounded. NumPy's own complex product is fused on some CPUs, and SciPy's is not."""
    if total.dtype.kind != "c":
        return total + a * x
    return lanes.pair(
        total.real + (a.real * x.real - a.imag * x.imag), total.imag + (a.real * x.imag + a.imag * x.real)
    )
