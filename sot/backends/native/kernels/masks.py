"""Loops that read a stored mask a word at a time, and pass over the points where it is false."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sot.backends.native.assembler import I64, Int, Register
from sot.backends.native.kernels.memory import Memory
from sot.backends.native.kernels.patterns import MASK_WORD
from sot.backends.native.lanes import Lanes

_FEW_CHOSEN = 8  # In a word of the mask.


class StoredMask:
    """Contiguous bools, from the address `first`."""

    def __init__(self, lanes: Lanes, first: Register) -> None:
        self.c, self.lanes, self.first = lanes.builder, lanes, first

    def each_point(self, size: Int, visit: Callable[[Int], None], run: Callable[[Int, Int], None] | None) -> None:
        """Visit at least the true points, in order. If `run` is given, it gets the words that have many."""
        c = self.c
        with c.range(0, size, MASK_WORD) as start:
            bits = c.variable(self._word(start, size))
            if run:
                with c.when(bits.get().count_bits("ctpop") > _FEW_CHOSEN):
                    run(start, c.min(start + MASK_WORD, size))
                    bits.set(0)
            self._each_bit(bits.get(), start, visit)

    def each_vector(self, start: Int, stop: Int, width: int, visit: Callable[[Int], None]) -> None:
        """Visit at least the vectors that have a true point. The range is a whole number of vectors."""
        with self.c.range(start, stop, MASK_WORD) as at:
            bits = self._word(at, stop)
            for shift in range(width.bit_length() - 1):
                bits |= bits >> (1 << shift)
            self._each_bit(bits & sum(1 << bit for bit in range(0, MASK_WORD, width)), at, visit)

    def _word(self, start: Register, stop: Int) -> Register:
        """A bit for each point from `start` on. A part of a word is not read, and all of its points count as true."""
        c = self.c
        word = c.variable((c.wrap(1) << c.min(stop - start, MASK_WORD - 1)) - 1)
        with c.when(start + MASK_WORD <= stop):
            truths = Memory(self.lanes.with_count(MASK_WORD)).load(self.first + start, np.dtype(np.bool_), 1)
            word.set(truths.raw.cast("bitcast", I64))
        return word.get()

    def _each_bit(self, word: Register, start: Register, visit: Callable[[Int], None]) -> None:
        c, left = self.c, self.c.variable(word)
        with c.loop() as visiting:
            bits = left.get()
            c.jump_if(bits.eq(0), visiting)
            visit(start + bits.count_bits("cttz"))
            left.set(bits & (bits - 1))
