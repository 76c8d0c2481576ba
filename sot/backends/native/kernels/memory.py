"""Loads and stores of a vector's worth of elements, at any stride, where only some lanes may be touched."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from sot.backends.native.kernels.schedule import SHUFFLED_STRIDES
from sot.backends.native.lanes import Lanes, register_type
from sot.backends.native.lanes.types import mangled, part_dtype
from sot.backends.native.support import emit
from sot.backends.native.support.code import Expr, Operand
from sot.backends.native.support.emit import I1, I32, I64, VOID
from sot.ir.types import DType
from sot.ops.scalar_math import Value, cast

LONG_COPY_BYTES = 16384  # From here on, the C library copies and fills faster than vectors do.
_BYTES = np.dtype(np.uint8)
CACHE_LINE, _PREFETCH_BYTES = 64, 512


def lane_numbers(lanes: Lanes) -> Value:
    return lanes.wrap(register_type(np.int64, lanes.count)(list(range(lanes.count))), np.int64)


def _doubled(mask: Value, lanes: Lanes) -> Value:
    return lanes.shuffle(mask, mask, [lane // 2 for lane in range(2 * lanes.count)])


def hidden(b: ir.IRBuilder, number: Operand) -> Expr:
    """The number, which LLVM cannot see, so that no mask made from it is a constant.

    It fills the lanes that a constant mask leaves out with anything, which raises false flags. LLVM 22 also
    forgets to narrow a store of one lane, and overwrites its neighbours.
    """
    return Expr(b, b.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [emit.i64(number)], side_effect=False))


def prefetch(address: Expr) -> None:
    """Any address will do, since a prefetch never faults."""
    emit.call(address.b, "llvm.prefetch.p0", VOID, address, I32(0), I32(3), I32(1))


def copy_bytes(target: Expr, source: Expr, count: Operand) -> None:
    emit.call(target.b, "llvm.memmove.p0.p0.i64", VOID, target, source, count, I1(False))


def fill_bytes(target: Expr, byte: Value, count: Operand) -> None:
    emit.call(target.b, "llvm.memset.p0.i64", VOID, target, cast(byte, _BYTES).raw, count, I1(False))


@dataclass(frozen=True)
class Memory:
    """Only the first `active` lanes are real, if it is given, as `mask` says too.

    The others are loaded as copies of the first, so that they raise no flag of their own.
    """

    lanes: Lanes
    active: Operand | None = None
    mask: Value | None = None

    def load(self, pointer: Expr, dtype: DType, stride: Operand) -> Value:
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

    def prefetch_along_row(self, pointer: Expr, dtype: DType) -> None:
        if self.mask is None:
            for line in range(0, self.lanes.count * dtype.itemsize, CACHE_LINE):
                prefetch(pointer + (_PREFETCH_BYTES + line))

    def spread(self, number: Operand) -> Value:
        one = self.lanes.with_count(1)
        return self.lanes.splat(
            one.constant(number, np.int64) if isinstance(number, int) else one.wrap(number, np.int64)
        )

    def real_lanes(self) -> Value:
        """Each lane's number, or 0 where it is not real."""
        numbers = lane_numbers(self.lanes)
        return numbers if self.mask is None else self.lanes.select(self.mask, numbers, numbers.like(0))

    def _load_first(self, pointer: Expr, dtype: DType, mask: Value) -> Value:
        lanes = self.lanes
        if dtype.kind == "c":
            both = self._masked_load(
                pointer, lanes.with_count(2 * lanes.count).constant(0, part_dtype(dtype)), _doubled(mask, lanes)
            )
            parts = [lanes.shuffle(both, both, range(part, 2 * lanes.count, 2)) for part in (0, 1)]
            first = lanes.splat(lanes.with_count(1).load(pointer, dtype))
            return lanes.opaque(lanes.select(mask, lanes.pair(*parts), first))
        return lanes.opaque(self._masked_load(pointer, lanes.splat(lanes.with_count(1).load(pointer, dtype)), mask))

    def _masked_load(self, pointer: Expr, others: Value, mask: Value) -> Value:
        type_ = others.raw.type
        name = f"llvm.masked.load.{mangled(type_)}.p0"
        return others.lanes.wrap(
            emit.call(self.lanes.builder, name, type_, pointer, I32(1), mask.raw, others.raw), others.dtype
        )

    def gather(self, pointer: Expr, dtype: DType, offsets: Value) -> Value:
        """Every lane's offset, in elements, must be that of a real element."""
        lanes, one = self.lanes, self.lanes.with_count(1)
        places = [Expr(lanes.builder, lanes.extract(offsets, lane).raw) for lane in range(lanes.count)]
        return lanes.pack([one.load(pointer + place * dtype.itemsize, dtype) for place in places])

    def store(self, value: Value, pointer: Expr, stride: Operand, mask: Value | None = None) -> None:
        lanes, count, b = self.lanes, self.lanes.count, self.lanes.builder
        if value.dtype.kind == "b":
            value = cast(value, _BYTES)
        if self.mask is not None:
            mask = self.mask if mask is None else mask & self.mask
        if count > 1 and isinstance(stride, int) and stride == 1:
            return lanes.store(value, pointer) if mask is None else self._masked_store(value, pointer, mask)
        step, one = stride * value.dtype.itemsize, lanes.with_count(1)
        # A lane that is left out goes to a spare slot, since a branch on data would often be mispredicted.
        spare = None if mask is None else emit.stack(b, I64, 2)
        for lane in range(count):
            place = pointer + step * lane if lane else pointer
            place = place if mask is None else b.select(lanes.extract(mask, lane).raw, place, spare)
            one.store(lanes.extract(value, lane), place)
        return None

    def _masked_store(self, value: Value, pointer: Expr, mask: Value) -> None:
        lanes, count = self.lanes, self.lanes.count
        if value.dtype.kind == "c":
            interleaved = [lane + part for lane in range(count) for part in (0, count)]
            value, mask = lanes.shuffle(value.real, value.imag, interleaved), _doubled(mask, lanes)
        name = f"llvm.masked.store.{mangled(value.raw.type)}.p0"
        emit.call(lanes.builder, name, VOID, value.raw, pointer, I32(1), mask.raw)

    def count_chosen(self, mask: Value) -> Expr:
        b, count = self.lanes.builder, self.lanes.count
        mask = mask if self.mask is None else mask & self.mask
        bits = mask.raw if count == 1 else b.ctpop(b.bitcast(mask.raw, ir.IntType(count)))
        return Expr(b, b.zext(bits, I64))

    def store_chosen(self, value: Value, pointer: Expr, mask: Value) -> None:
        """Store the lanes where the mask is true next to one another."""
        lanes = self.lanes

        def packed(part: Value) -> Value:
            type_ = part.raw.type
            name = f"llvm.experimental.vector.compress.{mangled(type_)}"
            return lanes.wrap(emit.call(lanes.builder, name, type_, part.raw, mask.raw, part.raw), part.dtype)

        if value.dtype.itemsize < 4:  # LLVM packs neither bools nor float16 well.
            value = cast(value, _BYTES) if value.dtype.kind == "b" else value.view(f"u{value.dtype.itemsize}")
        value = lanes.pair(packed(value.real), packed(value.imag)) if value.dtype.kind == "c" else packed(value)
        self.first(lanes, self.count_chosen(mask)).store(value, pointer, 1)

    @staticmethod
    def first(lanes: Lanes, active: Operand) -> Memory:
        """For only so many lanes, fewer than 128."""
        small = np.dtype(np.int8 if lanes.count > 16 else np.int32)
        number = lanes.with_count(1).wrap(
            hidden(lanes.builder, active) if isinstance(active, int) else active, np.int64
        )
        return Memory(lanes, active, cast(lane_numbers(lanes), small) < lanes.splat(cast(number, small)))

    def first_chosen(self, value: Value, mask: Value) -> Value:
        """The value, with a lane where the mask is true standing in for those where it is not. There must be one."""
        lanes, b = self.lanes, self.lanes.builder
        if lanes.count == 1:
            return lanes.opaque(value)
        first = b.cttz(b.bitcast(mask.raw, ir.IntType(lanes.count)), ir.IntType(1)(1))
        position = b.zext(first, I64) if lanes.count < 64 else first
        return lanes.opaque(lanes.select(mask, value, lanes.splat(lanes.extract(value, position))))
