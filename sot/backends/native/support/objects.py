"""Python objects in generated code, and generated code as a Python builtin.

Whatever counts references or calls Python needs the GIL. A new reference is NULL if an exception is set.
"""

import ctypes
import struct
from collections.abc import Sequence
from types import BuiltinFunctionType

from sot.backends.native import jit
from sot.backends.native.assembler import PTR, VOID, Code, Int, Register
from sot.backends.native.support import layout, process

_METH_FASTCALL = 0x80
_ARGUMENTS_OFFSET = -(1 << 63)  # Lets a bound method put `self` in the slot before the arguments.

_new_builtin = process.python_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p
)


def make_builtin(
    library: jit.Library, symbol: str, constants: Sequence[object] = (), name: str = "entry"
) -> BuiltinFunctionType:
    """Wrap a function of `(self, args, count)`. Its `self` holds the constants, and keeps the code alive."""
    c_name = name.encode(errors="backslashreplace")
    # The PyMethodDef is a bytes object: the collector cannot clear it while the builtin still needs it.
    definition = struct.pack("PPiP", id(c_name) + layout.BYTES_CONTENT, library.address(symbol), _METH_FASTCALL, 0)
    builtin: BuiltinFunctionType = _new_builtin(definition, (*constants, (library, definition, c_name)), None)
    return builtin


def has_type(c: Code, obj: Register, cls: type) -> Register:
    return obj[layout.OBJECT_TYPE].eq(process.type_object(c, cls))


def none(c: Code) -> Register:
    return c.symbol("_Py_NoneStruct")


def incref(c: Code, obj: Register) -> Register:
    """Gives the object back."""
    c.call("Py_IncRef", VOID, obj)
    return obj


def decref(c: Code, obj: Register) -> None:
    c.call("Py_DecRef", VOID, obj)


def retain(c: Code, obj: Register) -> Register:
    """As `incref`, with no call."""
    count = obj[layout.OBJECT_COUNT]
    obj[layout.OBJECT_COUNT] = count + ((count >= 0).to(count.type) if layout.HAS_IMMORTALS else 1)
    return obj


def release(c: Code, obj: Register) -> None:
    """As `decref`, with no call unless the object dies. It may not be NULL."""
    count = obj[layout.OBJECT_COUNT]
    obj[layout.OBJECT_COUNT] = left = count - ((count >= 0).to(count.type) if layout.HAS_IMMORTALS else 1)
    with c.when(left.eq(0), likely=False):
        c.call("_Py_Dealloc", VOID, obj)


def tuple_item(obj: Register, index: Int) -> Register:
    return (obj + (index * 8 + layout.TUPLE_ITEMS)).load(PTR)


def list_item(obj: Register, index: Int) -> Register:
    return (obj[layout.LIST_ITEMS] + index * 8).load(PTR)


def call_object(c: Code, callee: Register, args: Sequence[Register]) -> Register:
    vector = c.stack_array([c.null, *args]) + 8
    return c.call("PyObject_Vectorcall", PTR, callee, vector, len(args) + _ARGUMENTS_OFFSET, c.null)
