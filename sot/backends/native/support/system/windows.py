"""The system's services on Windows."""

from sot.backends.native.assembler import I32, I64, VOID, Code, Register

_FOREVER = -1
_ONLY_RESERVE_STACK = 0x10000


def nanoseconds(c: Code) -> Register:
    counter, frequency = c.stack(I64), c.stack(I64)
    c.call("QueryPerformanceCounter", I32, counter)
    c.call("QueryPerformanceFrequency", I32, frequency)
    ticks, per_second = counter.load(), frequency.load()
    return ticks // per_second * 1_000_000_000 + ticks % per_second * 1_000_000_000 // per_second


def start_thread(c: Code, handle: Register, function: Register, argument: Register, stack_bytes: int) -> Register:
    """Windows handles Ctrl-C on a thread of its own, so there is nothing to block."""
    arguments = c.null, c.i32(stack_bytes), function, argument, c.i32(_ONLY_RESERVE_STACK), c.null
    handle.store(started := c.call("_beginthreadex", I64, *arguments))
    return started.ne(0)


def join_thread(c: Code, handle: Register) -> None:
    c.call("WaitForSingleObject", I32, handle, c.i32(_FOREVER))
    c.call("CloseHandle", I32, handle)


def yield_cpu(c: Code) -> None:
    c.call("SwitchToThread", I32)


def sleep_while_equal(c: Code, word: Register, expected: Register) -> None:
    c.call("WaitOnAddress", I32, word, c.stack_array([expected.to(I64)]), 4, c.i32(_FOREVER))


def wake_sleepers(c: Code, word: Register) -> None:
    c.call("WakeByAddressAll", VOID, word)


def advise_huge_pages(c: Code, memory: Register, nbytes: Register) -> None:
    """Large pages need a privilege here, and NumPy does without them too."""
