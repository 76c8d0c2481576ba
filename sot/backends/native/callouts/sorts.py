"""Sorts rows by NumPy's own C functions, so that ties fall as they do in NumPy."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from sot.backends.native.assembler import I32, PTR, Code, Int, Module, Register, integer
from sot.backends.native.callouts import rows
from sot.backends.native.support import process
from sot.backends.native.support.routines import Routines
from sot.ir.types import DType

# Where a dtype's table of functions has its sorts, which NumPy's ABI fixes. The stable one is the third of each.
_SORTS, _ARGSORTS, _STABLE = 33, 36, 2
_TABLE_OF = "_PyDataType_GetArrFuncs"
_TRIAL_SIZES = (7, 40, 700)  # NumPy changes its algorithm with the size.


def routine(dtype: DType, is_stable: bool, gives_positions: bool) -> Routines:
    return Routines(_write, dtype, is_stable, gives_positions)


def _slot(is_stable: bool, gives_positions: bool) -> int:
    return 8 * ((_ARGSORTS if gives_positions else _SORTS) + _STABLE * is_stable)


@functools.cache
def agrees_with_numpy(dtype: DType, is_stable: bool, gives_positions: bool) -> bool:
    """Whether the function is in the table, and is what `np.sort` or `np.argsort` runs."""
    table = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(process.numpy_api_address(_TABLE_OF))(dtype)
    address = ctypes.c_void_p.from_address(table + _slot(is_stable, gives_positions)).value
    if not address:
        return False
    function = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * (3 + gives_positions))(address)
    for size in _TRIAL_SIZES:
        values, positions = np.random.default_rng(0).integers(0, size // 3, size).astype(dtype), np.arange(size)
        expected = (np.argsort if gives_positions else np.sort)(values, stable=is_stable)
        status = function(values.ctypes.data, *[positions.ctypes.data] * gives_positions, size, None)
        if status or not np.array_equal(positions if gives_positions else values, expected):
            return False
    return True


def _copy(c: Code, itemsize: int, size: Register, into: tuple[Register, Int], source: tuple[Register, Int]) -> None:
    """Each row comes with its step. Nothing is done if they are the same row."""
    (target, target_step), (start, step) = into, source

    def singly() -> None:
        with c.range(0, size) as index:
            (target + index * target_step).store((start + index * step).load(integer(8 * itemsize)))

    is_contiguous = c.wrap(step).eq(itemsize) & c.wrap(target_step).eq(itemsize)
    with c.when(target.ne(start)):
        c.choose((is_contiguous, lambda: c.call("memcpy", PTR, target, start, size * itemsize)), (True, singly))


def _write(module: Module, dtype: DType, is_stable: bool, gives_positions: bool) -> None:
    itemsize, out_itemsize = dtype.itemsize, 8 if gives_positions else dtype.itemsize
    with rows.define_run(module) as (c, (job, begin, end)):
        table = c.call(c.symbol(process.numpy_api(_TABLE_OF)), PTR, process.dtype_object(c, dtype))
        function = (table + _slot(is_stable, gives_positions)).load(PTR)
        size, out_step, source_step = job[rows.OUT_SIZE], job[rows.OUT_STEP], job[rows.SOURCE_STEP]
        c.return_if(size.eq(0))
        # NumPy's functions need contiguous rows, so others pass through scratch memory.
        out_bytes = c.select(out_step.eq(out_itemsize), 0, size * out_itemsize)
        source_bytes = c.select(source_step.eq(itemsize), 0, size * itemsize * gives_positions)
        with rows.scratch(c, job, out_bytes + source_bytes) as spare, c.range(begin, end) as row:
            out, source = rows.row_of(c, job, row)
            made = c.select(out_bytes.eq(0), out, spare)
            values = c.select(source_bytes.eq(0), source, spare + out_bytes) if gives_positions else made
            _copy(c, itemsize, size, (values, itemsize), (source, source_step))
            if gives_positions:
                with c.range(0, size) as index:
                    (made + index * 8).store(index)
            status = c.call(function, I32, values, *[made] * gives_positions, size, c.null)
            with c.when(status.ne(0), likely=False):
                job.atomic_store(rows.HAS_FAILED, 1)
            _copy(c, out_itemsize, size, (out, out_step), (made, out_itemsize))
