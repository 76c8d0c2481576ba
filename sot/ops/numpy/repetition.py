"""Copies of an array's elements in a new arrangement: padded, rolled, repeated or tiled."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, at_least, derive, equal
from sot.ops.layout import dense, kept_order, native_order, require_room
from sot.ops.numpy.conversion import as_array, as_element, as_strong, cast
from sot.ops.numpy.joining import joined
from sot.ops.numpy.ufuncs import write
from sot.ops.numpy.views import Span, along, copied, flattened, reshaped_for_reading, sliced, with_new_axes, with_rank
from sot.ops.operands import as_axis, as_choice, as_count, as_items, as_sequence, as_size, ask, is_integer, is_scalar
from sot.ops.registry import declare, decline_unless

_MOST_BLOCK_AXES = 3  # Each doubles the number of blocks.


def _pairs(given: object, ndim: int) -> list[tuple[Any, Any]]:
    """A scalar for before and for after each axis, from any of the nestings that `np.pad` takes."""
    rows = as_sequence(given)
    table = [rows] if all(map(is_scalar, rows)) else rows
    decline_unless(len(table) in (1, ndim) and all(isinstance(row, tuple | list) for row in table))
    decline_unless({len(row) for row in table} in ({1}, {2}) and all(is_scalar(x) for row in table for x in row))
    return [(row[0], row[-1]) for row in table] * (ndim if len(table) == 1 else 1)


def _border_sources(b: Builder, mode: str, before: Size, size: Size, after: Size) -> tuple[Span, Span]:
    """Where along one axis of the padded array its two borders are copied from."""
    last, skipped = before + size - 1, int(mode == "reflect")
    b.require(at_least(size, 1))
    if mode == "edge":
        return Span(before, 1), Span(last, 1)
    decline_unless(all(b.prefers(at_least(size - skipped, width)) for width in (before, after)), "so wide a border")
    if mode == "wrap":
        return Span(size, before), Span(before, after)
    return Span(2 * before - 1 + skipped, before, -1), Span(last - skipped, after, -1)


@declare("numpy.pad")
def pad(b: Builder, /, array: object, pad_width: object, mode: object = "constant", **options: object) -> Value:
    x, mode = as_array(b, array), as_choice(mode, "constant", "edge", "wrap", "reflect", "symmetric")
    decline_unless(ndim_of(x) > 0 and set(options) <= ({"constant_values"} if mode == "constant" else set()))
    given = _pairs(pad_width, ndim_of(x))
    decline_unless(all(dtype_of(width).kind == "i" for pair in given for width in pair))
    widths = [(as_count(b, before), as_count(b, after)) for before, after in given]
    shape, dtype = b.shape_of(x), dtype_of(x)
    values = _pairs(options.get("constant_values", 0), ndim_of(x))
    common = np.result_type(*{dtype_of(value) for pair in values for value in pair})
    sources: list[Sequence[Any]] = [
        [as_element(b, cast(b, as_strong(b, value), common), dtype) for value in pair]
        if mode == "constant"
        else _border_sources(b, mode, before, size, after)
        for pair, (before, after), size in zip(values, widths, shape, strict=True)
    ]
    sizes = [before + size + after for (before, after), size in zip(widths, shape, strict=True)]
    require_room(b, dtype, sizes)
    padded = b.emit(p.Empty(), [], dense(dtype, sizes, native_order(b, x)))
    done = [Span(before, size) for (before, _), size in zip(widths, shape, strict=True)]
    write(b, sliced(b, padded, done), x)
    for axis, ((before, after), size) in enumerate(zip(widths, shape, strict=True)):
        for border, source in zip((Span(0, before), Span(before + size, after)), sources[axis], strict=True):
            if border.size != 0:
                parts = [[*done[:axis], part, *done[axis + 1 :]] for part in (border, source)]
                write(b, sliced(b, padded, parts[0]), source if mode == "constant" else sliced(b, padded, parts[1]))
        done[axis] = Span(0, sizes[axis])
    return padded


def _rolled_spans(b: Builder, size: Size, shift: Size) -> list[tuple[Span, Span]]:
    """The two parts of a rolled axis: where each comes from, and where it goes."""
    if isinstance(shift, int) and b.prefers(at_least(size, abs(shift))):
        tail = shift if shift >= 0 else size + shift
    else:
        tail = derive("mod", shift, size)
    return [(Span(size - tail, tail), Span(0, tail)), (Span(0, size - tail), Span(tail, size - tail))]


def _rolled(b: Builder, x: Value, shifts: dict[int, Size]) -> Value:
    result, order, shape = x, kept_order(b, x), b.shape_of(x)
    spans = {axis: _rolled_spans(b, shape[axis], shift) for axis, shift in shifts.items()}
    if 1 < len(spans) <= _MOST_BLOCK_AXES:
        # An array for each axis would double the time and the memory, so each block is copied straight to its place.
        result = b.emit(p.Empty(), [], dense(dtype_of(x), shape, order))
        choices = (spans.get(axis, [(Span(0, size), Span(0, size))]) for axis, size in enumerate(shape))
        for block in itertools.product(*choices):
            source, target = zip(*block, strict=True)
            write(b, sliced(b, result, target), sliced(b, x, source))
        return result
    for axis, parts in spans.items():
        result = joined(b, [along(b, result, axis, source) for source, _ in parts], axis, order=order)
    return result if shifts else copied(b, x)


@declare("numpy.roll")
def roll(b: Builder, /, a: object, shift: object, axis: object = None) -> Any:
    x = as_array(b, a)
    if axis is None:
        return reshaped_for_reading(b, roll(b, flattened(b, x), shift, 0), b.shape_of(x))
    amounts = [as_size(b, amount) for amount in as_items(b, shift)]
    axes = [as_axis(b, entry, ndim_of(x)) for entry in as_sequence(axis)]
    count = max(len(amounts), len(axes))
    decline_unless({len(amounts), len(axes)} <= {1, count})
    shifts: dict[int, Size] = {}
    for n in range(count):
        moved = axes[n % len(axes)]
        shifts[moved] = shifts.get(moved, 0) + amounts[n % len(amounts)]
    return _rolled(b, x, shifts)


def _declare_shift(name: str, sign: int) -> None:
    @declare(f"numpy.fft.{name}", f"scipy.fft.{name}")
    def shift_by_half(b: Builder, /, x: object, axes: object = None) -> Any:
        x = as_array(b, x)
        decline_unless(ndim_of(x) > 0)
        moved = range(ndim_of(x)) if axes is None else [as_axis(b, axis, ndim_of(x)) for axis in as_sequence(axes)]
        return roll(b, x, [sign * (b.shape_of(x)[axis] // 2) for axis in moved], list(moved))


_declare_shift("fftshift", 1)
_declare_shift("ifftshift", -1)


def _spread(b: Builder, x: Value, counts: dict[int, Size], shape: Sequence[Size]) -> Any:
    """A fresh array of this shape, which holds copies along new axes at the positions in `counts`."""
    require_room(b, dtype_of(x), shape)
    view = with_new_axes(b, x, list(counts))
    wide = [counts.get(axis, size) for axis, size in enumerate(b.shape_of(view))]
    return reshaped_for_reading(b, b.emit(p.Cast(), [view], dense(dtype_of(x), wide)), shape)


@declare("numpy.repeat", "ndarray.repeat")
def repeat(b: Builder, /, a: object, repeats: Any, axis: object = None) -> Any:
    decline_unless(is_integer(repeats) and dtype_of(repeats) != np.uint64)
    x, count = as_array(b, a), as_count(b, repeats)
    if axis is None:
        return _spread(b, x, {ndim_of(x): count}, [b.array_type(x).size * count])
    axis = as_axis(b, axis, ndim_of(x))
    shape = [size * count if number == axis else size for number, size in enumerate(b.shape_of(x))]
    return _spread(b, x, {axis + 1: count}, shape)


@declare("numpy.tile")
def tile(b: Builder, /, A: object, reps: object) -> Any:
    counts = [as_count(b, count) for count in as_items(b, reps)]
    x = with_rank(b, as_array(b, A), len(counts))
    counts = [*[1] * (ndim_of(x) - len(counts)), *counts]
    is_ordered = list(kept_order(b, x)) == list(range(ndim_of(x)))
    if all(count == 1 or (not is_ordered and ask(b, equal(count, 1))) for count in counts):
        return copied(b, x)
    if is_array(A) and not b.array_type(A).writeable:
        b.require(at_least(b.array_type(A).size, 1))  # NumPy gives a view of an empty array.
    shape = [size * count for size, count in zip(b.shape_of(x), counts, strict=True)]
    repeated = [(axis, count) for axis, count in enumerate(counts) if count != 1]
    return _spread(b, x, {axis + n: count for n, (axis, count) in enumerate(repeated)}, shape)
