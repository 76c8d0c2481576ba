"""The functions of `ObjectOp` that Python has no name for. The others are methods of its built-in classes.

None of them runs the user's code, and one that raises has changed nothing.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from opcodes import UNBOUND

T = TypeVar("T")
Report: TypeAlias = Callable[[object], None]
"""Is told of an object that the graph did not expect, so that the next translation does."""

ORDERED = (int, bool, float, str, np.float64, np.int64)
BYTES, BYTEARRAY = 0, 1
"""These stand for the `code` of a buffer that is not an `array.array`."""

BY_CLASS, BY_IDENTITY = -1, -2
"""How `kind_of` tests an object against a witness. Any other test is by class, and gives the length of a tuple."""


def box(value: T) -> T:
    """A number or an array as an object."""
    return value


def unbox(value: T) -> T:
    """An object as the number that it is known to be."""
    return value


def unbox_if(value: object, cls: type) -> object:
    """As `unbox`, but zero unless the object is of that class."""
    return value if type(value) is cls else cls(0)


def as_array(value: T, report: Report) -> T:
    report(value)
    return value


def kind_of(value: object, report: Report | None, *tests: object) -> int:
    """Which of the pairs of a test and a witness is the first to hold. With no `report`, the last may be "none"."""
    for position in range(0, len(tests), 2):
        test, witness = tests[position : position + 2]
        is_alike = (value if test == BY_IDENTITY else type(value)) is witness
        if is_alike and (test in (BY_CLASS, BY_IDENTITY) or tuple.__len__(value) == test):  # type: ignore[arg-type]
            return position // 2
    if report is None:
        return len(tests) // 2
    report(value)
    raise TypeError


def check_typecode(items: Any, report: Report, code: int) -> None:
    if ord(items.typecode) != code:
        report(items)
        raise TypeError


def check_apart(value: object, report: Report, *others: object) -> None:
    if any(value is other for other in others):
        report(value)
        raise TypeError


def new_instance(cls: type) -> object:
    return object.__new__(cls)


def copy_instance(instance: object) -> object:
    made = object.__new__(type(instance))
    vars(made).update(vars(instance))
    return made


def field(instance: object, name: str) -> object:
    """An entry of the instance's own dict, or UNBOUND."""
    return dict.get(object.__getattribute__(instance, "__dict__"), name, UNBOUND)


def set_field(instance: object, name: str, value: object) -> None:
    """The class has no data descriptor of that name."""
    object.__setattr__(instance, name, value)


def slot(instance: object, descriptor: types.MemberDescriptorType) -> object:
    """One of the instance's `__slots__`, or UNBOUND."""
    try:
        return descriptor.__get__(instance)
    except AttributeError:
        return UNBOUND


def set_slot(instance: object, descriptor: types.MemberDescriptorType, value: object) -> None:
    descriptor.__set__(instance, value)


def cell_content(cell: types.CellType) -> object:
    return cell.cell_contents


def set_cell(cell: types.CellType, value: object) -> None:
    cell.cell_contents = value


def make_tuple(*items: object) -> tuple[object, ...]:
    return items


def make_list(*items: object) -> list[object]:
    return list(items)


def entry(mapping: dict[object, object], key: object) -> object:
    """A value of a dict, or UNBOUND."""
    return dict.get(mapping, key, UNBOUND)


def set_entry(mapping: dict[object, object], key: object, value: object) -> None:
    dict.__setitem__(mapping, key, value)


def is_member(members: set[object] | frozenset[object], item: object) -> bool:
    return item in members


def sliced(items: Sequence[T], start: int, stop: int, step: int) -> Sequence[T]:
    return items[start:stop:step]


def assign_slice(items: MutableSequence[T], start: int, stop: int, step: int, source: Sequence[T]) -> None:
    items[start:stop:step] = source


def element(items: Sequence[T], index: int, code: int) -> T:
    """Of a buffer. `code` is the code point of its typecode."""
    return items[index]


def set_element(items: MutableSequence[T], index: int, value: T, code: int) -> None:
    items[index] = value


def code_point(text: str, index: int) -> int:
    return ord(text[index])


def next_item(holder: list[Any]) -> object:
    """Of the built-in iterator that is first in the holder, or UNBOUND. What it raises is added to the holder."""
    iterator: Iterator[object] = holder[0]
    try:
        return next(iterator, UNBOUND)
    except RuntimeError as error:
        holder.append(RuntimeError(*error.args))
        raise


def swap(items: list[object], first: int, second: int) -> None:
    items[first], items[second] = items[second], items[first]


def rise(heap: list[object], top: int, position: int) -> None:
    """Moves an item up a heap, no higher than `top`. It compares first, and raises as `_is_less` does."""
    target = position
    while target > top and _is_less(heap[position], heap[(target - 1) // 2]):
        target = (target - 1) // 2
    while position > target:
        swap(heap, position, position := (position - 1) // 2)


def sink(heap: list[object], top: int) -> None:
    """Moves an item down a heap, to where `heapq` would put it."""
    position = top
    while (child := 2 * position + 1) < len(heap):
        position = child + (child + 1 < len(heap) and not _is_less(heap[child], heap[child + 1]))
    while position > top and _is_less(heap[top], heap[position]):
        position = (position - 1) // 2
    while position > top:
        swap(heap, top, position)
        position = (position - 1) // 2


def _is_less(left: Any, right: Any) -> bool:
    """It raises unless numbers and strings, or tuples of them, decide."""
    if type(left) is tuple and type(right) is tuple:
        for a, b in zip(left, right, strict=False):
            if a is not b and (_is_less(a, b) or _is_less(b, a)):
                return _is_less(a, b)
        return len(left) < len(right)
    if not (type(left) in ORDERED and type(right) in ORDERED) or left != left or right != right:
        raise TypeError
    return bool(left < right)
