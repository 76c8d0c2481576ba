"""Reading NumPy arrays, and making them from our buffers. Strides here are in bytes."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from sot.backends.native.support import blocks, buffers, emit, layout, objects, process
from sot.backends.native.support.code import Code, Expr, Routines, define
from sot.backends.native.support.emit import I8, I32, I64, NULL, PTR, VOID, Int

C_CONTIGUOUS, F_CONTIGUOUS, OWNDATA, ALIGNED, WRITEABLE = 0x1, 0x2, 0x4, 0x100, 0x400

SWAPPED = ord(">" if sys.byteorder == "little" else "<")
_HANDLER_NAME_BYTES = 127
_HANDLER_VERSION = 1
_HANDLER_FUNCTIONS = {
    "handler_malloc": ir.FunctionType(PTR, [PTR, I64]),
    "handler_calloc": ir.FunctionType(PTR, [PTR, I64, I64]),
    "handler_realloc": ir.FunctionType(PTR, [PTR, PTR, I64]),
    "handler_free": ir.FunctionType(VOID, [PTR, PTR, I64]),
}


def data(b: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return emit.load(b, PTR, array, layout.ARRAY_DATA.offset)


def ndim(b: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return b.sext(Expr(b, array)[layout.ARRAY_NDIM], I64)


def size(b: ir.IRBuilder, array: ir.Value, axis: int) -> ir.Value:
    return emit.load(b, I64, Expr(b, array)[layout.ARRAY_SHAPE], 8 * axis)


def stride(b: ir.IRBuilder, array: ir.Value, axis: int) -> ir.Value:
    return emit.load(b, I64, Expr(b, array)[layout.ARRAY_STRIDES], 8 * axis)


def descr(b: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return emit.load(b, PTR, array, layout.ARRAY_DESCR.offset)


def base(b: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return emit.load(b, PTR, array, layout.ARRAY_BASE.offset)


def flags(b: ir.IRBuilder, array: ir.Value) -> ir.Value:
    return emit.load(b, I32, array, layout.ARRAY_FLAGS.offset)


def has_dtype(b: ir.IRBuilder, array: ir.Value, dtype: np.dtype[Any]) -> ir.Value:
    """Equal dtypes need not be one object: an unpickled array has its own."""
    actual = Expr(b, descr(b, array))
    return b.and_(actual[layout.DESCR_TYPE_NUMBER].eq(dtype.num), actual[layout.DESCR_BYTE_ORDER].ne(SWAPPED))


def owning_array(
    b: ir.IRBuilder, owner: ir.Value, dtype: np.dtype[Any], shape: Sequence[Int], strides: Sequence[Int]
) -> ir.Value:
    """A new reference to the array of a whole buffer, which takes over the memory without a copy.

    While the owner lives, every call gives the same array.
    """
    nbytes = emit.i64(dtype.itemsize)
    for extent in shape:
        nbytes = b.mul(nbytes, emit.i64(extent))
    return ROUTINES.call(b, "owning_array", PTR, owner, *_geometry(b, dtype, shape, strides), nbytes)


def view_array(
    b: ir.IRBuilder,
    base: ir.Value,
    dtype: np.dtype[Any],
    data: ir.Value,
    shape: Sequence[Int],
    strides: Sequence[Int],
    writeable: bool = True,
) -> ir.Value:
    """A new view into the borrowed array `base`. It is read-only if `base` is."""
    allowed = I32(WRITEABLE if writeable else 0)
    return ROUTINES.call(b, "view_array", PTR, base, *_geometry(b, dtype, shape, strides), data, allowed)


def _geometry(b: ir.IRBuilder, dtype: np.dtype[Any], shape: Sequence[Int], strides: Sequence[Int]) -> list[ir.Value]:
    if len(shape) != len(strides):
        raise ValueError(f"{len(shape)} sizes need as many strides, not {len(strides)}")
    return [process.dtype_object(b, dtype), I32(len(shape)), emit.stack_array(b, [*shape, *strides])]


def _new_array(c: Code, dtype: Expr, rank: Expr, geometry: Expr, memory: Expr, array_flags: ir.Value) -> Expr:
    objects.incref(c.b, dtype)  # NumPy takes this reference over.
    cls = process.type_object(c.b, np.ndarray)
    strides = geometry + rank.to(I64) * 8
    new_from_descr = process.numpy_api("PyArray_NewFromDescr")
    array = c.call(new_from_descr, PTR, cls, dtype, rank, geometry, strides, memory, array_flags, NULL)
    c.return_if(array.is_null, c.null)
    return array


def _memory_handler(c: Code) -> Expr:
    """The capsule through which NumPy frees and resizes our blocks. It is made once, and never dies."""
    module = c.b.module
    functions = [buffers.ROUTINES.function(module, *each) for each in _HANDLER_FUNCTIONS.items()]
    name = emit.byte_array(b"sot".ljust(_HANDLER_NAME_BYTES, b"\0"))
    description = ir.Constant.literal_struct([name, I8(_HANDLER_VERSION), NULL, *functions])
    handler = emit.private_global(module, "handler", description, constant=True)
    capsule = c.wrap(emit.private_global(module, "capsule", NULL))
    with c.when(capsule.load(PTR).is_null, likely=False):
        capsule.store(c.call("PyCapsule_New", PTR, handler, emit.c_string(c.b, "mem_handler"), NULL))
        c.return_if(capsule.load(PTR).is_null, c.null)
    return capsule.load(PTR)


def _write(module: ir.Module) -> None:
    with define(module, "owning_array", PTR, PTR, PTR, I32, PTR, I64) as (c, parameters):
        owner, dtype, rank, geometry, nbytes = parameters
        with c.when(owner[blocks.OBJECT].is_null):
            handler = _memory_handler(c)
            memory = owner + blocks.HEADER_BYTES
            array = _new_array(c, dtype, rank, geometry, memory, I32(WRITEABLE))
            array[layout.ARRAY_FLAGS] |= OWNDATA
            array[layout.ARRAY_HANDLER] = objects.incref(c.b, handler)
            c.call("PyTraceMalloc_Track", I32, I32(np.lib.tracemalloc_domain), memory, nbytes)
            owner[blocks.OBJECT], owner[blocks.IS_EXPORTED] = array, 1
        c.ret(objects.incref(c.b, owner[blocks.OBJECT]))

    with define(module, "view_array", PTR, PTR, PTR, I32, PTR, PTR, I32) as (c, parameters):
        viewed, dtype, rank, geometry, memory, allowed = parameters
        c.return_if(viewed.is_null, c.null)
        array = _new_array(c, dtype, rank, geometry, memory, viewed[layout.ARRAY_FLAGS] & allowed)
        status = c.call(process.numpy_api("PyArray_SetBaseObject"), I32, array, objects.incref(c.b, viewed))
        c.return_if(status.eq(0), array)
        objects.decref(c.b, array)
        c.ret(c.null)


ROUTINES = Routines(_write)
