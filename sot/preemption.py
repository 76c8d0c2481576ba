"""Lets the runtime stop or pause the compiler. Every stage that can run long calls `check` as it goes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator


class _Thread(threading.local):
    hook: Callable[[], None] | None = None
    is_awaited: Callable[[], bool] | None = None
    seconds_without_gil = 0.0


_thread = _Thread()


class Preempted(BaseException):
    """Raised by a hook to stop the work. It is no `Exception`, so that nothing on the way takes it for a fault."""


def check() -> None:
    if (hook := _thread.hook) is not None:
        hook()


@contextlib.contextmanager
def by(hook: Callable[[], None] | None, is_awaited: Callable[[], bool] | None = None) -> Iterator[None]:
    """Within the block, each `check` on this thread calls the hook."""
    outer, _thread.hook, _thread.is_awaited = (_thread.hook, _thread.is_awaited), hook, is_awaited
    try:
        yield
    finally:
        _thread.hook, _thread.is_awaited = outer


def awaited() -> Callable[[], bool]:
    """A test, for any thread to make, of whether the program still waits for this thread's work."""
    return _thread.is_awaited or (lambda: True)


@contextlib.contextmanager
def without_gil() -> Iterator[None]:
    """Marks a long call of LLVM, during which the program's threads can run."""
    start = time.thread_time()
    try:
        yield
    finally:
        _thread.seconds_without_gil += time.thread_time() - start


def seconds_with_gil() -> float:
    """This thread's CPU time, less what it spent `without_gil`."""
    return time.thread_time() - _thread.seconds_without_gil
