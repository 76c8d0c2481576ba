"""`np.bincount` and `np.unique` as primitives, for `native_calls`. Each defines the results of the call's node."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Region, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, shape_of
from sot.ir.sizes import SIZE_MAX, Expr, Size, Truth, at_least, derive, equal, less
from sot.ir.types import BOOL, INT, ArrayType, ScalarType
from sot.ops.numpy.conversion import cast, iota
from sot.ops.numpy.ufuncs import apply
from sot.ops.numpy.views import Span, along, flattened, reshaped
from sot.passes.rewriter import builder_for
from sot.primitives import meanings
from sot.primitives.rowwise import SortRows

_INT64, _UINT64, _BOOLS = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(np.bool_)


def give_sizes(b: Builder, call: Node, result: Value, shape: Sequence[Size]) -> None:
    """Defines those of the array's sizes that the call would have given beside it."""
    for declared, size in zip(shape_of(result), shape, strict=True):
        if isinstance(declared, Expr) and isinstance(declared.atom, Value) and declared.atom in call.results:
            b.add(p.Unwrap(), [size], [declared.atom])


def check(b: Builder, *conditions: Truth | Value) -> None:
    for condition in conditions:
        if condition is not True:
            b.add(p.Check(), [condition], [], can_fail=True)


def count_bins(b: Builder, call: Node, _: meanings.Bincount, bins: Value, weights: Value | None, least: Size) -> None:
    (size,), result = shape_of(bins), call.results[-1]
    check(b, at_least(least, 0), less(least, SIZE_MAX))
    if weights is not None:  # With no bins at all, NumPy gives integers.
        check(b, equal(shape_of(weights)[0], size), at_least(size, 1))
    give_sizes(b, call, result, [derive("max", _bins_used(b, call, bins), least)])
    b.add(p.Zeros(), [], [result], can_fail=True)
    terms = np.int64(1) if weights is None else cast(b, weights, dtype_of(result))
    b.add(p.Scatter(np.add, quiet=True), [result, terms, cast(b, bins, _INT64)], [])


def _bins_used(b: Builder, call: Node, bins: Value) -> Size:
    """One more than the highest. A negative bin is too high once it is read without its sign."""
    some, used = builder_for(call), b.new_size()
    highest = some.emit(
        p.Reduce(np.maximum, (0,)), [cast(some, cast(some, bins, _INT64), _UINT64)], ScalarType(_UINT64)
    )
    check(some, some.emit(p.Unwrap(), [apply(some, np.less, highest, np.uint64(SIZE_MAX))], BOOL))
    some.region.results = (Expr.of(some.emit(p.Unwrap(), [cast(some, highest, _INT64)], INT)) + 1,)
    arms = some.region, Region(results=(0,))
    b.append(Node(p.If(), (at_least(shape_of(bins)[0], 1),), (used,), regions=arms, location=call.location))
    return Expr.of(used)


def find_unique(b: Builder, call: Node, form: meanings.Unique, x: Value) -> None:
    flat, results = flattened(b, x), iter(arrays_of(call.results))
    (size,), needs_order = shape_of(flat), form.index or form.inverse
    order = b.emit(p.Empty(), [], ArrayType.dense(_INT64 if needs_order else dtype_of(x), (size,)))
    b.add(SortRows(0, dtype_of(x), is_stable=form.index, gives_positions=needs_order), [order, flat], [])
    ordered = b.emit(p.Gather(), [flat, order], ArrayType.dense(dtype_of(x), (size,))) if needs_order else order
    is_first = _starts_of_runs(b, ordered)
    count = Expr.of(b.add(p.Count(), [is_first], [b.new_size()]).result)

    def next_result(*shape: Size) -> Value:
        give_sizes(b, call, result := next(results), shape)
        return result

    b.add(p.Compress(), [ordered, is_first], [next_result(count)])
    if form.index:
        b.add(p.Compress(), [order, is_first], [next_result(count)])
    if form.inverse:
        inverse = next(results)
        give_sizes(b, call, inverse, shape_of(x) if array_type(inverse).ndim > 1 else [size])
        b.add(p.Empty(), [], [inverse])
        runs = b.emit(p.Accumulate(np.add, 0), [is_first], ArrayType.dense(_INT64, (size,)))
        b.add(p.Scatter(distinct=True), [reshaped(b, inverse, [size]), apply(b, np.subtract, runs, 1), order], [])
    if form.counts:
        bounds = b.emit(p.Empty(), [], ArrayType.dense(_INT64, (count + 1,)))
        starts, ends = (along(b, bounds, 0, Span(first, count)) for first in (0, 1))
        b.add(p.Assign(), [starts, b.emit(p.Compress(), [iota(b, [size]), is_first], array_type(starts))], [])
        b.add(p.Store(), [bounds, cast(b, size, _INT64), count], [])
        b.add(p.Ufunc(np.subtract, (_INT64, _INT64)), [ends, starts], [next_result(count)])


def _starts_of_runs(b: Builder, ordered: Value) -> Value:
    """Whether each element differs from the one before. The NaNs, which come last, count as equal."""
    (size,) = shape_of(ordered)
    head = derive("min", size, 1)
    mask = b.emit(p.Empty(), [], ArrayType.dense(_BOOLS, (size,)))
    before, after = (along(b, ordered, 0, Span(first, size - head)) for first in (0, head))
    differs = apply(b, np.not_equal, after, before)
    if dtype_of(ordered).kind == "f":
        differs = apply(b, np.logical_and, differs, apply(b, np.equal, before, before))
    b.add(p.Assign(), [along(b, mask, 0, Span(0, head)), np.True_], [])
    b.add(p.Assign(), [along(b, mask, 0, Span(head, size - head)), differs], [])
    return mask
