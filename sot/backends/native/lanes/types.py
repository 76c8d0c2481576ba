"""How each dtype is held in registers, and what the CPU can do with it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sot.backends.native.assembler import Type, floating, integer, struct, vector
from sot.backends.native.jit import host
from sot.ir.types import DType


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


@functools.cache
def register_type(dtype: DType | type, count: int = 1) -> Type:
    """A scalar for one lane, or a vector. A complex value is a struct of two of them."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return struct(part := register_type(part_dtype(dtype), count), part)
    element = (floating if dtype.kind == "f" else integer)(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if count == 1 else vector(element, count)
