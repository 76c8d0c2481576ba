"""Copies of a graph's inputs that overlap, alias and lie in memory as the originals do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sot.ir.graph import Unforeseen
from sot.ir.types import is_numeric

Array = np.ndarray[Any, Any]
_ALIGNMENT = 64


def is_data(value: object) -> bool:
    return type(value) in (np.ndarray, np.memmap) and is_numeric(value.dtype)  # type: ignore[attr-defined]


def is_nest(value: object) -> bool:
    return type(value) is list or (issubclass(type(value), tuple) and (type(value) is tuple or _is_named(value)))


def _is_named(value: object) -> bool:
    return "_fields" in vars(type(value))


def copy_of(value: object) -> Any:
    """Arrays, lists and tuples are copied. A graph changes any other object only by a call-out, so it is shared."""
    if type(value) is Unforeseen:
        return Unforeseen(copy_of(value.value))
    if not is_data(value) and not is_nest(value):
        return value
    made: dict[int, Any] = {}
    for group in _overlapping(list(_arrays_in(value, set()))):
        made.update(_copy_together(group))
    return _rebuild(value, made)


def _arrays_in(value: Any, seen: set[int]) -> Iterator[Array]:
    if id(value) not in seen and (is_data(value) or is_nest(value)):
        seen.add(id(value))
        if is_data(value):
            yield value
        else:
            for item in value:
                yield from _arrays_in(item, seen)


def _overlapping(arrays: list[Array]) -> list[list[Array]]:
    groups: list[list[Array]] = []
    reach = 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if not groups or low >= reach:
            groups.append([])
        groups[-1].append(array)
        reach = max(reach, high)
    return groups


def _copy_together(group: list[Array]) -> Iterator[tuple[int, Array]]:
    low = min(byte_bounds(array)[0] for array in group) // _ALIGNMENT * _ALIGNMENT
    memory = np.empty(max(byte_bounds(array)[1] for array in group) - low + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    for array in group:
        if array.size:
            copy: Array = np.ndarray(array.shape, array.dtype, memory, start + array.ctypes.data - low, array.strides)
            copy[...] = array
        else:
            copy = np.empty(array.shape, array.dtype)
        copy.flags.writeable = array.flags.writeable
        yield id(array), copy


def _rebuild(value: Any, made: dict[int, Any]) -> Any:
    if id(value) not in made and type(value) is list:
        copy = made[id(value)] = []  # First, since it may hold itself.
        copy.extend([_rebuild(item, made) for item in value])
    elif id(value) not in made and is_nest(value):
        made[id(value)] = tuple.__new__(type(value), [_rebuild(item, made) for item in value])
    return made.get(id(value), value)
