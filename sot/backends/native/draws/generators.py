"""Where NumPy's generators and their locks keep their state, as found by looking at real ones."""

from __future__ import annotations

import ctypes
import functools
import struct
from typing import NamedTuple

import numpy as np

from sot.backends.native.assembler import F64, I32, PTR, Field
from sot.backends.native.support import process

# The members of `bitgen_t`, which is part of NumPy's C API.
STATE, NEXT_UINT64, NEXT_UINT32, NEXT_DOUBLE = (Field(8 * word, PTR) for word in range(4))
_BITGEN_BYTES, _BINOMIAL_BYTES = 40, 136
_BINOMIAL_PROBABILITY = 8


class GeneratorLayout(NamedTuple):
    """`bitgen` and `binomial` are the offsets of a `bitgen_t` and a `binomial_t`.

    The word `is_locked` of the lock is 0 while no thread that has run since it took the lock holds it.
    Only a `RandomState` has a spare normal sample, which is a flag and a value.
    """

    bitgen: int
    binomial: int
    lock: Field
    is_locked: Field
    spare_normal: tuple[Field, Field] | None


def seeded(is_legacy: bool) -> np.random.Generator | np.random.RandomState:
    return np.random.RandomState(0) if is_legacy else np.random.default_rng(0)


def _content(obj: object) -> bytes:
    return ctypes.string_at(id(obj), type(obj).__basicsize__)


def _offset_of(member: bytes, obj: object) -> int:
    content = _content(obj)
    if content.count(member) != 1:
        raise LookupError
    return content.index(member)


def _is_locked(bits: np.random.BitGenerator) -> Field:
    free = _content(bits.lock)
    with bits.lock:
        held = _content(bits.lock)
    words = zip(*(memoryview(state).cast("i") for state in (free, held, _content(bits.lock))), strict=True)
    return [Field(4 * position, I32) for position, history in enumerate(words) if history == (0, 1, 0)][-1]


def _spare_normal(state: np.random.RandomState) -> tuple[Field, Field]:
    state.standard_normal()
    value = Field(_offset_of(struct.pack("d", state.get_state()[4]), state), F64)  # type: ignore[index]
    flag = Field(value.offset - 8, I32)
    was_set = process.peek(id(state), flag)
    state.standard_normal()
    if (was_set, process.peek(id(state), flag), process.peek(id(state), value)) != (1, 0, 0):
        raise LookupError
    return flag, value


@functools.cache
def layout(is_legacy: bool) -> GeneratorLayout | None:
    """None if a part of the state cannot be found."""
    bits = np.random.MT19937(0)
    generator = np.random.RandomState(bits) if is_legacy else np.random.Generator(bits)
    open_capsule = process.python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    generator.binomial(7, 0.3)
    try:
        bitgen = _offset_of(ctypes.string_at(open_capsule(bits.capsule, b"BitGenerator"), _BITGEN_BYTES), generator)
        binomial = _offset_of(struct.pack("dq", 0.3, 7), generator) - _BINOMIAL_PROBABILITY
        lock = Field(_offset_of(struct.pack("P", id(bits.lock)), generator), PTR)
        spare = _spare_normal(generator) if isinstance(generator, np.random.RandomState) else None
        found = GeneratorLayout(bitgen, binomial, lock, _is_locked(bits), spare)
    except LookupError:
        return None
    return found if binomial + _BINOMIAL_BYTES == lock.offset else None
