"""One pool of native threads for the process.

A job's chunks are dealt into one share for each thread. A thread claims from the front of its own share,
which keeps its data in its own cache from job to job, and then from the back of the others. The caller works
too, so it waits only for chunks that a worker has really begun.

A worker reads the job only after it has claimed a chunk. The job cannot end until it reports that chunk, so a
worker that wakes late sees either no chunks or a whole new job.
"""

import ctypes
import os

from sot import settings
from sot.backends.native import jit
from sot.backends.native.assembler import I32, I64, PTR, VOID, Code, Field, Int, Module, Register, define
from sot.backends.native.support import fpflags, process, system
from sot.backends.native.support.routines import Routines

# Fields that different threads write have cache lines of their own.
_IN_USE = Field(0)
_WORKERS = Field(8)
_STOP_FUNCTION = Field(16, PTR)
_SIGNAL = Field(64, I32)  # Counts jobs in twos. The low bit says that a worker sleeps.
_STOPPING = Field(72)
_THREADS = Field(80)
_KERNEL = Field(128, PTR)
_ARGS = Field(136, PTR)
_COUNT = Field(144)
_CHUNK = Field(152)
_MODES = Field(160, I32)
_UNFINISHED = Field(192)
_FLAGS = Field(200, I32)
_SHARES, _SHARE_BYTES = 256, 128
_SHARE_RANGE = Field(0)  # The first chunk in the low half, and the end in the high half.
_SHARE_THREAD = Field(8)
_STATE_BYTES = _SHARES + _SHARE_BYTES * settings.MAX_THREADS

_MAX_CHUNKS = 1 << 31
_SPINS_PER_YIELD = 64
_SPIN_NANOSECONDS = 200_000
_STACK_BYTES = 8 << 20

_state = process.permanent_memory(_STATE_BYTES)


def parallel_for(c: Code, kernel: Register, args: Register, count: Int, chunk: Int) -> None:
    """Call `kernel(args, begin, end)` once for each chunk of `range(count)`, whatever the thread count.

    The workers' floating-point flags are raised in the caller. While the pool is in use, others run serially.
    """
    if isinstance(count, int) and isinstance(chunk, int) and 0 < count <= chunk:
        c.call(kernel, VOID, args, 0, count)
    else:
        _ROUTINES.call(c, "parallel_for", VOID, kernel, args, count, chunk)


def thread_count(c: Code) -> Register:
    return _shared_state(c)[_THREADS]


def refresh_thread_count() -> None:
    """Read the settings again. This happens when the pool is first linked, and after a fork."""
    process.poke(_state, _THREADS, settings.thread_count())


def _link_state(_: str) -> int:
    if not process.peek(_state, _THREADS):
        refresh_thread_count()
    return _state


def _stop_workers() -> None:
    """Python warns of a fork while other threads exist. The next job starts them again."""
    if stop := process.peek(_state, _STOP_FUNCTION):
        ctypes.PYFUNCTYPE(None)(stop)()


def _forget_workers() -> None:
    if process.peek(_state, _THREADS):
        ctypes.memset(_state, 0, _STATE_BYTES)
        refresh_thread_count()


_state_symbol = jit.provide_symbols("pool", _link_state)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_workers, after_in_child=_forget_workers)


def _shared_state(c: Code) -> Register:
    return c.symbol(_state_symbol("state"))


def _share(state: Register, thread: Int) -> Register:
    return state + _SHARES + thread * _SHARE_BYTES


def _run_chunk(c: Code, kernel: Register, args: Register, count: Register, chunk: Register, index: Register) -> None:
    begin = index * chunk
    c.call(kernel, VOID, args, begin, begin + c.min(chunk, count - begin))


def _write(module: Module) -> None:
    _write_work(module)
    _write_worker(module)
    _write_start_and_stop(module)
    _write_parallel_for(module)


def _write_work(module: Module) -> None:
    """_work(thread, threads) runs chunks until none is left, and gives their number."""
    with define(module, "_work", I64, I64, I64) as (c, (thread, threads)):
        state, done = _shared_state(c), c.variable(0)
        with c.range(0, threads) as distance, c.loop() as claims:
            position = thread + distance
            share = _share(state, c.select(position < threads, position, position - threads))
            chunks = share.atomic_load(_SHARE_RANGE)
            first, end = chunks & 0xFFFFFFFF, chunks >> 32
            c.jump_if(first >= end, claims)
            is_own = distance.eq(0)
            with c.when(share.compare_exchange(_SHARE_RANGE, chunks, chunks + c.select(is_own, 1, -1 << 32))):
                with c.when(thread.ne(0) & done.get().eq(0)):
                    fpflags.set_modes(c, state[_MODES])
                    fpflags.clear(c)
                index = c.select(is_own, first, end - 1)
                _run_chunk(c, state[_KERNEL], state[_ARGS], state[_COUNT], state[_CHUNK], index)
                done.set(done.get() + 1)
        c.ret(done.get())


def _spin_once(c: Code, spins: Register) -> Register:
    """Yield now and then: the core may be wanted by BLAS's workers, or by the thread that we wait for."""
    c.assembly("pause" if jit.host().is_x86 else "isb", "", VOID)  # Tells the CPU that this loop spins.
    yields = (spins % _SPINS_PER_YIELD).eq(_SPINS_PER_YIELD - 1)
    with c.when(yields):
        system.yield_cpu(c)
    return yields


def _write_worker(module: Module) -> None:
    with define(module, "_await_signal", VOID, I32) as (c, (seen,)):
        state, start, spins = _shared_state(c), system.nanoseconds(c), c.variable(0)
        with c.loop():
            c.return_if((state.atomic_load(_SIGNAL) & -2).ne(seen))
            with c.when(_spin_once(c, spins.get())), c.when(system.nanoseconds(c) - start > _SPIN_NANOSECONDS):
                state.compare_exchange(_SIGNAL, seen, seen | 1)
                system.sleep_while_equal(c, state + _SIGNAL.offset, seen | 1)
            spins.set(spins.get() + 1)

    with define(module, "_worker", PTR, PTR) as (c, (argument,)):
        state, thread = _shared_state(c), argument.to(I64)
        with c.loop():
            seen = state.atomic_load(_SIGNAL) & -2
            c.return_if(state.atomic_load(_STOPPING).ne(0), c.null)
            threads = state.atomic_load(_THREADS)
            with c.when(thread < threads):
                done = c.call("_work", I64, thread, threads)
                with c.when(done.ne(0)):
                    state.atomic_update("or", _FLAGS, fpflags.read(c))
                    state.atomic_update("sub", _UNFINISHED, done)
            c.call("_await_signal", VOID, seen)


def _write_start_and_stop(module: Module) -> None:
    with define(module, "_signal_workers", VOID) as (c, _):
        state = _shared_state(c)
        before = state.atomic_update("xchg", _SIGNAL, (state.atomic_load(_SIGNAL) & -2) + 2)
        with c.when((before & 1).ne(0)):
            system.wake_sleepers(c, state + _SIGNAL.offset)

    with define(module, "_stop", VOID) as (c, _):
        state = _shared_state(c)
        c.return_if(state.atomic_update("xchg", _IN_USE, 1).ne(0))
        state.atomic_store(_STOPPING, 1)
        c.call("_signal_workers", VOID)
        with c.range(1, state[_WORKERS] + 1) as thread:
            system.join_thread(c, _share(state, thread)[_SHARE_THREAD])
        state[_WORKERS] = state[_STOPPING] = 0
        state.atomic_store(_IN_USE, 0)

    with define(module, "_start", VOID, I64) as (c, (threads,)):
        state = _shared_state(c)
        state[_STOP_FUNCTION] = c.symbol("_stop")
        with c.range(state[_WORKERS] + 1, threads) as thread:
            handle = _share(state, thread) + _SHARE_THREAD.offset
            with c.when(~system.start_thread(c, handle, c.symbol("_worker"), thread.to(PTR), _STACK_BYTES)):
                state.atomic_store(_THREADS, thread)  # Make do with those that we have.
                c.ret()
            state[_WORKERS] = thread


def _write_parallel_for(module: Module) -> None:
    with define(module, "parallel_for", VOID, PTR, PTR, I64, I64) as (c, (kernel, args, count, wanted_chunk)):
        c.return_if(count <= 0)
        with c.when(count <= wanted_chunk):
            c.call(kernel, VOID, args, 0, count)
            c.ret()
        state, chunk = _shared_state(c), c.max(wanted_chunk, 1)
        chunks, threads = (count - 1) // chunk + 1, state.atomic_load(_THREADS)
        is_worthwhile = (threads > 1) & (chunks < _MAX_CHUNKS) & state.atomic_load(_IN_USE).eq(0)
        with c.when(is_worthwhile), c.when(state.atomic_update("xchg", _IN_USE, 1).eq(0)):
            with c.when(state[_WORKERS] + 1 < threads, likely=False):
                c.call("_start", VOID, threads)
            state[_KERNEL], state[_ARGS], state[_COUNT], state[_CHUNK] = kernel, args, count, chunk
            state[_MODES], state[_FLAGS], state[_UNFINISHED] = fpflags.read_modes(c), 0, chunks
            with c.range(0, threads) as thread:
                first, end = ((chunks * each + threads - 1) // threads for each in (thread, thread + 1))
                _share(state, thread).atomic_store(_SHARE_RANGE, first | (end << 32))
            c.call("_signal_workers", VOID)

            state.atomic_update("sub", _UNFINISHED, c.call("_work", I64, 0, threads))
            spins = c.variable(0)
            with c.loop() as waiting:
                c.jump_if(state.atomic_load(_UNFINISHED).eq(0), waiting)
                _spin_once(c, spins.get())
                spins.set(spins.get() + 1)
            fpflags.raise_flags(c, state[_FLAGS])
            state.atomic_store(_IN_USE, 0)
            c.ret()
        with c.range(0, chunks) as index:
            _run_chunk(c, kernel, args, count, chunk, index)


_ROUTINES = Routines(_write, is_hot=False)
