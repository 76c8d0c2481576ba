"""The reverse of reads and writes of chosen elements, in place on the adjoint's memory.

y = a[i]    =>    da[i] += dy
a[i] = y    =>    dy += da[i];  da[i] = 0
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence

import numpy as np

from sot import primitives as p
from sot.autodiff.adjoints import Adjoints
from sot.autodiff.emitter import Emitter
from sot.autodiff.residuals import Residuals
from sot.autodiff.terms import Formula, Term
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, base_of, dtype_of, is_array, ndim_of, numeric_type, shape_of
from sot.ir.sizes import Expr, product
from sot.ir.types import ArrayType, ScalarType, broadcast_shape
from sot.primitives.memory import indexed_shape

READS = (p.Load, p.Gather, p.Compress)
WRITES = (p.Store, p.Assign, p.Scatter, p.Place)


def _chosen(e: Emitter, op: p.Primitive, array: Operand, choice: Sequence[Operand]) -> Value:
    """A copy of the elements that the write would change."""
    dtype = dtype_of(array)
    if isinstance(op, p.Store):
        return e.emit(p.Load(), [array, *choice], ScalarType(dtype))
    if isinstance(op, p.Scatter):
        shape = indexed_shape(array_type(array), [*map(numeric_type, choice)])
        return e.emit(p.Gather(), [array, *choice], ArrayType.dense(dtype, shape))
    return e.copy(array)


def reverse_read(adjoints: Adjoints, node: Node) -> None:
    e, op, array = adjoints.e, node.op, node.operands[0]
    if (ct := adjoints.take(node.result)) is None:
        return
    assert isinstance(array, Value)
    choice = [*map(adjoints.residuals.read, node.operands[1:])]
    with adjoints.memory(array) as memory:
        if isinstance(op, p.Load):
            total = e.ufunc(np.add, _chosen(e, p.Store(), memory.operand, choice), ct)
            e.add_plain(p.Store(), [memory.operand, total, *choice], [])
        elif isinstance(op, p.Gather):
            e.add_plain(p.Scatter(np.add, quiet=e.is_quiet), [memory.operand, ct, *choice], [])
        else:
            earlier = e.emit(op, [memory.operand, *choice], ArrayType.dense(memory.dtype, shape_of(ct)))
            e.add_plain(p.Place(), [memory.operand, e.ufunc(np.add, earlier, ct), *choice], [])


def reverse_write(adjoints: Adjoints, node: Node) -> None:
    e, op = adjoints.e, node.op
    array, value = node.operands[:2]
    assert isinstance(array, Value)
    choice = [*map(adjoints.residuals.read, node.operands[2:])]
    if isinstance(op, p.Assign) and not choice and adjoints.is_root(array) and adjoints.is_local(array):
        adjoints.add(value, adjoints.take(array))
        return
    increment = _increment(adjoints, node)
    is_overwritten = increment is None and not (isinstance(op, p.Scatter) and op.ufunc)
    ct: Formula = None
    with adjoints.memory(array, is_exact=True) as memory:
        if e.is_linear(value) and isinstance(op, p.Place):
            count = Expr.of(e.add_plain(p.Count(), choice, [e.new_size()]).result)
            declared = ArrayType.dense(memory.dtype, [count, *memory.shape[ndim_of(choice[0]) :]])
            ct = e.emit(p.Compress(), [memory.operand, *choice], declared)
        elif e.is_linear(value):
            ct = _chosen(e, op, memory.operand, choice)
            if isinstance(op, p.Assign) and choice:
                ct = e.where(choice[0], ct, 0)
            elif isinstance(op, p.Scatter) and is_overwritten and not op.distinct:
                ct = e.where(_is_last_write(memory, choice).operand, ct, 0)
        if is_overwritten and isinstance(op, p.Assign) and not choice:
            adjoints.clear_later(array, memory.operand)
        elif is_overwritten:
            e.add_plain(op, [memory.operand, memory.dtype.type(0), *choice], [])
    if increment is None:
        adjoints.add(value, ct)
    else:
        sign = increment.op
        adjoints.add(
            increment.operands[1],
            ct if isinstance(sign, p.Ufunc) and sign.ufunc is np.add else e.ufunc(np.negative, ct),
        )


def _increment(adjoints: Adjoints, write: Node) -> Node | None:
    """The sum, if the write is `a += b` or `a -= b`. That leaves the adjoint of `a` as it is."""
    (array, value), timeline = write.operands[:2], adjoints.residuals.scope.plan.timeline
    if not isinstance(write.op, p.Assign) or len(write.operands) > 2 or not is_array(value) or not is_array(array):
        return None
    total = value.node
    if total is None or not isinstance(total.op, p.Ufunc) or total.op.ufunc not in (np.add, np.subtract):
        return None
    if total.operands[0] is not array or base_of(value) in adjoints.written or not adjoints.is_local(value):
        return None
    writes = adjoints.residuals.scope.plan.linear_writes
    return (
        total
        if bisect.bisect(writes, timeline.first[total]) == bisect.bisect_left(writes, timeline.first[write])
        else None
    )


def _is_last_write(memory: Term, indices: Sequence[Operand]) -> Formula:
    """Of repeated indices, only the last one's value is stored."""
    e, shape = memory.emitter, broadcast_shape(*map(numeric_type, indices))
    numbers = Term(e, e.emit(p.Iota(0), [], ArrayType.dense(np.intp, [product(shape)]))).reshape(shape)
    writers = e.emit(p.Empty(), [], ArrayType.dense(np.intp, memory.shape[: len(indices)]))
    e.add_plain(p.Scatter(), [writers, numbers.operand, *indices], [])
    is_last = Term(e, e.ufunc(np.equal, _chosen(e, p.Scatter(), writers, indices), numbers.operand))
    return is_last.expand(*range(len(shape), len(shape) + memory.ndim - len(indices))) if shape else is_last


def undo(residuals: Residuals, write: Node) -> None:
    """Logs what a write of the forward sweep overwrites, and puts that back."""
    e, op, array = residuals.e, write.op, write.written[0]
    is_whole = isinstance(op, p.Assign | p.Place)

    def log() -> Value:
        made = _chosen(e, op, array, write.operands[2:])
        if made.node and isinstance(op, p.Scatter):
            made.node.snapshot = write.snapshot  # It meets an index out of range first.
        return made

    choice = [] if is_whole else [*map(residuals.read, write.operands[2:])]
    old = residuals.capture(log)
    restore = p.Assign() if is_whole else p.Scatter() if isinstance(op, p.Scatter) else op
    e.add_plain(restore, [residuals.array(array), old, *choice], [])
