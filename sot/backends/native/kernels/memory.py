"""Loads and stores of a vector's worth of elements, at any stride, where only some lanes may be touched."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sot.backends.native.assembler import I64, VOID, Code, Int, Register, integer, vector
from sot.backends.native.kernels.schedule import SHUFFLED_STRIDES
from sot.backends.native.lanes import Lanes
from sot.backends.native.lanes.types import part_dtype
from sot.ir.types import DType
from sot.ops.scalar_math import Vec, cast

LONG_COPY_BYTES = 16384  # From here on, the C library copies and fills faster than vectors do.
_BYTES = np.dtype(np.uint8)
CACHE_LINE, ROW_AHEAD_BYTES, STREAM_AHEAD_BYTES = 64, 512, 2048


def lane_numbers(lanes: Lanes) -> Vec:
    return lanes.wrap(lanes.builder.constant(vector(I64, lanes.count), range(lanes.count)), np.int64)


def _doubled(mask: Vec, lanes: Lanes) -> Vec:
    return lanes.shuffle(mask, mask, [lane // 2 for lane in range(2 * lanes.count)])


def hidden(c: Code, number: Int) -> Register:
    """The number, which LLVM cannot see, so that no mask made from it is a constant.

    It fills the lanes that a constant mask leaves out with anything, which raises false flags. LLVM 22 also
    forgets to narrow a store of one lane, and overwrites its neighbours.
    """
    return c.opaque(number)


def copy_bytes(target: Register, source: Register, count: Int) -> None:
    target.c.call("llvm.memmove.p0.p0.i64", VOID, target, source, count, False)


def fill_bytes(target: Register, byte: Vec, count: Int) -> None:
    target.c.call("llvm.memset.p0.i64", VOID, target, cast(byte, _BYTES).raw, count, False)


@dataclass(frozen=True)
class Memory:
    """Only the first `active` lanes are real, if it is given, as `mask` says too.

    The others are loaded as copies of the first, so that they raise no flag of their own.
    """

    lanes: Lanes
    active: Int | None = None
    mask: Vec | None = None

    def load(self, pointer: Register, dtype: DType, stride: Int) -> Vec:
        lanes, count = self.lanes, self.lanes.count
        if dtype.kind == "b":
            return self.load(pointer, _BYTES, stride).ne(0)
        known = stride if isinstance(stride, int) else None
        if count == 1 or known == 0:
            return lanes.splat(lanes.with_count(1).load(pointer, dtype))
        if known == 1:
            return lanes.load(pointer, dtype) if self.mask is None else self._load_first(pointer, dtype, self.mask)
        if self.mask is None and known == -1:
            backwards = lanes.load(pointer + (1 - count) * dtype.itemsize, dtype)
            return lanes.shuffle(backwards, backwards, range(count - 1, -1, -1))
        if self.mask is None and known in SHUFFLED_STRIDES and dtype.kind != "c":
            # Two overlapping loads cover the elements, and read nothing past the last.
            span = (count - 1) * known + 1
            half = lanes.with_count(1 << (span - 1).bit_length() - 1)
            skipped = span - half.count
            low, high = half.load(pointer, dtype), half.load(pointer + skipped * dtype.itemsize, dtype)
            picks = [at if at < half.count else at - skipped + half.count for at in range(0, span, known)]
            return half.shuffle(low, high, picks)
        step = stride * dtype.itemsize
        if self.mask is None:
            return lanes.pack([lanes.with_count(1).load(pointer + step * lane, dtype) for lane in range(count)])
        return self.gather(pointer, dtype, self.real_lanes() * self.spread(stride))

    def prefetch(self, pointer: Register, dtype: DType, ahead: int) -> None:
        if self.mask is None:
            for line in range(0, self.lanes.count * dtype.itemsize, CACHE_LINE):
                (pointer + (ahead + line)).prefetch()

    def spread(self, number: Int) -> Vec:
        one = self.lanes.with_count(1)
        return self.lanes.splat(
            one.constant(number, np.int64) if isinstance(number, int) else one.wrap(number, np.int64)
        )

    def real_lanes(self) -> Vec:
        """Each lane's number, or 0 where it is not real."""
        numbers = lane_numbers(self.lanes)
        return numbers if self.mask is None else self.lanes.select(self.mask, numbers, numbers.like(0))

    def _load_first(self, pointer: Register, dtype: DType, mask: Vec) -> Vec:
        lanes = self.lanes
        if dtype.kind == "c":
            both = self._masked_load(
                pointer, lanes.with_count(2 * lanes.count).constant(0, part_dtype(dtype)), _doubled(mask, lanes)
            )
            parts = [lanes.shuffle(both, both, range(part, 2 * lanes.count, 2)) for part in (0, 1)]
            first = lanes.splat(lanes.with_count(1).load(pointer, dtype))
            return lanes.opaque(lanes.select(mask, lanes.pair(*parts), first))
        return lanes.opaque(self._masked_load(pointer, lanes.splat(lanes.with_count(1).load(pointer, dtype)), mask))

    def _masked_load(self, pointer: Register, others: Vec, mask: Vec) -> Vec:
        type_ = others.raw.type
        name = f"llvm.masked.load.{type_.suffix}.p0"
        return others.lanes.wrap(
            self.lanes.builder.call(name, type_, pointer, pointer.c.i32(1), mask.raw, others.raw), others.dtype
        )

    def gather(self, pointer: Register, dtype: DType, offsets: Vec) -> Vec:
        """Every lane's offset, in elements, must be that of a real element."""
        lanes, one = self.lanes, self.lanes.with_count(1)
        places = [lanes.extract(offsets, lane).raw for lane in range(lanes.count)]
        return lanes.pack([one.load(pointer + place * dtype.itemsize, dtype) for place in places])

    def store(self, value: Vec, pointer: Register, stride: Int, mask: Vec | None = None) -> None:
        lanes, count, c = self.lanes, self.lanes.count, self.lanes.builder
        if value.dtype.kind == "b":
            value = cast(value, _BYTES)
        if self.mask is not None:
            mask = self.mask if mask is None else mask & self.mask
        if count > 1 and isinstance(stride, int) and stride == 1:
            return lanes.store(value, pointer) if mask is None else self._masked_store(value, pointer, mask)
        step, one = stride * value.dtype.itemsize, lanes.with_count(1)
        # A lane that is left out goes to a spare slot, since a branch on data would often be mispredicted.
        spare = None if mask is None else c.stack(I64, 2)
        for lane in range(count):
            place = pointer + step * lane if lane else pointer
            place = place if mask is None or spare is None else c.select(lanes.extract(mask, lane).raw, place, spare)
            one.store(lanes.extract(value, lane), place)
        return None

    def _masked_store(self, value: Vec, pointer: Register, mask: Vec) -> None:
        lanes, count = self.lanes, self.lanes.count
        if value.dtype.kind == "c":
            interleaved = [lane + part for lane in range(count) for part in (0, count)]
            value, mask = lanes.shuffle(value.real, value.imag, interleaved), _doubled(mask, lanes)
        name = f"llvm.masked.store.{value.raw.type.suffix}.p0"
        lanes.builder.call(name, VOID, value.raw, pointer, pointer.c.i32(1), mask.raw)

    def count_chosen(self, mask: Vec) -> Register:
        count = self.lanes.count
        mask = mask if self.mask is None else mask & self.mask
        bits: Register = mask.raw if count == 1 else mask.raw.cast("bitcast", integer(count)).count_bits("ctpop")
        return bits.to(I64)

    def store_chosen(self, value: Vec, pointer: Register, mask: Vec) -> None:
        """Store the lanes where the mask is true next to one another."""
        lanes = self.lanes

        def packed(part: Vec) -> Vec:
            if (lanes.count, part.dtype.itemsize) == (8, 1):  # LLVM aborts on this one vector, given AVX-512.
                return cast(packed(cast(part, np.dtype(np.uint16))), part.dtype)
            type_ = part.raw.type
            name = f"llvm.experimental.vector.compress.{type_.suffix}"
            return lanes.wrap(lanes.builder.call(name, type_, part.raw, mask.raw, part.raw), part.dtype)

        if value.dtype.itemsize < 4:  # LLVM packs neither bools nor float16 well.
            value = cast(value, _BYTES) if value.dtype.kind == "b" else value.view(f"u{value.dtype.itemsize}")
        value = lanes.pair(packed(value.real), packed(value.imag)) if value.dtype.kind == "c" else packed(value)
        self.first(lanes, self.count_chosen(mask)).store(value, pointer, 1)

    @staticmethod
    def first(lanes: Lanes, active: Int) -> Memory:
        """For only so many lanes, fewer than 128."""
        small = np.dtype(np.int8 if lanes.count > 16 else np.int32)
        number = lanes.with_count(1).wrap(
            hidden(lanes.builder, active) if isinstance(active, int) else active, np.int64
        )
        return Memory(lanes, active, cast(lane_numbers(lanes), small) < lanes.splat(cast(number, small)))

    def first_chosen(self, value: Vec, mask: Vec) -> Vec:
        """The value, with a lane where the mask is true standing in for those where it is not. There must be one."""
        lanes = self.lanes
        if lanes.count == 1:
            return lanes.opaque(value)
        first = mask.raw.cast("bitcast", integer(lanes.count)).count_bits("cttz")
        position = first.to(I64) if lanes.count < 64 else first
        return lanes.opaque(lanes.select(mask, value, lanes.splat(lanes.extract(value, position))))
