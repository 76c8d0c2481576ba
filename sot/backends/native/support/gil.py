"""Releasing and retaking the GIL, and polling for signals. The arena remembers which state we are in."""

from sot.backends.native.assembler import I1, I32, PTR, VOID, Code, Module, Register, define
from sot.backends.native.support import buffers, collector, fpflags, system
from sot.backends.native.support.blocks import ARENA_LAST_POLL, ARENA_THREAD_STATE
from sot.backends.native.support.routines import Routines

# Retaking the GIL from a busy thread takes 5 ms, so a poll does that no more often than this.
_POLL_NANOSECONDS = 20_000_000


def release_gil(c: Code, arena: Register) -> None:
    buffers.ROUTINES.call(c, "release_gil", VOID, arena)


def acquire_gil(c: Code, arena: Register) -> None:
    buffers.ROUTINES.call(c, "acquire_gil", VOID, arena)


def poll_signals(c: Code, arena: Register) -> Register:
    """Let other threads and signal handlers run. True if a handler raised; the GIL is then held."""
    return Routines(_write_poll, is_hot=False).call(c, "poll_signals", I1, arena)


def _write_poll(module: Module) -> None:
    with define(module, "poll_signals", I1, PTR) as (c, (arena,)):
        c.return_if(system.nanoseconds(c) - arena[ARENA_LAST_POLL] < _POLL_NANOSECONDS, False)
        was_released = ~arena[ARENA_THREAD_STATE].is_null
        flags = fpflags.read(c)
        release_gil(c, arena)
        acquire_gil(c, arena)
        collector.collect_if_due(c)
        raised = c.call("PyErr_CheckSignals", I32).ne(0)
        fpflags.clear(c)
        fpflags.raise_flags(c, flags)
        with c.when(was_released & ~raised):
            release_gil(c, arena)
        arena[ARENA_LAST_POLL] = system.nanoseconds(c)
        c.ret(raised)
