"""The primitive operations: all that a back end has to know. Every NumPy spelling is built from these.

Whoever adds a node has already checked shapes, axes, casting rules, writability and the range of
Python ints, so a node fails only where its description says so, and then before it writes anything.
It is then added with `can_fail=True`, and leaves by a side exit.

Operands *broadcast* to a shape when, aligned on the right, each of their sizes is either the literal 1
or equal at run time to the shape's, though perhaps spelt differently. Scalars broadcast to anything.
A result that is not a view is fresh memory, laid out densely as its type says. A result's type also
says whether it is a scalar or a 0-d array.

A ufunc, a reduction, a product or a scatter with the attribute `quiet=True` gives no floating-point warning or error.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sot.ir.control import UNWRAP as UNWRAP
from sot.ir.graph import Kind, Node, Op
from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType, Type


def allocate(result: Any, make: Callable[..., Any] = np.empty) -> Any:
    """A fresh array of a type whose sizes are all ints."""
    order = result.dense_order() or tuple(range(result.ndim))
    if order == tuple(range(result.ndim)):
        return make(result.shape, result.dtype)
    if order == tuple(reversed(range(result.ndim))):
        return make(result.shape, result.dtype, order="F")
    model = make([result.shape[axis] for axis in order], result.dtype).transpose(np.argsort(order))
    return model.copy("K")


def unwarned(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*args, **kwargs)


def _taking_quiet(meaning: Callable[..., Any]) -> Callable[..., Any]:
    def perform(*operands: Any, quiet: bool = False, **attrs: Any) -> Any:
        return unwarned(meaning, *operands, **attrs) if quiet else meaning(*operands, **attrs)

    return perform


# Python's numbers.


@functools.cache
def number_op(function: Callable[..., Any]) -> Op:
    """(*numbers): a function declared in `sot.ops.numbers`.

    Fails where Python raises, or where the result does not fit its type.
    """
    return Op(f"py.{function.__name__.strip('_')}", Kind.NUMBER, function, function)


SAME = Op("is", Kind.NUMBER, operator.is_)
"""(a, b): whether two arrays, or two objects, are the very same Python object."""


# Elementwise: operands broadcast to the result's shape.


@functools.cache
def ufunc_op(ufunc: np.ufunc) -> Op:
    """(*inputs), loop=dtypes: any ufunc with one output and no core signature.

    Each input is first cast to its dtype in `loop`. The optional `spelling` is the Python function that
    the user applied (such as `operator.add`), for replay. With `scalar_rules=True` it was an operator on
    NumPy scalars, which warns of integer overflow. An integer `power` has had its exponents checked.
    """

    def meaning(*inputs: Any, loop: tuple[DType, ...], spelling: Any = None, scalar_rules: bool = False) -> Any:
        return spelling(*inputs) if spelling else ufunc(*inputs, signature=(*loop, None), casting="unsafe")

    return Op(ufunc.__name__, Kind.ELEMENTWISE, _taking_quiet(meaning), ufunc)


def _cast(value: Any, *, result: Type) -> Any:
    if not isinstance(result, ArrayType):
        return np.asarray(value).astype(result.dtype)[()]  # type: ignore[union-attr]
    out = allocate(result)
    np.copyto(out, np.asarray(value), casting="unsafe")
    return out


def _where(condition: Any, yes: Any, no: Any, *, result: ArrayType) -> Any:
    return np.where(condition, *(np.asarray(x).astype(result.dtype, copy=False) for x in (yes, no)))


def _iota(*, axis: int, result: Any) -> Any:
    steps = np.arange(result.shape[axis], dtype=result.dtype)
    return steps if result.ndim == 1 else _cast(steps.reshape((-1,) + (1,) * (result.ndim - axis - 1)), result=result)


CAST = Op("cast", Kind.ELEMENTWISE, _cast, shaped=True)
"""(value): its elements as `astype` converts them. Also a copy, a fill, and a Python number made a NumPy scalar.

Complex never goes to a real dtype other than bool, because NumPy warns of that in its own words.
"""

WHERE = Op("where", Kind.ELEMENTWISE, _where, shaped=True)
"""(bools, yes, no): the last two are cast to the result's dtype."""

IOTA = Op("iota", Kind.ELEMENTWISE, _iota, shaped=True)
"""(), axis: each element is its own index along that axis, as int64."""


# Views: the first operand is the array whose memory the result shares.


def _slice(array: Any, *numbers: int, pattern: str, result: Any) -> Any:
    given, sizes, index = iter(numbers), iter(result.shape), list[Any]()
    for entry in pattern:
        if entry == "i":
            index.append(next(given))
        elif entry == "n":
            next(sizes)
            index.append(None)
        else:
            start, step, size = next(given), next(given), next(sizes)
            stop = start + step * size
            index.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0, step))
    return array[(*index, ...)]


SLICE = Op("slice", Kind.VIEW, _slice, shaped=True)
"""(array, *ints), pattern: basic indexing, with one letter for each entry and no axis left out.

"i" takes an index and drops its axis, "s" takes a start and a step, and "n" inserts an axis of size 1.
Indices are in range and not negative, except that the start of an empty slice may be anything.
"""

TRANSPOSE = Op("transpose", Kind.VIEW, lambda array, *, axes: array.transpose(axes))
BROADCAST = Op("broadcast", Kind.VIEW, lambda array, *, result: np.broadcast_to(array, result.shape), shaped=True)

DIAGONAL = Op("diagonal", Kind.VIEW, lambda array: array.diagonal(0, -2, -1))
"""(array): the main diagonal of the last two axes, as the last axis."""

WINDOWS = Op(
    "windows",
    Kind.VIEW,
    lambda array, *, axes, result: sliding_window_view(
        array, result.shape[array.ndim :], axes, writeable=result.writeable
    ),
    shaped=True,
)
"""(array), axes: sliding windows, with one more axis at the end for each of `axes`. Never written."""

RESHAPE = Op("reshape", Kind.VIEW, lambda array, *, result: array.reshape(result.shape), shaped=True)
"""(array): the same elements in C order, where the layout is known to allow a view."""

PART = Op("part", Kind.VIEW, lambda array, *, name: getattr(array, name))
"""(complex array or scalar), name: its "real" or "imag" part. That of a scalar is a scalar."""

REINTERPRET = Op("reinterpret", Kind.VIEW, lambda array, *, result: array.view(result.dtype), shaped=True)
"""(array): the same bytes as another dtype. If the item sizes differ, the last axis is contiguous."""


@dataclass(frozen=True)
class AxisIndex:
    """The index along one axis of a view's base: `start + sum(step * index[axis] for axis, step in steps)`."""

    start: Size
    steps: tuple[tuple[int, Size], ...] = ()


def index_map(node: Node) -> tuple[AxisIndex, ...] | None:
    """Where each element of a view lies in its base. None for `reshape`, `part` and `reinterpret`."""
    base: Any = node.operands[0]
    view: Any = node.result.type
    if node.op is SLICE:
        numbers: Any = iter(node.operands[1:])
        found, axis = [], 0
        for entry in node.attrs["pattern"]:
            if entry != "n":
                found.append(AxisIndex(next(numbers), ((axis, next(numbers)),) if entry == "s" else ()))
            axis += entry != "i"
        return tuple(found)
    rank = base.type.ndim
    sources: list[list[int]]
    if node.op is TRANSPOSE:
        sources = [[node.attrs["axes"].index(axis)] for axis in range(rank)]
    elif node.op is BROADCAST:
        sources = [[] if size == 1 else [axis + view.ndim - rank] for axis, size in enumerate(base.type.shape)]
    elif node.op is DIAGONAL:
        sources = [[min(axis, rank - 2)] for axis in range(rank)]
    elif node.op is WINDOWS:
        slid = node.attrs["axes"]
        sources = [[axis, *(rank + n for n, over in enumerate(slid) if over == axis)] for axis in range(rank)]
    else:
        return None
    return tuple(AxisIndex(0, tuple((axis, 1) for axis in axes)) for axes in sources)


# Creation.

EMPTY = Op("empty", Kind.CREATE, lambda *, result: allocate(result), shaped=True)
ZEROS = Op("zeros", Kind.CREATE, lambda *, result: allocate(result, np.zeros), shaped=True)

LITERAL = Op("literal", Kind.CREATE, lambda *, data: data.copy("K"))
"""(), data: a fresh copy of a constant array."""


def _concatenate(*arrays: Any, axis: int, result: Any) -> Any:
    return np.concatenate(arrays, axis, out=allocate(result), casting="unsafe")


CONCATENATE = Op("concatenate", Kind.CREATE, _concatenate, shaped=True)
"""(*arrays), axis: each is cast to the result's dtype."""


# Memory. A write behaves as if all its other operands had been copied first.


def _store(array: Any, value: Any, *index: int) -> None:
    array[index] = value


def _assign(array: Any, value: Any, mask: Any = True) -> None:
    np.copyto(array, np.asarray(value), casting="unsafe", where=mask)


def _scatter(array: Any, values: Any, *indices: Any, combine: np.ufunc | None = None) -> None:
    if combine is None:
        array[indices] = values
    else:
        combine.at(array, indices, values)


def _place(array: Any, values: Any, mask: Any) -> None:
    array[mask] = values


LOAD = Op("load", Kind.MEMORY, lambda array, *index: array[index])
"""(array, *ints): one element, as a scalar. The indices are in range and not negative."""

STORE = Op("store", Kind.MEMORY, _store, writes=True)
"""(array, scalar of its dtype, *ints): write one element."""

ASSIGN = Op("assign", Kind.MEMORY, _assign, writes=True)
"""(array, value[, bools]): write the value, cast and broadcast, everywhere or where the broadcast mask is true."""

GATHER = Op("gather", Kind.MEMORY, lambda array, *indices: np.ascontiguousarray(array[indices]))
"""(array, *indices): index the leading axes with integer arrays or ints that broadcast together.

The result has their shape, then the remaining axes. Negative indices wrap. Fails on one out of range.
"""

SCATTER = Op("scatter", Kind.MEMORY, _taking_quiet(_scatter), writes=True)
"""(array, values of its dtype, *indices), combine=None: the write that matches `gather`, in C order of the indices.

The values broadcast to the shape that `gather` would give. `combine` is a ufunc, applied as by its `at`.
Fails on an index out of range.
"""


def signals_nan(node: Node) -> bool:
    """Whether it is a scatter whose comparisons give an "invalid value" warning for a NaN."""
    array: Any = node.operands[0] if node.attrs.get("combine") in (np.maximum, np.minimum) else None
    return array is not None and array.type.dtype.kind == "f" and "quiet" not in node.attrs


COUNT = Op("count", Kind.MEMORY, lambda mask: int(np.count_nonzero(mask)))
"""(bool array): how many are true, as a Python int."""

COMPRESS = Op("compress", Kind.MEMORY, lambda array, mask: np.ascontiguousarray(array[mask]))
"""(array, bools shaped as its leading axes): the chosen entries in C order. The first size is the mask's `count`."""

PLACE = Op("place", Kind.MEMORY, _place, writes=True)
"""(array, values, bools): the write that matches `compress`. The values are cast, and broadcast to its shape."""


# Reductions. `axes` are sorted and not negative. Elements are first cast to the result's dtype.

_REDUCTION_NAMES = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def depends_on_order(ufunc: object, dtype: DType) -> bool:
    """Whether the reduction is a product of floats, which has to take its elements one after another."""
    return ufunc is np.multiply and dtype.kind in "fc"


@functools.cache
def reduce_op(ufunc: np.ufunc) -> Op:
    """(array), axes, keepdims: for an associative and commutative ufunc. Only one with an identity meets an empty axis.

    The ufuncs are add, multiply, maximum, minimum, fmax, fmin, and the logical and bitwise and, or and xor.
    One that `depends_on_order` takes its elements in C order of `axes`, which is also their order in memory.
    """

    def meaning(array: Any, *, axes: tuple[int, ...], keepdims: bool, result: Any) -> Any:
        return ufunc.reduce(array, axes, result.dtype, keepdims=keepdims)

    name = _REDUCTION_NAMES.get(ufunc.__name__, f"{ufunc.__name__}.reduce")
    return Op(name, Kind.REDUCE, _taking_quiet(meaning), ufunc, shaped=True)


@functools.cache
def accumulate_op(ufunc: np.ufunc) -> Op:
    """(array), axis: running results of any binary ufunc that keeps its dtype, strictly in order."""

    def meaning(array: Any, *, axis: int, result: Any) -> Any:
        return ufunc.accumulate(array, axis, result.dtype)

    return Op(f"{ufunc.__name__}.accumulate", Kind.REDUCE, meaning, ufunc, shaped=True)


ARGMAX = Op("argmax", Kind.REDUCE, lambda array, *, axis: array.argmax(axis))
"""(real array), axis: the first position of the largest, or of a NaN. The axis is not empty, and is dropped."""

ARGMIN = Op("argmin", Kind.REDUCE, lambda array, *, axis: array.argmin(axis))

MATMUL = Op("matmul", Kind.PRODUCT, _taking_quiet(np.matmul))
"""(a, b): `np.matmul` of two arrays that have the result's dtype. Either may be a vector; batches broadcast."""


CALL = Op("call", Kind.CALL)
"""(*operands), function, name, nesting, effectful=False, writes=(): call `function(*operands)` in Python.

`nesting` says what comes back: None for something to ignore, an index into the node's results, or a tuple of
nestings for a sequence of that length. An array result may name other results, which are not in `nesting`, as
its sizes: each is the whole size of an axis, and is read from there. Each result must have exactly its type.
A result never shares memory with an operand, and the function keeps no operand unless it is `effectful`.

A call that is not `effectful` may be repeated, moved or shared: if it raises or a type is wrong, that is an
ordinary side exit. An `effectful` one runs exactly once, in order, so its side exit is RAISED or RETURNED.
It writes only the arrays at the operand positions in `writes`. Pending floating-point warnings are issued
before it, because it may change `np.errstate`.
"""
