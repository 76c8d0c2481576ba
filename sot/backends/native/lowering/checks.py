"""Checks Python objects against the graph's types, and reads them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from sot.backends.native.lanes import Lanes
from sot.backends.native.support import arrays, emit, layout, objects, process, scalars
from sot.backends.native.support.code import Code, Expr, Operand, Routines, define
from sot.backends.native.support.emit import I1, I64, PTR
from sot.ir.graph import Value
from sot.ir.sizes import INT_MAX, INT_MIN, Size
from sot.ir.types import ArrayType, ScalarType
from sot.ops import scalar_math

_LIST, _LIST_OR_TUPLE = 1 << 25, 3 << 25  # Among a type's flags.
_TWINS = {"l": "q", "q": "l", "L": "Q", "Q": "L"}


def scalar(lanes: Lanes, obj: Expr, value: Value, require: Callable[[Expr], None]) -> scalar_math.Value:
    declared, b = value.type, lanes.builder
    assert isinstance(declared, ScalarType)
    require(Expr(b, objects.has_type(b, obj, declared.cls)))
    if declared.python is bool:
        return lanes.wrap(Expr(b, scalars.unbox_python(b, obj, bool)).ne(0), declared.dtype)
    if declared.python is not int:
        return lanes.load(obj + layout.SCALAR_VALUE, declared.dtype)
    number, fits = (Expr(b, each) for each in scalars.unbox_int(b, obj))
    if value.low > INT_MIN or value.high < INT_MAX:
        fits &= (number >= max(value.low, INT_MIN)) & (number <= min(value.high, INT_MAX))
    require(fits)
    return lanes.wrap(number, declared.dtype)


def array_words(declared: ArrayType, size: Callable[[Size], Operand]) -> list[Operand]:
    """What `has_layout` compares an array with."""
    dtype = declared.dtype
    twin = np.dtype(_TWINS.get(dtype.char, dtype.char))  # Equal dtypes with another number.
    flags = arrays.ALIGNED | arrays.WRITEABLE * declared.writeable
    axes = zip(declared.shape, declared.strides, strict=True)
    geometry = [size(each) for extent, stride in axes for each in (extent, stride * dtype.itemsize)]
    return [declared.ndim, dtype.num, twin.num if twin == dtype else dtype.num, flags, *geometry]


def has_layout(c: Code, obj: Expr, words: Expr, also: Expr) -> Expr:
    """`also` is a class that passes for an ndarray, or NULL."""
    return c.wrap(_ROUTINES.call(c.b, "has_layout", I1, obj, words, also))


def is_sequence(c: Code, obj: Expr, length: int) -> Expr:
    return c.wrap(_ROUTINES.call(c.b, "is_sequence", I1, obj, length))


def item(c: Code, sequence: Expr, index: int) -> Expr:
    """Borrowed, from what `is_sequence` has passed."""
    return c.wrap(_ROUTINES.call(c.b, "item", PTR, sequence, index))


def any_overlap(c: Code, written: Sequence[tuple[Expr, int]], others: Sequence[tuple[Expr, int]]) -> Expr:
    """Whether the bounds of a written array meet those of any other. Each comes with its item size."""
    pairs = emit.stack_array(c.b, [word for pair in (*written, *others) for word in pair])
    return c.wrap(
        Routines(_write_overlap).call(c.b, "any_overlap", I1, pairs, len(written), len(written) + len(others))
    )


def _write(module: ir.Module) -> None:
    with define(module, "has_layout", I1, PTR, PTR, PTR) as (c, (obj, words, also)):
        rank, number, twin, flags = ((words + 8 * position).load() for position in range(4))
        cls = obj[layout.OBJECT_TYPE]
        c.return_if(cls.ne(process.type_object(c.b, np.ndarray)) & cls.ne(also), False)
        actual = obj[layout.ARRAY_DESCR][layout.DESCR_TYPE_NUMBER].to(I64)
        fits = (actual.eq(number) | actual.eq(twin)) & obj[layout.ARRAY_NDIM].to(I64).eq(rank)
        fits &= obj[layout.ARRAY_DESCR][layout.DESCR_BYTE_ORDER].ne(arrays.SWAPPED)
        c.return_if(~(fits & (obj[layout.ARRAY_FLAGS].to(I64) & (arrays.ALIGNED | arrays.WRITEABLE)).eq(flags)), False)
        is_empty, strides_fit = c.variable(c.wrap(I1(False))), c.variable(c.wrap(I1(True)))
        with c.range(0, rank) as axis:
            size, wanted = (obj[layout.ARRAY_SHAPE] + axis * 8).load(), words + 32 + axis * 16
            c.return_if(size.ne(wanted.load()), False)
            stride = (obj[layout.ARRAY_STRIDES] + axis * 8).load()
            is_empty.set(is_empty.get() | size.eq(0))
            strides_fit.set(strides_fit.get() & (size.eq(1) | stride.eq((wanted + 8).load())))
        c.ret(is_empty.get() | strides_fit.get())

    with define(module, "is_sequence", I1, PTR, I64) as (c, (obj, length)):
        c.return_if((c.call("PyType_GetFlags", I64, obj[layout.OBJECT_TYPE]) & _LIST_OR_TUPLE).eq(0), False)
        c.ret(obj[layout.OBJECT_LENGTH].eq(length))

    with define(module, "item", PTR, PTR, I64) as (c, (obj, index)):
        with c.when((c.call("PyType_GetFlags", I64, obj[layout.OBJECT_TYPE]) & _LIST).ne(0)):
            c.ret(objects.list_item(c.b, obj, index))
        c.ret(objects.tuple_item(c.b, obj, index))


def _write_overlap(module: ir.Module) -> None:
    with define(module, "any_overlap", I1, PTR, I64, I64) as (c, (pairs, written, count)):
        with c.range(0, count) as position:
            pair = pairs + position * 16
            obj = pair.load(PTR)
            start = obj[layout.ARRAY_DATA].to(I64)
            low, high, is_empty = (
                c.variable(start),
                c.variable(start + (pair + 8).load()),
                c.variable(c.wrap(I1(False))),
            )
            with c.range(0, obj[layout.ARRAY_NDIM].to(I64)) as axis:
                size = (obj[layout.ARRAY_SHAPE] + axis * 8).load()
                reach = (size - 1) * (obj[layout.ARRAY_STRIDES] + axis * 8).load()
                low.set(low.get() + c.min(reach, 0))
                high.set(high.get() + c.max(reach, 0))
                is_empty.set(is_empty.get() | size.eq(0))
            first, end = c.select(is_empty.get(), 0, low.get()), c.select(is_empty.get(), 0, high.get())
            with c.range(0, c.min(position, written)) as earlier:
                other = pairs + earlier * 16
                c.return_if((first < (other + 8).load()) & (other.load() < end), True)
            pair.store(first)
            (pair + 8).store(end)
        c.ret(False)


_ROUTINES = Routines(_write)
