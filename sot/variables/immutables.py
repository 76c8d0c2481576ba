"""Which real values can be constants: those that cannot change, and whose behaviour is Python's or NumPy's own."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from sot.ir.types import scalar_type_of

_IMMUTABLE_TYPE_FLAG = 1 << 8

SINGLETON_TYPES = frozenset({types.NoneType, bool, types.EllipsisType, types.NotImplementedType})
ATOMIC_TYPES = SINGLETON_TYPES | {int, float, complex, str, bytes, range, types.CodeType}


def is_builtin_class(cls: type) -> bool:
    """Whether its attributes are fixed, so that looking them up needs no guard."""
    return bool(type.__dict__["__flags__"].__get__(cls) & _IMMUTABLE_TYPE_FLAG)


def is_immutable(value: Any) -> bool:
    cls = type(value)
    if type(cls) is not type:  # Hashing the class might run its metaclass's code.
        return issubclass(cls, np.dtype) and value.fields is None and value.metadata is None
    if cls in ATOMIC_TYPES:
        return True
    if cls is tuple or cls is frozenset:
        return all(map(is_immutable, value))
    if cls is slice:
        return is_immutable((value.start, value.stop, value.step))
    if cls is type:
        return is_builtin_class(value)
    return cls is np.finfo or cls is np.iinfo or scalar_type_of(value) is not None
