"""Sums of products on a few adjacent elements at once, for every dtype that we multiply.

No lane ever holds padding: a spare lane repeats a real one, so it can raise no floating-point flag of its own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.support import emit, fpflags
from sot.backends.native.support.code import Code, Expr, Operand
from sot.backends.native.support.emit import I32, I64

SMALLEST_VECTOR_BYTES = 16

# A real sum is one value. A complex one is two: the terms from the factors' real parts, and from their
# imaginary parts. Factors come in the same form.
Parts = list[ir.Value]


def lanes_of(dtype: np.dtype[Any]) -> int:
    return jit.host().vector_bytes // dtype.itemsize


def shuffle(c: Code, first: ir.Value, second: ir.Value, indices: Sequence[int]) -> ir.Value:
    return c.b.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(indices)), list(indices)))


def copy_element(dtype: np.dtype[Any], target: Expr, source: Expr) -> None:
    target.store(source.load(ir.IntType(8 * dtype.itemsize), dtype.alignment), dtype.alignment)


def fold(
    c: Code, start: Operand, stop: Operand, step: int, initial: Parts, body: Callable[[Expr, Parts], Parts]
) -> Parts:
    """A counted loop that carries values. It makes far less IR than variables would."""
    b = c.b
    before, loop, end = b.block, b.append_basic_block(), b.append_basic_block()
    b.cbranch(c.wrap(start) < stop, loop, end)
    b.position_at_end(loop)
    index, *carried = phis = [b.phi(value_type) for value_type in (I64, *(value.type for value in initial))]
    updated = body(c.wrap(index), carried)
    following, last = c.wrap(index) + step, b.block
    b.cbranch(following < stop, loop, end)
    b.position_at_end(end)
    results = [b.phi(value.type) for value in initial]
    edges = zip([*phis, *results], [emit.i64(start), *initial, *initial], [following, *updated, *updated], strict=True)
    for phi, first, later in edges:
        phi.add_incoming(first, before)
        phi.add_incoming(later, last)
    return results


class Lanes:
    """`count` adjacent elements: one, or enough to fill a vector register of some width."""

    def __init__(self, c: Code, dtype: np.dtype[Any], count: int) -> None:
        self.c, self.dtype, self.count = c, dtype, count
        self.bytes = count * dtype.itemsize
        self.parts = 2 if dtype.kind == "c" else 1
        element = emit.storage_type(dtype)
        self._part = element.elements[0] if dtype.kind == "c" else element
        # A lone complex64 is half a register, so it is held twice.
        self._is_doubled = self.parts == 2 and self.bytes < SMALLEST_VECTOR_BYTES
        self._width = count * self.parts * (2 if self._is_doubled else 1)
        self.type = self._part if self._width == 1 else ir.VectorType(self._part, self._width)
        self.zero = ir.Constant(self.type, None)

    def load(self, address: Expr) -> ir.Value:
        if not self._is_doubled:
            return address.load(self.type, self.dtype.alignment)
        pair = address.load(ir.VectorType(self._part, 2), self.dtype.alignment)
        return self._permute(pair, [0, 1, 0, 1])

    def store(self, value: ir.Value, address: Expr) -> None:
        if self._is_doubled:  # Unpinned, LLVM would feel free to compute anything in the unused half.
            value = self._permute(fpflags.pin(self.c.b, value), [0, 1])
        address.store(value, self.dtype.alignment)

    def store_sums(self, values: list[ir.Value], addresses: list[Expr], accumulate: Expr) -> None:
        """Store the values, or add them to what is there. Loads come first, so an address may be repeated."""
        b, before = self.c.b, self.c.b.block
        with self.c.when(accumulate):
            added = [self.add(self.load(at), value) for value, at in zip(values, addresses, strict=True)]
            adding = b.block
        results = [b.phi(self.type) for _ in values]
        for result, value, total, address in zip(results, values, added, addresses, strict=True):
            result.add_incoming(value, before)
            result.add_incoming(total, adding)
            self.store(result, address)

    def zeros(self, sums: int = 1) -> Parts:
        return [self.zero] * (self.parts * sums)

    def split(self, values: Parts) -> list[Parts]:
        """Several sums, from the flat list in which a loop carries them."""
        return [values[start : start + self.parts] for start in range(0, len(values), self.parts)]

    def broadcast(self, address: Expr) -> Parts:
        """The element at this address, as the factor of every lane."""
        parts = [(address + part * self.dtype.itemsize // 2).load(self._part) for part in range(self.parts)]
        if self._width == 1:
            return parts
        blank = ir.Constant(ir.VectorType(self._part, 1), ir.Undefined)
        return [self._permute(self.c.b.insert_element(blank, part, I32(0)), [0] * self._width) for part in parts]

    def factors(self, address: Expr) -> Parts:
        """The elements from this address on, each as the factor of its own lane."""
        value = self.load(address)
        if self.parts == 1:
            return [value]
        return [self._permute(value, [lane & ~1 | part for lane in range(self._width)]) for part in range(2)]

    def multiply_add(self, sums: Parts, factors: Parts, value: ir.Value) -> Parts:
        pairs = zip(sums, factors, strict=True)
        if self.dtype.kind in "fc":
            return [self._intrinsic("fmuladd", factor, value, total) for total, factor in pairs]
        if self.dtype.kind == "b":  # Any byte but zero is true.
            return [self.add(total, self._intrinsic("umin", factor, value)) for total, factor in pairs]
        return [self.add(total, self.c.b.mul(factor, value)) for total, factor in pairs]

    def finish(self, sums: Parts) -> ir.Value:
        b = self.c.b
        if self.dtype.kind == "b":
            return b.zext(b.icmp_unsigned("!=", sums[0], self.zero), self.type)
        if self.parts == 1:
            return sums[0]
        times_i = [lane + 1 if lane % 2 == 0 else self._width + lane - 1 for lane in range(self._width)]
        return b.fadd(sums[0], shuffle(self.c, b.fneg(sums[1]), sums[1], times_i))

    def add(self, first: ir.Value, second: ir.Value) -> ir.Value:
        b = self.c.b
        return {"b": b.or_, "f": b.fadd, "c": b.fadd}.get(self.dtype.kind, b.add)(first, second)

    def add_all(self, values: Sequence[ir.Value]) -> ir.Value:
        half = len(values) // 2
        return self.add(self.add_all(values[:half]), self.add_all(values[half:])) if half else values[0]

    def total(self, value: ir.Value) -> ir.Value:
        """The sum over the lanes, as a value of one lane."""
        width = self._width
        while width * self.dtype.itemsize > SMALLEST_VECTOR_BYTES * self.parts:
            width //= 2
            value = self.add(self._permute(value, range(width)), self._permute(value, range(width, 2 * width)))
        if self.parts == 1:
            return self.add_all([self.c.b.extract_element(value, I32(lane)) for lane in range(width)])
        return value if width == 2 else self.add(value, self._permute(value, [2, 3, 0, 1]))

    def _permute(self, value: ir.Value, indices: Sequence[int]) -> ir.Value:
        return shuffle(self.c, value, value, indices)

    def _intrinsic(self, name: str, *args: ir.Value) -> ir.Value:
        suffix = ("" if self._width == 1 else f"v{self._width}") + self._part.intrinsic_name
        return emit.call(self.c.b, f"llvm.{name}.{suffix}", self.type, *args)
