"""Sums of products on a few adjacent elements at once, for every dtype that we multiply.

No lane ever holds padding: a spare lane repeats a real one, so it can raise no floating-point flag of its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import Code, Int, Phi, Register, floating, integer, vector
from sot.backends.native.support import fpflags

SMALLEST_VECTOR_BYTES = 16

# A real sum is one value. A complex one is two: the terms from the factors' real parts, and from their
# imaginary parts. Factors come in the same form.
Parts = list[Register]


def lanes_of(dtype: np.dtype[Any]) -> int:
    return jit.host().vector_bytes // dtype.itemsize


def copy_element(dtype: np.dtype[Any], target: Register, source: Register) -> None:
    target.store(source.load(integer(8 * dtype.itemsize), dtype.alignment), dtype.alignment)


def fold(c: Code, start: Int, stop: Int, step: int, initial: Parts, body: Callable[[Register, Parts], Parts]) -> Parts:
    """A counted loop that carries values. It makes far less IR than variables would."""
    before, loop, end = c.block, c.new_block(), c.new_block()
    c.branch(c.wrap(start) < stop, loop, end)
    c.block = loop
    index, *carried = phis = [Phi(c, first.type, (first, before)) for first in (c.wrap(start), *initial)]
    updated = body(index.value, [phi.value for phi in carried])
    following, last = index.value + step, c.block
    for phi, later in zip(phis, (following, *updated), strict=True):
        phi.edges.append((later, last))
    c.branch(following < stop, loop, end)
    c.block = end
    return [
        Phi(c, first.type, (first, before), (later, last)).value for first, later in zip(initial, updated, strict=True)
    ]


class Packet:
    """`count` adjacent elements: one, or enough to fill a vector register of some width."""

    def __init__(self, c: Code, dtype: np.dtype[Any], count: int) -> None:
        self.c, self.dtype, self.count = c, dtype, count
        self.bytes = count * dtype.itemsize
        self.parts = 2 if dtype.kind == "c" else 1
        self._part = (floating if dtype.kind in "fc" else integer)(8 * dtype.itemsize // self.parts)
        # A lone complex64 is half a register, so it is held twice.
        self._is_doubled = self.parts == 2 and self.bytes < SMALLEST_VECTOR_BYTES
        self._width = count * self.parts * (2 if self._is_doubled else 1)
        self.type = self._part if self._width == 1 else vector(self._part, self._width)
        self.zero = c.constant(self.type, 0)

    def load(self, address: Register) -> Register:
        if not self._is_doubled:
            return address.load(self.type, self.dtype.alignment)
        pair = address.load(vector(self._part, 2), self.dtype.alignment)
        return pair.shuffled([0, 1, 0, 1])

    def store(self, value: Register, address: Register) -> None:
        if self._is_doubled:  # Unpinned, LLVM would feel free to compute anything in the unused half.
            value = fpflags.pin(self.c, value).shuffled([0, 1])
        address.store(value, self.dtype.alignment)

    def store_sums(self, values: list[Register], addresses: list[Register], accumulate: Register) -> None:
        """Store the values, or add them to what is there. Loads come first, so an address may be repeated."""
        c, before = self.c, self.c.block
        with self.c.when(accumulate):
            added = [self.add(self.load(at), value) for value, at in zip(values, addresses, strict=True)]
            adding = c.block
        sums = [Phi(c, self.type, (value, before), (total, adding)) for value, total in zip(values, added, strict=True)]
        for phi, address in zip(sums, addresses, strict=True):
            self.store(phi.value, address)

    def zeros(self, sums: int = 1) -> Parts:
        return [self.zero] * (self.parts * sums)

    def split(self, values: Parts) -> list[Parts]:
        """Several sums, from the flat list in which a loop carries them."""
        return [values[start : start + self.parts] for start in range(0, len(values), self.parts)]

    def broadcast(self, address: Register) -> Parts:
        """The element at this address, as the factor of every lane."""
        parts = [(address + part * self.dtype.itemsize // 2).load(self._part) for part in range(self.parts)]
        if self._width == 1:
            return parts
        blank = self.c.undefined(vector(self._part, 1))
        return [blank.with_lane(0, part).shuffled([0] * self._width) for part in parts]

    def factors(self, address: Register) -> Parts:
        """The elements from this address on, each as the factor of its own lane."""
        value = self.load(address)
        if self.parts == 1:
            return [value]
        return [value.shuffled([lane & ~1 | part for lane in range(self._width)]) for part in range(2)]

    def multiply_add(self, sums: Parts, factors: Parts, value: Register) -> Parts:
        pairs = zip(sums, factors, strict=True)
        if self.dtype.kind in "fc":
            return [self._intrinsic("fmuladd", factor, value, total) for total, factor in pairs]
        if self.dtype.kind == "b":  # Any byte but zero is true.
            return [self.add(total, self._intrinsic("umin", factor, value)) for total, factor in pairs]
        return [self.add(total, (factor * value)) for total, factor in pairs]

    def finish(self, sums: Parts) -> Register:
        c = self.c
        if self.dtype.kind == "b":
            return c.compare("!=", sums[0], self.zero).to(self.type)
        if self.parts == 1:
            return sums[0]
        times_i = [lane + 1 if lane % 2 == 0 else self._width + lane - 1 for lane in range(self._width)]
        return c.binary("fadd", sums[0], sums[1].negated().shuffled(times_i, sums[1]))

    def add(self, first: Register, second: Register) -> Register:
        return self.c.binary({"b": "or", "f": "fadd", "c": "fadd"}.get(self.dtype.kind, "add"), first, second)

    def add_all(self, values: Sequence[Register]) -> Register:
        half = len(values) // 2
        return self.add(self.add_all(values[:half]), self.add_all(values[half:])) if half else values[0]

    def total(self, value: Register) -> Register:
        """The sum over the lanes, as a value of one lane."""
        width = self._width
        while width * self.dtype.itemsize > SMALLEST_VECTOR_BYTES * self.parts:
            width //= 2
            value = self.add(value.shuffled(range(width)), value.shuffled(range(width, 2 * width)))
        if self.parts == 1:
            return self.add_all([value.lane(lane) for lane in range(width)])
        return value if width == 2 else self.add(value, value.shuffled([2, 3, 0, 1]))

    def _intrinsic(self, name: str, *args: Register) -> Register:
        return self.c.call(f"llvm.{name}.{self.type.suffix}", self.type, *args)
