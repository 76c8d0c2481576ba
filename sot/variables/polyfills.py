"""Python's built-in functions, written in Python so that they can be traced.

A side exit may finish one of these in CPython, so each is exact, errors included: for those it calls the real thing.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

NOTHING: Any = ...  # No call that passes `...` itself as one of these options is sent here.

# Newer Pythons add floats with compensation, and the newest treat ints among them in the same way.
_COMPENSATES = sum([1.0, 1e100, 1.0, -1e100]) == 2.0
_COMPENSATES_INTS = sum([1e100, 1, -1e100]) == 1.0


def construct(instance: Any, initialise: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = initialise(*args, **kwargs)
    if result is not None:
        raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
    return instance


def add_up(iterable: Any, start: Any) -> Any:
    total = start
    for item in iterable:
        total = total + item
    return total


def add_up_compensated(iterable: Any, start: Any) -> Any:
    total, error = start, 0.0
    is_simple = type(start) is int or type(start) is float
    for item in iterable:
        kind = type(item)
        is_whole = kind is int or kind is bool
        if is_simple and type(total) is float and (kind is float or (is_whole and _COMPENSATES_INTS)):
            term = float(item)
            rounded = total + term
            error += (total - rounded) + term if abs(total) >= abs(term) else (term - rounded) + total
            total = rounded
        elif is_simple and (is_whole or kind is float):
            total = total + item
        else:
            if is_simple and type(total) is float and error != 0.0 and error - error == 0.0:
                total += error
            is_simple = False
            total = total + item
    if is_simple and type(total) is float and error != 0.0 and error - error == 0.0:
        total += error
    return total


SUM = add_up_compensated if _COMPENSATES else add_up


def extreme_of_two(is_max: bool, first: Any, second: Any) -> Any:
    if second > first if is_max else second < first:
        return second
    return first


def extreme(is_max: bool, iterable: Any, key: Any, default: Any) -> Any:
    iterator = iter(iterable)
    for best in iterator:  # noqa: B007
        break
    else:
        return (max if is_max else min)(()) if default is NOTHING else default
    if key is None:
        for item in iterator:
            if item > best if is_max else item < best:
                best = item
        return best
    best_key = key(best)
    for item in iterator:
        item_key = key(item)
        if item_key > best_key if is_max else item_key < best_key:
            best, best_key = item, item_key
    return best


def any_of(iterable: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(iterable: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def extend(add: Any, target: Any, iterable: Any) -> None:
    for item in iterable:
        add(target, item)


def filled(target: Any, iterable: Any) -> Any:
    target.extend(iterable)
    return target


def update(target: Any, pairs: Any) -> None:
    for pair in pairs:
        if type(pair) is not tuple or len(pair) != 2:
            dict.update(target, [pair])
        else:
            dict.__setitem__(target, pair[0], pair[1])


def with_keys(keys: Any, value: Any) -> dict[Any, Any]:
    return {key: value for key in keys}  # noqa: C420


def list_of(iterable: Any) -> list[Any]:
    items: list[Any] = []
    for item in iterable:
        items.append(item)
    return items


def same_or_equal(first: Any, second: Any) -> Any:
    return first is second or first == second


def same_or_equal_objects(first: Any, second: Any) -> Any:
    return first is second or first == second


def contains(iterable: Any, wanted: Any) -> bool:
    for item in iterable:  # noqa: SIM110
        if same_or_equal(item, wanted):
            return True
    return False


def count_of(iterable: Any, wanted: Any) -> int:
    found = 0
    for item in iterable:
        if same_or_equal(item, wanted):
            found += 1
    return found


def index_of(iterable: Any, wanted: Any) -> int:
    for position, item in enumerate(iterable):
        if same_or_equal(item, wanted):
            return position
    return -1


def compare_items(compare: Any, is_equality: bool, first: Any, second: Any) -> Any:
    for a, b in zip(first, second):  # noqa: B905
        if not same_or_equal(a, b):
            return compare(0, 1) if is_equality else compare(a, b)
    return compare(len(first), len(second))


def compare_lists(compare: Any, is_equality: bool, first: Any, second: Any) -> Any:
    if is_equality and len(first) != len(second):
        return compare(0, 1)
    return compare_items(compare, is_equality, first, second)


def reduce(function: Any, iterable: Any, initial: Any) -> Any:
    iterator = iter(iterable)
    value = initial
    if initial is NOTHING:
        for value in iterator:  # noqa: B007
            break
        else:
            return functools.reduce(function, ())
    for item in iterator:
        value = function(value, item)
    return value


def multiply_up(iterable: Any, start: Any) -> Any:
    total = start
    for item in iterable:
        total = total * item
    return total


def by_index(sequence: Any) -> Iterator[Any]:
    for position in itertools.count():
        try:
            item = sequence[position]
        except (IndexError, StopIteration):
            return
        yield item


def backwards(sequence: Any, length: int) -> Iterator[Any]:
    for position in range(length - 1, -1, -1):
        yield sequence[position]


def filtered(keep: Any, iterator: Any, wanted: bool) -> Iterator[Any]:
    for item in iterator:
        try:
            is_kept = bool(item if keep is None else keep(item))
        except StopIteration:  # It ends a built-in iterator, but is an error in a generator.
            return
        if is_kept is wanted:
            yield item


def chain(iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        for item in iterable:  # noqa: UP028
            yield item


def count(start: Any, step: Any) -> Iterator[Any]:
    while True:
        yield start
        start = start + step


def repeat(item: Any, times: int | None) -> Iterator[Any]:
    if times is None:
        while True:
            yield item
    for _ in range(times):
        yield item


def cycle(iterator: Any) -> Iterator[Any]:
    seen = []
    for item in iterator:
        seen.append(item)
        yield item
    while seen:
        for item in seen:
            yield item


def accumulate(iterator: Any, function: Any, initial: Any) -> Iterator[Any]:
    total = initial
    if initial is None:
        for total in iterator:  # noqa: B007
            break
        else:
            return
    yield total
    for item in iterator:
        try:
            total = total + item if function is None else function(total, item)
        except StopIteration:
            return
        yield total


def pairwise(iterator: Any) -> Iterator[Any]:
    for previous in iterator:  # noqa: B007
        break
    else:
        return
    for item in iterator:
        yield previous, item
        previous = item


def islice(iterator: Any, start: int, stop: int | None, step: int) -> Iterator[Any]:
    position, wanted = 0, start
    limit = stop if stop is None else max(start, stop)
    if limit == 0:
        return
    for item in iterator:  # Not `enumerate`, which would be one more object to rebuild.
        if position == wanted:
            yield item
            wanted += step
        position = position + 1
        if position == limit:
            return


def product(pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
        return
    for leading in product(pools[:-1]):
        for item in pools[-1]:
            yield (*leading, item)


def starmap(function: Any, iterator: Any) -> Iterator[Any]:
    for args in iterator:
        try:
            item = function(*args)
        except StopIteration:
            return
        yield item


def takewhile(keep: Any, iterator: Any) -> Iterator[Any]:
    for item in iterator:
        try:
            if not keep(item):
                return
        except StopIteration:
            return
        yield item


def dropwhile(drop: Any, iterator: Any) -> Iterator[Any]:
    for item in iterator:
        try:
            if drop(item):
                continue
        except StopIteration:
            return
        yield item
        break
    for item in iterator:
        yield item


def set_members(owner: Any, members: tuple[Any, ...], start: object) -> Iterator[Any]:
    for member in members:
        check_set(owner, len(members), start)
        yield member
    check_set(owner, len(members), start)


def check_set(owner: Sized, size: int, start: object) -> None:
    """`start` is for the tracer, which has a stricter test."""
    if len(owner) != size:
        raise RuntimeError("Set changed size during iteration")


def call(target: Any, /, *args: Any, **kwargs: Any) -> Any:
    return target(*args, **kwargs)


def enumerate_array(array: Any) -> Iterator[Any]:
    for index in np.ndindex(array.shape):
        yield index, array[index]


def count_elements(counts: Any, iterable: Any) -> None:
    for item in iterable:
        counts[item] = counts.get(item, 0) + 1


def until(function: Any, sentinel: Any) -> Iterator[Any]:
    while True:
        try:
            item = function()
        except StopIteration:
            return
        if same_or_equal(sentinel, item):
            return
        yield item


def compress(items: Any, selectors: Any) -> Iterator[Any]:
    for item, is_selected in zip(items, selectors):  # noqa: B905
        if is_selected:
            yield item


def zip_longest(iterators: tuple[Any, ...], filler: Any) -> Iterator[Any]:
    absent = object()
    while True:
        items = [next(iterator, absent) for iterator in iterators]
        if all(item is absent for item in items):
            return
        yield tuple([filler if item is absent else item for item in items])


def bisect(is_left: bool, items: Any, wanted: Any, low: int, high: int, key: Any) -> int:
    while low < high:
        middle = (low + high) // 2
        item = items[middle] if key is None else key(items[middle])
        if item < wanted if is_left else not wanted < item:
            low = middle + 1
        else:
            high = middle
    return low


def cached_value(instance: Any, name: str, compute: Any) -> Any:
    cache = instance.__dict__
    if name not in cache:
        cache[name] = compute(instance)
    return cache[name]


def from_iterable(iterable: Any, dtype: Any) -> Any:
    items = list_of(iterable)
    result = np.array(items, dtype)
    return result if result.ndim == 1 else np.fromiter(items, dtype)
