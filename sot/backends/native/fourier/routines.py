"""Chooses between our kernel and NumPy's loop. Either is a routine over the rows of a job."""

from __future__ import annotations

import ctypes
import functools
import struct

import numpy as np

from sot.backends.native.assembler import Module
from sot.backends.native.callouts import rows
from sot.backends.native.fourier.kernel import Kernel, choose_kernel, write_kernel
from sot.backends.native.support import ufuncs
from sot.backends.native.support.routines import Routines
from sot.ir.sizes import Size
from sot.ir.types import DType
from sot.primitives.meanings import FourierKind
from sot.primitives.rowwise import fourier_ufunc, has_small_factors

_ROWS_PER_PLAN = 16  # NumPy's loop takes about as long to plan as to transform one row.


def routine_for(kind: FourierKind, dtype: DType, length: Size, size: Size, count: Size) -> tuple[Routines, int]:
    """For so many rows of this size. Gives also the number of rows that it should get at a time."""
    if isinstance(length, int) and has_small_factors(length):
        is_padded = not isinstance(size, int) or size < length
        kernel = choose_kernel(kind, dtype, length, count if isinstance(count, int) else None, is_padded)
        if agrees_with_numpy(kernel):
            return Routines(write_kernel, kernel), kernel.rows_at_once
    return Routines(_write_numpy_loop, kind, dtype), _ROWS_PER_PLAN


def _loop_dtypes(kind: FourierKind, dtype: DType) -> list[DType]:
    both = np.result_type(dtype, np.complex64)
    return [dtype if kind == "rfft" else both, dtype, dtype if kind == "irfft" else both]


def has_numpy_loop(kind: FourierKind, dtype: DType) -> bool:
    return all(ufuncs.find_loop(fourier_ufunc(kind, is_odd=odd), _loop_dtypes(kind, dtype)) for odd in (False, True))


def _write_numpy_loop(module: Module, kind: FourierKind, dtype: DType) -> None:
    with rows.define_run(module) as (c, (job, begin, end)):
        even, odd = (
            ufuncs.numpy_loop(c, fourier_ufunc(kind, is_odd=n), _loop_dtypes(kind, dtype)) for n in (False, True)
        )
        loop, inner, row = c.select((job[rows.LENGTH] & 1).eq(0), even, odd), rows.axis_of(job, 0), c.variable(begin)
        with c.loop() as running:
            c.jump_if(row.get() >= end, running)
            out, source = rows.row_of(c, job, row.get())
            count = c.min(end - row.get(), inner.size - row.get() % inner.size)
            sizes = [count, job[rows.SOURCE_SIZE], job[rows.OUT_SIZE]]
            steps = [inner.source, 0, inner.out, job[rows.SOURCE_STEP], job[rows.OUT_STEP]]
            ufuncs.call_loop(c, loop, [source, job + rows.FACTOR, out], sizes, steps)
            row.set(row.get() + count)


@functools.cache
def agrees_with_numpy(kernel: Kernel) -> bool:
    """A release may change its algorithm, and NumPy's compiler may have fused products with sums."""
    taken, _, given = _loop_dtypes(kernel.kind, kernel.dtype)
    parts = np.random.default_rng(0).normal(size=(2, 3, kernel.length))
    parts[:, 1], parts[:, 2] = 1, np.copysign(0, parts[:, 2])  # These rows give zeros, whose signs must agree too.
    source, factor = np.empty(parts.shape[1:], taken), kernel.dtype.type(0.3)
    source.view(kernel.dtype)[:] = parts.transpose(1, 2, 0).reshape(3, -1) if taken.kind == "c" else parts[0]
    ours, theirs = np.empty((2, 3, kernel.length // 2 + 1 if kernel.kind == "rfft" else kernel.length), given)
    fourier_ufunc(kernel.kind, is_odd=kernel.length % 2 == 1)(source, factor, out=theirs)
    across, along = map(rows.RowAxis, ours.shape, ours.strides, source.strides)
    words = rows.job_words(ours.ctypes.data, source.ctypes.data, along, kernel.length, [across])
    job = ctypes.create_string_buffer(struct.pack(f"{len(words)}q", *words))
    ctypes.memmove(ctypes.addressof(job) + rows.FACTOR, factor.tobytes(), factor.itemsize)
    address = Routines(write_kernel, kernel).library().address("run")
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(address)(job, 0, len(ours))
    return ours.tobytes() == theirs.tobytes()
