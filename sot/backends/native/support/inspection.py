"""Routines that test the layout of arrays and sequences."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sot.backends.native.assembler import I1, I32, I64, PTR, Code, Module, Register, define
from sot.backends.native.support import arrays, layout, objects, process
from sot.backends.native.support.routines import Routines

_LIST, _LIST_OR_TUPLE = 1 << 25, 3 << 25  # Among a type's flags.


def has_layout(c: Code, obj: Register, words: Register, also: Register) -> Register:
    """`also` is a class that passes for an ndarray, or NULL."""
    return ROUTINES.call(c, "has_layout", I1, obj, words, also)


def is_sequence(c: Code, obj: Register, length: int) -> Register:
    return ROUTINES.call(c, "is_sequence", I1, obj, length)


def item(c: Code, sequence: Register, index: int) -> Register:
    """Borrowed, from what `is_sequence` has passed."""
    return ROUTINES.call(c, "item", PTR, sequence, index)


def any_overlap(c: Code, written: Sequence[tuple[Register, int]], others: Sequence[tuple[Register, int]]) -> Register:
    """Whether the bounds of a written array meet those of any other. Each comes with its item size."""
    pairs = c.stack_array([word for pair in (*written, *others) for word in pair])
    return Routines(_write_overlap).call(c, "any_overlap", I1, pairs, len(written), len(written) + len(others))


def _write(module: Module) -> None:
    with define(module, "has_layout", I1, PTR, PTR, PTR) as (c, (obj, words, also)):
        rank, number, twin, flags = ((words + 8 * position).load() for position in range(4))
        cls = obj[layout.OBJECT_TYPE]
        c.return_if(cls.ne(process.type_object(c, np.ndarray)) & cls.ne(also), False)
        actual = obj[layout.ARRAY_DESCR][layout.DESCR_TYPE_NUMBER].to(I64)
        fits = (actual.eq(number) | actual.eq(twin)) & obj[layout.ARRAY_NDIM].to(I64).eq(rank)
        fits &= obj[layout.ARRAY_DESCR][layout.DESCR_BYTE_ORDER].ne(arrays.SWAPPED)
        c.return_if(~(fits & (obj[layout.ARRAY_FLAGS].to(I64) & (arrays.ALIGNED | arrays.WRITEABLE)).eq(flags)), False)
        is_empty, strides_fit = c.variable(False), c.variable(True)
        with c.range(0, rank) as axis:
            size, wanted = (obj[layout.ARRAY_SHAPE] + axis * 8).load(), words + 32 + axis * 16
            c.return_if(size.ne(wanted.load()), False)
            stride = (obj[layout.ARRAY_STRIDES] + axis * 8).load()
            is_empty.set(is_empty.get() | size.eq(0))
            strides_fit.set(strides_fit.get() & (size.eq(1) | stride.eq((wanted + 8).load())))
        c.ret(is_empty.get() | strides_fit.get())

    with define(module, "is_sequence", I1, PTR, I64) as (c, (obj, length)):
        c.return_if((c.call("PyType_GetFlags", I32, obj[layout.OBJECT_TYPE]) & _LIST_OR_TUPLE).eq(0), False)
        c.ret(obj[layout.OBJECT_LENGTH].eq(length))

    with define(module, "item", PTR, PTR, I64) as (c, (obj, index)):
        with c.when((c.call("PyType_GetFlags", I32, obj[layout.OBJECT_TYPE]) & _LIST).ne(0)):
            c.ret(objects.list_item(obj, index))
        c.ret(objects.tuple_item(obj, index))


def _write_overlap(module: Module) -> None:
    with define(module, "any_overlap", I1, PTR, I64, I64) as (c, (pairs, written, count)):
        with c.range(0, count) as position:
            pair = pairs + position * 16
            obj = pair.load(PTR)
            start = obj[layout.ARRAY_DATA].to(I64)
            low, high, is_empty = (
                c.variable(start),
                c.variable(start + (pair + 8).load()),
                c.variable(False),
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


ROUTINES = Routines(_write)
