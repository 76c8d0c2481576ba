"""Reading and writing by index: basic, integer, boolean and mixed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of, sizes_in
from sot.ir.sizes import SIZE_MAX, Expr, Size, at_least, derive, equal, less
from sot.ir.types import DType, ScalarType
from sot.ops.arguments import Listed, SymbolicRange
from sot.ops.callouts.nodes import add_call
from sot.ops.layout import dense, miniature, order_of, require_room
from sot.ops.numpy.conversion import (
    as_array,
    as_data,
    as_element,
    cast,
    checked_cast,
    from_sequence,
    iota,
    require_shape,
)
from sot.ops.numpy.ufuncs import resolve, write
from sot.ops.numpy.views import (
    Entry,
    Span,
    broadcast,
    copied,
    fitted,
    inverse,
    permuted,
    slice_parts,
    sliced,
    with_new_axes,
    with_rank,
)
from sot.ops.operands import (
    BOOLS,
    INTP,
    MOST_AXES,
    as_size,
    ask,
    is_fresh,
    is_integer,
    is_scalar,
    recent,
    require_writable,
)
from sot.ops.registry import declare, decline_unless


def _from_start(b: Builder, index: Size, size: Size) -> Size:
    """An index that may count from the end, as one that counts from the start."""
    if b.prefers(at_least(index, 0)):
        return index
    return index + size if b.prefers(less(index, 0)) else derive("wrap", index, size)


def position(b: Builder, index: Size, size: Size) -> Size:
    """A checked index."""
    index = _from_start(b, index, size)
    b.require(at_least(index, 0))
    b.require(less(index, size))
    return index


def _bound(b: Builder, given: object, size: Size) -> tuple[Size, bool, bool]:
    """A slice's bound counted from the start, whether it may be below 0, and whether it may be past the last."""
    bound = as_size(b, max(-SIZE_MAX - 1, min(given, SIZE_MAX)) if type(given) is int else given)
    counted = _from_start(b, bound, size)
    return counted, counted != bound or size == 0, counted != bound + size or size == 0


def span(b: Builder, key: slice, size: Size) -> Span:
    """What a slice takes. Only the bounds that matter are clamped, so that equal lengths have equal forms."""
    step = 1 if key.step is None else as_size(b, key.step)
    is_forward = b.prefers(at_least(step, 1)) or ask(b, at_least(step, 0))
    b.require(at_least(step if is_forward else -step, 1))
    lowest, highest = (0, size) if is_forward else (-1, size - 1)
    low_key, high_key = (key.start, key.stop) if is_forward else (key.stop, key.start)
    low: Size = lowest
    high: Size = highest
    if low_key is not None:
        low, may_be_below, _ = _bound(b, low_key, size)
        low = b.maximum(low, lowest) if may_be_below else low
    if high_key is not None:
        high, may_be_below, may_be_above = _bound(b, high_key, size)
        high = b.minimum(high, highest) if may_be_above else high
        if may_be_below and not b.facts.fits(high - low):
            high = b.maximum(high, lowest)
    extent = b.maximum(high - low, 0)
    stride = step if is_forward else -step
    return Span(low if is_forward else high, extent if stride == 1 else (extent + stride - 1) // stride, step)


def count_of(b: Builder, mask: Value) -> Size:
    earlier = recent(b, p.Count(), mask, across_effects=False)
    return Expr.of((earlier or b.add(p.Count(), [mask], [b.new_size()])).result)


def nonzero_indices(b: Builder, mask: Value) -> list[Value]:
    shape, result = b.shape_of(mask), dense(INTP, [count_of(b, mask)])
    return [b.emit(p.Compress(), [iota(b, shape, axis), mask], result) for axis in range(len(shape))]


@dataclass
class _Index:
    """An index in two steps: a basic one, then arrays on some axes of that view."""

    entries: list[Entry] = field(default_factory=list)
    arrays: list[Value] = field(default_factory=list)
    axes: list[int] = field(default_factory=list)
    place: int = 0  # Where the arrays' shape goes among the result's axes.
    is_element: bool = False
    copies: bool = False

    @property
    def mask(self) -> Value | None:
        """The array, if there is just one and it is boolean."""
        return self.arrays[0] if len(self.arrays) == 1 and dtype_of(self.arrays[0]) == BOOLS else None


def _index_part(b: Builder, part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice) or is_integer(part):
        return part
    if is_scalar(part) and dtype_of(part).kind != "b":
        raise WouldRaise
    if is_scalar(part) or (is_array(part) and not ndim_of(part)):
        if dtype_of(part) != BOOLS:
            raise WouldRaise
        return as_array(b, part)
    array = as_array(b, part, INTP if part in ([], ()) or isinstance(part, range | SymbolicRange) else None)
    if dtype_of(array).kind not in "biu":
        raise WouldRaise
    return array


def _width(part: object) -> int:
    """How many axes a part of an index uses up."""
    if part is None or part is Ellipsis:
        return 0
    return ndim_of(part) if is_array(part) and dtype_of(part) == BOOLS else 1


def _parse(b: Builder, x: Value, parts: list[Any]) -> _Index:
    shape = b.shape_of(x)
    spare = len(shape) - sum(map(_width, parts))
    if spare < 0 or sum(part is Ellipsis for part in parts) > 1 or len(parts) > MOST_AXES:
        raise WouldRaise
    index = _Index(is_element=not spare and all(map(is_integer, parts)))
    axis = kept = 0
    advanced: list[tuple[int, int]] = []
    for number, part in enumerate(parts):
        width = spare if part is Ellipsis else _width(part)
        if is_integer(part) or is_array(part):
            advanced.append((number, kept))
        if is_integer(part):
            index.entries.append(position(b, as_size(b, part), shape[axis]))
            index.copies |= is_array(part)
        elif part is None or isinstance(part, slice):
            index.entries.append(part and span(b, part, shape[axis]))
            kept += 1
        elif part is not Ellipsis and not width:  # A single bool is a mask over a new axis.
            index.arrays.append(with_rank(b, part, 1))
            index.axes.append(kept)
            index.entries.append(None)
            kept += 1
        else:
            if part is not Ellipsis:
                if dtype_of(part) == BOOLS:
                    require_shape(b, part, shape[axis : axis + width])
                index.arrays.append(part)
                index.axes += range(kept, kept + width)
            index.entries += [Span(0, size) for size in shape[axis : axis + width]]
            kept += width
        axis += width
    if advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1:
        index.place = advanced[0][1]
    return index


def _parts(b: Builder, key: object) -> list[Any]:
    return [_index_part(b, part) for part in (key if isinstance(key, tuple) else (key,))]


@dataclass
class _Selection:
    """The indexed axes moved to the front of a view, and what selects along them."""

    view: Value
    selectors: list[Any]
    shape: tuple[Size, ...]
    axes: list[int]  # The transposition from that shape to NumPy's.


def _leading(b: Builder, x: Value, index: _Index) -> Value:
    is_whole = all(entry == Span(0, size) for entry, size in zip(index.entries, b.shape_of(x), strict=False))
    view = x if is_whole and None not in index.entries else sliced(b, x, index.entries)
    return permuted(b, view, [*index.axes, *(axis for axis in range(ndim_of(view)) if axis not in index.axes)])  # type: ignore[no-any-return]


def _selection(b: Builder, x: Value, index: _Index, *, keep_mask: bool = True) -> _Selection:
    view = _leading(b, x, index)
    rest = b.shape_of(view)[len(index.axes) :]
    chosen: tuple[Size, ...]
    if keep_mask and index.mask:
        selectors, chosen = [index.mask], (count_of(b, index.mask),)
    else:
        groups = [nonzero_indices(b, array) if dtype_of(array) == BOOLS else [array] for array in index.arrays]
        selectors, chosen = broadcast(b, [array for group in groups for array in group])
    axes = list(range(len(chosen), len(chosen) + len(rest)))
    axes[index.place : index.place] = range(len(chosen))
    return _Selection(view, selectors, (*chosen, *rest), axes)


def _result_order(b: Builder, x: Value, parts: list[Any], ndim: int) -> Sequence[int]:
    """The memory order in which NumPy gives the result of an advanced index."""
    if ndim < 2:
        return range(ndim)
    model = miniature(b, x)
    key = []
    for part in parts:
        if is_array(part) and ndim_of(part):
            key.append(~miniature(b, part) if dtype_of(part) == BOOLS else miniature(b, part))
        elif is_array(part) and dtype_of(part) == BOOLS:
            key.append(np.True_)
        else:
            key.append(0 if is_integer(part) else slice(None) if isinstance(part, slice) else part)
    try:
        return order_of(model[tuple(key)])
    except IndexError:  # The miniatures' sizes need not agree as the real ones do.
        return range(ndim)


@declare("operator.getitem")
def get_item(b: Builder, x: object, key: object, /) -> Any:
    decline_unless(is_array(x) or (is_scalar(x) and not isinstance(key, str)), "indexing this with an array")
    x, parts = as_array(b, x), _parts(b, key)
    index = _parse(b, x, parts)
    if index.is_element:
        return b.emit(p.Load(), [x, *index.entries], ScalarType(dtype_of(x)))  # type: ignore[list-item]
    if not index.arrays:
        view = sliced(b, x, index.entries)
        return copied(b, view) if index.copies else view
    chosen = _selection(b, x, index)
    order = [chosen.axes[axis] for axis in _result_order(b, x, parts, len(chosen.shape))]
    result = dense(dtype_of(x), chosen.shape, order)
    if index.mask:
        return permuted(b, b.emit(p.Compress(), [chosen.view, index.mask], result), chosen.axes)
    if len(chosen.shape) > 1:
        require_room(b, result.dtype, chosen.shape)
    return permuted(b, b.emit(p.Gather(), [chosen.view, *chosen.selectors], result, can_fail=True), chosen.axes)


def _is_same_view(b: Builder, x: Value, entries: list[Entry], value: object) -> bool:
    """Whether the value is that very part of the array, as at the end of `x[1:] += y`."""
    if not is_array(value) or value.node is None or not isinstance(value.node.op, p.Slice):
        return False
    operands, pattern, result = slice_parts(b, x, entries)
    earlier = [value.node.operands[0], *map(b.simplify, sizes_in(value.node.operands[1:]))]
    return (earlier, value.node.op.pattern, b.shape_of(value)) == (operands, pattern, result.shape)


def _aligned(b: Builder, value: object, chosen: _Selection) -> Any:
    """Values to write, with their axes in the selection's order."""
    value = fitted(b, value, [chosen.shape[axis] for axis in chosen.axes], drop_leading=True)
    if not ndim_of(value) or chosen.axes == sorted(chosen.axes):
        return value
    return permuted(b, with_rank(b, value, len(chosen.axes)), inverse(chosen.axes))


def _holds_views(items: object) -> bool:
    if isinstance(items, Listed):
        return bool(items.item_shape)
    if isinstance(items, tuple | list):
        return any(map(_holds_views, items))
    return is_array(items) and not is_fresh(items)


def _write_in_turn(b: Builder, view: Any, items: Any) -> None:
    """NumPy copies a sequence's arrays straight to their places, so a later one may see an earlier one's write."""
    if not _are_rows_of(b, view, items):
        add_call(b, operator.setitem, "operator.setitem", [view, ..., items], {}, None, written=[view])
        return
    for place, item in zip([get_item(b, view, n) for n in range(len(items))], items, strict=True):
        write(b, place, item)


def _are_rows_of(b: Builder, view: Any, items: Any) -> bool:
    shape = b.shape_of(view)
    if isinstance(items, Listed) or len(shape) < 2:
        return False
    if not all(is_array(x) and ndim_of(x) == len(shape) - 1 and dtype_of(x) == dtype_of(view) for x in items):
        return False
    pairs = [(len(items), shape[0]), *(pair for x in items for pair in zip(b.shape_of(x), shape[1:], strict=True))]
    return all(b.prefers(equal(*pair)) for pair in pairs)


@declare("operator.setitem")
def set_item(b: Builder, x: object, key: object, value: object, /) -> None:
    if not is_array(x):
        raise Unsupported("assigning to an item of this object by an array is not captured")
    require_writable(x)
    dtype, parts = dtype_of(x), _parts(b, key)
    index = _parse(b, x, parts)
    if index.is_element:
        if not is_scalar(value) and not (is_array(value) and not ndim_of(value)):
            raise WouldRaise
        if is_array(value):
            value = cast(b, get_item(b, value, ()), dtype)
        b.add(p.Store(), [x, as_element(b, value, dtype), *index.entries], [])  # type: ignore[list-item]
        return
    if is_scalar(value):
        value = checked_cast(b, value, dtype) if index.arrays else as_element(b, value, dtype)
    elif not is_array(value):
        if not index.arrays and _holds_views(value):
            _write_in_turn(b, sliced(b, x, index.entries), value)
            return
        value = from_sequence(b, value, dtype)
        decline_unless(bool(index.arrays) or ndim_of(value) <= slice_parts(b, x, index.entries)[2].ndim)
    if not index.arrays:
        if not _is_same_view(b, x, index.entries, value):
            view = sliced(b, x, index.entries)
            write(b, view, fitted(b, value, b.shape_of(view), drop_leading=True))
        return
    if index.mask and len(parts) == 1 and _width(parts[0]) == ndim_of(x) and ndim_of(value) > 1:
        raise WouldRaise
    if index.mask and not ndim_of(value):
        view = _leading(b, x, index)
        write(b, view, cast(b, value, dtype), with_new_axes(b, index.mask, range(len(index.axes), ndim_of(view))))
        return
    chosen = _selection(b, x, index)
    if is_array(value) and dtype_of(value).kind in "fc" and not np.can_cast(dtype_of(value), dtype):
        for size in chosen.shape:
            b.require(at_least(size, 1))  # With nothing chosen NumPy casts nothing, and so does not warn.
    values = cast(b, _aligned(b, value, chosen), dtype)
    b.add(
        p.Place() if index.mask else p.Scatter(), [chosen.view, values, *chosen.selectors], [], can_fail=not index.mask
    )


@declare("ufunc.at")
def combine_at(b: Builder, ufunc: np.ufunc, x: Any, key: object, value: object, /) -> None:
    decline_unless(is_array(x) and ufunc.nin == 2 and ufunc.nout == 1 and ufunc.signature is None)
    decline_unless(ufunc is not np.power and x.type.writeable)
    value = as_data(b, value)
    value = cast(b, value, dtype_of(value))
    loop = resolve(ufunc, [x, value])
    if set(loop) != {dtype_of(x)}:
        # A wider loop gives the same where wrapping commutes with the ufunc.
        decline_unless(ufunc in (np.add, np.subtract) and {dtype.kind for dtype in (*loop, dtype_of(x))} <= set("iu"))
    index = _parse(b, x, parts := _parts(b, key))
    decline_unless(bool(index.arrays))
    chosen = _selection(b, x, index, keep_mask=False)
    decline_unless(ndim_of(value) <= len(chosen.shape))
    values = cast(b, _aligned(b, value, chosen), dtype_of(x))
    quiet = False
    if ufunc in (np.maximum, np.minimum) and dtype_of(x).kind == "f":
        has_vector_loop = ndim_of(x) == len(parts) == 1 and ndim_of(value) <= 1 and dtype_of(value) == dtype_of(x)
        quiet = not (has_vector_loop and _at_warns_of_nan(ufunc, dtype_of(x)))
    b.add(p.Scatter(ufunc, quiet=quiet), [chosen.view, values, *chosen.selectors], [], can_fail=True)


@functools.cache
def _at_warns_of_nan(ufunc: np.ufunc, dtype: DType) -> bool:
    """Whether NumPy's special loop for vectors leaves the invalid flag set. That depends on its C compiler."""
    try:
        with np.errstate(invalid="raise"):
            ufunc.at(np.zeros(1, dtype), [0], np.full(1, np.nan, dtype))
    except FloatingPointError:
        return True
    return False
