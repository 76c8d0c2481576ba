"""Conversions between dtypes, with the results and warnings of `astype`."""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from sot.ops.scalar_math.floats import bits
from sot.ops.scalar_math.value import DType, Vec, where

_VECTORS_AND_A_REST = 67


def cast(value: Vec, dtype: DTypeLike) -> Vec:
    """A complex value loses its imaginary part silently: that warning belongs to the dtypes."""
    target = np.dtype(dtype)
    if value.dtype == target:
        return value
    if value.constant is not None and np.can_cast(value.dtype, target):
        return value.lanes.constant(value.constant, target)
    return replace(_converted(value, target), constant=_kept(value.constant, target), uniform=value.uniform)


def cast_can_flag(source: DTypeLike, target: DTypeLike) -> bool:
    source, target = np.dtype(source), np.dtype(target)
    if target.kind == "b" or np.can_cast(source, target):
        return False
    return source.kind in "fc" or target == np.float16


@functools.cache
def numpy_cast(number: float, source: DType, target: DType, length: int = 1) -> frozenset[int]:
    """What this build of NumPy makes of an array of a float that an integer dtype cannot hold. C leaves that open."""
    with np.errstate(all="ignore"):
        return frozenset(np.full(length, number, source).astype(target).tolist())


def cast_depends_on_place(source: DType, target: DType) -> bool:
    """Whether NumPy's result for a negative float changes towards the end of an array, as it does on AArch64."""
    return source.kind == "f" and target.kind == "u" and len(numpy_cast(-2, source, target, _VECTORS_AND_A_REST)) > 1


def truth(value: Vec) -> Vec:
    if value.dtype.kind == "c":
        return value.real.ne(0) | value.imag.ne(0)
    return value if value.dtype.kind == "b" else value.ne(0)


def _kept(constant: complex | None, target: DType) -> complex | None:
    """The constant, if it is a small multiple of a half that the narrower dtype holds as it is."""
    if not isinstance(constant, int | float) or not 0 < abs(constant) < 128 or target.kind not in "if":
        return None
    narrowed: float = target.type(constant).item()
    return narrowed if narrowed == constant else None


def _goes_through_int64(source: DType, target: DType) -> bool:
    """x86 has no instruction from floats to uint32, and some of NumPy's loops take the low half of a wider result."""
    if source.kind != "f" or target != np.uint32:
        return False
    return numpy_cast(-2, source, target) != {0} == numpy_cast(math.nan, source, target, _VECTORS_AND_A_REST)


def _converted(value: Vec, target: DType) -> Vec:
    if _goes_through_int64(value.dtype, target):
        return cast(value, np.int64).to(target)
    if value.dtype == np.float16:
        return cast(value.to(np.float32), target)
    if target.kind == "b":
        return truth(value)
    if target.kind == "c":
        part = np.finfo(target).dtype
        return value.lanes.pair(cast(value.real, part), cast(value.imag, part))
    if value.dtype.kind == "c":
        return cast(value.real, target)
    if target == np.float16:
        return (_rounded_to_odd(value) if value.dtype == np.float64 else value).to(np.float32).to(target)
    return value.to(target)


def _rounded_to_odd(x: Vec) -> Vec:
    """Cut to float32's precision but remember a lost bit, so that rounding twice is like rounding once."""
    last_kept = 1 << 29
    kept = bits(x) & -last_kept
    return where(kept.eq(bits(x)), kept, kept | last_kept).view(x.dtype)
