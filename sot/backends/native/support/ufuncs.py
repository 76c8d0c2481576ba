"""Calling a ufunc's own inner loop from generated code."""

import ctypes
import importlib
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import PTR, VOID, Code, Field, Int, Register
from sot.backends.native.support import layout, process

_LINALG = "numpy.linalg._umath_linalg"
# Loops that the linker gave out. Code points into these objects.
_linked_loops: dict[str, bytes | None] = {}


def find_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> bytes | None:
    """The function and data pointers of the loop for exactly these inputs and outputs, if it has one."""
    if type(ufunc) is not np.ufunc or len(dtypes) != ufunc.nargs:
        return None
    if not all(dtype.kind in "biufc" and dtype.isnative for dtype in dtypes):
        return None
    functions, data, types, count = (
        process.peek(id(ufunc), field)
        for field in (layout.UFUNC_FUNCTIONS, layout.UFUNC_DATA, layout.UFUNC_TYPES, layout.UFUNC_LOOP_COUNT)
    )
    if not functions or not types:  # Its loops are registered in a newer way, which has no table.
        return None
    wanted = bytes(dtype.num for dtype in dtypes)
    for index in range(count):
        if ctypes.string_at(types + index * len(wanted), len(wanted)) == wanted:
            entry = Field(8 * index)
            function = process.peek(functions, entry)
            return struct.pack("PP", function, data and process.peek(data, entry)) if function else None
    return None


def numpy_ufunc(name: str) -> np.ufunc:
    """One of NumPy's own, or of those behind `np.fft` or `np.linalg`."""
    home = "numpy.fft._pocketfft_umath" if "fft" in name else "numpy" if hasattr(np, name) else _LINALG
    ufunc: np.ufunc = getattr(importlib.import_module(home), name)
    return ufunc


def _is_numpys(ufunc: np.ufunc) -> bool:
    try:
        return numpy_ufunc(ufunc.__name__) is ufunc
    except AttributeError:
        return False


def core_axes(ufunc: np.ufunc) -> list[list[str]]:
    """The names of the core axes of each input and output. The loop takes their sizes in order of first appearance."""
    return [re.findall(r"\w+", group) for group in re.findall(r"\((.*?)\)", ufunc.signature or "")]


def numpy_loop(c: Code, ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> Register:
    """A loop of one of NumPy's own ufuncs, for `call_loop`. The linker finds it, so it needs no constant."""
    if not _is_numpys(ufunc):
        raise TypeError(f"{ufunc.__name__} is not NumPy's own")
    return c.symbol(_loop_symbol(f"{ufunc.__name__}.{''.join(dtype.char for dtype in dtypes)}"))


def call_loop(
    c: Code, loop: Register, pointers: Sequence[Register], sizes: Sequence[Int], steps: Sequence[Int]
) -> None:
    """`sizes` is the count and then any core sizes. `steps` are in bytes, and in NumPy's order."""
    arrays = [c.stack_array(values) for values in (pointers, sizes, steps)]
    c.call(loop.load(PTR), VOID, *arrays, (loop + 8).load(PTR))


def _link_loop(member: str) -> int:
    name, _, chars = member.partition(".")
    loop = _linked_loops.setdefault(member, find_loop(numpy_ufunc(name), [np.dtype(char) for char in chars]))
    if loop is None:
        raise jit.LinkError(f"numpy.{name} has no loop for the types {chars}")
    return id(loop) + layout.BYTES_CONTENT


_loop_symbol = jit.provide_symbols("loop", _link_loop)
