"""Allocations, views, single elements, and the calls of kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.backends.native import kernels
from sot.backends.native.assembler import I8, I64, VOID, Register
from sot.backends.native.lowering.exits import leave, table_of
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.support import blocks, buffers, fpflags, gil, layout
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, dtype_of, is_array
from sot.ir.sizes import Size
from sot.loopir.costs import CYCLE, node_work
from sot.loopir.kernels import RunKernel
from sot.primitives import lowered

_STACK_ARRAY_BYTES, _STACK_BYTES = 4 << 10, 48 << 10
_WORK_WITHOUT_GIL = 300_000 * CYCLE
_LARGE_BYTES = 8 << 20
_IMMORTAL = 1 << 60


def borrow(f: FunctionLowering, value: Value, obj: Register) -> None:
    """Bind an object that outlives the call. Where it needs an owner, that is a stand-in which never dies."""
    if not is_array(value):
        f.references.pointers[value] = obj
        return
    f.objects[value], f.data[value] = obj, obj[layout.ARRAY_DATA]
    if value in f.program.kept:
        f.owners[value] = owner = f.c.stack(I64, 2)
        owner[blocks.COUNT], owner[blocks.OBJECT] = _IMMORTAL, obj


def before_long_work(f: FunctionLowering, work: Size) -> None:
    f.spend(work)
    if not f.is_worker and (is_long := f.size(work) >= _WORK_WITHOUT_GIL) is not False:
        with f.c.when(is_long):
            f.release_gil()


@contextlib.contextmanager
def keeping_flags_if_quiet(f: FunctionLowering, node: Node) -> Iterator[None]:
    """For a call. LLVM could move inline arithmetic out from between the two readings of the flags."""
    if not node.op.quiet:
        yield
        return
    c, before = f.c, fpflags.read(f.c)
    yield
    has_flagged = ((fpflags.read(c) ^ before) & fpflags.WARNED).ne(0)
    with c.when(has_flagged, likely=False):
        fpflags.clear(c)
        fpflags.raise_flags(c, before)
    f.scalars.update(dict.fromkeys(node.results, f.lanes.wrap(has_flagged, np.bool_)))


@lowers(lowered.Constant)
def _constant(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, lowered.Constant)
    borrow(f, node.result, f.held(node.op.data))


@lowers(p.Empty, p.Zeros)
def _allocate(f: FunctionLowering, node: Node) -> None:
    c, array, declared = f.c, node.result, array_type(node.result)
    nbytes = declared.size * declared.dtype.itemsize
    is_small = isinstance(nbytes, int) and 0 <= nbytes <= min(_STACK_ARRAY_BYTES, _STACK_BYTES - f.stack_bytes)
    if is_small and array not in f.program.aliases.escaping:
        assert isinstance(nbytes, int)
        slot = c.stack(I8, max(nbytes, 1), align=64 if nbytes >= 64 else 16)
        f.data[array], f.stack_bytes = c.wrap(slot), f.stack_bytes + nbytes
        if isinstance(node.op, p.Zeros):
            c.call("llvm.memset.p0.i64", VOID, slot, c.constant(I8, 0), nbytes, False)
        return
    if not f.is_worker and f.program.has_calls and not (isinstance(nbytes, int) and nbytes < _LARGE_BYTES):
        # What a call returned can be freed only with the GIL, and it must not wait beside the new array.
        with c.when(~f.arena[blocks.ARENA_DEFERRED].is_null & (c.wrap(f.size(nbytes)) >= _LARGE_BYTES), likely=False):
            gil.acquire_gil(c, f.arena)
    count = buffers.byte_count(c, declared.dtype.itemsize, [f.size(size) for size in declared.shape])
    f.owners[array] = owner = buffers.allocate(c, f.arena, count, zeroed=isinstance(node.op, p.Zeros))
    with c.when(owner.is_null, likely=False):
        leave(f, node) if node.snapshot else c.jump(f.out_of_memory)
    f.data[array] = buffers.memory(c, owner)
    f.spend(node_work(node))


@lowers(p.View)
def _view(f: FunctionLowering, node: Node) -> None:
    if isinstance(node.op, p.Part) and not is_array(node.result):
        f.scalars[node.result] = getattr(f.scalar(node.operands[0]), node.op.part)
    elif node.result in f.program.kept:
        owner = f.frame.hold_first(table_of(f, node.results))
        f.fail_if(owner.is_null)
        f.owners[node.result] = owner


def _element(f: FunctionLowering, array: Any, index: Sequence[Any]) -> Register:
    offset: Size = sum(at * stride for at, stride in zip(index, array_type(array).strides, strict=True))
    return f.address(array, offset)


@contextlib.contextmanager
def _tagged(f: FunctionLowering, array: Operand) -> Iterator[None]:
    """Tells LLVM which memory the loads and stores within may touch."""
    f.c.access_tag = f.program.alias_tags.get(f.located(array)[0], "")
    yield
    f.c.access_tag = ""


def _alignment(array: Operand) -> int | None:
    """Reinterpreted bytes may be a field of a packed record, which lies anywhere."""
    return 1 if isinstance(array, Value) and array.node and isinstance(array.node.op, p.Reinterpret) else None


@lowers(p.Load)
def _load(f: FunctionLowering, node: Node) -> None:
    array, *index = node.operands
    address = _element(f, array, index)
    with _tagged(f, array):
        f.scalars[node.result] = f.lanes.load(address, dtype_of(array), _alignment(array))


@lowers(p.Store)
def _store(f: FunctionLowering, node: Node) -> None:
    array, operand, *index = node.operands
    value, address = f.scalar(operand, dtype_of(array)), _element(f, array, index)
    with _tagged(f, array):
        f.lanes.store(value, address, _alignment(array))


@lowers(RunKernel)
def _kernel(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, RunKernel)
    kernel, operands = node.op.kernel, iter(node.operands)
    arguments = [
        f.address(next(operands), next(operands)) if dtype is None else f.scalar(next(operands)).raw
        for dtype in kernel.parameters
    ]
    f.spend(node_work(node)) if f.in_loop else before_long_work(f, node_work(node))
    with keeping_flags_if_quiet(f, node):
        kernels.call_kernel(f.lanes, kernel, arguments, may_inline=not node.op.quiet)
