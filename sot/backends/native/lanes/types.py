"""How each dtype is held in registers and in memory, and what the CPU can do with it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from sot.backends.native.jit import host

FLOAT_TYPES = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}


@dataclass(frozen=True)
class Cpu:
    x86: bool
    fma: bool
    half: bool  # It converts float16 itself.
    quiet_vector_compare: bool  # It orders vectors without signalling on NaN.


@functools.cache
def host_cpu() -> Cpu:
    machine = host()
    has_half = not machine.is_x86 or "f16c" in machine.features
    return Cpu(machine.is_x86, machine.has_fma, has_half, "avx" in machine.features)


def is_native(dtype: DTypeLike) -> bool:
    dtype = np.dtype(dtype)
    return dtype.isnative and (dtype.char in "?bBhHiIlLqQfdFD" or (dtype.char == "e" and host_cpu().half))


def part_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(f"f{dtype.itemsize // 2}")


def register_type(dtype: DTypeLike, count: int = 1) -> ir.Type:
    """A scalar for one lane, or a vector. A complex value is a struct of two of them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return ir.LiteralStructType([register_type(part_dtype(dtype), count)] * 2)
    if dtype.kind == "f":
        element = FLOAT_TYPES[dtype.itemsize]
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if count == 1 else ir.VectorType(element, count)


def memory_type(dtype: DTypeLike) -> ir.Type:
    """One element of an array."""
    return register_type(np.uint8 if np.dtype(dtype).kind == "b" else dtype)


def mangled(type_: ir.Type) -> str:
    """The type as LLVM spells it in the name of an intrinsic."""
    if isinstance(type_, ir.VectorType):
        return f"v{type_.count}{mangled(type_.element)}"
    if isinstance(type_, ir.LiteralStructType):
        return f"c{mangled(type_.elements[0])}"
    return str(type_.intrinsic_name)
