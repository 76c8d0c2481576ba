"""Checks that CPython's and NumPy's structs are laid out as generated code assumes."""

import array
import collections
import ctypes
import functools
import struct
import sys
import types
from collections.abc import Iterator

import numpy as np

from sot.backends.native.assembler import Field
from sot.backends.native.support import arrays, layout, process
from sot.backends.native.support.process import peek

_WORD = Field(0)


@functools.cache
def layout_problem() -> str | None:
    """Why native code cannot run here, or None if it can."""
    # The checks are lazy and in order: a pointer is followed only once its neighbours have been found right.
    for checks in (_python_objects(), _containers(), _arrays(), _numbers(), _ufuncs()):
        for subject, is_right in checks:
            if not is_right:
                return f"this build of Python or NumPy lays out {subject} in a way that sot does not know"
    return None


def _python_objects() -> Iterator[tuple[str, bool]]:
    first, second = object(), object()
    yield "objects", object.__basicsize__ == 16 and peek(id(first), layout.OBJECT_TYPE) == id(object)
    pair, items, text = (first, second), [first, second], b"layout"
    yield "tuples", peek(id(pair), layout.OBJECT_LENGTH) == 2
    yield "tuples", peek(id(pair), Field(layout.TUPLE_ITEMS + 8)) == id(second)
    yield "lists", list.__basicsize__ == 40 and peek(id(items), layout.OBJECT_LENGTH) == 2
    yield "lists", peek(peek(id(items), layout.LIST_ITEMS), _WORD) == id(first)
    yield "bytes", ctypes.string_at(id(text) + layout.BYTES_CONTENT, len(text)) == text


class _Slotted:
    __slots__ = ("first", "second")


def _containers() -> Iterator[tuple[str, bool]]:
    held, text = object(), "some text"
    holders = [held] * 5  # A local may be passed as a borrowed reference, but an item never is.
    yield "references", peek(id(held), layout.OBJECT_COUNT) + 1 == sys.getrefcount(holders[0])
    tags = (8, 10, 1, 16) if layout.HAS_IMMORTALS else (1, 2**64 - 1, 0, 2)
    yield (
        "ints",
        all(
            peek(id(x), layout.INT_TAG) & ~(4 * layout.HAS_IMMORTALS) == tag
            for x, tag in zip((777, -777, 0, 2**40), tags, strict=True)
        ),
    )
    yield "ints", peek(id(777), layout.INT_DIGIT) == 777
    for sized in ({1: 2, 3: 4}, collections.deque("ab"), "ab", b"ab", bytearray(2), array.array("h", [1, 2])):
        yield "containers", peek(id(sized), layout.OBJECT_LENGTH) == 2
    members, items, cell = {1, 2}, [None] * 3, types.CellType(held)
    yield "containers", peek(id(members), layout.SET_LENGTH) == 2 and peek(id(items), layout.LIST_CAPACITY) == 3
    yield "strings", hash(text) % 2**64 == peek(id(text), layout.TEXT_HASH)
    yield "cells", peek(id(cell), Field(layout.CELL_CONTENT)) == id(held)
    typed, raw = array.array("h", [1, 2]), bytearray(b"abc")
    yield "buffers", peek(id(typed), layout.TYPED_ITEMS) == typed.buffer_info()[0]
    yield "buffers", peek(peek(id(typed), layout.TYPED_DESCRIPTION), layout.TYPECODE) == ord("h")
    yield "buffers", peek(id(raw), layout.BYTEARRAY_START) == np.frombuffer(raw, np.uint8).ctypes.data
    yield "slots", peek(peek(id(vars(_Slotted)["second"]), layout.MEMBER_DEFINITION), layout.MEMBER_OFFSET) == 24
    yield (
        "classes",
        (peek(id(_Slotted), layout.TYPE_SIZE), peek(id(_Slotted), layout.TYPE_FLAGS)) == (32, _Slotted.__flags__),
    )
    yield "classes", peek(id(_Slotted), layout.TYPE_NEW) == peek(id(object), layout.TYPE_NEW) != 0


def _arrays() -> Iterator[tuple[str, bool]]:
    yield "its C API", np.__version__.startswith("2.")
    yield "arrays", np.ndarray.__basicsize__ >= layout.ARRAY_HANDLER.offset + 8
    owner = np.zeros((3, 5), np.dtype(np.int32).newbyteorder())
    view = owner[1:, ::2]
    expected = {
        layout.ARRAY_DATA: view.ctypes.data,
        layout.ARRAY_NDIM: 2,
        layout.ARRAY_BASE: id(owner),
        layout.ARRAY_DESCR: id(view.dtype),
        layout.ARRAY_FLAGS: arrays.ALIGNED | arrays.WRITEABLE,
        layout.ARRAY_HANDLER: 0,
    }
    yield "arrays", all(peek(id(view), field) == value for field, value in expected.items())
    for field, values in ((layout.ARRAY_SHAPE, view.shape), (layout.ARRAY_STRIDES, view.strides)):
        yield "arrays", ctypes.string_at(peek(id(view), field), 16) == struct.pack("qq", *values)
    owner_flags = arrays.C_CONTIGUOUS | arrays.OWNDATA | arrays.ALIGNED | arrays.WRITEABLE
    yield "array flags", peek(id(owner), layout.ARRAY_FLAGS) == owner_flags
    current_handler = ctypes.PYFUNCTYPE(ctypes.py_object)(process.numpy_api_address("PyDataMem_GetHandler"))
    yield "memory handlers", peek(id(owner), layout.ARRAY_HANDLER) == id(current_handler())
    yield "dtypes", peek(id(view.dtype), layout.DESCR_TYPE_NUMBER) == view.dtype.num
    yield "dtypes", peek(id(view.dtype), layout.DESCR_BYTE_ORDER) == ord(view.dtype.byteorder)


def _numbers() -> Iterator[tuple[str, bool]]:
    for number in (1.5, 1.5 - 2j, *(np.dtype(char).type(101) for char in "?bBhHiIlLqQefdFD")):
        content = np.asarray(number).tobytes()
        yield "numbers", ctypes.string_at(id(number) + layout.SCALAR_VALUE, len(content)) == content


def _ufuncs() -> Iterator[tuple[str, bool]]:
    address = id(np.matmul)
    yield "ufuncs", peek(address, layout.UFUNC_ARGUMENT_COUNT) == np.matmul.nargs
    yield "ufuncs", peek(address, layout.UFUNC_LOOP_COUNT) == np.matmul.ntypes
    first_loop = bytes(np.dtype(char).num for char in np.matmul.types[0].replace("->", ""))
    yield "ufuncs", ctypes.string_at(peek(address, layout.UFUNC_TYPES), len(first_loop)) == first_loop
