"""Products of SciPy's compressed matrices with dense arrays. Each element's terms are added in SciPy's order.

The matrix is an object that Python may change between any two products, so each one reads and checks it anew.
"""

from __future__ import annotations

import numpy as np

from sot.backends.native.assembler import I32, I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.callouts.sparse_loops import Form, Product, index_at
from sot.backends.native.support import arrays, buffers, gil, layout, objects, pool, scalars
from sot.backends.native.support.quiet import flags_dropped
from sot.backends.native.support.routines import Routines
from sot.ir.types import DType

ATTRIBUTES = ("_format", "_shape", "indptr", "indices", "data")
"""What `multiply` takes as its `names`."""

_TERMS_PER_CHUNK, _TERMS_WITHOUT_GIL = 8192, 1 << 18
_ROW_TERMS = 2  # Starting a row takes as long as so many terms.
_SHORT_ROW = 64  # Longer ones need finer blocks than an epilogue's, and gain nothing from one.
_C_CONTIGUOUS = 1

# A job. `OWNER` keeps the matrix's arrays alive while rows are waiting.
ROWS, OWNER, _WAITING = Field(0), Field(8, PTR), Field(16, PTR)
_FACTORS = [Field(24 + 8 * position, kind) for position, kind in enumerate([PTR] * 5 + [I64] * 2)]


def routine(form: Form) -> Routines:
    """`multiply(arena, matrix, names, dense, size, step, width, job)`, which needs the GIL and may release it.

    The dense factor has `size` rows of `width` elements, `step` bytes apart. It gives the owner of the result, and
    stores its `ROWS` in the job. It gives NULL, with no exception, if the matrix is not as expected or memory is out.
    """
    return Routines(_write, form)


def new_job(c: Code, rows: Int = -1) -> Register:
    """If the result has so many rows, `multiply` may leave them to `finish_rows`."""
    job = c.stack(I64, 3 + len(_FACTORS))
    job[ROWS], job[OWNER], job[_WAITING] = rows, c.null, c.null
    return job


def finish_rows(c: Code, job: Register, begin: Int, end: Int) -> None:
    with c.when(~job[_WAITING].is_null), flags_dropped(c):
        c.call(job[_WAITING], VOID, job, begin, end)


def _write(module: Module, form: Form) -> None:
    with define(module, "multiply", PTR, PTR, PTR, PTR, PTR, I64, I64, I64, PTR) as (c, (arena, matrix, names, *rest)):
        held, owner = c.stack(PTR, len(ATTRIBUTES)), c.variable(c.null)
        with c.range(0, len(ATTRIBUTES)) as position:
            found = buffers.hold(c, arena, c.call("PyObject_GetAttr", PTR, matrix, objects.tuple_item(names, position)))
            c.call("PyErr_Clear", VOID)
            (held + position * 8).store(found)
        owners = [(held + 8 * position).load(PTR) for position in range(len(ATTRIBUTES))]
        done = c.new_block()
        for each in owners:
            c.require(~each.is_null, done)
        owner.set(c.call("_checked", PTR, arena, *(buffers.held_object(c, each) for each in owners), *rest))
        c.fall_into(done)
        for each in owners:
            buffers.release(c, arena, each)
        c.ret(owner.get())
    _write_checked(module, form)


def _vector(c: Code, obj: Register) -> tuple[Register, Register, Register]:
    """The data, the size and the dtype's number of a contiguous vector. For anything else the function gives NULL."""
    c.return_if(~objects.has_type(c, obj, np.ndarray), c.null)
    flags, descr = arrays.ALIGNED | _C_CONTIGUOUS, obj[layout.ARRAY_DESCR]
    is_plain = (obj[layout.ARRAY_FLAGS] & flags).eq(flags) & descr[layout.DESCR_BYTE_ORDER].ne(arrays.SWAPPED)
    c.return_if(~(is_plain & obj[layout.ARRAY_NDIM].eq(1)), c.null)
    return obj[layout.ARRAY_DATA], obj[layout.ARRAY_SHAPE].load(), descr[layout.DESCR_TYPE_NUMBER]


def _is_dtype(number: Register, dtype: DType) -> Register:
    first, *others = (np.dtype(char).num for char in np.typecodes["All"] if np.dtype(char) == dtype)
    holds = number.eq(first)
    for other in others:
        holds |= number.eq(other)
    return holds


def _sizes(c: Code, shape: Register) -> list[Register]:
    c.return_if(~objects.has_type(c, shape, tuple), c.null)
    c.return_if(shape[layout.OBJECT_LENGTH].ne(2), c.null)
    sizes = []
    for item in (objects.tuple_item(shape, 0), objects.tuple_item(shape, 1)):
        c.return_if(~objects.has_type(c, item, int), c.null)
        size, fits = scalars.unbox_int(c, item)
        c.return_if(~fits | (size < 0), c.null)
        sizes.append(size)
    return sizes


def _write_checked(module: Module, form: Form) -> None:
    with define(module, "_checked", PTR, *[PTR] * 7, I64, I64, I64, PTR) as (c, arguments):
        arena, format, shape, *parts, dense, size, step, width, job = arguments
        c.return_if(~objects.has_type(c, format, str), c.null)
        expected = c.data(form.format.encode() + b"\0")
        c.return_if(c.call("PyUnicode_CompareWithASCIIString", I32, format, expected).ne(0), c.null)
        major, minor = _sizes(c, shape)[:: 1 if form.format == "csr" else -1]
        (starts, bounds, starts_type), (indices, listed, index_type), (data, stored, data_type) = (
            _vector(c, each) for each in parts
        )
        count, depth = (minor, major) if form.scatters else (major, minor)
        fits = depth.eq(size) & bounds.eq(major + 1) & _is_dtype(data_type, form.data) & starts_type.eq(index_type)
        is_narrow = _is_dtype(index_type, np.dtype(np.int32))
        c.return_if(~(fits & (is_narrow | _is_dtype(index_type, np.dtype(np.int64)))), c.null)
        terms = c.variable(0)
        c.choose(
            (is_narrow, lambda: terms.set(index_at(starts, major, 4))),
            (True, lambda: terms.set(index_at(starts, major, 8))),
        )
        c.return_if((terms.get() > c.min(listed, stored)), c.null)
        nbytes = buffers.byte_count(c, form.result.itemsize, [count, width])
        owner = buffers.allocate(c, arena, nbytes, zeroed=form.scatters)
        c.return_if(owner.is_null, c.null)
        for field, factor in zip(
            _FACTORS, (buffers.memory(c, owner), starts, indices, data, dense, step, width), strict=True
        ):
            job[field] = factor
        rows = c.select(is_narrow, c.symbol("_rows4"), c.symbol("_rows8"))
        may_wait = count.eq(job[ROWS]) & (terms.get() <= count * _SHORT_ROW)
        job[ROWS] = count
        with c.when(may_wait):
            packed = c.call("PyTuple_New", PTR, len(parts))
            job[OWNER] = buffers.hold(c, arena, packed)
            c.call("PyErr_Clear", VOID)
            with c.when(~job[OWNER].is_null):
                for position, part in enumerate(parts):
                    objects.incref(c, part)
                    c.call("PyTuple_SetItem", I32, packed, position, part)
                job[_WAITING] = rows
                c.ret(owner)
        work = (terms.get() + major * _ROW_TERMS) * (width // 4 + 1)
        with c.when(work >= _TERMS_WITHOUT_GIL):
            gil.release_gil(c, arena)
        # Where terms are scattered, threads would change their order.
        chunk = major if form.scatters else major // (work // _TERMS_PER_CHUNK + 1) + 1
        with flags_dropped(c):
            pool.parallel_for(c, rows, job, major, chunk)
        c.ret(owner)
    for index_bytes in (4, 8):
        with define(module, f"_rows{index_bytes}", VOID, PTR, I64, I64) as (c, (job, begin, end)):
            Product(c, form, index_bytes, *(job[field] for field in _FACTORS)).write(begin, end)
