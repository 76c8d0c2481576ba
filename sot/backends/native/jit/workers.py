"""Compiles units side by side, while the thread that asked for them goes on writing others."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterator

from sot import preemption, settings, tuning
from sot.backends.native.jit.codegen import ObjectCode, Unit, compile_object
from sot.backends.native.locks import seats


class Task:
    """A unit that whichever thread gets to it first compiles. If that fails, the next one tries again."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self._lock = unit, threading.RLock()
        self._code: ObjectCode | None = None
        if _thread.crew is not None:
            _thread.crew.add(self)

    def try_to_run(self, *, wait: bool = False) -> None:
        with _seat() as seat:
            if self._lock.acquire(blocking=wait):
                try:
                    self._code = self._code or compile_object(self._unit, seat)
                finally:
                    self._lock.release()

    def result(self) -> ObjectCode:
        """While another thread has this task, the caller does those that are waiting."""
        while self._code is None:
            preemption.check()
            self.try_to_run()
            if self._code is None and not (_thread.crew and _thread.crew.run_one()):
                self.try_to_run(wait=True)
        return self._code


class _Crew:
    """Its threads end when they run out of tasks, or once nobody waits: the program then needs the CPUs."""

    def __init__(self) -> None:
        self.waiting: collections.deque[Task] = collections.deque()
        self.threads: list[threading.Thread] = []
        self._room, self._is_awaited = min(settings.thread_count(), len(seats) // 2) - 1, preemption.awaited()

    def add(self, task: Task) -> None:
        self.waiting.append(task)
        self.threads = [thread for thread in self.threads if thread.is_alive()]
        if len(self.threads) < self._room and self._is_awaited():
            with contextlib.suppress(RuntimeError):  # With no thread to be had, the caller does all the work.
                (thread := threading.Thread(target=self._work, name="sot compiler", daemon=True)).start()
                self.threads.append(thread)

    def run_one(self) -> bool:
        try:
            task = self.waiting.popleft()
        except IndexError:
            return False
        task.try_to_run()
        return True

    def _work(self) -> None:
        with contextlib.suppress(Exception):  # Whoever needs the code meets the error again.
            while self._is_awaited() and self.run_one():
                pass


class _Thread(threading.local):
    crew: _Crew | None = None


_thread = _Thread()


@contextlib.contextmanager
def side_by_side() -> Iterator[None]:
    """Within the block, other threads compile the units that this one loads. None of them outlasts it."""
    outer, _thread.crew = _thread.crew, (crew := _Crew())
    try:
        with tuning.quick_switches.held():
            yield
    finally:
        _thread.crew = outer
        crew.waiting.clear()
        for thread in crew.threads:
            thread.join()


@contextlib.contextmanager
def _seat() -> Iterator[int]:
    seat = next((number for number, lock in enumerate(seats) if lock.acquire(blocking=False)), None)
    if seat is None:
        seats[seat := 0].acquire()
    try:
        yield seat
    finally:
        seats[seat].release()
