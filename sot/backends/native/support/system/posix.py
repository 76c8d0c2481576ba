"""The system's services on Linux and macOS."""

import mmap
import signal
import sys
import time

from sot.backends.native import jit
from sot.backends.native.assembler import I32, I64, Code, Int, Register

assert sys.platform != "win32"

_FUTEX_WAIT, _FUTEX_WAKE = 128, 129  # Private to the process.
_ULOCK_COMPARE_AND_WAIT, _ULOCK_WAKE_ALL = 0x1, 0x100
_EVERY_WAITER = (1 << 31) - 1
_OPAQUE_STRUCT_WORDS = 32  # Room for a pthread_attr_t or a sigset_t.


def nanoseconds(c: Code) -> Register:
    moment = c.stack(I64, 2)
    c.call("clock_gettime", I32, c.i32(time.CLOCK_MONOTONIC), moment)
    return moment.load() * 1_000_000_000 + (moment + 8).load()


def start_thread(c: Code, handle: Register, function: Register, argument: Register, stack_bytes: int) -> Register:
    attributes, blocked, unblocked = (c.stack(I64, _OPAQUE_STRUCT_WORDS) for _ in range(3))
    c.call("pthread_attr_init", I32, attributes)
    c.call("pthread_attr_setstacksize", I32, attributes, stack_bytes)
    # The thread inherits this mask, so signals go to Python's threads. Faults must still be delivered.
    c.call("sigfillset", I32, blocked)
    for fault in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE):
        c.call("sigdelset", I32, blocked, c.i32(int(fault)))
    c.call("pthread_sigmask", I32, c.i32(int(signal.SIG_SETMASK)), blocked, unblocked)
    error = c.call("pthread_create", I32, handle, attributes, function, argument)
    c.call("pthread_sigmask", I32, c.i32(int(signal.SIG_SETMASK)), unblocked, c.null)
    c.call("pthread_attr_destroy", I32, attributes)
    return error.eq(0)


def join_thread(c: Code, handle: Register) -> None:
    c.call("pthread_join", I32, handle, c.null)


def yield_cpu(c: Code) -> None:
    c.call("sched_yield", I32)


def sleep_while_equal(c: Code, word: Register, expected: Register) -> None:
    if sys.platform == "darwin":
        c.call("__ulock_wait", I32, c.i32(_ULOCK_COMPARE_AND_WAIT), word, expected.to(I64), c.i32(0))
    else:
        _futex(c, word, _FUTEX_WAIT, expected.to(I64))


def wake_sleepers(c: Code, word: Register) -> None:
    if sys.platform == "darwin":
        c.call("__ulock_wake", I32, c.i32(_ULOCK_COMPARE_AND_WAIT | _ULOCK_WAKE_ALL), word, 0)
    else:
        _futex(c, word, _FUTEX_WAKE, _EVERY_WAITER)


def _futex(c: Code, word: Register, operation: int, value: Int) -> None:
    c.call("syscall", I64, 202 if jit.host().is_x86 else 98, word, operation, value, c.null)


def advise_huge_pages(c: Code, memory: Register, nbytes: Register) -> None:
    if sys.platform == "linux":
        first_page = memory + ((0 - memory.to(I64)) & (mmap.PAGESIZE - 1))
        c.call("madvise", I32, first_page, nbytes - mmap.PAGESIZE, c.i32(mmap.MADV_HUGEPAGE))
