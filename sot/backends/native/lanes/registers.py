"""Making values: constants, loads and stores, and moves between lanes."""

from __future__ import annotations

import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from sot.backends.native.assembler import Code, Register, integer, struct, vector
from sot.backends.native.lanes.types import Cpu, host_cpu, part_dtype, register_type
from sot.backends.native.support import fpflags
from sot.ops.scalar_math import Emitter, Flags, Vec


class _Pair(Register):
    """A complex value that remembers its parts, so that reading one takes no instruction."""

    parts: tuple[Register, Register]


def settled(value: Vec) -> Vec:
    """The value, as LLVM must take it. It would compute on both arms of a choice, or skip lanes that are not chosen."""
    if value.constant is not None:
        return value
    return Vec(value.lanes, value.lanes.opaque(value).raw, value.dtype, uniform=value.uniform)


@dataclass(frozen=True)
class Registers:
    """The first layer of `Lanes`."""

    builder: Code
    count: int = 1
    flags: Flags = Flags.WATCHED
    cpu: Cpu = field(default_factory=host_cpu)

    @property
    def has_fma(self) -> bool:
        return self.cpu.fma

    def with_flags(self, flags: Flags) -> Self:
        return self if flags is self.flags else type(self)(self.builder, self.count, flags, self.cpu)

    def with_count(self, count: int) -> Self:
        return self if count == self.count else type(self)(self.builder, count, self.flags, self.cpu)

    def wrap(self, raw: Register, dtype: DTypeLike) -> Vec:
        return Vec(typing.cast(Emitter, self), raw, np.dtype(dtype))

    def constant(self, number: complex, dtype: DTypeLike) -> Vec:
        """The number in every lane. An integer wraps into the dtype, and a float rounds to it."""
        dtype = np.dtype(dtype)
        held: Any = number
        if dtype.kind in "iu":
            lowest = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
            held = (int(held) - lowest) % (1 << 8 * dtype.itemsize) + lowest
        elif dtype.char != "d" or type(held) is not float:
            with np.errstate(all="ignore"):
                held = dtype.type(held).item()
        return Vec(typing.cast(Emitter, self), self._literal(held, dtype), dtype, held, uniform=True)

    def _literal(self, number: complex, dtype: np.dtype[Any]) -> Register:
        type = register_type(dtype, self.count)
        if dtype.kind != "c":
            return self.builder.constant(type, number.real)
        real, imag = (self.builder.constant(type.element, part) for part in (number.real, number.imag))
        return Register(self.builder, type, f"{{{real}, {imag}}}")

    def opaque(self, value: Vec) -> Vec:
        if self.flags is Flags.IGNORED or value.dtype.char not in "fdFD":
            return value
        return self._by_parts(lambda x: self.builder.call(f"llvm.arithmetic.fence.{x.type.suffix}", x.type, x), value)

    def anchored(self, value: Vec) -> Vec:
        if self.flags is Flags.IGNORED or value.constant is not None:
            return value
        return self.wrap(fpflags.pin(self.builder, value.raw), value.dtype)

    def pair(self, real: Vec, imag: Vec) -> Vec:
        c, type = self.builder, struct(real.raw.type, imag.raw.type)
        half = c.assign(type, f"insertvalue {c.undefined(type)}, {real.raw}, 0")
        whole = _Pair(c, type, c.assign(type, f"insertvalue {half}, {imag.raw}, 1").name)
        whole.parts = real.raw, imag.raw
        return self.wrap(whole, f"c{2 * real.dtype.itemsize}")

    def part(self, value: Vec, index: int) -> Vec:
        dtype, raw = part_dtype(value.dtype), value.raw
        if value.constant is not None:
            return self.constant(value.constant.imag if index else value.constant.real, dtype)
        return self.wrap(raw.parts[index] if isinstance(raw, _Pair) else raw.member(index), dtype)

    def _by_parts(self, move: Callable[..., Register], *values: Vec) -> Vec:
        """Apply an instruction that only moves data, to each part if the values are complex."""
        if values[0].dtype.kind != "c":
            return self.wrap(move(*(value.raw for value in values)), values[0].dtype)
        real = self._by_parts(move, *(value.real for value in values))
        return self.pair(real, self._by_parts(move, *(value.imag for value in values)))

    def select(self, mask: Vec, a: Vec, b: Vec) -> Vec:
        if mask.constant is not None:
            return self.wrap((a if mask.constant else b).raw, a.dtype)
        return self._by_parts(lambda x, y: self.builder.select(mask.raw, x, y), a, b)

    def splat(self, scalar: Vec) -> Vec:
        if scalar.constant is not None:
            return self.constant(scalar.constant, scalar.dtype)

        def spread(raw: Register) -> Register:
            if self.count == 1:
                return raw
            blank = self.builder.undefined(vector(raw.type, self.count))
            return self._shuffled(blank.with_lane(0, raw), blank, [0] * self.count)

        return replace(self._by_parts(spread, scalar), uniform=True)

    def pack(self, scalars: Sequence[Vec]) -> Vec:
        def gather(*raws: Register) -> Register:
            if self.count == 1:
                return raws[0]
            packed = self.builder.undefined(vector(raws[0].type, self.count))
            for index, raw in enumerate(raws):
                packed = packed.with_lane(index, raw)
            return packed

        return self._by_parts(gather, *scalars)

    def extract(self, value: Vec, index: int | Register) -> Vec:
        if value.lanes.count == 1:
            return value
        lanes = self.with_count(1)
        return lanes.opaque(lanes._by_parts(lambda raw: raw.lane(index), value))

    def insert(self, value: Vec, scalar: Vec, index: Register) -> Vec:
        return self._by_parts(lambda x, y: x.with_lane(index, y), value, scalar)

    def shuffle(self, a: Vec, b: Vec, indices: Sequence[int]) -> Vec:
        """Pick from the lanes of `a` followed by those of `b`."""
        lanes = self.with_count(len(indices))
        # LLVM would otherwise compute first and pick afterwards, raising the flags of the other lanes.
        return lanes.opaque(lanes._by_parts(lambda x, y: self._shuffled(x, y, indices), a, b))

    def _shuffled(self, a: Register, b: Register, indices: Sequence[int]) -> Register:
        if a.type.element is a.type:
            blank = self.builder.undefined(vector(a.type, 1))
            a, b = (blank.with_lane(0, scalar) for scalar in (a, b))
        picked = a.shuffled(indices, b)
        return picked.lane(0) if len(indices) == 1 else picked

    def load(self, pointer: Register, dtype: DTypeLike, align: int | None = None) -> Vec:
        """`count` contiguous elements."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return self.load(pointer, np.uint8).ne(0)
        if dtype.kind == "c" and self.count > 1:
            both = self.with_count(2 * self.count).load(pointer, part_dtype(dtype))
            return self.pair(*(self.shuffle(both, both, range(k, 2 * self.count, 2)) for k in (0, 1)))
        raw = pointer.load(register_type(dtype, self.count), align=align or dtype.alignment)
        return self.wrap(raw, dtype)

    def store(self, value: Vec, pointer: Register, align: int | None = None) -> None:
        raw = value.raw
        if value.dtype.kind == "b":
            raw = raw.to(register_type(np.uint8, self.count))
        elif value.dtype.kind == "c" and self.count > 1:
            interleaved = [lane + part for lane in range(self.count) for part in (0, self.count)]
            raw = self._shuffled(value.real.raw, value.imag.raw, interleaved)
        pointer.store(raw, align=align or value.dtype.alignment)

    def _mask_bits(self, mask: Vec) -> Register:
        return self.builder.wrap(mask.raw).cast("bitcast", integer(self.count))

    def any(self, mask: Vec) -> Register:
        if self.count == 1:
            return self.builder.wrap(mask.raw)
        return self._mask_bits(mask).ne(0)

    def all(self, mask: Vec) -> Register:
        return ~self.any(~mask)
