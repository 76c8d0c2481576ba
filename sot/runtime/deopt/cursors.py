"""Swaps the iterators of a frame's `for` loops between real ones, which CPython runs, and cursors, which compile."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from opcodes import DecodedProgram, NaturalLoop, Opcode
from sot.variables.cursors import Cursor

_RANGE_ITERATOR, _SEQUENCE_ITERATOR = type(iter(range(0))), type(iter(np.empty(0)))
_LIST_ITERATOR: type = type(iter([]))
_SHORTEST_LIST = 64  # A shorter one would be unrolled, and has too few trips for a break in each to matter.


def iterator_positions(program: DecodedProgram, loops: Sequence[NaturalLoop]) -> list[int]:
    """Where the iterators of those loops are in a state."""
    headers = (loop.header for loop in loops if program.instructions[loop.header].opcode is Opcode.FOR_ITER)
    return [len(program.slot_names) + program.depths[header] - 1 for header in headers]


def open_cursors(state: list[Any], positions: Sequence[int]) -> None:
    for position in positions:
        if type(state[position]) is Cursor:
            state[position] = state[position].open()


def close_cursors(state: list[Any], positions: Sequence[int], *, with_lists: bool = False) -> None:
    """`with_lists` is for a state that is used at once. A list that shrank meanwhile would move its cursor."""
    for position in positions:
        if fields := _fields(state, position, 1, with_lists):
            state[position] = Cursor(fields)


def _fields(holder: Sequence[Any], index: int, holders: int, with_lists: bool) -> tuple[Any, ...] | None:
    """Only an iterator that nothing else refers to can be replaced."""
    if sys.getrefcount(holder[index]) != holders + 1:
        return None
    cls = type(holder[index])
    is_list = with_lists and cls is _LIST_ITERATOR
    if not (cls is _RANGE_ITERATOR or cls is _SEQUENCE_ITERATOR or cls is enumerate or cls is zip or is_list):
        return None
    _, parts, *position = holder[index].__reduce__()
    if cls is _RANGE_ITERATOR:
        rest = parts[0][position[0] or 0 :]
        return "range", rest.start, rest.step, len(rest)
    if cls is _SEQUENCE_ITERATOR:
        return ("array", parts[0], position[0]) if type(parts[0]) is np.ndarray else None
    if is_list:
        is_data = type(parts[0]) is list and position and _SHORTEST_LIST <= len(parts[0]) >= position[0]
        return ("list", parts[0], position[0]) if is_data else None
    if cls is enumerate:
        source = _fields(parts, 0, 2, with_lists)
        return source and ("enumerate", source, parts[1])
    # The tuple of a `zip`'s iterators is its own. It has a third part only if it is strict.
    sources = [_fields(parts, at, 1, with_lists) for at in range(len(parts))]
    return ("zip", *sources) if sources and all(sources) and not position else None
