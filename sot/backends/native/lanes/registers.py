"""Making values: constants, loads and stores, and moves between lanes."""

from __future__ import annotations

import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from sot.backends.native.lanes.types import Cpu, host_cpu, mangled, part_dtype, register_type
from sot.ops.scalar_math import Emitter, Flags, Value

INDEX = ir.IntType(32)


class Splat(ir.Constant):  # type: ignore[misc]
    """A vector of one constant, which llvmlite would spell out lane by lane."""

    def _get_reference(self) -> str:
        return f"splat ({self.constant[0]})"


def settled(value: Value) -> Value:
    """The value, as LLVM must take it. It would compute on both arms of a choice, or skip lanes that are not chosen."""
    return value if value.constant is not None else replace(value.lanes.opaque(value), uniform=value.uniform)


@dataclass(frozen=True)
class Registers:
    """The first layer of `Lanes`."""

    builder: ir.IRBuilder
    count: int = 1
    flags: Flags = Flags.WATCHED
    cpu: Cpu = field(default_factory=host_cpu)

    @property
    def has_fma(self) -> bool:
        return self.cpu.fma

    def with_flags(self, flags: Flags) -> Self:
        return replace(self, flags=flags)

    def with_count(self, count: int) -> Self:
        return replace(self, count=count)

    def wrap(self, raw: ir.Value, dtype: DTypeLike) -> Value:
        return Value(typing.cast(Emitter, self), raw, np.dtype(dtype))

    def constant(self, number: complex, dtype: DTypeLike) -> Value:
        """The number in every lane. An integer wraps into the dtype, and a float rounds to it."""
        dtype = np.dtype(dtype)
        held: Any = number
        if dtype.kind in "iu":
            lowest = -(1 << 8 * dtype.itemsize - 1) if dtype.kind == "i" else 0
            held = (int(held) - lowest) % (1 << 8 * dtype.itemsize) + lowest
        else:
            with np.errstate(all="ignore"):
                held = dtype.type(held).item()
        return replace(self.wrap(self._literal(held, dtype), dtype), constant=held, uniform=True)

    def _literal(self, number: complex, dtype: np.dtype[Any]) -> ir.Constant:
        if dtype.kind == "c":
            parts = [self._literal(part, part_dtype(dtype)) for part in (number.real, number.imag)]
            return ir.Constant.literal_struct(parts)
        scalar = ir.Constant(register_type(dtype), number)
        return scalar if self.count == 1 else Splat(register_type(dtype, self.count), scalar)

    def _declared(self, name: str, result: ir.Type, operands: Sequence[ir.Value]) -> ir.Function:
        module = self.builder.module
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        return module.globals.get(name) or ir.Function(module, signature, name)

    def _call(self, name: str, result: ir.Type, operands: Sequence[ir.Value], *attrs: str) -> ir.Value:
        return self.builder.call(self._declared(name, result, operands), operands, attrs=attrs)

    def opaque(self, value: Value) -> Value:
        if self.flags is Flags.IGNORED or value.dtype.char not in "fdFD":
            return value
        return self._by_parts(lambda x: self._call(f"llvm.arithmetic.fence.{mangled(x.type)}", x.type, [x]), value)

    def anchored(self, value: Value) -> Value:
        if self.flags is Flags.IGNORED or value.constant is not None:
            return value
        type_, constraints = value.raw.type, "=x,0" if self.cpu.x86 else "=w,0"
        raw = self.builder.asm(ir.FunctionType(type_, [type_]), "", constraints, [value.raw], side_effect=True)
        return self.wrap(raw, value.dtype)

    def pair(self, real: Value, imag: Value) -> Value:
        dtype = np.dtype(f"c{2 * real.dtype.itemsize}")
        raw = ir.Constant(register_type(dtype, self.count), ir.Undefined)
        for index, part in enumerate((real, imag)):
            raw = self.builder.insert_value(raw, part.raw, index)
        return self.wrap(raw, dtype)

    def part(self, value: Value, index: int) -> Value:
        dtype, raw = part_dtype(value.dtype), value.raw
        if value.constant is not None:
            return self.constant(value.constant.imag if index else value.constant.real, dtype)
        while isinstance(raw, ir.InsertValue):  # Look through `pair`, to keep the module small.
            if list(raw.indices) == [index]:
                return self.wrap(raw.value, dtype)
            raw = raw.aggregate
        return self.wrap(self.builder.extract_value(raw, index), dtype)

    def _by_parts(self, move: Callable[..., ir.Value], *values: Value) -> Value:
        """Apply an instruction that only moves data, to each part if the values are complex."""
        if values[0].dtype.kind != "c":
            return self.wrap(move(*(value.raw for value in values)), values[0].dtype)
        real = self._by_parts(move, *(value.real for value in values))
        return self.pair(real, self._by_parts(move, *(value.imag for value in values)))

    def select(self, mask: Value, a: Value, b: Value) -> Value:
        if mask.constant is not None:
            return self.wrap((a if mask.constant else b).raw, a.dtype)
        return self._by_parts(lambda x, y: self.builder.select(mask.raw, x, y), a, b)

    def splat(self, scalar: Value) -> Value:
        if scalar.constant is not None:
            return self.constant(scalar.constant, scalar.dtype)

        def spread(raw: ir.Value) -> ir.Value:
            if self.count == 1:
                return raw
            blank = ir.Constant(ir.VectorType(raw.type, self.count), ir.Undefined)
            return self._shuffled(self.builder.insert_element(blank, raw, INDEX(0)), blank, [0] * self.count)

        return replace(self._by_parts(spread, scalar), uniform=True)

    def pack(self, scalars: Sequence[Value]) -> Value:
        def gather(*raws: ir.Value) -> ir.Value:
            if self.count == 1:
                return raws[0]
            vector = ir.Constant(ir.VectorType(raws[0].type, self.count), ir.Undefined)
            for index, raw in enumerate(raws):
                vector = self.builder.insert_element(vector, raw, INDEX(index))
            return vector

        return self._by_parts(gather, *scalars)

    def extract(self, value: Value, index: int | ir.Value) -> Value:
        if value.lanes.count == 1:
            return value
        position = INDEX(index) if isinstance(index, int) else index
        lanes = self.with_count(1)
        return lanes.opaque(lanes._by_parts(lambda raw: self.builder.extract_element(raw, position), value))

    def insert(self, value: Value, scalar: Value, index: ir.Value) -> Value:
        return self._by_parts(lambda x, y: self.builder.insert_element(x, y, index), value, scalar)

    def shuffle(self, a: Value, b: Value, indices: Sequence[int]) -> Value:
        """Pick from the lanes of `a` followed by those of `b`."""
        lanes = self.with_count(len(indices))
        # LLVM would otherwise compute first and pick afterwards, raising the flags of the other lanes.
        return lanes.opaque(lanes._by_parts(lambda x, y: self._shuffled(x, y, indices), a, b))

    def _shuffled(self, a: ir.Value, b: ir.Value, indices: Sequence[int]) -> ir.Value:
        if not isinstance(a.type, ir.VectorType):
            blank = ir.Constant(ir.VectorType(a.type, 1), ir.Undefined)
            a, b = (self.builder.insert_element(blank, scalar, INDEX(0)) for scalar in (a, b))
        picked = self.builder.shuffle_vector(a, b, ir.VectorType(INDEX, len(indices))(list(indices)))
        return self.builder.extract_element(picked, INDEX(0)) if len(indices) == 1 else picked

    def load(self, pointer: ir.Value, dtype: DTypeLike) -> Value:
        """`count` contiguous elements."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return self.load(pointer, np.uint8).ne(0)
        if dtype.kind == "c" and self.count > 1:
            both = self.with_count(2 * self.count).load(pointer, part_dtype(dtype))
            return self.pair(*(self.shuffle(both, both, range(k, 2 * self.count, 2)) for k in (0, 1)))
        raw = self.builder.load(pointer, align=dtype.alignment, typ=register_type(dtype, self.count))
        return self.wrap(raw, dtype)

    def store(self, value: Value, pointer: ir.Value) -> None:
        raw = value.raw
        if value.dtype.kind == "b":
            raw = self.builder.zext(raw, register_type(np.uint8, self.count))
        elif value.dtype.kind == "c" and self.count > 1:
            interleaved = [lane + part for lane in range(self.count) for part in (0, self.count)]
            raw = self._shuffled(value.real.raw, value.imag.raw, interleaved)
        self.builder.store(raw, pointer, align=value.dtype.alignment)

    def _mask_bits(self, mask: Value) -> ir.Value:
        return self.builder.bitcast(mask.raw, ir.IntType(self.count))

    def any(self, mask: Value) -> ir.Value:
        if self.count == 1:
            return mask.raw
        return self.builder.icmp_unsigned("!=", self._mask_bits(mask), ir.IntType(self.count)(0))

    def all(self, mask: Value) -> ir.Value:
        return self.builder.not_(self.any(~mask))
