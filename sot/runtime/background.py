"""Who may translate when: one thread at a time traces, jobs compile on threads of their own, and nobody does either
across a fork or an exit.
"""

from __future__ import annotations

import atexit
import contextlib
import logging  # noqa: F401  Its lock, too, has to be taken after ours.
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sot import preemption, tuning

# The handlers before a fork run last to first, and a fork has to take our locks before LLVM's, as a compiler does.
from sot.backends.native import locks  # noqa: F401

_LONGEST_WAIT = 20.0  # Seconds. A user's own back end may never return.
_SLICE, _LONGEST_SLICE = 0.01, 0.25  # Seconds of its own work, after which a job makes way for the program.
_PROBE = 5e-4  # How long it stands back to see whether the program is busy.

translating = threading.RLock()
"""Held while tracing, and while a caller compiles or waits for a job."""


class _State:
    jobs: set[Job] = set()  # noqa: RUF012
    detached: set[Job] = set()  # noqa: RUF012
    lock = threading.RLock()
    halts = 0  # The forks and exits that are waiting for jobs to stop.
    exiting_thread: int | None = None


class Job:
    """Work that starts at once on another thread. Where none can be started, the caller does it.

    A fork or an exit cancels it, unless `is_ours` is false: then it runs the user's code, and is left alone.
    """

    def __init__(self, work: Callable[[], None], *, is_ours: bool) -> None:
        self.is_ours = is_ours
        self._work: Callable[[], None] | None = work
        self._errors: list[BaseException] = []
        self._slice: _Times | None = None  # The times when it last made way.
        self._thread = threading.Thread(target=self._run, name="sot compiler", daemon=True)
        _State.jobs.add(self)
        try:
            self._thread.start()
        except RuntimeError:
            self._run()

    @property
    def is_pending(self) -> bool:
        return self._work is not None

    def wait(self, seconds: float) -> bool:
        """Whether it has ended by then."""
        if self._thread.ident not in (None, threading.get_ident()):
            self._thread.join(min(max(seconds, 0.0), threading.TIMEOUT_MAX))
        return not self.is_pending

    def raise_error(self) -> None:
        """Raises what the work raised, once."""
        if self._errors:
            raise self._errors.pop()

    def detach(self) -> None:
        """The program goes on without it."""
        with _State.lock:
            if self.is_pending:
                _State.detached.add(self)
                tuning.quick_switches.hold(self)

    def _run(self) -> None:
        try:
            with preemption.by(self._make_way if self.is_ours else None, lambda: self not in _State.detached):
                if self._work is not None and not is_shut_out():
                    self._work()
        except preemption.Preempted:
            pass  # Whoever needs the code asks for it again.
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._end()

    def _end(self) -> None:
        with _State.lock:
            self._work = None
            _State.jobs.discard(self)
            _State.detached.discard(self)
            tuning.quick_switches.release(self)

    def _make_way(self) -> None:
        """All jobs together take at most a third of the time from a program that is busy."""
        if _State.halts:
            raise preemption.Preempted
        if self not in _State.detached:
            self._slice = None
        elif self._slice is None:
            self._slice = _times()
        elif time.thread_time() - self._slice.own >= _SLICE:
            wall, own, with_gil, others = map(operator.sub, ended := _times(), self._slice)
            time.sleep(_PROBE)
            if _times().others - ended.others > _PROBE / 4:
                taken = max(with_gil, min(own, wall - others))  # LLVM takes none, given a CPU of its own.
                time.sleep(min(taken, _LONGEST_SLICE) * (3 * len(_State.detached) - 1))
            self._slice = _times()


class _Times(NamedTuple):
    """The clock, this thread's CPU time and the part of it that held the GIL, and the other threads' CPU time."""

    wall: float
    own: float
    with_gil: float
    others: float


def _times() -> _Times:
    own = time.thread_time()
    return _Times(time.perf_counter(), own, preemption.seconds_with_gil(), time.process_time() - own)


@contextlib.contextmanager
def turn(seconds: float) -> Iterator[bool]:
    """Holds `translating`, if that can be had within the time. Gives whether this thread may translate."""
    is_held = translating.acquire(timeout=min(seconds, threading.TIMEOUT_MAX))
    try:
        yield is_held and not is_shut_out()
    finally:
        if is_held:
            translating.release()


def is_shut_out() -> bool:
    """Whether the interpreter is exiting on another thread. LLVM must not be running when it is torn down."""
    return _State.exiting_thread not in (None, threading.get_ident())


def is_exiting() -> bool:
    return _State.exiting_thread is not None


def _halt() -> None:
    """A child must not inherit a half-imported module, whose lock no thread of its own would release."""
    _State.halts += 1
    translating.acquire(timeout=_LONGEST_WAIT)
    for job in _State.jobs.copy():
        if job.is_ours:
            job.wait(_LONGEST_WAIT)


def _carry_on() -> None:
    _State.halts -= 1
    with contextlib.suppress(RuntimeError):  # The wait for it timed out.
        translating.release()


def _start_afresh_in_child() -> None:
    if translating._is_owned():  # type: ignore[attr-defined]
        translating.release()
    else:
        translating._at_fork_reinit()  # type: ignore[attr-defined]
    _State.lock, _State.halts = threading.RLock(), 0
    for job in _State.jobs.copy():
        job._end()


@atexit.register
def _stop() -> None:
    _State.exiting_thread = threading.get_ident()
    _halt()
    _carry_on()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_halt, after_in_parent=_carry_on, after_in_child=_start_afresh_in_child)
