"""Arenas, and counted owners of array memory.

A call checks out an arena, which only its thread uses. An owner is the header of a block: it counts the
references to the block's memory, or to a Python object. Closing the arena releases the owners that are
still live, so an exit needs no clean-up of its own.
"""

import ctypes
from collections.abc import Sequence

from sot.backends.native.assembler import COLD, I1, I64, PTR, VOID, Code, Int, Module, Register, define
from sot.backends.native.support import blocks, objects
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
from sot.backends.native.support.routines import Routines

_MAX_BYTES = (1 << 63) - 1


def open_arena(c: Code) -> Register:
    return ROUTINES.call(c, "open_arena", PTR)


def close_arena(c: Code, arena: Register) -> None:
    """Retakes the GIL if it was released through this arena."""
    ROUTINES.call(c, "close_arena", VOID, arena)


def allocate(c: Code, arena: Register, nbytes: Int, zeroed: bool = False) -> Register:
    """An owner with one reference, or NULL. No exception is set, since the GIL may not be held."""
    return ROUTINES.call(c, "allocate", PTR, arena, nbytes, zeroed)


def byte_count(c: Code, itemsize: int, shape: Sequence[Int]) -> Register:
    """An array's size in bytes, or -1 if it overflows or a size is negative."""
    sizes = [c.operand(size) for size in shape]
    known = itemsize
    for size in sizes:
        if isinstance(size, int):
            known *= size
            if size < 0 or known > _MAX_BYTES:
                return c.wrap(-1)
    total, invalid = c.wrap(known), None
    for size in sizes:
        if isinstance(size, Register):
            total, wrapped = c.overflowing("smul", total, size)
            invalid = (size < 0) | wrapped | (False if invalid is None else invalid)
    return total if invalid is None else invalid.select(-1, total)


def memory(c: Code, owner: Register) -> Register:
    return owner + HEADER_BYTES


def hold(c: Code, arena: Register, obj: Register) -> Register:
    """An owner that takes over a new reference. c.null, with an exception set, if `obj` is or memory is out."""
    return ROUTINES.call(c, "hold", PTR, arena, obj)


def held_object(c: Code, owner: Register) -> Register:
    return owner[OBJECT]


def retain(c: Code, owner: Register) -> None:
    header = owner
    with c.when(~header.is_null):
        header[COUNT] += 1


def release(c: Code, arena: Register, owner: Register) -> None:
    ROUTINES.call(c, "release", VOID, arena, owner)


def free_idle_blocks() -> None:
    """Give the large blocks that wait for reuse back to the C allocator."""
    if blocks.idle_bytes():
        ctypes.CFUNCTYPE(None)(ROUTINES.library().address("free_idle_blocks"))()


def _write(module: Module) -> None:
    blocks.write_blocks(module)
    _write_arenas(module)
    _write_owners(module)
    _write_detached_blocks(module)


def _write_arenas(module: Module) -> None:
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
            c.jump_if(owner.is_null, deferred)
            arena[ARENA_DEFERRED] = owner[NEXT]
            c.call("_drop_object", VOID, arena, owner)

    with define(module, "close_arena", VOID, PTR) as (c, (arena,)):
        with c.when(~arena[ARENA_THREAD_STATE].is_null):
            c.call("acquire_gil", VOID, arena)
        with c.loop() as live:
            owner = arena[NEXT]
            c.jump_if(owner.eq(arena), live)
            owner[COUNT] = 1
            release(c, arena, owner)
        arena.atomic_store(ARENA_BUSY, 0)
        # While the first arena is out, a call is running that may want the blocks. It trims when it ends.
        state = blocks.shared_state(c)
        too_much = state.atomic_load(blocks.LARGE_KEPT) > blocks.IDLE_BYTES
        with c.when(too_much & state.atomic_load(ARENA_BUSY).eq(0), likely=False):
            blocks.trim(c, blocks.IDLE_BYTES)

    with define(module, "free_idle_blocks", VOID, attributes=COLD) as (c, _):
        blocks.trim(c, 0)


def _write_owners(module: Module) -> None:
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
        owner = allocate(c, arena, 0)
        with c.when(owner.is_null):
            objects.decref(c, obj)
            c.call("PyErr_NoMemory", PTR)
            c.ret(c.null)
        owner[OBJECT] = obj
        c.ret(owner)

    with define(module, "_drop_object", VOID, PTR, PTR) as (c, (arena, owner)):
        obj = owner[OBJECT]
        with c.when(owner[IS_EXPORTED].eq(0)):
            blocks.give(c, arena, owner)
        objects.decref(c, obj)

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


def _write_detached_blocks(module: Module) -> None:
    """The C allocator's four functions, as NumPy's memory handlers spell them. The context is unused."""
    with define(module, "_detached", PTR, I64, I1, attributes=COLD) as (c, (nbytes, zeroed)):
        arena = open_arena(c)
        block = allocate(c, arena, nbytes)
        arena[NEXT] = arena[PREVIOUS] = arena
        close_arena(c, arena)
        c.return_if(block.is_null, c.null)
        with c.when(zeroed):
            c.call("memset", PTR, block + HEADER_BYTES, c.i32(0), nbytes)
        c.ret(block + HEADER_BYTES)

    with define(module, "handler_malloc", PTR, PTR, I64, attributes=COLD) as (c, (_, nbytes)):
        c.ret(c.call("_detached", PTR, nbytes, False))

    with define(module, "handler_calloc", PTR, PTR, I64, I64, attributes=COLD) as (c, (_, count, itemsize)):
        c.ret(c.call("_detached", PTR, byte_count(c, 1, [count, itemsize]), True))

    with define(module, "handler_free", VOID, PTR, PTR, I64) as (c, (_, data, _)):
        c.return_if(data.is_null)
        arena = open_arena(c)
        blocks.give(c, arena, data + -HEADER_BYTES)
        close_arena(c, arena)

    with define(module, "handler_realloc", PTR, PTR, PTR, I64, attributes=COLD) as (c, (context, data, nbytes)):
        moved = c.call("_detached", PTR, nbytes, False)
        with c.when(~moved.is_null & ~data.is_null):
            c.call("memcpy", PTR, moved, data, c.min(nbytes, (data + -HEADER_BYTES)[blocks.CAPACITY]))
            c.call("handler_free", VOID, context, data, 0)
        c.ret(moved)


ROUTINES = Routines(_write)
