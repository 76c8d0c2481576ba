"""Calls that a routine performs on the usual inputs, and Python on any others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot.backends.native.assembler import I1, I64, PTR, Int, Register
from sot.backends.native.callouts import searches, sparse, sparse_loops
from sot.backends.native.lowering.calls import call_python
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.lowering.memory import before_long_work
from sot.backends.native.support import buffers
from sot.backends.native.support.routines import Routines
from sot.ir.graph import Held, Node, Operand, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, shape_of
from sot.ir.sizes import Expr, equal, product
from sot.loopir.costs import CYCLE
from sot.passes.native_calls import arguments_of
from sot.primitives import lowered, meanings

_FLOAT64 = np.dtype(np.float64)
_KEY_WORK, _SPARSE_ROW_WORK, _LEAST_WORK = 20 * CYCLE, 200 * CYCLE, 500 * CYCLE


@lowers(lowered.Shortcut)
def _shortcut(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, lowered.Shortcut) and node.op.meaning is not None
    form, arguments = node.op.meaning.form, arguments_of(node, node.op.meaning)
    if isinstance(form, meanings.SparseProduct):
        has_run = _multiply(f, node, sparse.new_job(f.c))
    elif isinstance(form, meanings.SortedSearch):
        table, keys = arguments
        routine = searches.search(dtype_of(table), dtype_of(keys), form.dtype, form.is_right)
        has_run = _look_up(f, node, routine, table, keys)
    else:
        has_run = _interpolate(f, node, *arguments)
    _unless_run_call_python(f, node, has_run)


@lowers(lowered.StartProduct)
def _start_product(f: FunctionLowering, node: Node) -> None:
    (*operands, rows), (*results, waiting) = node.operands, node.results
    call, job = replace(node, operands=tuple(operands), results=tuple(results)), sparse.new_job(f.c, f.size(rows))
    _unless_run_call_python(f, call, _multiply(f, call, job))
    f.data[waiting], f.owners[waiting] = job, job[sparse.OWNER]


@lowers(lowered.ProductRows)
def _product_rows(f: FunctionLowering, node: Node) -> None:
    job, first, count = node.operands[2:]
    sparse.finish_rows(f.c, f.address(job), f.size(first), f.size(first) + f.size(count))


def _unless_run_call_python(f: FunctionLowering, node: Node, has_run: Register) -> None:
    """Every result is bound already. An array has an owner, which may be NULL."""
    c, arrays = f.c, arrays_of(node.results)
    scalars = [result for result in node.results if result not in arrays]

    def registers() -> list[Register]:
        return [*(f.scalars[x].raw for x in scalars), *(each for x in arrays for each in (f.data[x], f.owners[x]))]

    joined = list(map(c.variable, registers()))
    with c.when(~has_run, likely=False), f.scope():
        for array in arrays:
            buffers.release(c, f.arena, f.owners[array])
        call_python(f, node)
        for variable, register in zip(joined, registers(), strict=True):
            variable.set(register)
    found = (variable.get() for variable in joined)
    f.scalars.update({x: f.lanes.wrap(next(found), dtype_of(x)) for x in scalars})
    for array in arrays:
        f.data[array], f.owners[array] = next(found), next(found)


def _bind(f: FunctionLowering, node: Node, owner: Register, shape: list[Int]) -> Register:
    """Binds the array, and the sizes that the call gives beside it. Says whether it is there, in the declared shape."""
    result, fits = node.results[-1], ~owner.is_null
    f.owners[result], f.data[result] = owner, buffers.memory(f.c, owner)
    for declared, size in zip(shape_of(result), shape, strict=True):
        if isinstance(declared, Expr) and isinstance(declared.atom, Value) and declared.atom in node.results:
            f.scalars[declared.atom] = f.lanes.wrap(f.c.wrap(size), np.int64)
        else:
            fits &= f.c.wrap(size).eq(f.size(declared))
    return fits


def _multiply(f: FunctionLowering, node: Node, job: Register) -> Register:
    assert isinstance(node.op, lowered.Shortcut) and node.op.meaning is not None
    form, (matrix, dense) = node.op.meaning.form, arguments_of(node, node.op.meaning)
    assert isinstance(form, meanings.SparseProduct)
    c, declared, result = f.c, array_type(dense), dtype_of(node.results[-1])
    routine = sparse.routine(
        sparse_loops.Form(form.format, form.scatters, declared.ndim == 2, form.dtype, declared.dtype, result)
    )
    size, *columns = map(f.size, declared.shape)
    step = f.size(declared.strides[0] * declared.dtype.itemsize)
    factors = f.object_of(matrix), f.held(Held(sparse.ATTRIBUTES)), f.address(dense), size, step, *(columns or [1])
    owner = routine.call(c, "multiply", PTR, f.arena, *factors, job)
    f.may_lack_gil = True
    f.spend(declared.size * _SPARSE_ROW_WORK + _LEAST_WORK)
    return _bind(f, node, owner, [job[sparse.ROWS], *columns])


def _in_memory(f: FunctionLowering, x: Operand | None, dtype: np.dtype[np.generic] | None = None) -> Register:
    if x is None or is_array(x):
        return f.c.null if x is None else f.address(x)
    f.lanes.store(f.scalar(x, dtype), slot := f.c.stack(I64))
    return slot


def _look_up(
    f: FunctionLowering, node: Node, routine: Routines, table: Value, keys: Operand, *rest: Int, applies: Operand = True
) -> Register:
    c, result, shape = f.c, node.results[-1], shape_of(keys)
    step = (array_type(keys).strides[0] if len(shape) == 1 else 1) * dtype_of(keys).itemsize
    can_run = f.truth(applies)
    if is_array(result):
        owner = buffers.allocate(c, f.arena, buffers.byte_count(c, 8, [f.size(size) for size in shape]))
        can_run &= _bind(f, node, owner, [f.size(size) for size in shape])
    out = f.data[result] if is_array(result) else c.stack(I64)
    before_long_work(f, product(shape) * _KEY_WORK + _LEAST_WORK)
    given = _in_memory(f, keys), f.size(step), f.size(product(shape)), f.address(table), f.size(shape_of(table)[0])
    has_run = c.variable(False)
    with c.when(can_run, likely=True):
        has_run.set(routine.call(c, "run", I1, out, *given, *rest))
    if not is_array(result):
        f.scalars[result] = f.lanes.load(out, dtype_of(result))
    return has_run.get()


def _interpolate(
    f: FunctionLowering, node: Node, table: Value, keys: Operand, values: Value, *ends: Operand | None
) -> Register:
    routine = searches.interpolation(dtype_of(table), dtype_of(keys), dtype_of(values))
    step = f.size(array_type(values).strides[0] * dtype_of(values).itemsize)
    rest = f.address(values), step, *(_in_memory(f, end, _FLOAT64) for end in ends)
    return _look_up(f, node, routine, table, keys, *rest, applies=equal(shape_of(values)[0], shape_of(table)[0]))
