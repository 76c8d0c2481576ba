"""Functions that choose elements: by a condition, by position, or by their side of a diagonal."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.footprint import allowance
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Truth, at_least, equal
from sot.ops.layout import dense, require_room
from sot.ops.numpy.conversion import as_array, as_data, as_element, as_strong, cast, checked_cast, iota, require_shape
from sot.ops.numpy.creation import arange, band
from sot.ops.numpy.indexing import count_of, get_item, nonzero_indices, set_item
from sot.ops.numpy.joining import joined
from sot.ops.numpy.shapes import diagonal, transpose
from sot.ops.numpy.ufuncs import apply, select, write
from sot.ops.numpy.views import along, copied, diagonal_of_dense, flattened, permuted, with_new_axes
from sot.ops.operands import (
    BOOLS,
    INTP,
    as_axis,
    as_count,
    as_int,
    as_offset,
    as_size,
    is_fresh,
    is_integer,
    is_scalar,
    promoted,
    python_class,
    range_conditions,
    require_writable,
)
from sot.ops.registry import declare, decline_unless

_INT32 = np.dtype(np.int32)


def _as_bools(b: Builder, a: object) -> Any:
    x = as_array(b, a)
    decline_unless(ndim_of(x) > 0)
    return cast(b, x, BOOLS)


def _coordinates(b: Builder, mask: Value) -> list[Value]:
    """`nonzero_indices`, to be copied into a table. Large ones come from one narrow vector, or memory would double."""
    shape, size = b.shape_of(mask), b.array_type(mask).size
    if len(shape) == 1 or b.prefers(at_least(allowance([mask]), size * len(shape) * INTP.itemsize)):
        return nonzero_indices(b, mask)
    dtype = _INT32 if b.prefers(at_least(int(np.iinfo(_INT32).max), size)) else INTP
    flat, found = flattened(b, mask), []
    rest = b.emit(p.Compress(), [cast(b, iota(b, [size]), dtype), flat], dense(dtype, [count_of(b, flat)]))
    for length in reversed(shape[1:]):
        found.append(apply(b, np.remainder, rest, length))
        rest = apply(b, np.floor_divide, rest, length)
    return [cast(b, indices, INTP) for indices in (rest, *reversed(found))]


@declare("numpy.argwhere")
def positions(b: Builder, /, a: object) -> Any:
    rows = [with_new_axes(b, indices, [0]) for indices in _coordinates(b, _as_bools(b, a))]
    return transpose(b, joined(b, rows, 0, order=(0, 1)))


@declare("numpy.nonzero", "ndarray.nonzero")
def nonzero(b: Builder, /, a: object) -> tuple[Value, ...]:
    vectors = _coordinates(b, _as_bools(b, a))
    if len(vectors) == 1:
        return tuple(vectors)
    table = joined(b, [with_new_axes(b, indices, [1]) for indices in vectors], 1, order=(0, 1))
    return tuple(along(b, table, 1, axis) for axis in range(len(vectors)))


@declare("numpy.flatnonzero")
def flat_nonzero(b: Builder, /, a: object) -> Value:
    return nonzero_indices(b, flattened(b, _as_bools(b, a)))[0]


def _may_hold(b: Builder, truth: Truth) -> bool:
    """Whether a guard can make sure of it, or else only a check can tell."""
    return b.prefers(truth) or b.hint(truth) is None


@declare("numpy.where")
def where(b: Builder, condition: Any, /, *choices: object) -> Any:
    if not choices:
        return nonzero(b, condition)
    decline_unless(len(choices) == 2)
    yes, no = (as_data(b, choice) for choice in choices)
    dtype = promoted(yes, no)
    for number in (x for x in (yes, no) if python_class(x) is int and dtype.kind in "iu"):
        fits = all(_may_hold(b, bound) for bound in range_conditions(number, dtype))
        decline_unless(fits, "an int outside the dtype, which NumPy may wrap,")
    return select(b, as_strong(b, condition), yes, no, dtype)


@declare("numpy.select")
def select_first(b: Builder, /, condlist: Any, choicelist: Any, default: object = 0) -> Any:
    decline_unless(all(isinstance(given, tuple | list) for given in (condlist, choicelist)))
    decline_unless(0 < len(condlist) == len(choicelist))
    masks, choices = [as_strong(b, x) for x in condlist], [as_data(b, x) for x in (*choicelist, default)]
    decline_unless(all(dtype_of(mask) == BOOLS for mask in masks))
    dtype, order = promoted(*choices), range(max(map(ndim_of, masks + choices)))
    decline_unless(all(np.can_cast(dtype_of(choice), dtype, "same_kind") for choice in choices[:-1]))
    result = choices.pop()
    for mask, choice in zip(masks[::-1], choices[::-1], strict=True):
        result = select(b, mask, choice, result, dtype, order[: max(map(ndim_of, (mask, choice, result)))])
    return result


@declare("numpy.take", "ndarray.take")
def take(b: Builder, /, a: Any, indices: object, axis: object = None) -> Any:
    x = as_array(b, a) if axis is not None else flattened(b, as_array(b, a))
    axis = as_axis(b, 0 if axis is None else axis, ndim_of(x))
    if is_integer(indices):
        taken = get_item(b, x, (*[slice(None)] * axis, as_size(b, indices)))
        return copied(b, taken, order=range(ndim_of(taken))) if is_array(taken) else taken
    chosen = as_array(b, indices)
    decline_unless(dtype_of(chosen).kind in "iu")
    shape, count = b.shape_of(x), ndim_of(chosen)
    others = [number for number in range(len(shape)) if number != axis]
    order = [*range(count, count + axis), *range(count), *range(count + axis, count + len(others))]
    result = dense(dtype_of(x), [*b.shape_of(chosen), *(shape[number] for number in others)], order)
    require_room(b, result.dtype, result.shape)
    return permuted(b, b.emit(p.Gather(), [permuted(b, x, [axis, *others]), chosen], result, can_fail=True), order)


def _index_along(b: Builder, x: Any, indices: Any, axis: object) -> tuple[Any, ...]:
    decline_unless(is_array(x) and is_array(indices) and axis is not None)
    decline_unless(dtype_of(indices).kind in "iu" and ndim_of(indices) == ndim_of(x))
    axis, ndim = as_axis(b, axis, ndim_of(x)), ndim_of(x)
    return tuple(
        indices if number == axis else iota(b, [size if n == number else 1 for n in range(ndim)], number)
        for number, size in enumerate(b.shape_of(x))
    )


@declare("numpy.take_along_axis")
def take_along_axis(b: Builder, /, arr: object, indices: object, axis: object) -> Any:
    return get_item(b, arr, _index_along(b, arr, indices, axis))


@declare("numpy.put_along_axis")
def put_along_axis(b: Builder, /, arr: object, indices: object, values: object, axis: object) -> None:
    set_item(b, arr, _index_along(b, arr, indices, axis), values)


@declare("numpy.extract")
def extract(b: Builder, /, condition: object, arr: object) -> Any:
    x, mask = flattened(b, as_array(b, arr)), flattened(b, _as_bools(b, condition))
    decline_unless(_may_hold(b, equal(*b.shape_of(x), *b.shape_of(mask))), "a condition of another size")
    return get_item(b, x, mask)


@declare("numpy.putmask")
def put_by_mask(b: Builder, a: Any, /, mask: object, values: object) -> None:
    decline_unless(is_array(a) and is_array(mask) and ndim_of(mask) == ndim_of(a) and is_scalar(values))
    decline_unless(promoted(a, values) == dtype_of(a))
    require_shape(b, mask, b.shape_of(a))
    write(b, a, as_element(b, values, dtype_of(a)), cast(b, mask, BOOLS))


def _declare_triangle(name: str, keeps: np.ufunc) -> None:
    @declare(f"numpy.{name}")
    def triangle(b: Builder, /, m: object, k: object = 0) -> Any:
        x = as_array(b, m)
        decline_unless(ndim_of(x) > 0)
        rows, columns = (b.shape_of(x) * 2)[-2:]
        return select(b, band(b, keeps, rows, columns, as_offset(b, k)), x, dtype_of(x).type(0), dtype_of(x))

    @declare(f"numpy.{name}_indices")
    def indices(b: Builder, /, n: object, k: object = 0, m: object = None) -> Any:
        rows = as_count(b, n)
        return tuple(nonzero_indices(b, band(b, keeps, rows, rows if m is None else as_count(b, m), as_offset(b, k))))


_declare_triangle("tril", np.greater_equal)
_declare_triangle("triu", np.less_equal)


@declare("numpy.diag")
def diag(b: Builder, /, v: object, k: object = 0) -> Any:
    x, offset = as_array(b, v), as_offset(b, k)
    if ndim_of(x) == 2:
        return diagonal(b, x, offset)
    if ndim_of(x) != 1:
        raise WouldRaise
    (count,), top, left = b.shape_of(x), b.maximum(-offset, 0), b.maximum(offset, 0)
    shape = [count + top + left] * 2
    require_room(b, dtype_of(x), shape)
    result = b.emit(p.Zeros(), [], dense(dtype_of(x), shape))
    write(b, diagonal_of_dense(b, result, top, left, count), x)
    return result


@declare("numpy.diag_indices")
def diagonal_indices(b: Builder, /, n: object, ndim: object = 2) -> Any:
    return (arange(b, as_size(b, n)),) * as_int(b, ndim, "the rank")


@declare("numpy.diag_indices_from")
def diagonal_indices_of(b: Builder, /, arr: Any) -> Any:
    decline_unless(is_array(arr) and ndim_of(arr) > 1)
    require_shape(b, arr, b.shape_of(arr)[:1] * ndim_of(arr))
    return diagonal_indices(b, b.shape_of(arr)[0], ndim_of(arr))


@declare("numpy.fill_diagonal")
def fill_diagonal(b: Builder, /, a: Any, val: object) -> None:
    decline_unless(is_array(a) and ndim_of(a) == 2)
    require_writable(a)
    count, value = b.minimum(*b.shape_of(a)), as_data(b, val)
    decline_unless(is_scalar(value) or (ndim_of(value) == 1 and b.prefers(equal(b.shape_of(value)[0], count))))
    decline_unless(is_scalar(value) or (is_array(val) and is_fresh(val)))  # NumPy reads it as it writes.
    value = checked_cast(b, value, dtype_of(a)) if is_scalar(value) else cast(b, value, dtype_of(a))
    order = b.array_type(a).dense_order()
    if order is None:
        steps = iota(b, [count])
        b.add(p.Scatter(), [a, value, steps, steps], [], can_fail=True)
    else:
        write(b, diagonal_of_dense(b, permuted(b, a, order), 0, 0, count), value)
