"""Arithmetic on vectors of floats in which each step is rounded, and buffers of such vectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sot.backends.native.assembler import Code, Int, Register, Type, floating, vector
from sot.ir.types import Array, DType


@dataclass(frozen=True)
class Real:
    raw: Register

    def _with(self, opcode: str, other: Real | float) -> Real:
        c, type = self.raw.c, self.raw.type
        if not isinstance(other, Real):
            other = Real(c.constant(type, float(np.float32(other)) if type.element.width == 32 else other))
        return Real(c.binary(opcode, self.raw, other.raw))

    def __add__(self, other: Real) -> Real:
        return self._with("fadd", other)

    def __sub__(self, other: Real) -> Real:
        return self._with("fsub", other)

    def __mul__(self, other: Real | float) -> Real:
        return self._with("fmul", other)

    def __neg__(self) -> Real:
        return Real(self.raw.negated())


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, factor: Real | float) -> Complex:
        return Complex(self.real * factor, self.imag * factor)

    def conjugate(self) -> Complex:
        return Complex(self.real, -self.imag)

    def quarter_turn(self, is_forward: bool) -> Complex:
        """A forward transform turns clockwise."""
        return Complex(self.imag, -self.real) if is_forward else Complex(-self.imag, self.real)

    def turned(self, by: Complex, is_forward: bool) -> Complex:
        if is_forward:
            return Complex(self.real * by.real + self.imag * by.imag, self.imag * by.real - self.real * by.imag)
        return Complex(self.real * by.real - self.imag * by.imag, self.real * by.imag + self.imag * by.real)


@dataclass(frozen=True)
class Buffer:
    """Vectors, one after another. A complex number takes two of them."""

    c: Code
    start: Register
    dtype: DType
    lanes: int

    @property
    def type(self) -> Type:
        return vector(floating(8 * self.dtype.itemsize), self.lanes)

    def _at(self, index: Int) -> Register:
        return self.start + index * (self.lanes * self.dtype.itemsize)

    def shifted(self, index: Int) -> Buffer:
        return Buffer(self.c, self._at(index), self.dtype, self.lanes)

    def zero(self) -> Real:
        return Real(self.c.constant(self.type, 0.0))

    def __getitem__(self, index: Int) -> Real:
        return Real(self._at(index).load(self.type, self.dtype.itemsize))

    def __setitem__(self, index: Int, value: Real) -> None:
        self._at(index).store(value.raw, self.dtype.itemsize)

    def pair(self, index: Int) -> Complex:
        return Complex(self[index], self[index + 1])

    def put(self, index: Int, value: Complex) -> None:
        self[index], self[index + 1] = value.real, value.imag

    def constants(self, numbers: Array) -> Buffer:
        """Complex numbers, whose last axis has one for each lane or one for all."""
        parts = np.stack([numbers.real, numbers.imag], axis=-2).astype(self.dtype)
        return Buffer(self.c, self.c.data(parts.tobytes()), self.dtype, numbers.shape[-1])

    def spread(self, value: Complex) -> Complex:
        """From a number that has one lane, or all of them."""
        picks = [lane % value.real.raw.type.count for lane in range(self.lanes)]
        return Complex(Real(value.real.raw.shuffled(picks)), Real(value.imag.raw.shuffled(picks)))
