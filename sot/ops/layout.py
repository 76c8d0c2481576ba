"""NumPy's rules for memory: the order of a result's axes, contiguity, and when a reshape is a view."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sot import system
from sot.ir.builder import Builder
from sot.ir.operands import is_array
from sot.ir.sizes import SIZE_MAX, Size, Truth, at_least, derive, equal, less, product, symbols_in
from sot.ir.types import ArrayType, DType, ScalarType
from sot.ops.operands import as_choice, ask
from sot.ops.registry import decline_unless

Order = tuple[int, ...]
MOST_MINIATURE_AXES = 20  # Each doubles a miniature's size.
_MEMORY = system.physical_memory() or SIZE_MAX


def require_room(b: Builder, dtype: DType, shape: Sequence[Size]) -> None:
    """Leave an array that cannot fit in memory to NumPy, which has its own errors for that."""
    _require_at_most(b, _MEMORY // dtype.itemsize, shape)


def require_countable(b: Builder, shape: Sequence[Size]) -> None:
    """For a view, which takes no memory. Its size still has to be a number that sizes can be computed with."""
    _require_at_most(b, SIZE_MAX, shape)


def _require_at_most(b: Builder, elements: int, shape: Sequence[Size]) -> None:
    limit = elements // (product([size for size in shape if isinstance(size, int) and size]))
    assert isinstance(limit, int)
    varying: list[Size] = [size for size in shape if not isinstance(size, int)]
    total = product(varying)
    if b.facts.fits(total) or (b.optimistic and b.hint(total) is not None):
        b.require(at_least(limit, total))
        return
    so_far: Size = 1
    for size in varying:  # Divide, because the product might overflow.
        b.require(at_least(limit // derive("max", so_far, 1), size))
        so_far = so_far * size


def dense(dtype: DType, shape: Sequence[Size], order: Sequence[int] | None = None) -> ArrayType:
    """As `ArrayType.dense`, but in C order wherever only axes of size 1 are out of it."""
    moving = [axis for axis in order or () if shape[axis] != 1]
    return ArrayType.dense(dtype, shape, None if moving == sorted(moving) else order)


def dense_or_scalar(dtype: DType, shape: Sequence[Size], order: Sequence[int] | None = None) -> ArrayType | ScalarType:
    return dense(dtype, shape, order) if shape else ScalarType(dtype)


def _likely_strides(b: Builder, x: Any) -> list[int]:
    """Numbers that have the strides' signs and compare as they do. An axis of size 1 gets 0."""
    declared = b.array_type(x)
    axes = list(zip(declared.shape, declared.strides, strict=True))
    symbols = {symbol for size, stride in axes if size != 1 for symbol in symbols_in(stride)}
    is_free = any(symbol.low < 0 for symbol in symbols)  # A product of sizes orders itself, but these can be anything.
    if is_free and declared.ndim > 1 and not all(symbol in b.hints for symbol in symbols):
        _require_likely_order(b, [(size, stride) for size, stride in axes if size != 1])
        is_free = False
    if not is_free or declared.ndim < 2:
        return [0 if size == 1 else b.estimate(stride) for size, stride in axes]
    strides = [0 if b.hint(size) == 1 and ask(b, equal(size, 1)) else stride for size, stride in axes]
    lengths = sorted((stride if ask(b, at_least(stride, 0)) else -stride for stride in strides), key=b.hint)
    for shorter, longer in itertools.pairwise([0, *lengths]):
        ask(b, less(shorter, longer) if b.hint(shorter) < b.hint(longer) else equal(shorter, longer))
    return [b.hint(b.simplify(stride)) for stride in strides]


def _require_likely_order(b: Builder, axes: list[tuple[Size, Size]]) -> None:
    """For strides that differ between trips or branches. Where they lie in another order, NumPy takes over."""
    axes = sorted(axes, key=lambda axis: -abs(b.estimate(axis[1])))
    for (outer_size, outer), (inner_size, inner) in itertools.pairwise(axes):
        gap = derive("max", outer, -outer) - derive("max", inner, -inner)
        b.require(at_least(derive("max", b.name(gap), 1 - derive("min", outer_size, inner_size)), 0))


def _steps(b: Builder, x: object) -> list[int]:
    """Likely distances between neighbours along each axis, or 0 where there are none."""
    return [abs(stride) for stride in _likely_strides(b, x)]


def kept_order(b: Builder, x: Any) -> Order:
    """The order of a copy made with `order="K"`."""
    declared = b.array_type(x)
    if declared.ndim < 2:
        return tuple(range(declared.ndim))
    if order := declared.dense_order():
        return order
    steps = _steps(b, x)
    return tuple(sorted(range(declared.ndim), key=lambda axis: -steps[axis]))


def iteration_order(b: Builder, operands: Sequence[object], ndim: int) -> Order:
    """The order of a ufunc's result: that on which its operands agree, and C order where they do not."""
    if ndim < 2:
        return tuple(range(ndim))
    steps = [[0] * (ndim - len(own)) + own for own in (_steps(b, x) for x in operands if is_array(x))]
    inward: list[int] = []
    for axis in reversed(range(ndim)):
        place = 0
        for position, other in enumerate(inward):
            votes = [own[other] > own[axis] for own in steps if own[other] and own[axis]]
            if votes and not all(votes):
                break
            if votes:
                place = position + 1
        inward.insert(place, axis)
    return tuple(inward)


def _one_if_so(b: Builder, size: Size) -> Size:
    return 1 if b.hint(size) is not None and b.decide(equal(size, 1), "the result's layout") else size


def joined_order(b: Builder, arrays: Sequence[Any]) -> Order:
    """The order of a concatenation: that on which the arrays agree, and C order where they do not."""
    axes = tuple(range(b.array_type(arrays[0]).ndim))
    if all(kept_order(b, x) == axes for x in arrays):
        return axes
    measured = [([_one_if_so(b, size) for size in b.array_type(x).shape], _steps(b, x)) for x in arrays]
    inward: list[int] = []
    for axis in axes:
        place = axis
        for position in reversed(range(axis)):
            other = inward[position]
            votes = [own[axis] > own[other] for shape, own in measured if shape[axis] != 1 and shape[other] != 1]
            if votes and not all(votes):
                break
            if votes:
                place = position
        inward.insert(place, axis)
    return tuple(inward)


def native_order(b: Builder, x: Any) -> Order:
    """Fortran order for an array that is contiguous only in that order, and otherwise C order."""
    axes = tuple(range(b.array_type(x).ndim))
    is_fortran = kept_order(b, x) != axes and is_contiguous(b, x, "F") and not is_contiguous(b, x)
    return axes[::-1] if is_fortran else axes


def chosen_order(b: Builder, x: Any, order: object) -> Order:
    """What an `order=` argument means for a copy of this array."""
    letter = as_choice(order, "C", "F", "A", "K")
    if letter == "K":
        return kept_order(b, x)
    axes = tuple(range(b.array_type(x).ndim))
    if letter == "A":
        return native_order(b, x)
    return axes if letter == "C" else axes[::-1]


def is_contiguous(b: Builder, x: Any, order: str = "C") -> bool:
    declared = b.array_type(x)
    axes = list(zip(declared.shape, declared.strides, strict=True))
    if 0 in declared.shape:
        return True
    step: Size = 1
    for size, stride in reversed(axes) if order == "C" else axes:
        if size != 1 and stride != step and not ask(b, at_least(1, size)) and not ask(b, equal(stride, step)):
            return any(ask(b, equal(size, 0)) for size in declared.shape if b.hint(size) == 0)
        step = step * size
    return True


def reshaped_strides(b: Builder, old: ArrayType, shape: Sequence[Size]) -> tuple[Size, ...] | None:
    """The strides of the view that has this shape, or None where NumPy copies."""
    if 0 in old.shape or 0 in shape:
        return ArrayType.dense(old.dtype, shape).strides
    return _regrouped(old, shape, b.knows) or _regrouped(old, shape, lambda truth: ask(b, truth))


def _regrouped(old: ArrayType, shape: Sequence[Size], holds: Callable[[Truth], bool]) -> tuple[Size, ...] | None:
    runs: list[tuple[Size, Size]] = []  # The size and stride of each evenly spaced stretch, innermost first.
    for size, stride in zip(old.shape[::-1], old.strides[::-1], strict=True):
        if holds(at_least(1, size)):
            if size != 1 and holds(equal(size, 0)):
                return ArrayType.dense(old.dtype, shape).strides
        elif runs and holds(equal(stride, runs[-1][0] * runs[-1][1])):
            runs[-1] = (runs[-1][0] * size, runs[-1][1])
        else:
            runs.append((size, stride))
    runs = runs or [(1, 1)]
    strides: list[Size] = []
    covered: Size = 1
    for size in reversed(shape):
        strides.insert(0, covered * runs[0][1])
        covered = covered * size
        if len(runs) > 1 and holds(equal(covered, runs[0][0])):
            runs, covered = runs[1:], 1
    return tuple(strides) if len(runs) == 1 else None


def laid_out_like(b: Builder, x: Any, data: Any) -> Any:
    """A copy of real data, with the operand's order of axes, directions, gaps and repeats."""
    declared = b.array_type(x)
    if not declared.ndim:
        return np.array(data)
    order = kept_order(b, x)
    strides = [1 if size == 1 else step for size, step in zip(declared.shape, _likely_strides(b, x), strict=True)]
    gap = 1 if declared.dense_order() else 2
    room = np.zeros([data.shape[axis] * (gap if axis == order[-1] else 1) for axis in order], data.dtype)
    copy = room[..., ::gap].transpose(np.argsort(order))
    copy = copy[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
    copy[...] = data
    if 0 in strides:
        return np.broadcast_to(copy[tuple(slice(None if stride else 1) for stride in strides)], data.shape)
    return copy


def allocate_like(b: Builder, x: Any, shape: Sequence[int]) -> Any:
    """Real zeros, with the operand's order of axes."""
    order = kept_order(b, x)
    return np.zeros([shape[axis] for axis in order], b.array_type(x).dtype).transpose(np.argsort(order))


def miniature(b: Builder, x: Any) -> Any:
    """A tiny real array of zeros, laid out like the operand, on which NumPy can show how it orders a result."""
    declared = b.array_type(x)
    decline_unless(sum(size != 1 for size in declared.shape) <= MOST_MINIATURE_AXES, "an array with so many axes")
    return laid_out_like(b, x, np.zeros([1 if size == 1 else 2 for size in declared.shape], declared.dtype))


def order_of(array: Any) -> Order:
    """The axes of a real array, from outermost to innermost."""
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
