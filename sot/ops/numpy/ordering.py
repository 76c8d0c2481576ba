"""Sorts and medians of a few elements, as networks of comparisons. They fuse, and vectorise along the other axes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ops.layout import kept_order
from sot.ops.numpy.conversion import as_array, cast
from sot.ops.numpy.indexing import get_item, set_item
from sot.ops.numpy.ufuncs import apply, select
from sot.ops.numpy.views import copied
from sot.ops.operands import FLOAT64, as_axes, require_writable
from sot.ops.registry import declare, decline_unless

# Past these, the time to compile is out of proportion.
_LONGEST_SORT, _LONGEST_MEDIAN = 9, 27

Pair = tuple[int, int]


def _exchanges(count: int) -> Iterator[Pair]:
    """Batcher's merge exchange, which sorts any number of items."""
    top = 1 << (count - 1).bit_length() >> 1
    bit = top
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            yield from ((n, n + distance) for n in range(count - distance) if n & bit == wanted)
            span, wanted, distance = span >> 1, bit, span - bit
        bit >>= 1


@functools.cache
def network(count: int, places: Collection[int]) -> list[tuple[Pair, Pair]]:
    """The exchanges that decide those places, each with whether its lower and its upper result are needed."""
    needed, kept = set(places), []
    for low, high in reversed(list(_exchanges(count))):
        if low in needed or high in needed:
            kept.append(((low, high), (int(low in needed), int(high in needed))))
            needed |= {low, high}
    return kept[::-1]


def _keys(b: Builder, x: Any, axes: Sequence[int], longest: int) -> list[tuple[Any, ...]]:
    """An index for each of the elements that are to be compared."""
    decline_unless(dtype_of(x).char in "bBhHiIlLqQfd")
    sizes = [b.simplify(b.shape_of(x)[axis]) for axis in axes]
    counts = [size for size in sizes if isinstance(size, int)]
    decline_unless(len(counts) == len(sizes) and 2 <= np.prod(counts, dtype=object) <= longest)
    chosen = (dict(zip(axes, point, strict=True)) for point in itertools.product(*map(range, counts)))
    return [tuple(point.get(axis, slice(None)) for axis in range(ndim_of(x))) for point in chosen]


def _in_order(b: Builder, x: Any, axis: object) -> list[tuple[tuple[Any, ...], Any]]:
    """Each place along the axis, with what belongs there."""
    decline_unless(is_array(x) and ndim_of(x) > 0 and axis is not None and not isinstance(axis, tuple | list))
    keys = _keys(b, x, as_axes(b, axis, ndim_of(x)), _LONGEST_SORT)
    items = [get_item(b, x, key) for key in keys]
    for (low, high), _ in network(len(keys), range(len(keys))):
        items[low], items[high] = _exchanged(b, items[low], items[high])
    return list(zip(keys, items, strict=True))


def _exchanged(b: Builder, first: Any, second: object) -> tuple[Any, Any]:
    dtype = dtype_of(first)
    if dtype.kind != "f":
        return apply(b, np.minimum, first, second), apply(b, np.maximum, first, second)
    # NaN goes last, and a zero keeps its sign.
    swaps = apply(b, np.logical_or, apply(b, np.less, second, first), apply(b, np.isnan, first))
    return _chosen(b, swaps, second, first), _chosen(b, swaps, first, second)


def _chosen(b: Builder, condition: object, yes: Any, no: object) -> Any:
    chosen = select(b, condition, yes, no, dtype_of(yes))
    return chosen if ndim_of(chosen) else get_item(b, chosen, ())


@declare("ndarray.sort")
def sort_in_place(b: Builder, x: Any, /, axis: object = -1) -> None:
    decline_unless(is_array(x))
    require_writable(x)
    for key, item in _in_order(b, x, axis):
        set_item(b, x, key, item)


@declare("numpy.sort")
def sort(b: Builder, /, a: object, axis: object = -1) -> Any:
    x = as_array(b, a)
    ordered, result = _in_order(b, x, axis), copied(b, x)
    for key, item in ordered:
        set_item(b, result, key, item)
    return result


@declare("numpy.median")
def median(b: Builder, /, a: object, axis: object = None) -> Any:
    x = as_array(b, a)
    axes = range(ndim_of(x)) if axis is None else as_axes(b, axis, ndim_of(x))
    items = [get_item(b, x, key) for key in _keys(b, x, axes, _LONGEST_MEDIAN)]
    # What is left of a dense array keeps its order, but NumPy copies one with several axes to merge into C order.
    rest = [each for each in kept_order(b, x) if each not in axes]
    decline_unless(rest == sorted(rest))
    middle = range((len(items) - 1) // 2, len(items) // 2 + 1)
    for (low, high), wanted in network(len(items), middle):  # Both of these pass a NaN on, as the median must.
        first, second = items[low], items[high]
        for place, ufunc, is_wanted in zip((low, high), (np.minimum, np.maximum), wanted, strict=True):
            items[place] = apply(b, ufunc, first, second) if is_wanted else None
    dtype = dtype_of(x) if dtype_of(x).kind == "f" else FLOAT64
    total = functools.reduce(lambda left, n: apply(b, np.add, left, cast(b, items[n], dtype)), middle, dtype.type(0))
    return apply(b, np.divide, total, dtype.type(2)) if len(middle) == 2 else total
