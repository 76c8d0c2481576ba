"""`heapq`, sorting, `itertools`' selections and a few methods, in Python, to be traced over real containers.

A side exit may finish one of these in CPython. The short functions are what the trace replaces by operations.
"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def swap(heap: list[T], first: int, second: int) -> None:
    heap[first], heap[second] = heap[second], heap[first]


def rise_by_steps(heap: list[Any], top: int, position: int) -> None:
    while position > top:
        parent = (position - 1) // 2
        if not heap[position] < heap[parent]:
            break
        swap(heap, position, parent)
        position = parent


def sink_by_steps(heap: list[Any], top: int) -> None:
    """Right down to a leaf and then up again, which is CPython's way and so gives its order of ties."""
    end, position = len(heap), top
    while position < end // 2:
        child = 2 * position + 1
        if child + 1 < end and not heap[child] < heap[child + 1]:
            child += 1
        swap(heap, position, child)
        position = child
    rise_by_steps(heap, top, position)


def rise(heap: list[T], top: int, position: int) -> None:
    rise_by_steps(heap, top, position)


def sink(heap: list[T], top: int) -> None:
    sink_by_steps(heap, top)


def heappush(heap: list[T], item: T) -> None:
    heap.append(item)
    rise(heap, 0, len(heap) - 1)


def heappop(heap: list[T]) -> T:
    least = heap[0]
    swap(heap, 0, len(heap) - 1)
    del heap[-1]
    sink(heap, 0)
    return least


def heapreplace(heap: list[T], item: T) -> T:
    least, heap[0] = heap[0], item
    sink(heap, 0)
    return least


def heappushpop(heap: list[Any], item: T) -> T:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[T]) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        sink(heap, top)


def insort(is_left: bool, items: Any, item: Any) -> None:
    items.insert(bisect.bisect_left(items, item) if is_left else bisect.bisect_right(items, item), item)


def in_order(items: list[T], keys: list[Any], reverse: bool) -> list[T]:
    return sorted(items, key=functools.partial(next, iter(keys)), reverse=reverse)


def sorted_list(iterable: Iterable[T], key: Callable[[T], object] | None, reverse: bool) -> list[T]:
    items = list(iterable)
    keys = []
    for item in items:
        keys.append(item if key is None else key(item))
    return in_order(items, keys, reverse)


def put_in_order(items: list[T], keys: list[Any], reverse: bool) -> None:
    items.sort(key=functools.partial(next, iter(keys)), reverse=reverse)


def sort(items: list[T], key: Callable[[T], object] | None, reverse: bool) -> None:
    """The list is empty while the keys are computed, as in CPython."""
    saved = items[:]
    if key is None:
        put_in_order(items, saved, reverse)
        return
    keys = []
    items.clear()
    try:
        for item in saved:
            keys.append(key(item))
    finally:
        was_changed = len(items) > 0
        items[:] = saved
    put_in_order(items, keys, reverse)
    if was_changed:
        raise ValueError("list modified during sort")


def taken_from(members: set[T]) -> T:
    return members.pop()


def as_member(members: set[T], member: T) -> T:
    return member


def pop_member(members: set[T]) -> T:
    """In two steps, so that the check of the member's class has a place to leave at."""
    return as_member(members, taken_from(members))


def entry_taken_from(take: Callable[..., tuple[object, T]], mapping: dict[Any, T], *args: bool) -> tuple[object, T]:
    return take(mapping, *args)


def as_entry(mapping: dict[Any, T], entry: tuple[object, T]) -> tuple[object, T]:
    return entry


def pop_entry(take: Callable[..., tuple[object, T]], mapping: dict[Any, T], *args: bool) -> tuple[object, T]:
    return as_entry(mapping, entry_taken_from(take, mapping, *args))


def converted(cls: Callable[[Iterable[T]], Iterable[T]], items: Iterable[T]) -> Iterable[T]:
    return cls(items)


def frozen(cls: Callable[[Iterable[T]], Iterable[T]], iterable: Iterable[T]) -> Iterable[T]:
    return converted(cls, list(iterable))


def combinations(pool: Sequence[T], size: int, gap: int) -> Iterator[tuple[T, ...]]:
    """Each index is at least `gap` above the one before."""
    spare = len(pool) - 1 - gap * (size - 1)
    indices = [gap * place for place in range(size)]
    place = 0 if spare >= 0 else -1
    while place >= 0:
        yield tuple([pool[indices[each]] for each in range(size)])
        place = size - 1
        while place >= 0 and indices[place] == spare + gap * place:
            place -= 1
        if place >= 0:
            first = indices[place] + 1
            for later in range(place, size):
                indices[later] = first + gap * (later - place)


def permutations(pool: Sequence[T], size: int) -> Iterator[tuple[T, ...]]:
    indices = list(range(len(pool)))
    place = 0 if size <= len(pool) else -1
    while place >= 0:
        yield tuple([pool[indices[each]] for each in range(size)])
        _reverse_from(indices, size)
        place = larger = len(indices) - 1
        while place > 0 and indices[place - 1] > indices[place]:
            place -= 1
        place -= 1
        if place >= 0:
            while indices[larger] < indices[place]:
                larger -= 1
            indices[place], indices[larger] = indices[larger], indices[place]
            _reverse_from(indices, place + 1)


def _reverse_from(items: list[int], low: int) -> None:
    high = len(items) - 1
    while low < high:
        items[low], items[high] = items[high], items[low]
        low, high = low + 1, high - 1


def product(pools: tuple[Sequence[T], ...]) -> Iterator[tuple[T, ...]]:
    total = 1
    for pool in pools:
        total *= len(pool)
    for number in range(total):
        rest, items = number, []
        for pool in reversed(pools):
            items.append(pool[rest % len(pool)])
            rest //= len(pool)
        yield tuple(items[::-1])


def joined(separator: str, parts: list[str]) -> str:
    return separator.join(parts)


def join(separator: str, parts: Iterable[str]) -> str:
    return joined(separator, list(parts))
