"""Python objects in generated code, and generated code as a Python builtin.

Whatever counts references or calls Python needs the GIL. A new reference is NULL if an exception is set.
"""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.support import emit, layout, process
from sot.backends.native.support.code import Code, Expr, Routines, define
from sot.backends.native.support.emit import I1, I64, NULL, PTR, VOID, Int

ENTRY_TYPE = ir.FunctionType(PTR, [PTR, PTR, I64])
_METH_FASTCALL = 0x80
_ARGUMENTS_OFFSET = -(1 << 63)  # Lets a bound method put `self` in the slot before the arguments.

_new_builtin = process.python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)


def make_builtin(
    library: jit.Library, symbol: str, constants: Sequence[object] = (), name: str = "entry"
) -> Callable[..., Any]:
    """Wrap a function of ENTRY_TYPE. Its `self` holds the constants, and keeps the code alive."""
    c_name = name.encode(errors="backslashreplace")
    # The PyMethodDef is a bytes object: the collector cannot clear it while the builtin still needs it.
    definition = struct.pack("PPiP", id(c_name) + layout.BYTES_CONTENT, library.address(symbol), _METH_FASTCALL, 0)
    builtin: Callable[..., Any] = _new_builtin(definition, (*constants, library, definition, c_name), None)
    return builtin


def constant(b: ir.IRBuilder, self: ir.Value, index: int) -> ir.Value:
    return tuple_item(b, self, index)


def argument(b: ir.IRBuilder, args: ir.Value, index: int) -> ir.Value:
    return emit.load(b, PTR, args, 8 * index)


def bytes_data(b: ir.IRBuilder, obj: ir.Value) -> ir.Value:
    return emit.offset(b, obj, layout.BYTES_CONTENT)


def type_of(b: ir.IRBuilder, obj: ir.Value) -> ir.Value:
    return emit.load(b, PTR, obj, layout.OBJECT_TYPE.offset)


def has_type(b: ir.IRBuilder, obj: ir.Value, cls: type) -> ir.Value:
    return b.icmp_unsigned("==", type_of(b, obj), process.type_object(b, cls))


def none(b: ir.IRBuilder) -> ir.Value:
    return emit.symbol(b, "_Py_NoneStruct")


def incref(b: ir.IRBuilder, obj: ir.Value) -> ir.Value:
    """Gives the object back. How references are counted differs between versions, so CPython does it."""
    emit.call(b, "Py_IncRef", VOID, obj)
    return obj


def decref(b: ir.IRBuilder, obj: ir.Value) -> None:
    emit.call(b, "Py_DecRef", VOID, obj)


def length(b: ir.IRBuilder, sequence: ir.Value) -> ir.Value:
    return emit.load(b, I64, sequence, layout.OBJECT_LENGTH.offset)


def tuple_item(b: ir.IRBuilder, obj: ir.Value, index: Int) -> ir.Value:
    return emit.load(b, PTR, obj, Code(b).operand(index) * 8 + layout.TUPLE_ITEMS)


def list_item(b: ir.IRBuilder, obj: ir.Value, index: Int) -> ir.Value:
    return emit.load(b, PTR, Expr(b, obj)[layout.LIST_ITEMS], Code(b).operand(index) * 8)


def new_tuple(b: ir.IRBuilder, items: Sequence[ir.Value]) -> ir.Value:
    """Takes over the items' references. If one is NULL, the others are dropped and so is the result."""
    return Routines(_write_pack_tuple).call(b, "pack_tuple", PTR, emit.stack_array(b, items), len(items))


def call_object(
    b: ir.IRBuilder, callee: ir.Value, args: Sequence[ir.Value], kwnames: ir.Value | None = None
) -> ir.Value:
    """`kwnames` is a tuple that names the last of the borrowed `args`."""
    vector = emit.offset(b, emit.stack_array(b, [NULL, *args]), 8)
    count = emit.i64(len(args) + _ARGUMENTS_OFFSET)
    if kwnames is not None:
        count = b.sub(count, length(b, kwnames))
    return emit.call(b, "PyObject_Vectorcall", PTR, callee, vector, count, NULL if kwnames is None else kwnames)


def raise_memory_error(b: ir.IRBuilder) -> None:
    emit.call(b, "PyErr_NoMemory", PTR)


def _write_pack_tuple(module: ir.Module) -> None:
    with define(module, "pack_tuple", PTR, PTR, I64) as (c, (items, count)):
        complete = c.variable(c.wrap(I1(True)))
        with c.range(0, count) as index:
            complete.set(complete.get() & ~(items + index * 8).load(PTR).is_null)
        with c.when(complete.get()):
            packed = c.call("PyTuple_New", PTR, count)
            with c.when(~packed.is_null):
                with c.range(0, count) as index:
                    (packed + layout.TUPLE_ITEMS + index * 8).store((items + index * 8).load(PTR))
                c.ret(packed)
        with c.range(0, count) as index:
            decref(c.b, (items + index * 8).load(PTR))
        c.ret(c.null)
