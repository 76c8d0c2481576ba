"""Boxing and unboxing Python's and NumPy's numbers."""

from typing import Any

import numpy as np

from sot.backends.native.assembler import I32, I64, PTR, Code, Register
from sot.backends.native.support import layout, objects, process


def box_numpy(c: Code, value: Register, dtype: np.dtype[Any]) -> Register:
    if dtype.kind == "b":
        return _singleton(c, value, process.numpy_bool(c, True), process.numpy_bool(c, False))
    scalar = c.call("PyType_GenericAlloc", PTR, process.type_object(c, dtype.type), 0)
    with c.when(~scalar.is_null, likely=True):
        (scalar + layout.SCALAR_VALUE).store(value)
    return scalar


def box_python(c: Code, value: Register, cls: type) -> Register:
    if cls is bool:
        return _singleton(c, value, c.symbol("_Py_TrueStruct"), c.symbol("_Py_FalseStruct"))
    if cls is complex:
        return c.call("PyComplex_FromDoubles", PTR, value.member(0), value.member(1))
    return c.call({int: "PyLong_FromLongLong", float: "PyFloat_FromDouble"}[cls], PTR, value)


def unbox_int(c: Code, number: Register) -> tuple[Register, Register]:
    """The value of a Python int, and whether it fits in 64 bits."""
    overflow = c.stack(I32)
    value = c.call("PyLong_AsLongLongAndOverflow", I64, number, overflow)
    return value, overflow.load(I32).eq(0)


def unbox_small_int(c: Code, number: Register) -> tuple[Register, Register]:
    """As `unbox_int`, for one that has a single digit."""
    tag, digit = number[layout.INT_TAG], number[layout.INT_DIGIT].to(I64)
    if layout.HAS_IMMORTALS:
        return (1 - (tag & 3)) * digit, c.compare("<", tag, 16, "u")
    return tag * digit, c.compare("<", tag + 1, 3, "u")


def _singleton(c: Code, value: Register, true: Register, false: Register) -> Register:
    return objects.incref(c, value.ne(0).select(true, false))
