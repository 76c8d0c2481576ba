"""Reductions that stop at the element which decides them: `any`, `all`, `argmax` and `argmin`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from sot.backends.native.assembler import I64, Code, Int, Register, integer
from sot.backends.native.kernels.memory import Memory
from sot.backends.native.kernels.reductions import Accumulator, State
from sot.backends.native.lanes import Lanes
from sot.ir.types import DType
from sot.loopir.steps import Extreme
from sot.ops.scalar_math import Vec, cast
from sot.ops.scalar_math.floats import is_nan

TRIPS_PER_STRETCH = 16
_POSITION_BYTES = 8
_STRETCH_BYTES = 4096  # Long enough to pay for folding the lanes, and short enough to search again.

Visit: TypeAlias = Callable[[Int, Vec], None]
"""Takes the values from an index on. Lanes past the end repeat the first."""
Walk: TypeAlias = Callable[[Int, Int, Visit], None]
"""Visits a range of the searched loop, a vector at a time."""


def run_until_decided(
    c: Code, size: Int, width: int, is_decided: Callable[[], Register], run: Callable[[Int, Int], None]
) -> None:
    """Run a stretch at a time. Stretches start at `width` points and double, so an early answer is cheap."""
    cursor = c.variable(0)
    with c.loop() as searching:
        start = cursor.get()
        c.jump_if((start >= size) | is_decided(), searching)
        stop = start + c.min(start + width, width * TRIPS_PER_STRETCH)
        run(start, c.min(stop, size))
        cursor.set(stop)


class _Extremum(Accumulator):
    """The largest or least of numbers that are not NaN."""

    def combined(self, first: State, second: State, is_in_order: bool = False) -> State:
        (best,), (value,) = first, second
        return [value.lanes.select(self.beats(value, best), value, best)]

    def beats(self, value: Vec, best: Vec) -> Vec:
        return value > best if self.combine is np.maximum else value < best


class _Position(Accumulator):
    """The first position of the largest or least of numbers that are not NaN."""

    def combined(self, first: State, second: State, is_in_order: bool = False) -> State:
        (best, best_at), (value, at) = first, second
        wins = value > best if self.combine is Extreme.ARGMAX else value < best
        wins = wins if is_in_order else wins | (value.eq(best) & (at < best_at))
        return [value.lanes.select(wins, new, old) for new, old in zip(second, first, strict=True)]


class PositionSearch:
    """`argmax` or `argmin`, which stop at the first NaN or deciding bool.

    Narrow elements fill whole vectors, since no position is kept for each lane. One pass finds the first stretch
    that holds the extreme, and a second finds the place within that stretch.
    """

    def __init__(self, lanes: Lanes, counts: Sequence[int], is_max: bool, walk: Walk) -> None:
        self.c, self.lanes, self.counts, self.is_max, self.walk = lanes.builder, lanes, counts, is_max, walk
        self.position, self.done = self.c.variable(0), lanes.builder.new_block()

    def find(self, size: Int, dtype: DType) -> Vec:
        if dtype.kind == "b":
            self.walk(0, size, lambda index, value: self._stop_at(index, value if self.is_max else ~value))
        elif dtype.itemsize == _POSITION_BYTES:
            self._find_with_positions(size, dtype)
        else:
            self._find_extreme(size, np.dtype(np.float32) if dtype == np.float16 else dtype)
        self.c.jump(self.done)
        self.c.block = self.done
        return self.lanes.with_count(1).wrap(self.position.get(), np.int64)

    def _stop_at(self, index: Int, truths: Vec) -> None:
        c = self.c
        bits = truths.raw.cast("bitcast", integer(truths.lanes.count)).to(I64)
        with c.when(c.wrap(bits).ne(0), likely=False):
            self.position.set(bits.count_bits("cttz") + index)
            c.jump(self.done)

    def _stop_at_nan(self, index: Int, value: Vec) -> None:
        if value.dtype.kind == "f":
            self._stop_at(index, is_nan(value))

    def _find_with_positions(self, size: Int, dtype: DType) -> None:
        """One pass, for elements that are as wide as a position anyway."""
        best = _Position(
            self.lanes, self.counts, Extreme.ARGMAX if self.is_max else Extreme.ARGMIN, dtype, is_long=False
        )

        def add(index: Int, value: Vec) -> None:
            self._stop_at_nan(index, value)
            memory = Memory(self.lanes.with_count(value.lanes.count))
            best.add([value, memory.spread(index) + memory.real_lanes()], None)

        self.walk(0, size, add)
        self.position.set(best.result(1).raw)

    def _find_extreme(self, size: Int, dtype: DType) -> None:
        c, length, combine = self.c, _STRETCH_BYTES // dtype.itemsize, np.maximum if self.is_max else np.minimum
        best, best_start = _Extremum(self.lanes.with_count(1), [1], combine, dtype, is_long=False), c.variable(0)
        with c.range(0, size, length) as start:
            extreme = _Extremum(self.lanes, self.counts, combine, dtype, is_long=False)

            def add(index: Int, value: Vec) -> None:
                self._stop_at_nan(index, value)
                extreme.add([cast(value, dtype)], None)

            self.walk(start, c.min(start + length, size), add)
            found = extreme.result(1)
            best_start.set(c.select(best.beats(found, best.get(1)[0]).raw, start, best_start.get()))
            best.add([found], None)
        wanted = best.get(1)[0]

        def match(index: Int, value: Vec) -> None:
            self._stop_at(index, cast(value, dtype).eq(self.lanes.with_count(value.lanes.count).splat(wanted)))

        self.walk(best_start.get(), size, match)
