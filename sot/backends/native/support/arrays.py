"""Makes NumPy arrays from our buffers. Each routine gives a new reference, and its geometry has strides in bytes.

`owning_array` takes over a whole buffer without a copy, and gives the same array for as long as the owner lives.
`view_array` looks into a borrowed array, and is read-only if that is.
"""

import sys

import numpy as np

from sot.backends.native.assembler import I32, I64, PTR, Code, Module, Register, bytes_literal, define
from sot.backends.native.support import blocks, buffers, layout, objects, process
from sot.backends.native.support.routines import Routines

C_CONTIGUOUS, OWNDATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400

SWAPPED = ord(">" if sys.byteorder == "little" else "<")
_HANDLER_NAME_BYTES = 127
_HANDLER_VERSION = 1
_HANDLER_FUNCTIONS = "handler_malloc", "handler_calloc", "handler_realloc", "handler_free"


def _new_array(
    c: Code, dtype: Register, rank: Register, geometry: Register, memory: Register, array_flags: Register
) -> Register:
    objects.incref(c, dtype)  # NumPy takes this reference over.
    cls = process.type_object(c, np.ndarray)
    strides = geometry + rank.to(I64) * 8
    new_from_descr = process.numpy_api("PyArray_NewFromDescr")
    array = c.call(new_from_descr, PTR, cls, dtype, rank, geometry, strides, memory, array_flags, c.null)
    c.return_if(array.is_null, c.null)
    return array


def _memory_handler(c: Code) -> Register:
    """The capsule through which NumPy frees and resizes our blocks. It is made once, and never dies."""
    functions = ", ".join(str(buffers.ROUTINES.function(c, name)) for name in _HANDLER_FUNCTIONS)
    name = bytes_literal(b"sot".ljust(_HANDLER_NAME_BYTES, b"\0") + bytes([_HANDLER_VERSION]))
    handler = c.data(f"{{[{_HANDLER_NAME_BYTES + 1} x i8], [5 x ptr]}} {{{name}, [5 x ptr] [ptr null, {functions}]}}")
    capsule = c.data("ptr null", is_constant=False)
    with c.when(capsule.load(PTR).is_null, likely=False):
        capsule.store(c.call("PyCapsule_New", PTR, handler, c.data(b"mem_handler\0"), c.null))
        c.return_if(capsule.load(PTR).is_null, c.null)
    return capsule.load(PTR)


def _write(module: Module) -> None:
    with define(module, "owning_array", PTR, PTR, PTR, I32, PTR, I64) as (c, parameters):
        owner, dtype, rank, geometry, nbytes = parameters
        with c.when(owner[blocks.OBJECT].is_null):
            handler = _memory_handler(c)
            memory = owner + blocks.HEADER_BYTES
            array = _new_array(c, dtype, rank, geometry, memory, c.i32(WRITEABLE))
            array[layout.ARRAY_FLAGS] |= OWNDATA
            array[layout.ARRAY_HANDLER] = objects.incref(c, handler)
            c.call("PyTraceMalloc_Track", I32, c.i32(np.lib.tracemalloc_domain), memory, nbytes)
            owner[blocks.OBJECT], owner[blocks.IS_EXPORTED] = array, 1
        c.ret(objects.incref(c, owner[blocks.OBJECT]))

    with define(module, "view_array", PTR, PTR, PTR, I32, PTR, PTR, I32) as (c, parameters):
        viewed, dtype, rank, geometry, memory, allowed = parameters
        c.return_if(viewed.is_null, c.null)
        array = _new_array(c, dtype, rank, geometry, memory, viewed[layout.ARRAY_FLAGS] & allowed)
        status = c.call(process.numpy_api("PyArray_SetBaseObject"), I32, array, objects.incref(c, viewed))
        c.return_if(status.eq(0), array)
        objects.decref(c, array)
        c.ret(c.null)


ROUTINES = Routines(_write)
