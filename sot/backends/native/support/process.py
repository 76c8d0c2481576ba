"""Link-time symbols for things in this process: NumPy's C API, types, dtypes and shared state."""

import ctypes
import functools
import importlib
from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import Code, Field, Register

# Positions in NumPy's API tables, which its ABI fixes.
_NUMPY_API = {
    "PyArray_NewFromDescr": ("_ARRAY_API", 94),
    "PyArray_SetBaseObject": ("_ARRAY_API", 282),
    "PyDataMem_GetHandler": ("_ARRAY_API", 305),
    "_PyDataType_GetArrFuncs": ("_ARRAY_API", 365),
    "PyUFunc_GiveFloatingpointErrors": ("_UFUNC_API", 46),
}
_DTYPES = {str(np.dtype(char).num): np.dtype(char) for char in "?bBhHiIlLqQefdgFDG"}
_TYPES: dict[str, type] = {
    **{cls.__name__: cls for cls in (bool, int, float, complex, tuple, list, dict, str, slice, np.ndarray)},
    **{number: dtype.type for number, dtype in _DTYPES.items()},
}
_TYPE_NAMES = {cls: name for name, cls in _TYPES.items()}


def python_function(name: str, returns: Any, *parameters: Any) -> Any:
    """A function of CPython's C API. Those in `ctypes.pythonapi` are shared, so we leave their types alone."""
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def peek(address: int, field: Field) -> int:
    return int.from_bytes(ctypes.string_at(address + field.offset, field.size), "little")


def poke(address: int, field: Field, value: int) -> None:
    ctypes.memmove(address + field.offset, value.to_bytes(field.size, "little"), field.size)


def permanent_memory(nbytes: int) -> int:
    """Zeroed memory on a cache line. It is never freed: native threads may use it while Python exits."""
    calloc = python_function("PyMem_RawCalloc", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    return int(calloc(nbytes + 64, 1) + 63) & -64


@functools.cache
def numpy_api_address(name: str) -> int:
    table, index = _NUMPY_API[name]
    capsule = getattr(importlib.import_module("numpy._core._multiarray_umath"), table)
    open_capsule = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return peek(open_capsule(capsule, None), Field(8 * index))


def _random_function_address(name: str) -> int:
    """Of a C function behind `np.random.Generator`. NumPy exports them for users of cffi."""
    try:
        library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
        return peek(ctypes.addressof(library[name]), Field(0))
    except (OSError, AttributeError):
        raise jit.LinkError(f"numpy.random exports no {name}") from None


random_function = jit.provide_symbols("random", _random_function_address)
lock_type = jit.provide_symbols("lock", lambda _: id(type(np.random.SFC64(0).lock)))("type")
numpy_api = jit.provide_symbols("numpy", numpy_api_address)
_dtype_symbol = jit.provide_symbols("dtype", lambda number: id(_DTYPES[number]))
_type_symbol = jit.provide_symbols("type", lambda name: id(_TYPES[name]))
_bool_symbol = jit.provide_symbols("bool", lambda name: id(np.bool_(name == "True")))


def dtype_object(c: Code, dtype: np.dtype[Any]) -> Register:
    if str(dtype.num) not in _DTYPES or not dtype.isnative:
        raise TypeError(f"native code cannot name the dtype {dtype!r}")
    return c.symbol(_dtype_symbol(dtype.num))


def type_object(c: Code, cls: type) -> Register:
    if cls not in _TYPE_NAMES:
        raise TypeError(f"native code cannot name {cls!r}: pass it as a constant")
    return c.symbol(_type_symbol(_TYPE_NAMES[cls]))


def numpy_bool(c: Code, value: bool) -> Register:
    return c.symbol(_bool_symbol(value))
