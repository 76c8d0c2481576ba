"""Transforms and sorts, as jobs whose rows the threads share."""

from __future__ import annotations

from sot.analysis.ranges import likely_size
from sot.backends.native.assembler import PTR, Register
from sot.backends.native.callouts import rows, sorts
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.memory import before_long_work, keeping_flags_if_quiet
from sot.backends.native.support import gil, pool
from sot.backends.native.support.routines import Routines
from sot.ir.facts import Facts
from sot.ir.graph import Node
from sot.ir.operands import array_type, shape_of, sizes_in
from sot.ir.sizes import Size, at_least, derive, product
from sot.loopir.costs import LEAST_PARALLEL_WORK, node_work
from sot.primitives.rowwise import Rowwise, SortRows, Transform

# NumPy's FFT reports a lack of memory to the thread that called it. From this length on, that has to be ours.
_LONG_ROW = 1 << 16


def has_routine(op: Rowwise) -> bool:
    from sot.backends.native import fourier  # Large, and most graphs have no transform.

    if isinstance(op, Transform):
        return fourier.has_numpy_loop(op.kind, op.dtype)
    assert isinstance(op, SortRows)
    return sorts.agrees_with_numpy(op.dtype, op.is_stable, op.gives_positions)


def _row_count(node: Node, op: Rowwise) -> Size:
    return product([size for axis, size in enumerate(shape_of(node.operands[0])) if axis != op.axis])


def _job(f: FunctionLowering, node: Node, op: Rowwise) -> Register:
    out, source = map(array_type, node.operands[:2])

    def described(axis: int) -> rows.RowAxis:
        steps = (each.strides[axis] * each.dtype.itemsize for each in (out, source))
        return rows.RowAxis(*map(f.size, (out.shape[axis], *steps)))

    others = [axis for axis, size in enumerate(out.shape) if axis != op.axis and size != 1]
    others.sort(key=lambda axis: abs(likely_size(out.strides[axis], Facts())))
    axes = [*map(described, others)] or [rows.RowAxis(1, 0, 0)]
    first, second = map(f.address, node.operands[:2])
    return f.c.stack_array(rows.job_words(first, second, described(op.axis), f.size(source.shape[op.axis]), axes))


def _run(f: FunctionLowering, node: Node, job: Register, routine: Routines, count: Size, group: Size) -> None:
    """A thread takes whole groups of rows."""
    work = node_work(node)
    tasks = derive("max", derive("floordiv", work, LEAST_PARALLEL_WORK[f.in_loop]), 1)
    chunk = (derive("floordiv", derive("max", count, 1) - 1, tasks * group) + 1) * group
    before_long_work(f, work)
    with keeping_flags_if_quiet(f, node):
        pool.parallel_for(f.c, routine.function(f.c, "run"), job, f.size(count), f.size(chunk))
    f.c.jump_if(job[rows.HAS_FAILED].ne(0), f.out_of_memory, likely=False)


@lowers(SortRows)
def _sort(f: FunctionLowering, node: Node) -> None:
    op = node.op
    assert isinstance(op, SortRows)
    _run(f, node, _job(f, node, op), sorts.routine(op.dtype, op.is_stable, op.gives_positions), _row_count(node, op), 1)


@lowers(Transform)
def _transform(f: FunctionLowering, node: Node) -> None:
    from sot.backends.native import fourier

    op, (length,) = node.op, sizes_in(node.operands[2:3])
    assert isinstance(op, Transform)
    job, count = _job(f, node, op), _row_count(node, op)
    job[rows.LENGTH] = f.size(length)
    f.lanes.store(f.scalar(node.operands[3]), job + rows.FACTOR)
    routine, group = fourier.routine_for(op.kind, op.dtype, length, shape_of(node.operands[1])[op.axis], count)
    _run(f, node, job, routine, count, group + count * derive("min", derive("floordiv", length, _LONG_ROW), 1))
    if not f.is_worker and (is_long := at_least(length, _LONG_ROW)) is not False:
        with f.scope(), f.c.when(f.truth(is_long)):
            gil.acquire_gil(f.c, f.arena)
            f.fail_if(~f.c.call("PyErr_Occurred", PTR).is_null)
