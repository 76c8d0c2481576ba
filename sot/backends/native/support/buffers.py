"""Arenas, and counted owners of array memory.

A call checks out an arena, which only its thread uses. An owner is the header of a block: it counts the
references to the block's memory, or to a Python object. Closing the arena releases the owners that are
still live, so an exit needs no clean-up of its own.
"""

import ctypes
from collections.abc import Sequence

from llvmlite import ir

from sot.backends.native.support import blocks, emit, objects
from sot.backends.native.support.blocks import (
    ARENA_BUSY,
    ARENA_DEFERRED,
    ARENA_NEXT,
    ARENA_THREAD_STATE,
    COUNT,
    HEADER_BYTES,
    IS_EXPORTED,
    NEXT,
    OBJECT,
    PREVIOUS,
)
from sot.backends.native.support.code import Code, Expr, Routines, define
from sot.backends.native.support.emit import I1, I32, I64, PTR, VOID, Int

_MAX_BYTES = (1 << 63) - 1


def open_arena(b: ir.IRBuilder) -> ir.Value:
    return ROUTINES.call(b, "open_arena", PTR)


def close_arena(b: ir.IRBuilder, arena: ir.Value) -> None:
    """Retakes the GIL if it was released through this arena."""
    ROUTINES.call(b, "close_arena", VOID, arena)


def allocate(b: ir.IRBuilder, arena: ir.Value, nbytes: Int, zeroed: bool = False) -> ir.Value:
    """An owner with one reference, or NULL. No exception is set, since the GIL may not be held."""
    return ROUTINES.call(b, "allocate", PTR, arena, nbytes, I1(zeroed))


def byte_count(b: ir.IRBuilder, itemsize: int, shape: Sequence[Int]) -> ir.Value:
    """An array's size in bytes, or -1 if it overflows or a size is negative."""
    c = Code(b)
    sizes = [c.operand(size) for size in shape]
    known = itemsize
    for size in sizes:
        if isinstance(size, int):
            known *= size
            if size < 0 or known > _MAX_BYTES:
                return emit.i64(-1)
    total, invalid = emit.i64(known), None
    for size in sizes:
        if isinstance(size, Expr):
            product = b.smul_with_overflow(total, size)
            total = b.extract_value(product, 0)
            invalid = (size < 0) | b.extract_value(product, 1) | (False if invalid is None else invalid)
    return total if invalid is None else b.select(invalid, emit.i64(-1), total)


def memory(b: ir.IRBuilder, owner: ir.Value) -> ir.Value:
    return emit.offset(b, owner, HEADER_BYTES)


def hold(b: ir.IRBuilder, arena: ir.Value, obj: ir.Value) -> ir.Value:
    """An owner that takes over a new reference. NULL, with an exception set, if `obj` is or memory is out."""
    return ROUTINES.call(b, "hold", PTR, arena, obj)


def held_object(b: ir.IRBuilder, owner: ir.Value) -> ir.Value:
    return emit.load(b, PTR, owner, OBJECT.offset)


def retain(b: ir.IRBuilder, owner: ir.Value) -> None:
    header = Expr(b, owner)
    with Code(b).when(~header.is_null):
        header[COUNT] += 1


def release(b: ir.IRBuilder, arena: ir.Value, owner: ir.Value) -> None:
    ROUTINES.call(b, "release", VOID, arena, owner)


def is_unique(b: ir.IRBuilder, owner: ir.Value) -> ir.Value:
    """Whether nothing else can see the owner's memory. The owner must not be NULL."""
    header = Expr(b, owner)
    return b.and_(header[COUNT].eq(1), header[OBJECT].is_null)


def free_idle_blocks() -> None:
    """Give the large blocks that wait for reuse back to the C allocator."""
    if blocks.idle_bytes():
        ctypes.CFUNCTYPE(None)(ROUTINES.library().address("free_idle_blocks"))()


def _write(module: ir.Module) -> None:
    blocks.write_blocks(module)
    _write_arenas(module)
    _write_owners(module)
    _write_detached_blocks(module)


def _write_arenas(module: ir.Module) -> None:
    with define(module, "open_arena", PTR) as (c, _):
        cursor = c.variable(blocks.shared_state(c))
        with c.loop():
            arena = cursor.get()
            with c.when(arena.atomic_load(ARENA_BUSY).eq(0), likely=True):  # noqa: SIM117
                with c.when(arena.atomic_update("xchg", ARENA_BUSY, 1).eq(0), likely=True):
                    arena[NEXT] = arena[PREVIOUS] = arena
                    c.ret(arena)
            with c.when(arena.atomic_load(ARENA_NEXT).is_null):
                fresh = c.call("calloc", PTR, blocks.ARENA_BYTES, 1)
                with c.when(~arena.compare_exchange(ARENA_NEXT, c.null, fresh)):
                    c.call("free", VOID, fresh)
            # With no memory for a new arena, go round again until one is free.
            following = arena.atomic_load(ARENA_NEXT)
            cursor.set(c.select(following.is_null, blocks.shared_state(c), following))

    with define(module, "release_gil", VOID, PTR) as (c, (arena,)), c.when(arena[ARENA_THREAD_STATE].is_null):
        arena[ARENA_THREAD_STATE] = c.call("PyEval_SaveThread", PTR)

    with define(module, "acquire_gil", VOID, PTR) as (c, (arena,)):
        thread_state = arena[ARENA_THREAD_STATE]
        c.return_if(thread_state.is_null)
        c.call("PyEval_RestoreThread", VOID, thread_state)
        arena[ARENA_THREAD_STATE] = c.null
        with c.loop() as deferred:
            owner = arena[ARENA_DEFERRED]
            deferred.leave_if(owner.is_null)
            arena[ARENA_DEFERRED] = owner[NEXT]
            c.call("_drop_object", VOID, arena, owner)

    with define(module, "close_arena", VOID, PTR) as (c, (arena,)):
        with c.when(~arena[ARENA_THREAD_STATE].is_null):
            c.call("acquire_gil", VOID, arena)
        with c.loop() as live:
            owner = arena[NEXT]
            live.leave_if(owner.eq(arena))
            owner[COUNT] = 1
            release(c.b, arena, owner)
        arena.atomic_store(ARENA_BUSY, 0)
        # While the first arena is out, a call is running that may want the blocks. It trims when it ends.
        state = blocks.shared_state(c)
        too_much = state.atomic_load(blocks.LARGE_KEPT) > blocks.IDLE_BYTES
        with c.when(too_much & state.atomic_load(ARENA_BUSY).eq(0), likely=False):
            blocks.trim(c, blocks.IDLE_BYTES)

    with define(module, "free_idle_blocks", VOID) as (c, _):
        blocks.trim(c, 0)


def _write_owners(module: ir.Module) -> None:
    with define(module, "allocate", PTR, PTR, I64, I1) as (c, (arena, nbytes, zeroed)):
        owner = blocks.take(c, arena, nbytes, zeroed)
        c.return_if(owner.is_null, c.null)
        newest = arena[NEXT]
        owner[COUNT], owner[OBJECT], owner[IS_EXPORTED] = 1, c.null, 0
        owner[PREVIOUS], owner[NEXT] = arena, newest
        arena[NEXT] = newest[PREVIOUS] = owner
        c.ret(owner)

    with define(module, "hold", PTR, PTR, PTR) as (c, (arena, obj)):
        c.return_if(obj.is_null, c.null)
        owner = c.wrap(allocate(c.b, arena, 0))
        with c.when(owner.is_null):
            objects.decref(c.b, obj)
            objects.raise_memory_error(c.b)
            c.ret(c.null)
        owner[OBJECT] = obj
        c.ret(owner)

    with define(module, "_drop_object", VOID, PTR, PTR) as (c, (arena, owner)):
        obj = owner[OBJECT]
        with c.when(owner[IS_EXPORTED].eq(0)):
            blocks.give(c, arena, owner)
        objects.decref(c.b, obj)

    with define(module, "release", VOID, PTR, PTR) as (c, (arena, owner)):
        c.return_if(owner.is_null)
        owner[COUNT] = count = owner[COUNT] - 1
        c.return_if(count.ne(0))
        previous, following = owner[PREVIOUS], owner[NEXT]
        previous[NEXT], following[PREVIOUS] = following, previous
        with c.when(owner[OBJECT].is_null, likely=True):
            blocks.give(c, arena, owner)
            c.ret()
        with c.when(arena[ARENA_THREAD_STATE].is_null):
            c.call("_drop_object", VOID, arena, owner)
            c.ret()
        owner[NEXT] = arena[ARENA_DEFERRED]
        arena[ARENA_DEFERRED] = owner


def _write_detached_blocks(module: ir.Module) -> None:
    """The C allocator's four functions, as NumPy's memory handlers spell them. The context is unused."""
    with define(module, "_detached", PTR, I64, I1) as (c, (nbytes, zeroed)):
        arena = c.wrap(open_arena(c.b))
        block = c.wrap(allocate(c.b, arena, nbytes))
        arena[NEXT] = arena[PREVIOUS] = arena
        close_arena(c.b, arena)
        c.return_if(block.is_null, c.null)
        with c.when(zeroed):
            c.call("memset", PTR, block + HEADER_BYTES, I32(0), nbytes)
        c.ret(block + HEADER_BYTES)

    with define(module, "handler_malloc", PTR, PTR, I64) as (c, (_, nbytes)):
        c.ret(c.call("_detached", PTR, nbytes, I1(False)))

    with define(module, "handler_calloc", PTR, PTR, I64, I64) as (c, (_, count, itemsize)):
        c.ret(c.call("_detached", PTR, byte_count(c.b, 1, [count, itemsize]), I1(True)))

    with define(module, "handler_free", VOID, PTR, PTR, I64) as (c, (_, data, _)):
        c.return_if(data.is_null)
        arena = c.wrap(open_arena(c.b))
        blocks.give(c, arena, data + -HEADER_BYTES)
        close_arena(c.b, arena)

    with define(module, "handler_realloc", PTR, PTR, PTR, I64) as (c, (context, data, nbytes)):
        moved = c.call("_detached", PTR, nbytes, I1(False))
        with c.when(~moved.is_null & ~data.is_null):
            c.call("memcpy", PTR, moved, data, c.min(nbytes, (data + -HEADER_BYTES)[blocks.CAPACITY]))
            c.call("handler_free", VOID, context, data, 0)
        c.ret(moved)


ROUTINES = Routines(_write)
