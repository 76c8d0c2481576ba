"""Joins arrays end to end, and splits them into views."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.graph import Value
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import Size, equal
from sot.ir.types import DType
from sot.ops.layout import dense, joined_order, native_order
from sot.ops.numpy.conversion import as_array
from sot.ops.numpy.indexing import position, span
from sot.ops.numpy.shapes import at_least_rank
from sot.ops.numpy.views import Span, along, flattened, with_new_axes
from sot.ops.operands import as_axis, as_dtype, as_int, as_size, is_integer
from sot.ops.registry import declare, decline_unless

_MOST_PARTS = 256


def joined(
    b: Builder, arrays: Sequence[Value], axis: int, dtype: DType | None = None, order: Sequence[int] | None = None
) -> Value:
    """Concatenate along a checked axis. The dtype and the order of the axes default to NumPy's."""
    first = b.shape_of(arrays[0])
    for other in arrays[1:]:
        if ndim_of(other) != len(first):
            raise WouldRaise
        for number, (want, have) in enumerate(zip(first, b.shape_of(other), strict=True)):
            b.require(number == axis or equal(want, have))
    shape = list(b.shape_of(arrays[0]))
    shape[axis] = sum(b.shape_of(x)[axis] for x in arrays)
    dtype = np.result_type(*{dtype_of(x).char for x in arrays}) if dtype is None else dtype
    return b.emit(p.Concatenate(axis), arrays, dense(dtype, shape, order or joined_order(b, arrays)))


def _members(b: Builder, sequence: Any) -> list[Value]:
    decline_unless(isinstance(sequence, tuple | list))
    if not sequence:
        raise WouldRaise
    return [as_array(b, member) for member in sequence]


@declare("numpy.concatenate")
def concatenate(b: Builder, sequence: Any, /, axis: object = 0, *, dtype: object = None) -> Value:
    arrays = _members(b, sequence)
    if axis is None:
        decline_unless(all(map(is_array, sequence)))  # Python's numbers would count as weak.
        arrays, axis = [flattened(b, x) for x in arrays], 0
    wanted = None if dtype is None else as_dtype(dtype)
    decline_unless(wanted is None or all(np.can_cast(dtype_of(x), wanted, "same_kind") for x in arrays))
    return joined(b, arrays, as_axis(b, axis, ndim_of(arrays[0])), wanted)


@declare("numpy.stack")
def stack(b: Builder, /, arrays: object, axis: object = 0, *, dtype: object = None) -> Value:
    members = _members(b, arrays)
    if len(set(map(ndim_of, members))) > 1:
        raise WouldRaise
    axis = as_axis(b, axis, ndim_of(members[0]) + 1)
    return concatenate(b, [with_new_axes(b, x, [axis]) for x in members], axis, dtype=dtype)


@declare("numpy.hstack")
def stack_horizontally(b: Builder, /, tup: object, *, dtype: object = None) -> Value:
    arrays = [at_least_rank(b, x, 1) for x in _members(b, tup)]
    return concatenate(b, arrays, int(ndim_of(arrays[0]) > 1), dtype=dtype)


@declare("numpy.vstack")
def stack_vertically(b: Builder, /, tup: object, *, dtype: object = None) -> Value:
    return concatenate(b, [at_least_rank(b, x, 2) for x in _members(b, tup)], 0, dtype=dtype)


@declare("numpy.dstack")
def stack_in_depth(b: Builder, /, tup: object) -> Value:
    return joined(b, [at_least_rank(b, x, 3) for x in _members(b, tup)], 2)


def as_columns(b: Builder, x: Any) -> Any:
    return with_new_axes(b, x, range(ndim_of(x), 2))


@declare("numpy.column_stack")
def stack_columns(b: Builder, /, tup: object) -> Value:
    return joined(b, [as_columns(b, x) for x in _members(b, tup)], 1)


@declare("numpy.append")
def append(b: Builder, /, arr: object, values: object, axis: object = None) -> Value:
    return concatenate(b, [as_array(b, arr), as_array(b, values)], axis)


@declare("numpy.delete")
def delete(b: Builder, /, arr: object, obj: object, axis: object = None) -> Value:
    decline_unless(is_integer(obj) and not is_array(obj))
    x = as_array(b, arr) if axis is not None else flattened(b, as_array(b, arr))
    axis = as_axis(b, 0 if axis is None else axis, ndim_of(x))
    size = b.shape_of(x)[axis]
    gap = position(b, as_size(b, obj), size)
    parts = [along(b, x, axis, kept) for kept in (Span(0, gap), Span(gap + 1, size - gap - 1))]
    return joined(b, parts, axis, order=native_order(b, x))


def _sections(b: Builder, size: Size, count: int, *, evenly: bool) -> list[Span]:
    if count < 1:
        raise WouldRaise
    decline_unless(count <= _MOST_PARTS)
    each, extra = size // count, size % count
    if evenly:
        b.require(equal(extra, 0))
    ends = [n * each + (0 if evenly else b.facts.minimum(n, extra)) for n in range(count + 1)]
    return [Span(start, stop - start) for start, stop in itertools.pairwise(ends)]


def _split(b: Builder, x: Any, cuts: object, axis: object, *, evenly: bool) -> list[Value]:
    decline_unless(is_array(x))
    axis = as_axis(b, axis, ndim_of(x))
    size = b.shape_of(x)[axis]
    if is_array(cuts) and ndim_of(cuts) == 1:
        count = b.constant(b.shape_of(cuts)[0], "the number of parts")
        decline_unless(count <= _MOST_PARTS)
        cuts = [along(b, cuts, 0, n) for n in range(count)]
    if isinstance(cuts, tuple | list | range):
        decline_unless(len(cuts) <= _MOST_PARTS)
        spans = [span(b, slice(start, stop), size) for start, stop in itertools.pairwise([None, *cuts, None])]
    else:
        spans = _sections(b, size, as_int(b, cuts, "the number of parts"), evenly=evenly)
    return [along(b, x, axis, part) for part in spans]


@declare("numpy.split")
def split(b: Builder, /, ary: object, indices_or_sections: object, axis: object = 0) -> list[Value]:
    return _split(b, ary, indices_or_sections, axis, evenly=True)


@declare("numpy.array_split")
def split_unevenly(b: Builder, /, ary: object, indices_or_sections: object, axis: object = 0) -> list[Value]:
    return _split(b, ary, indices_or_sections, axis, evenly=False)


def _declare_split(name: str, least_rank: int, axis: int) -> None:
    @declare(f"numpy.{name}")
    def split_along(b: Builder, /, ary: Any, indices_or_sections: object) -> list[Value]:
        decline_unless(is_array(ary) and ndim_of(ary) >= least_rank)
        return split(b, ary, indices_or_sections, min(axis, ndim_of(ary) - 1))


_declare_split("hsplit", 1, 1)
_declare_split("vsplit", 2, 0)
_declare_split("dsplit", 3, 2)


@declare("numpy.unstack")
def unstack(b: Builder, x: Any, /, *, axis: object = 0) -> tuple[Any, ...]:
    decline_unless(is_array(x) and ndim_of(x) > 1)
    axis = as_axis(b, axis, ndim_of(x))
    count = b.constant(b.shape_of(x)[axis], "the number of parts")
    decline_unless(count <= _MOST_PARTS)
    return tuple(along(b, x, axis, n) for n in range(count))
