"""At run time: the shadows of the numbers and arrays that a program keeps in Python's objects.

Containers move their items about as they are, so an item is found by what it is and not by where it is kept: a number
by its identity, and an array by its memory. The table keeps both alive, so neither can be taken for another.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from sot.ir.types import Array, DType


class _Block(NamedTuple):
    """A range of addresses, an array that keeps it allocated, and as many bytes of shadow."""

    low: int
    high: int
    array: Array
    shadow: Array


def _owner(array: object) -> int:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return id(array)


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _bytes_under(array: Array) -> Array:
    """All the memory from its first element to its last."""
    low, high = byte_bounds(array)
    forwards = array[(*(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides), None)]
    return as_strided(forwards, ((high - low) // array.itemsize,), (array.itemsize,)).view(np.uint8)


def _leaves(nest: object) -> Iterator[object]:
    if isinstance(nest, list | tuple):
        for item in nest:
            yield from _leaves(item)
    else:
        yield nest


class Shadows:
    def __init__(self) -> None:
        self._cells: dict[tuple[int, str], tuple[object, Array]] = {}
        self._arrays: dict[int, tuple[Array, Array]] = {}
        self._blocks: dict[int, list[_Block]] = {}
        self._unplaced: list[tuple[Array, Array]] = []  # Most are only ever looked up as the same object.
        self._made: list[Array] = []

    def cell(self, number: object, dtype: DType) -> Array:
        """The shadow of a number, as a vector of one element."""
        key = id(number), dtype.kind
        if key not in self._cells:
            self._cells[key] = number, np.zeros(1, dtype)
            self._made.append(self._cells[key][1])
        return self._cells[key][1]

    def adopt(self, array: Array, shadow: Array) -> None:
        """The shadow has the array's strides."""
        self._arrays[id(array)] = array, shadow
        self._unplaced.append((array, shadow))

    def of(self, array: Array) -> Array:
        if id(array) not in self._arrays:
            self._arrays[id(array)] = array, self._by_address(array)
        return self._arrays[id(array)][1]

    def _by_address(self, array: Array) -> Array:
        if not array.size:
            return np.zeros_like(array)
        while self._unplaced:
            known, shadow = self._unplaced.pop()
            if known.size:
                block = _Block(*byte_bounds(known), known, _bytes_under(shadow))
                self._blocks.setdefault(_owner(known), []).append(block)
        (low, high), blocks = byte_bounds(array), self._blocks.setdefault(_owner(array), [])
        found = next((each for each in blocks if each.low <= low and high <= each.high), None)
        if found is None:
            whole = array
            while isinstance(whole.base, np.ndarray):
                whole = whole.base
            start, end = byte_bounds(whole)
            blocks.append(found := _Block(start, end, whole, np.zeros(end - start, np.uint8)))
            self._made.append(found.shadow)
        return np.ndarray(array.shape, array.dtype, found.shadow, _address(array) - found.low, array.strides)

    def clear(self) -> None:
        """Zeroes the shadows that the reverse sweep does not, since the program never made what they shadow."""
        for shadow in self._made:
            shadow.fill(0)

    # A list that becomes an array.

    def elements(self, leaf: object, dtype: DType) -> tuple[Array, Array]:
        """A vector of that dtype which holds the shadow of a list's item, and where each element is in it."""
        if not isinstance(leaf, np.ndarray):
            is_varied = isinstance(leaf, complex | np.complexfloating) == (dtype.kind == "c") and dtype.itemsize >= 8
            return self.cell(leaf, dtype) if is_varied and dtype.char in "dD" else np.zeros(1, dtype), np.zeros(
                1, np.intp
            )
        if leaf.dtype != dtype or not leaf.size:
            return np.zeros(1, dtype), np.zeros(leaf.size, np.intp)
        shadow = self.of(leaf)
        if shadow.flags.c_contiguous:
            return shadow.reshape(-1), np.arange(shadow.size)
        memory = _bytes_under(shadow).view(dtype)
        offsets = sum(index * stride for index, stride in zip(np.indices(shadow.shape), shadow.strides, strict=True))
        return memory, (np.ravel(offsets) + _address(shadow) - _address(memory)) // dtype.itemsize


def leaves(nest: object) -> list[object]:
    return list(_leaves(nest))


def numbered(join: Callable[..., object], position: int, *operands: ArrayLike) -> Array:
    """Makes a call that only rearranges the list at that position, with each element's number in its place."""
    count = 0

    def replaced(nest: ArrayLike) -> object:
        nonlocal count
        if isinstance(nest, list | tuple):
            return [*map(replaced, nest)]
        size = np.size(nest)
        count += size
        return np.arange(count - size, count).reshape(np.shape(nest))

    given = [replaced(x) if n == position else None if isinstance(x, np.dtype) else x for n, x in enumerate(operands)]
    return np.array(join(*given), np.intp, order="C")
