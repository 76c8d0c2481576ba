"""Boxing and unboxing Python's and NumPy's numbers. Values have their dtype's `storage_type`."""

from typing import Any

import numpy as np
from llvmlite import ir

from sot.backends.native.support import emit, layout, objects, process
from sot.backends.native.support.emit import I8, I32, I64, PTR


def box_numpy(b: ir.IRBuilder, value: ir.Value, dtype: np.dtype[Any]) -> ir.Value:
    if dtype.kind == "b":
        return _singleton(b, value, process.numpy_bool(b, True), process.numpy_bool(b, False))
    scalar = emit.call(b, "PyType_GenericAlloc", PTR, process.type_object(b, dtype.type), 0)
    with b.if_then(b.not_(emit.is_null(b, scalar)), likely=True):
        emit.store(b, value, scalar, layout.SCALAR_VALUE)
    return scalar


def unbox_numpy(b: ir.IRBuilder, scalar: ir.Value, dtype: np.dtype[Any]) -> ir.Value:
    return emit.load(b, emit.storage_type(dtype), scalar, layout.SCALAR_VALUE)


def box_python(b: ir.IRBuilder, value: ir.Value, cls: type) -> ir.Value:
    if cls is bool:
        return _singleton(b, value, emit.symbol(b, "_Py_TrueStruct"), emit.symbol(b, "_Py_FalseStruct"))
    if cls is complex:
        return emit.call(b, "PyComplex_FromDoubles", PTR, b.extract_value(value, 0), b.extract_value(value, 1))
    return emit.call(b, {int: "PyLong_FromLongLong", float: "PyFloat_FromDouble"}[cls], PTR, value)


def unbox_python(b: ir.IRBuilder, number: ir.Value, cls: type) -> ir.Value:
    if cls is bool:
        return b.zext(b.icmp_unsigned("==", emit.symbol(b, "_Py_TrueStruct"), number), I8)
    if cls not in (float, complex):
        raise TypeError(f"cannot unbox {cls!r} here; an int may not fit, so it has unbox_int")
    return unbox_numpy(b, number, np.dtype(cls))


def unbox_int(b: ir.IRBuilder, number: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The value of a Python int, and whether it fits in 64 bits."""
    overflow = emit.stack(b, I32)
    value = emit.call(b, "PyLong_AsLongLongAndOverflow", I64, number, overflow)
    return value, b.icmp_signed("==", emit.load(b, I32, overflow), I32(0))


def _singleton(b: ir.IRBuilder, value: ir.Value, true: ir.Value, false: ir.Value) -> ir.Value:
    return objects.incref(b, b.select(b.icmp_unsigned("!=", value, value.type(0)), true, false))
