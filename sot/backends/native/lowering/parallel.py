"""A parallel loop's body as a function of its own, which the pool runs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.uses import free_values
from sot.backends.native import jit
from sot.backends.native.assembler import I64, PTR, VOID, Field, Module, Register, define
from sot.backends.native.lanes import Flags
from sot.backends.native.lowering.control import write_region
from sot.backends.native.lowering.function import FunctionLowering, GraphLowering, lowers
from sot.backends.native.lowering.memory import before_long_work
from sot.backends.native.support import buffers, pool, time_slices
from sot.ir.graph import Node, Region, Value, values_in
from sot.ir.operands import dtype_of, is_array
from sot.primitives import lowered

_OUT_OF_MEMORY, _PLAIN_TIME = Field(0), Field(8)
_SLOT_BYTES = 16


@lowers(lowered.Parallel)
def _parallel(f: FunctionLowering, node: Node) -> None:
    c, body = f.c, node.body
    assert isinstance(node.op, lowered.Parallel)
    shared, captured = _captured(f, body)
    trips = _trips(f, node, captured)
    before_long_work(f, node.op.work)
    count, chunk = map(f.size, node.operands)
    if node.results:
        ran = time_slices.run_a_slice(c, trips, shared, count, chunk)
        f.scalars[node.result] = f.lanes.wrap(ran, np.int64)
        if f.budget is not None:  # If the time ran out, the next poll is due whatever the estimates say.
            f.budget.set(c.select(ran < count, -1, f.budget.get()))
    else:
        pool.parallel_for(c, trips, shared, count, chunk)
    c.jump_if(shared[_OUT_OF_MEMORY].ne(0), f.out_of_memory, likely=False)
    if node.op.plain_time is not None:
        f.count_plain_time(shared[_PLAIN_TIME] + f.size(node.count * node.op.plain_time))


def _captured(f: FunctionLowering, body: Region) -> tuple[Register, list[Value]]:
    """What the region uses from outside, and the memory in which other threads find that."""
    loops = (inner.op for inner in body.walk() if isinstance(inner.op, p.Loop | lowered.Parallel))
    timed = (value for loop in loops for value in values_in(loop.plain_time or 0))
    captured = [value for value in dict.fromkeys((*free_values(body.nodes), *timed)) if value not in body.params]
    shared = f.c.stack(I64, 2 * (len(captured) + 1))
    shared[_OUT_OF_MEMORY] = shared[_PLAIN_TIME] = 0
    for position, value in enumerate(captured, 1):
        slot = shared + position * _SLOT_BYTES
        slot.store(f.address(value)) if is_array(value) else f.lanes.store(f.scalar(value), slot)
    return shared, captured


def _restore(f: FunctionLowering, flags: Flags, shared: Register, captured: list[Value]) -> None:
    f.in_loop, f.lanes = True, f.lanes.with_flags(flags)
    for position, value in enumerate(captured, 1):
        slot = shared + position * _SLOT_BYTES
        if is_array(value):
            f.data[value] = slot.load(PTR)
        else:
            f.scalars[value] = f.lanes.load(slot, dtype_of(value))


def epilogue_of(f: FunctionLowering, region: Region) -> tuple[Register, Register]:
    """The function for a product's region, which allocates nothing, and its first argument."""
    shared, captured = _captured(f, region)
    module = Module()
    with define(module, "epilogue", VOID, PTR, *[I64] * len(region.params)) as (c, (given, *bounds)):
        inner = FunctionLowering(replace(f.program, module=module, alias_tags={}), c)
        _restore(inner, f.lanes.flags, given, captured)
        inner.scalars.update((x, inner.lanes.wrap(raw, np.int64)) for x, raw in zip(region.params, bounds, strict=True))
        write_region(inner, region, lambda: None)
        for block in inner.out_of_memory, inner.failure:
            c.fall_into(block)
    library = jit.compile_unit(jit.Unit(module, jit.Opt.LIGHT))
    return f.c.symbol(library.symbol(f.program.module, "epilogue")), shared


def _trips(f: FunctionLowering, node: Node, captured: list[Value]) -> Register:
    """A user's loop is optimised with the entry. Blocks of kernels recur, so they are libraries of their own."""
    program, flags = f.program, f.lanes.flags
    if isinstance(node.op, lowered.Parallel) and node.op.is_users:
        name = f"_trips{len(program.module.functions)}"
        _write_trips(program, flags, node, name, captured)
        return f.c.symbol(name)

    module = Module()
    _write_trips(replace(program, module=module, alias_tags={}), flags, node, "trips", captured)
    library = jit.compile_unit(jit.Unit(module, jit.Opt.LIGHT))
    return f.c.symbol(library.symbol(program.module, "trips"))


def _write_trips(program: GraphLowering, flags: Flags, node: Node, name: str, captured: list[Value]) -> None:
    body = node.body
    with define(program.module, name, VOID, PTR, I64, I64) as (c, (shared, begin, end)):
        allocates = any(isinstance(inner.op, p.Empty | p.Zeros) for inner in body.walk())
        arena = buffers.open_arena(c) if allocates else None
        f = FunctionLowering(program, c, arena)
        _restore(f, flags, shared, captured)
        with c.range(begin, end) as trip:
            f.scalars[body.params[0]] = f.lanes.wrap(trip, np.int64)
            write_region(f, body, lambda: None, is_loop_body=True)
        if isinstance(node.op, lowered.Parallel) and node.op.is_users:
            shared.atomic_update("add", _PLAIN_TIME, f.plain_time.get())
        c.jump(f.failure)
        c.block = f.out_of_memory
        shared.atomic_store(_OUT_OF_MEMORY, 1)
        c.jump(f.failure)
        c.block = f.failure
        if arena is not None:
            buffers.close_arena(c, arena)
