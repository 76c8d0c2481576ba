"""A job over the rows of two arrays, as a routine `run(job, begin, end)` of the pool reads it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sot.backends.native.assembler import I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.support import buffers

HAS_FAILED = Field(0)  # Memory ran out.
OUT, SOURCE = Field(8, PTR), Field(16, PTR)
OUT_STEP, SOURCE_STEP = Field(24), Field(32)  # From one element of a row to the next, in bytes.
OUT_SIZE, SOURCE_SIZE = Field(40), Field(48)
LENGTH, FACTOR = Field(56), 64  # Of a transform.
_RANK, _AXES = Field(72), 80


class RowAxis(NamedTuple):
    """An axis along which the rows lie, with its strides in bytes."""

    size: Int
    out: Int
    source: Int


def job_words(out: Int, source: Int, along: RowAxis, source_size: Int, axes: Sequence[RowAxis]) -> list[Int]:
    """There is at least one of the `axes`, and the innermost is first. The fields of a transform are left 0."""
    head = [0, out, source, along.out, along.source, along.size, source_size, 0, 0, len(axes)]
    return [*head, *(word for axis in axes for word in axis)]


def axis_of(job: Register, position: Int) -> RowAxis:
    first = job + _AXES + position * 8 * len(RowAxis._fields)
    return RowAxis(first.load(), (first + 8).load(), (first + 16).load())


def row_of(c: Code, job: Register, row: Register) -> tuple[Register, Register]:
    """Where the row starts in the result, and in the source."""
    out, source, rest = c.variable(job[OUT]), c.variable(job[SOURCE]), c.variable(row)

    def advance(axis: RowAxis, index: Register) -> None:
        out.set(out.get() + index * axis.out)
        source.set(source.get() + index * axis.source)

    with c.range(0, job[_RANK] - 1) as position:
        axis = axis_of(job, position)
        advance(axis, rest.get() % axis.size)
        rest.set(rest.get() // axis.size)
    advance(axis_of(job, job[_RANK] - 1), rest.get())
    return out.get(), source.get()


def define_run(module: Module) -> contextlib.AbstractContextManager[tuple[Code, list[Register]]]:
    return define(module, "run", VOID, PTR, I64, I64)


@contextlib.contextmanager
def scratch(c: Code, job: Register, nbytes: Int) -> Iterator[Register]:
    """Memory on a cache line. If there is none, the job fails and the body is skipped."""
    arena = buffers.open_arena(c)
    owner = buffers.allocate(c, arena, nbytes + 64)
    with c.when(owner.is_null, likely=False):
        job.atomic_store(HAS_FAILED, 1)
    with c.when(~owner.is_null, likely=True):
        start = buffers.memory(c, owner)
        yield start + ((0 - start.to(I64)) & 63)
    buffers.close_arena(c, arena)
