"""Turns values into Python objects by a table, so that an exit or a call takes little code of its own.

A table is a row of words: how many objects it gives, where it ends, and then its entries.
"""

from __future__ import annotations

import enum

from sot.backends.native.assembler import F64, I8, I32, I64, PTR, VOID, Code, Field, Module, Register, define
from sot.backends.native.support import arrays, blocks, buffers, layout, objects, process
from sot.backends.native.support.routines import Routines


class PayloadKind(enum.IntEnum):
    """What an entry's payload is."""

    OBJECT = enum.auto()  # A borrowed object.
    AGAIN = enum.auto()  # Where an earlier entry starts.
    HELD = enum.auto()  # The owner of an object, or NULL for None.
    WHOLE = enum.auto()  # The owner of an array, which may have no object yet, or NULL for None.
    COPY = enum.auto()  # The data of an array on the stack.
    VIEW = enum.auto()  # Where its base's entry starts.
    BOOL = enum.auto()
    INT = enum.auto()
    FLOAT = enum.auto()
    COMPLEX = enum.auto()
    NUMPY_BOOL = enum.auto()
    NUMPY = enum.auto()  # A NumPy scalar, in two words. Its class and its size follow.


HIDDEN = -1  # In place of a position: the object is only some view's base.
HEADER_WORDS, PAYLOAD_WORD = 2, 3
_COUNT, _END = Field(0), Field(8)
_KIND, _BYTES, _POSITION, _PAYLOAD = Field(0), Field(8), Field(16), Field(24)
_OBJECT = Field(24, PTR)  # It takes the payload's place.
_CLASS, _ITEMSIZE = Field(40, PTR), Field(48)
# An array's entry goes on with these, then its sizes, then its strides in bytes.
_DTYPE, _RANK, _EXTENT, _FLAGS = Field(32, PTR), Field(40), Field(48), Field(56)
_GEOMETRY = 64


def box(c: Code, arena: Register, table: Register) -> Register:
    """A new tuple, or NULL. It takes the GIL."""
    return _ROUTINES.call(c, "box", PTR, arena, table)


def _geometry(entry: Register) -> tuple[Register, Register, Register]:
    return entry[_DTYPE], entry[_RANK].to(I32), entry + _GEOMETRY


def _write_one(module: Module) -> None:
    with define(module, "_object", PTR, PTR, PTR, PTR, attributes="alwaysinline") as (c, (arena, table, entry)):
        c, kind, payload, pointer = c, entry[_KIND], entry[_PAYLOAD], entry[_OBJECT]
        number = entry + _PAYLOAD.offset

        def give(obj: Register) -> None:
            c.ret(objects.incref(c, obj))

        def whole(owner: Register) -> Register:
            return arrays.ROUTINES.call(c, "owning_array", PTR, owner, *_geometry(entry), entry[_EXTENT])

        with c.when(kind.eq(PayloadKind.HELD) | kind.eq(PayloadKind.WHOLE)):
            with c.when(pointer.is_null):
                give(objects.none(c))
            with c.when(kind.eq(PayloadKind.WHOLE)):
                c.ret(whole(pointer))
            give(pointer[blocks.OBJECT])
        with c.when(kind.eq(PayloadKind.OBJECT)):
            give(pointer)
        with c.when(kind.eq(PayloadKind.AGAIN)):
            give((table + payload)[_OBJECT])
        with c.when(kind.eq(PayloadKind.VIEW)):
            base = (table + payload)[_OBJECT]
            data, flags = base[layout.ARRAY_DATA] + entry[_EXTENT], entry[_FLAGS].to(I32)
            c.ret(arrays.ROUTINES.call(c, "view_array", PTR, base, *_geometry(entry), data, flags))
        with c.when(kind.eq(PayloadKind.COPY)):
            owner = buffers.allocate(c, arena, entry[_EXTENT])
            with c.when(owner.is_null):
                c.ret(c.call("PyErr_NoMemory", PTR))
            c.call("memcpy", PTR, buffers.memory(c, owner), pointer, entry[_EXTENT])
            array = whole(owner)
            buffers.release(c, arena, owner)
            c.ret(array)
        _write_numbers(c, kind, entry, number)


def _write_numbers(c: Code, kind: Register, entry: Register, number: Register) -> None:
    c, is_true = c, number.load(I8).ne(0)
    with c.when(kind.eq(PayloadKind.INT)):
        c.ret(c.call("PyLong_FromLongLong", PTR, number.load(I64)))
    with c.when(kind.eq(PayloadKind.FLOAT)):
        c.ret(c.call("PyFloat_FromDouble", PTR, number.load(F64)))
    with c.when(kind.eq(PayloadKind.BOOL)):
        c.ret(c.call("PyBool_FromLong", PTR, is_true.to(I64)))
    with c.when(kind.eq(PayloadKind.COMPLEX)):
        c.ret(c.call("PyComplex_FromDoubles", PTR, number.load(F64), (number + 8).load(F64)))
    with c.when(kind.eq(PayloadKind.NUMPY_BOOL)):
        c.ret(objects.incref(c, c.select(is_true, process.numpy_bool(c, True), process.numpy_bool(c, False))))
    scalar = c.call("PyType_GenericAlloc", PTR, entry[_CLASS], 0)
    with c.when(~scalar.is_null):
        c.call("memcpy", PTR, scalar + layout.SCALAR_VALUE, number, entry[_ITEMSIZE])
    c.ret(scalar)


def _write(module: Module) -> None:
    _write_one(module)
    with define(module, "box", PTR, PTR, PTR) as (c, (arena, table)):
        with c.when(~arena[blocks.ARENA_THREAD_STATE].is_null):
            buffers.ROUTINES.call(c, "acquire_gil", VOID, arena)
        packed = c.variable(c.call("PyTuple_New", PTR, table[_COUNT]))
        items, end = packed.get(), c.variable(8 * HEADER_WORDS)
        c.return_if(items.is_null, c.null)
        with c.loop() as making:
            c.jump_if(end.get() >= table[_END], making)
            entry = table + end.get()
            entry[_OBJECT] = made = c.call("_object", PTR, arena, table, entry)
            with c.when(made.is_null, likely=False):
                packed.set(c.null)
            c.jump_if(made.is_null, making)
            with c.when(entry[_POSITION].ne(HIDDEN)):
                (items + layout.TUPLE_ITEMS + entry[_POSITION] * 8).store(made)
            end.set(end.get() + entry[_BYTES])
        cursor = c.variable(8 * HEADER_WORDS)
        with c.loop() as dropping:
            c.jump_if(cursor.get() >= end.get(), dropping)
            entry = table + cursor.get()
            with c.when(entry[_POSITION].eq(HIDDEN)):
                objects.decref(c, entry[_OBJECT])
            cursor.set(cursor.get() + entry[_BYTES])
        with c.when(packed.get().is_null, likely=False):
            objects.decref(c, items)
        c.ret(packed.get())


_ROUTINES = Routines(_write)
