"""Arithmetic, comparisons and conversions, with control over the flags that they raise.

LLVM assumes that nobody reads the flags, so it speculates arithmetic and picks comparisons that
signal on NaN. Its constrained intrinsics are the same instructions without those liberties.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sot.backends.native.assembler import METADATA, Register, Type
from sot.backends.native.lanes.registers import Registers
from sot.backends.native.lanes.types import register_type
from sot.ops.scalar_math import Flags, Vec
from sot.ops.scalar_math.casts import numpy_cast
from sot.ops.scalar_math.value import DType, where

FLOAT_OPCODES = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
INTEGER_OPCODES = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl"}
SIGNED_OPCODES = INTEGER_OPCODES | {"/": "sdiv", "%": "srem", ">>": "ashr"}
UNSIGNED_OPCODES = INTEGER_OPCODES | {"/": "udiv", "%": "urem", ">>": "lshr"}
PREDICATES = {"<": "olt", "<=": "ole", ">": "ogt", ">=": "oge", "==": "oeq", "!=": "une"}
ROUNDED_STRICTLY = ("round.tonearest", "fpexcept.strict")


class Instructions(Registers):
    """The second layer of `Lanes`."""

    def _constrained(
        self, name: str, result: Type, values: Sequence[Vec], modes: Sequence[str], attributes: str = ""
    ) -> Register:
        operands = [*(value.raw for value in values), *(Register(self.builder, METADATA, f'!"{m}"') for m in modes)]
        return self.builder.call(f"llvm.experimental.constrained.{name}", result, *operands, attributes=attributes)

    def _strict(self, name: str, *values: Vec) -> Vec:
        type_ = values[0].raw.type
        raw = self._constrained(f"{name}.{type_.suffix}", type_, values, ROUNDED_STRICTLY)
        return self.wrap(raw, values[0].dtype)

    def _must_be_strict(self, value: Vec) -> bool:
        """x86 pads a vector of two float32s with whatever the register held, and that can raise a flag."""
        is_padded = self.cpu.x86 and self.count == 2 and value.dtype == np.float32
        return self.flags is Flags.GUARDED or (is_padded and self.flags is Flags.WATCHED)

    def binary(self, symbol: str, a: Vec, b: Vec) -> Vec:
        if a.dtype.kind == "f" and self._must_be_strict(a):
            return self._strict(FLOAT_OPCODES[symbol], a, b)
        opcodes = {"f": FLOAT_OPCODES, "i": SIGNED_OPCODES}.get(a.dtype.kind, UNSIGNED_OPCODES)
        return self.wrap(self.builder.binary(opcodes[symbol], a.raw, b.raw), a.dtype)

    def overflowing(self, symbol: str, a: Vec, b: Vec) -> tuple[Vec, Vec]:
        name = ("s" if a.dtype.kind == "i" else "u") + INTEGER_OPCODES[symbol]
        value, wrapped = self.builder.overflowing(name, a.raw, b.raw)
        return self.wrap(value, a.dtype), self.wrap(wrapped, np.bool_)

    def negate(self, value: Vec) -> Vec:
        return self.wrap(value.raw.negated(), value.dtype) if value.dtype.kind == "f" else 0 - value

    def intrinsic(self, name: str, *values: Vec) -> Vec:
        if name in ("sqrt", "fma") and self._must_be_strict(values[0]):
            return self._strict(name, *values)
        type_ = values[0].raw.type
        raw = self.builder.call(f"llvm.{name}.{type_.suffix}", type_, *[value.raw for value in values])
        return self.wrap(raw, values[0].dtype)

    def compare(self, symbol: str, a: Vec, b: Vec, *, quiet: bool = True) -> Vec:
        if a.dtype.kind != "f":
            return self.wrap(self.builder.compare(symbol, a.raw, b.raw, "s" if a.dtype.kind == "i" else "u"), np.bool_)
        is_equality = symbol in ("==", "!=")
        if a is b and is_equality and not self.cpu.x86 and self.flags is not Flags.IGNORED:
            return self._is_nan_by_bits(a) if symbol == "!=" else ~self._is_nan_by_bits(a)
        if a is b:  # LLVM would test a square root for NaN by ordering its operand, which signals.
            a = b = self.opaque(a)
        # Vector equality and NaN tests are quiet as they are.
        if not quiet or self.flags is Flags.IGNORED or (is_equality and (self.count > 1 or a is b)):
            return self.wrap(self.builder.compare(symbol, a.raw, b.raw, "f"), np.bool_)
        if self.count > 1 and not self.cpu.quiet_vector_compare:
            numbers = a.eq(a) & b.eq(b)
            a, b = (self.opaque(where(numbers, side, 0)) for side in (a, b))
            return numbers & self.compare(symbol, a, b, quiet=False)
        name, mask = f"fcmp.{a.raw.type.suffix}", register_type(np.bool_, self.count)
        raw = self._constrained(name, mask, (a, b), (PREDICATES[symbol], "fpexcept.ignore"), "readnone")
        return self.wrap(raw, np.bool_)

    def _is_nan_by_bits(self, value: Vec) -> Vec:
        """LLVM would merge two tests for NaN into one comparison, which on AArch64's vectors signals."""
        word = np.dtype(f"u{value.dtype.itemsize}")
        return self.view(value, word) << 1 > int(np.array(np.inf, value.dtype).view(word)) << 1

    def view(self, value: Vec, dtype: DTypeLike) -> Vec:
        return self.wrap(value.raw.cast("bitcast", register_type(np.dtype(dtype), self.count)), dtype)

    def convert(self, value: Vec, dtype: DTypeLike) -> Vec:
        source, target = value.dtype, np.dtype(dtype)
        if source == target:
            return value
        if source.kind == "f":
            return self._resized(value, target) if target.kind == "f" else self._truncated(value, target)
        if target.kind == "f":
            opcode = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "b" or source.itemsize < target.itemsize:
            opcode = "sext" if source.kind == "i" else "zext"
        else:
            opcode = "trunc"
        return self.wrap(value.raw.cast(opcode, register_type(target, self.count)), target)

    def _resized(self, value: Vec, target: DType) -> Vec:
        type_ = register_type(target, self.count)
        suffixes, is_half = f"{type_.suffix}.{value.raw.type.suffix}", np.float16 in (target, value.dtype)
        # x86 converts at least four float16s, and pads fewer with zeros only if it has to be strict.
        is_padded = is_half and self.cpu.x86 and self.count < 4 and self.flags is not Flags.IGNORED
        # The fences keep LLVM from merging two conversions of float16 into one that the CPU lacks.
        if target.itemsize > value.dtype.itemsize:
            if is_padded:
                return self.wrap(self._constrained(f"fpext.{suffixes}", type_, [value], ROUNDED_STRICTLY[1:]), target)
            wide = self.wrap(value.raw.cast("fpext", type_), target)
            return self.intrinsic("arithmetic.fence", wide) if is_half else wide
        if is_padded or self._must_be_strict(value):
            return self.wrap(self._constrained(f"fptrunc.{suffixes}", type_, [value], ROUNDED_STRICTLY), target)
        if target == np.float16:
            value = self.intrinsic("arithmetic.fence", value)
        return self.wrap(value.raw.cast("fptrunc", type_), target)

    def _truncated(self, value: Vec, target: DType) -> Vec:
        """Out of range, NumPy gives whatever the CPU's instruction does, so use the same one."""
        size = max(target.itemsize, 4)
        if target.kind == "u" and target.itemsize == size and self.cpu.x86:
            top = 1 << 8 * size - 1
            high = value >= float(top)
            low = self._truncated(value - where(high, float(top), value.like(0)), np.dtype(f"i{size}"))
            is_sticky = numpy_cast(math.inf, value.dtype, target) == {top}  # As with Microsoft's compiler.
            return where(high, low | top if is_sticky else low ^ top, low).view(target)
        is_signed = target.kind == "i" or numpy_cast(-2, value.dtype, target) != {0}
        whole = np.dtype(f"{'i' if is_signed else 'u'}{size}")
        if self.cpu.x86 or self.count == 1 or value.dtype.itemsize <= size:
            return self.convert(self._by_instruction(value, whole), target)
        # AArch64's vectors convert only within one width. Saturate as its scalars do.
        wide = self._by_instruction(value, np.dtype(f"{whole.kind}8"))
        low, high = wide.like(np.iinfo(whole).min), wide.like(np.iinfo(whole).max)
        held = wide.call("smax", low).call("smin", high) if is_signed else wide.call("umin", high)
        wide.lanes.signal("invalid", held.ne(wide))
        return self.convert(held, target)

    def _by_instruction(self, value: Vec, whole: DType) -> Vec:
        type_ = register_type(whole, self.count)
        name = f"{'fptosi' if whole.kind == 'i' else 'fptoui'}.{type_.suffix}.{value.raw.type.suffix}"
        mode = "fpexcept.ignore" if self.flags is Flags.IGNORED else "fpexcept.strict"
        return self.wrap(self._constrained(name, type_, [self.intrinsic("arithmetic.fence", value)], [mode]), whole)
