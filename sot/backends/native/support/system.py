"""The clock, and waiting for other threads, on Linux and macOS."""

import sys
import time

from sot.backends.native import jit
from sot.backends.native.assembler import I32, I64, VOID, Code, Int, Register

_FUTEX_WAIT, _FUTEX_WAKE = 128, 129  # Private to the process.
_ULOCK_COMPARE_AND_WAIT, _ULOCK_WAKE_ALL = 0x1, 0x100
_EVERY_WAITER = (1 << 31) - 1


def nanoseconds(c: Code) -> Register:
    moment = c.stack(I64, 2)
    c.call("clock_gettime", I32, c.i32(time.CLOCK_MONOTONIC), moment)
    return moment.load() * 1_000_000_000 + (moment + 8).load()


def pause(c: Code) -> None:
    """Tell the CPU that this is a spinning loop."""
    c.assembly("pause" if jit.host().is_x86 else "isb", "", VOID)


def sleep_while_equal(c: Code, word: Register, expected: Register) -> None:
    """Sleep if the i32 at `word` is still `expected`. It may return early."""
    if sys.platform == "darwin":
        c.call("__ulock_wait", I32, c.i32(_ULOCK_COMPARE_AND_WAIT), word, expected.to(I64), c.i32(0))
    else:
        _futex(c, word, _FUTEX_WAIT, expected.to(I64))


def wake_sleepers(c: Code, word: Register) -> None:
    """Unlike a condition variable's broadcast, this never waits for another thread."""
    if sys.platform == "darwin":
        c.call("__ulock_wake", I32, c.i32(_ULOCK_COMPARE_AND_WAIT | _ULOCK_WAKE_ALL), word, 0)
    else:
        _futex(c, word, _FUTEX_WAKE, _EVERY_WAITER)


def _futex(c: Code, word: Register, operation: int, value: Int) -> None:
    c.call("syscall", I64, 202 if jit.host().is_x86 else 98, word, operation, value, c.null)
