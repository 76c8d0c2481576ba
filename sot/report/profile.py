"""`SOT_PROFILE`: a Chrome trace. The file is whole after each write, so a killed process leaves one that opens."""

from __future__ import annotations

import atexit
import collections
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from sot import settings
from sot.ir.graph import Location
from sot.report.times import Times

MOST_EVENTS = 1_000_000
_WRITE_EVERY = 500_000_000  # Nanoseconds.
_OPENING, _CLOSING = b'{"displayTimeUnit": "ms", "traceEvents": [\n', b"\n]}\n"

now = time.perf_counter_ns


class _Trace:
    def __init__(self, *, is_forked: bool) -> None:
        self.is_forked = is_forked
        self.events: collections.deque[tuple[str, str, int, int, int, dict[str, Any]]] = collections.deque()
        self.lock = threading.Lock()
        self.count = self.written_at = 0
        self.ends: dict[Path, int] = {}  # For each file, where the next event goes.
        self.failed: set[Path] = set()

    @property
    def is_child(self) -> bool:
        process = sys.modules.get("multiprocessing.process")
        return self.is_forked or (process is not None and process.parent_process() is not None)


_trace = _Trace(is_forked=False)


class CallTimer(Protocol):
    """What times a call for `sot.explain`."""

    def compiling(self) -> contextlib.AbstractContextManager[None]: ...
    def stop(self) -> Times: ...


timer: ContextVar[CallTimer | None] = ContextVar("sot_timer", default=None)


def is_on() -> bool:
    """Whether new translations are to be timed, for the trace or for `sot.explain`."""
    return is_tracing() or timer.get() is not None


def is_tracing() -> bool:
    return settings.profile_path() is not None


def record(category: str, name: str, start: int, end: int, details: dict[str, Any]) -> None:
    _trace.count += 1
    if _trace.count == MOST_EVENTS:
        category, name, details = "limit", f"the trace stops here, at {MOST_EVENTS} events", {}
    if _trace.count <= MOST_EVENTS:
        _trace.events.append((category, name, start, end, threading.get_native_id(), details))


def details_of(where: Location) -> dict[str, Any]:
    return {"file": where.filename, "line": where.line}


@contextlib.contextmanager
def span(category: str, where: Location, **details: object) -> Iterator[None]:
    """For tracing and compiling."""
    start, timing = now(), timer.get()
    try:
        with timing.compiling() if timing else contextlib.nullcontext():
            yield
    finally:
        if is_tracing():
            record(category, f"{category} {where.function}", start, now(), details_of(where) | details)
            write()


def write_if_due() -> None:
    """A child process may end without running exit handlers, so it writes after every call."""
    if now() - _trace.written_at > _WRITE_EVERY or _trace.is_child:
        write()


@atexit.register
def write() -> None:
    trace = _trace
    if not trace.events or not trace.lock.acquire(blocking=False):
        return
    try:
        trace.written_at = now()
        text = "".join(",\n" + _spelled(*trace.events.popleft()) for _ in range(len(trace.events)))
        if (path := settings.profile_path()) is not None and path not in trace.failed:
            _append(trace, path, text.encode())
    finally:
        trace.lock.release()


def _spelled(category: str, name: str, start: int, end: int, thread: int, details: dict[str, Any]) -> str:
    times = {"ts": start / 1000, "dur": (end - start) / 1000}
    event = {"name": name, "cat": category, "ph": "X", **times, "pid": os.getpid(), "tid": thread, "args": details}
    return json.dumps(event)


def _append(trace: _Trace, path: Path, events: bytes) -> None:
    try:
        own = path.parent / f"{path.stem}.{os.getpid()}{path.suffix}" if trace.is_child else path
        end = trace.ends.get(path, 0)
        is_new = not end or not own.exists() or own.stat().st_size != end + len(_CLOSING)
        with open(own, "wb" if is_new else "r+b") as file:
            file.seek(0 if is_new else end)
            file.write((_OPENING + events.removeprefix(b",\n") if is_new else events) + _CLOSING)
            trace.ends[path] = file.tell() - len(_CLOSING)
    except OSError as error:
        trace.failed.add(path)
        settings.complain("SOT_PROFILE", f"cannot be written ({error.strerror or error}); there is no trace")


def _start_afresh_in_child() -> None:
    global _trace
    _trace = _Trace(is_forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)


class _Running(threading.local):
    step: tuple[str, str, dict[str, Any], int] | None = None  # The kernel or call that is running.


running = _Running()


def begin_step(category: str, name: str, details: dict[str, Any]) -> None:
    running.step = category, name, details, now()


def end_step() -> None:
    end = now()
    if running.step is not None:
        (category, name, details, start), running.step = running.step, None
        record(category, name, start, end, details)
