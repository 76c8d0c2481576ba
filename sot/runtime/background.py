"""Who may translate when: one thread at a time, a worker for `background=True`, and nobody across a fork or an exit."""

from __future__ import annotations

import atexit
import collections
import contextlib
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

# The handlers before a fork run last to first, and a fork has to take our locks before LLVM's, as a compiler does.
from sot.backends.native import locks  # noqa: F401

_LONGEST_WAIT = 20.0  # Seconds. A user's own back end may never return.
_SWITCH_INTERVAL = 1e-4

translating = threading.RLock()
"""Held while tracing, and while compiling on a caller's thread."""

_working = threading.RLock()  # Held by the worker while it loads or uses LLVM.
_queue_lock = threading.Lock()


class Job:
    """`is_ours` is false for work that runs the user's code, which a fork or an exit does not wait for."""

    def __init__(self, work: Callable[[], None], *, is_ours: bool) -> None:
        self.work: Callable[[], None] | None = work
        self.is_ours = is_ours

    @property
    def is_pending(self) -> bool:
        return self.work is not None


class _State:
    jobs: collections.deque[Job] = collections.deque()  # noqa: RUF012  The first is the one being done.
    has_worker = False
    exiting_thread: int | None = None
    usual_interval: float | None = None


def prepare() -> None:
    """Import now what tracing needs. That takes longer than most traces, and would stall the first call."""
    importlib.import_module("opcodes.blocks")


def submit(job: Job) -> None:
    """The worker lives only while it has work. Where no thread can be started, the caller does it."""
    with _queue_lock:
        _State.jobs.append(job)
        needs_worker, _State.has_worker = not _State.has_worker, True
    if needs_worker:
        try:
            threading.Thread(target=_work, name="sot compiler", daemon=True).start()
        except RuntimeError:
            _work()


def is_shut_out() -> bool:
    """Whether the interpreter is exiting on another thread. LLVM must not be running when it is torn down."""
    return _State.exiting_thread not in (None, threading.get_ident())


def _work() -> None:
    while True:
        with _queue_lock:
            if not _State.jobs:
                _State.has_worker = False
                return
            job = _State.jobs[0]
        with _working if job.is_ours else contextlib.nullcontext(), _yielding_often():
            if job.work is not None and not is_shut_out():
                job.work()
            job.work = None
        with _queue_lock, contextlib.suppress(ValueError):
            _State.jobs.remove(job)


@contextlib.contextmanager
def _yielding_often() -> Iterator[None]:
    """NumPy gives up the GIL in each operation. At the usual interval, the caller would wait 5 ms to get it back."""
    if sys.getswitchinterval() > _SWITCH_INTERVAL:
        _State.usual_interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        yield
    finally:
        _restore_interval()


def _restore_interval() -> None:
    usual, _State.usual_interval = _State.usual_interval, None
    if usual is not None and abs(sys.getswitchinterval() - _SWITCH_INTERVAL) < 2e-6:  # Unless the user has set it.
        sys.setswitchinterval(usual)


def _wait_until_idle() -> None:
    """A child must not inherit a half-imported module, whose lock no thread of its own would release."""
    for lock in (translating, _working):
        lock.acquire(timeout=_LONGEST_WAIT)


def _carry_on() -> None:
    for lock in (_working, translating):
        with contextlib.suppress(RuntimeError):  # The wait for it timed out.
            lock.release()


def _start_afresh_in_child() -> None:
    for lock in (translating, _working):
        if lock._is_owned():  # type: ignore[attr-defined]
            lock.release()
        else:
            lock._at_fork_reinit()  # type: ignore[attr-defined]
    _queue_lock._at_fork_reinit()  # type: ignore[attr-defined]
    while _State.jobs:
        _State.jobs.pop().work = None  # Its site translates again.
    _State.has_worker = False
    _restore_interval()


@atexit.register
def _stop() -> None:
    _State.exiting_thread = threading.get_ident()
    _wait_until_idle()
    _carry_on()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_until_idle, after_in_parent=_carry_on, after_in_child=_start_afresh_in_child)
