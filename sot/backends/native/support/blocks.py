"""Blocks of memory for array data, and the caches that spare us `malloc` and page faults.

A block is a 64-byte header, then its data. Small blocks wait for reuse in their arena, in one list for each
size class. Large ones wait in one list for the whole process, newest first.
"""

import ctypes
import importlib
import os

from sot.backends.native import jit
from sot.backends.native.assembler import COLD, I1, I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.support import process, system

HEADER_BYTES = 64
COUNT = Field(0)  # References to a live block. In a small block's waiting list: the bytes from here on.
OBJECT = Field(8, PTR)
PREVIOUS = Field(16, PTR)
NEXT = Field(24, PTR)
CAPACITY = Field(32)
_MALLOC_ADDRESS = Field(40, PTR)
_SIZE_CLASS = Field(48)
IS_EXPORTED = Field(56)  # Whether OBJECT is an array that will free this block.

# An arena starts with a header, the head of its ring of live blocks.
ARENA_BUSY = Field(64)
ARENA_NEXT = Field(72, PTR)
ARENA_THREAD_STATE = Field(80, PTR)  # Set while its call has released the GIL.
ARENA_DEFERRED = Field(88, PTR)  # Dead blocks whose objects wait for the GIL.
ARENA_LAST_POLL = Field(96)
_ARENA_LISTS = 128
_SMALL_BYTES = 64 << 10
_SMALL_CLASSES = 37
ARENA_BYTES = _ARENA_LISTS + 8 * _SMALL_CLASSES

# The shared state is the first arena, then a setting, then the list of large blocks.
_WANTS_HUGE_PAGES = Field(504)
_LARGE_LOCK = Field(512)
_LARGE_FIRST = Field(520, PTR)
LARGE_KEPT = Field(528)
_STATE_BYTES = 576

IDLE_BYTES = 64 << 20  # The most that the large list keeps between calls.
_SLACK_BYTES = 2 << 20  # Beyond this, waiting blocks are freed before the process grows.
_MAX_LARGE_BLOCKS = 64
_CLASS_BYTES = 256 << 10  # The most that one small list keeps.
_ROUNDED_BYTES = 64 << 20  # Larger requests are not rounded up to a size class.
_LAZY_ZERO_BYTES = 8 << 20  # From here on, untouched zeros should cost no memory and no time.
_HUGE_PAGE_BYTES = 4 << 20
_IMPOSSIBLE_BYTES = 1 << 62

_state = process.permanent_memory(_STATE_BYTES)
# NumPy has read NUMPY_MADVISE_HUGEPAGE. Its answer lies in memory, since the code is cached for other processes.
process.poke(_state, _WANTS_HUGE_PAGES, importlib.import_module("numpy._core.multiarray")._get_madvise_hugepage())
_state_symbol = jit.provide_symbols("blocks", lambda _: _state)


def shared_state(c: Code) -> Register:
    return c.symbol(_state_symbol("state"))


def idle_bytes() -> int:
    """The size of the large blocks that wait for reuse."""
    return process.peek(_state, LARGE_KEPT)


def _recover_from_fork() -> None:
    if process.peek(_state, _LARGE_LOCK):  # A thread that the child lacks was changing the list.
        ctypes.memset(_state + _LARGE_LOCK.offset, 0, _STATE_BYTES - _LARGE_LOCK.offset)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_from_fork)


def write_blocks(module: Module) -> None:
    """Define the functions behind `take`, `give` and `trim`, which only this module's code may then call."""
    _write_take(module)
    _write_take_uncached(module)
    _write_give(module)
    _write_trim(module)


def _small_list(arena: Register, size_class: Register) -> Register:
    return arena + _ARENA_LISTS + size_class * 8


def _zero(c: Code, block: Register, nbytes: Register, wanted: Register) -> None:
    with c.when(wanted):
        c.call("memset", PTR, block + HEADER_BYTES, c.i32(0), nbytes)


def _write_take(module: Module) -> None:
    with define(module, "_take_block", PTR, PTR, I64, I1, attributes="alwaysinline") as (c, (arena, nbytes, zeroed)):
        # Four classes for each doubling of the size, counted in cache lines.
        last_line = (c.max(nbytes, 1) - 1) >> 6
        shift = 61 - c.call("llvm.ctlz.i64", I64, last_line | 4, True)
        steps = (last_line >> shift) + 1
        size_class = shift * 4 + steps
        with c.when((nbytes >= 0) & (nbytes <= _SMALL_BYTES), likely=True):
            waiting = _small_list(arena, size_class)
            block = waiting.load(PTR)
            with c.when(~block.is_null, likely=True):
                waiting.store(block[NEXT])
                _zero(c, block, nbytes, zeroed)
                c.ret(block)
        c.ret(c.call("_take_uncached", PTR, nbytes, zeroed, size_class, steps << (shift + 6)))


def _write_take_uncached(module: Module) -> None:
    with define(module, "_take_uncached", PTR, I64, I1, I64, I64) as (c, (nbytes, zeroed, size_class, rounded)):
        c.return_if((nbytes < 0) | (nbytes > _IMPOSSIBLE_BYTES), c.null)
        capacity = c.select(nbytes > _ROUNDED_BYTES, nbytes, rounded)
        state = shared_state(c)
        with c.when(nbytes > _SMALL_BYTES):
            with c.when(~(zeroed & (nbytes >= _LAZY_ZERO_BYTES))):
                block = _take_large(c, capacity)
                with c.when(~block.is_null):
                    _zero(c, block, nbytes, zeroed)
                    c.ret(block)
            trim(c, c.max(state.atomic_load(LARGE_KEPT) - capacity, _SLACK_BYTES))

        total = capacity + 2 * HEADER_BYTES
        memory = c.variable(c.null)
        with c.loop() as attempts:
            c.choose(
                (zeroed, lambda: memory.set(c.call("calloc", PTR, total, 1))),
                (True, lambda: memory.set(c.call("malloc", PTR, total))),
            )
            c.jump_if(~memory.get().is_null, attempts)
            c.return_if(state.atomic_load(LARGE_KEPT).eq(0), c.null)
            trim(c, 0)
        block = _align(memory.get(), HEADER_BYTES)
        with c.when((capacity >= _HUGE_PAGE_BYTES) & state[_WANTS_HUGE_PAGES].ne(0)):
            system.advise_huge_pages(c, block, capacity)
        block[_MALLOC_ADDRESS] = memory.get()
        block[CAPACITY] = capacity
        block[_SIZE_CLASS] = size_class
        c.ret(block)


def _align(pointer: Register, alignment: int) -> Register:
    return pointer + ((0 - pointer.to(I64)) & (alignment - 1))


def _lock_large(c: Code) -> Register:
    state = shared_state(c)
    with c.loop() as waiting:
        c.jump_if(state.atomic_update("xchg", _LARGE_LOCK, 1).eq(0), waiting)
        system.yield_cpu(c)
    return state


def _take_large(c: Code, capacity: Register) -> Register:
    state = _lock_large(c)
    link = c.variable(state + _LARGE_FIRST.offset)
    with c.loop() as search:
        block = link.get().load(PTR)
        c.jump_if(block.is_null, search)
        fits = block[CAPACITY].eq(capacity)
        with c.when(fits):
            link.get().store(block[NEXT])
            state.atomic_update("sub", LARGE_KEPT, capacity)
        c.jump_if(fits, search)
        link.set(block + NEXT.offset)
    state.atomic_store(_LARGE_LOCK, 0)
    return block


def _write_give(module: Module) -> None:
    with define(module, "_give_block", VOID, PTR, PTR) as (c, (arena, block)):
        capacity = block[CAPACITY]
        with c.when(capacity <= _SMALL_BYTES, likely=True):
            waiting = _small_list(arena, block[_SIZE_CLASS])
            first = waiting.load(PTR)
            # The arena's own header has a count of zero, and stands in for an empty list.
            kept = c.select(first.is_null, arena, first)[COUNT] + capacity + 2 * HEADER_BYTES
            with c.when(kept > _CLASS_BYTES, likely=False):
                c.call("free", VOID, block[_MALLOC_ADDRESS])
                c.ret()
            block[COUNT] = kept
            block[NEXT] = first
            waiting.store(block)
            c.ret()
        state = _lock_large(c)
        block[NEXT] = state[_LARGE_FIRST]
        state[_LARGE_FIRST] = block
        state.atomic_update("add", LARGE_KEPT, capacity)
        state.atomic_store(_LARGE_LOCK, 0)


def _write_trim(module: Module) -> None:
    with define(module, "_trim_blocks", VOID, I64, attributes=COLD) as (c, (limit,)):
        state = _lock_large(c)
        link, doomed = c.variable(state + _LARGE_FIRST.offset), c.variable(c.null)
        kept, count = c.variable(0), c.variable(0)
        with c.loop() as walk:
            block = link.get().load(PTR)
            c.jump_if(block.is_null, walk)
            total = kept.get() + block[CAPACITY]
            stays = (total <= limit) & (count.get() < _MAX_LARGE_BLOCKS)
            with c.when(stays):
                kept.set(total)
                count.set(count.get() + 1)
                link.set(block + NEXT.offset)
            with c.when(~stays):
                link.get().store(block[NEXT])
                block[NEXT] = doomed.get()
                doomed.set(block)
        state.atomic_store(LARGE_KEPT, kept.get())
        state.atomic_store(_LARGE_LOCK, 0)
        with c.loop() as walk:  # Unmapping is slow, so the lock is not held for it.
            block = doomed.get()
            c.jump_if(block.is_null, walk)
            doomed.set(block[NEXT])
            c.call("free", VOID, block[_MALLOC_ADDRESS])

    with define(module, "trim_idle_blocks", VOID) as (c, _):  # noqa: SIM117
        with c.when(shared_state(c).atomic_load(LARGE_KEPT) > IDLE_BYTES, likely=False):
            trim(c, IDLE_BYTES)


def take(c: Code, arena: Register, nbytes: Int, zeroed: Register) -> Register:
    return c.call("_take_block", PTR, arena, nbytes, zeroed)


def give(c: Code, arena: Register, block: Register) -> None:
    c.call("_give_block", VOID, arena, block)


def trim(c: Code, limit: Int) -> None:
    """Free large blocks, the oldest first, until at most `limit` bytes wait."""
    c.call("_trim_blocks", VOID, limit)
