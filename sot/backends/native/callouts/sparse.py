"""Products of SciPy's compressed matrices with dense arrays. Each element's terms are added in SciPy's order.

The matrix is an object that Python may change between any two products, so each one reads and checks it anew.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from sot.backends.native import jit
from sot.backends.native.assembler import I32, I64, PTR, VOID, Code, Int, Module, Register, define, integer
from sot.backends.native.callouts.jobs import in_chunks
from sot.backends.native.kernels.memory import Memory
from sot.backends.native.lanes import Flags, Lanes
from sot.backends.native.support import arrays, buffers, gil, layout, objects, scalars
from sot.backends.native.support.routines import Routines
from sot.ir.types import DType
from sot.ops import scalar_math
from sot.ops.scalar_math import Vec

ATTRIBUTES = ("_format", "_shape", "indptr", "indices", "data")
"""What `multiply` takes as its `names`."""

_TERMS_PER_CHUNK, _TERMS_WITHOUT_GIL = 8192, 1 << 18
_ROW_TERMS = 2  # Starting a row takes as long as so many terms.
_SHORT_ROWS, _SAMPLED_ROWS = range(1, 10), 16
_VECTORS_PER_STRIP = 4
_C_CONTIGUOUS = 1


class Form(NamedTuple):
    """The compressed axis is the result's, unless the product `scatters`. A dense factor that `is_wide` is a matrix."""

    format: str
    scatters: bool
    is_wide: bool
    data: DType
    dense: DType
    result: DType


def routine(form: Form) -> Routines:
    """`multiply(arena, matrix, names, dense, size, step, width, rows)`, which needs the GIL and may release it.

    The dense factor has `size` rows of `width` elements, `step` bytes apart. It gives the owner of the result, and
    stores its number of `rows`. It gives NULL, with no exception, if the matrix is not as expected or memory is out.
    """
    return Routines(_write, form)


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
        arena, format, shape, *parts, dense, size, step, width, rows = arguments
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
        for index_bytes, applies in ((4, is_narrow), (8, ~is_narrow)):
            with c.when(applies):
                terms = _index(starts, major, index_bytes)
                c.return_if((terms > c.min(listed, stored)), c.null)
                nbytes = buffers.byte_count(c, form.result.itemsize, [count, width])
                owner = buffers.allocate(c, arena, nbytes, zeroed=form.scatters)
                c.return_if(owner.is_null, c.null)
                rows.store(count)
                work = (terms + major * _ROW_TERMS) * (width // 4 + 1)
                with c.when(work >= _TERMS_WITHOUT_GIL):
                    gil.release_gil(c, arena)
                # Where terms are scattered, threads would change their order.
                chunk = major if form.scatters else major // (work // _TERMS_PER_CHUNK + 1) + 1
                factors = buffers.memory(c, owner), starts, indices, data, dense, step, width
                with in_chunks(c, major, chunk, *factors) as (inner, begin, end, captured):
                    _Product(inner, form, index_bytes, *captured).write(begin, end)
                c.ret(owner)


def _index(start: Register, position: Int, nbytes: int) -> Register:
    return (start + position * nbytes).load(integer(8 * nbytes)).cast("sext", I64)


class _Product(NamedTuple):
    """Writes the loops over some of the compressed rows or columns."""

    c: Code
    form: Form
    index_bytes: int
    out: Register
    starts: Register
    indices: Register
    data: Register
    dense: Register
    step: Register
    width: Register

    def write(self, begin: Register, end: Register) -> None:
        c, form = self.c, self.form
        if not form.is_wide:
            packed = self._replace(step=c.wrap(form.dense.itemsize))
            is_packed = self.step.eq(packed.step)
            c.choose(
                (not form.scatters and is_packed & self._is_regular(begin, end), lambda: packed._by_runs(begin, end)),
                (is_packed, lambda: packed._singly(begin, end)),
                (True, lambda: self._singly(begin, end)),
            )
            return
        vector = Lanes(c, jit.host().vector_bytes // form.result.itemsize, Flags.IGNORED)
        strip = Memory(vector.with_count(_VECTORS_PER_STRIP * vector.count))
        # A scatter soon reads back what it has stored, which is slow after a store under a mask.
        narrower = (Memory(vector.with_count(vector.count >> n)) for n in range(vector.count.bit_length()))
        with c.range(begin, end) as major:
            done = c.wrap(0)
            for memory in (strip, *narrower) if form.scatters else (strip,):
                with c.range(done, done := self.width & -memory.lanes.count, memory.lanes.count) as column:
                    self._strip(major, column, memory, self.width)
            if not form.scatters:
                with c.range(done, self.width, vector.count) as column:
                    rest = Memory.first(vector, c.min(self.width - column, vector.count))
                    self._strip(major, column, rest, self.width)

    @property
    def _scalars(self) -> Memory:
        return Memory(Lanes(self.c, 1, Flags.IGNORED))

    def _singly(self, begin: Register, end: Register) -> None:
        with self.c.range(begin, end) as major:
            self._strip(major, 0, self._scalars, 1)

    def _is_regular(self, begin: Register, end: Register) -> Register:
        """Whether most of the first rows are as long as the next one. Otherwise looking for runs costs time."""
        alike = self.c.variable(0)
        with self.c.range(begin, self.c.min(begin + _SAMPLED_ROWS, end - 1)) as row:
            first, second, third = (self._start(row + n) for n in range(3))
            alike.set(alike.get() + (second - first).eq(third - second).to(I64))
        return alike.get() * 4 >= 3 * _SAMPLED_ROWS

    def _by_runs(self, begin: Register, end: Register) -> None:
        """Neighbouring rows often have the same few terms, and then a loop with those written out takes them all."""
        c, lanes = self.c, self._scalars.lanes
        row, first = c.variable(begin), c.variable(self._start(begin))

        def run(length: int) -> None:
            with c.loop() as running:
                major, position, total = row.get(), first.get(), lanes.constant(0, self.form.result)
                for minor, element in (self._term(position + n, lanes) for n in range(length)):
                    total = _plus_product(lanes, total, element, self._factor(self._scalars, minor, 0))
                lanes.store(total, self.out + major * self.form.result.itemsize)
                row.set(major + 1)
                first.set(position + length)
                c.jump_if(row.get() >= end, running)
                c.jump_if(self._start(major + 2).ne(first.get() + length), running)

        def alone() -> None:
            self._strip(row.get(), 0, self._scalars, 1)
            row.set(row.get() + 1)
            first.set(self._start(row.get()))

        with c.loop() as rows:
            c.jump_if(row.get() >= end, rows)
            length = self._start(row.get() + 1) - first.get()
            c.choose(*((length.eq(n), partial(run, n)) for n in _SHORT_ROWS), (True, alone))

    def _start(self, major: Register) -> Register:
        return _index(self.starts, major, self.index_bytes)

    def _factor(self, memory: Memory, row: Register, column: Int) -> Vec:
        address = self.dense + row * self.step + column * self.form.dense.itemsize
        return scalar_math.cast(memory.load(address, self.form.dense, 1), self.form.result)

    def _term(self, position: Register, lanes: Lanes) -> tuple[Register, Vec]:
        """Its index along the other axis, and the matrix's element."""
        form = self.form
        element = lanes.with_count(1).load(self.data + position * form.data.itemsize, form.data)
        return _index(self.indices, position, self.index_bytes), lanes.splat(scalar_math.cast(element, form.result))

    def _strip(self, major: Register, column: Int, memory: Memory, width: Int) -> None:
        """A vector of the dense factor's columns, from this one on."""
        form, lanes = self.form, memory.lanes

        def target(row: Register) -> Register:
            return self.out + (row * width + column) * form.result.itemsize

        terms = self.c.range(self._start(major), self._start(major + 1))
        if form.scatters:
            x = self._factor(memory, major, column)
            with terms as position:
                minor, element = self._term(position, lanes)
                before = memory.load(target(minor), form.result, 1)
                memory.store(_plus_product(lanes, before, element, x), target(minor), 1)
            return
        total = self.c.variable(lanes.constant(0, form.result).raw)
        with terms as position:
            minor, element = self._term(position, lanes)
            x = self._factor(memory, minor, column)
            total.set(_plus_product(lanes, lanes.wrap(total.get(), form.result), element, x).raw)
        memory.store(lanes.wrap(total.get(), form.result), target(major), 1)


def _plus_product(lanes: Lanes, total: Vec, a: Vec, x: Vec) -> Vec:
    """With every step rounded. NumPy's own complex product is fused on some CPUs, and SciPy's is not."""
    if total.dtype.kind != "c":
        return total + a * x
    return lanes.pair(
        total.real + (a.real * x.real - a.imag * x.imag), total.imag + (a.real * x.imag + a.imag * x.real)
    )
