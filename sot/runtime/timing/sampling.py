"""Samples a thread's stack from another thread, to find the lines on which CPython spends its time."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import dis
import gc
import itertools
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import NamedTuple

from sot.report.times import Activity
from sot.variables.libraries import is_library_module

_INTERVAL = 2e-3
_SWITCH_INTERVAL = 1.5e-6  # A sampler that waited longer for the GIL would mostly see the lines that release it.
_PR_SET_TIMERSLACK = 29
_RESUME = dis.opmap["RESUME"]

_ROOT = __file__.removesuffix(os.path.join("sot", "runtime", "timing", "sampling.py"))
_GENERATED = "<sot "
_TRANSLATIONS = ("<sot run>", "<sot entry>")


def _files(*prefixes: str) -> tuple[str, ...]:
    return tuple(_ROOT + prefix.replace("/", os.sep) for prefix in prefixes)


_RUNTIME = (_GENERATED, *_files("sot/runtime/", "sot/report/", "sot/backends/", "opcodes/", "guards/"))
_COMPILER = _files(
    *("sot/executor/capture", "sot/runtime/cache/compiling", "sot/runtime/background", "sot/backends/native/compiler"),
    *("sot/backends/numpy/program", "opcodes/codegen", "opcodes/program", "guards/compiler"),
)


class SampledFrame(NamedTuple):
    """A copy of a real frame's place. It keeps none of the frame's variables alive."""

    code: CodeType
    offset: int
    line: int | None
    namespace: dict[str, object]


class StackSample(NamedTuple):
    """What a thread was doing. `activity` is None while it compiles, and `code` is None away from the user's lines."""

    activity: Activity | None
    code: CodeType | None = None
    line: int = 0


def classify(stack: Sequence[SampledFrame]) -> StackSample:
    """The stack starts with its innermost frame."""
    if any(frame.code.co_filename.startswith(_COMPILER) or _is_own_import(frame) for frame in stack):
        return StackSample(None)
    if len(stack) > 1 and stack[0].code.co_code[stack[0].offset] == _RESUME:
        stack = stack[1:]  # The function has only just begun, so the time until now was its caller's.
    innermost = stack[0].code.co_filename
    is_translation = innermost in _TRANSLATIONS
    if innermost.startswith(_RUNTIME) and not is_translation:
        return StackSample(Activity.CROSSING)
    activity = Activity.NATIVE if is_translation else Activity.CPYTHON
    for frame in stack:
        if frame.code.co_filename.startswith(_RUNTIME):
            if not is_translation:
                break
        elif frame.line and _is_users(frame):
            return StackSample(activity, frame.code, frame.line)
    return StackSample(activity)


def _is_own_import(frame: SampledFrame) -> bool:
    """The compiler is imported when it is first needed."""
    return frame.code.co_name == "<module>" and frame.code.co_filename.startswith(_RUNTIME)


def _is_users(frame: SampledFrame) -> bool:
    module = dict.get(frame.namespace, "__name__")
    return type(module) is not str or not is_library_module(module)


def stack_of(thread: int) -> list[SampledFrame]:
    """The thread's frames, innermost first.

    They are read by one call that runs no bytecode, and so keeps the GIL. If the thread could go on meanwhile, a frame
    that we hold would outlive its call, and the user's objects would be finalised late.
    """
    innermost = map(operator.itemgetter(thread), map(operator.call, [sys._current_frames]))
    frames = itertools.accumulate(itertools.chain(innermost, itertools.repeat("f_back")), getattr)
    places = map(operator.attrgetter("f_code", "f_lasti", "f_lineno", "f_globals"), itertools.takewhile(bool, frames))
    # Before 3.12 a collection can start inside `_current_frames`, and deadlock there.
    must_pause = sys.version_info < (3, 12) and gc.isenabled()
    if must_pause:
        gc.disable()
    try:
        found = list(places)
    finally:
        if must_pause:
            gc.enable()
    return list(itertools.starmap(SampledFrame, found))


def _wake_promptly() -> None:
    """Linux lets this thread's timeouts run 50 µs late, and it asks for the GIL only when one has run out."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1), 0, 0, 0)


@contextlib.contextmanager
def sampling(take: Callable[[int, float], None]) -> Iterator[None]:
    """Call `take(this thread, seconds since the last call)` every few milliseconds, on another thread.

    That thread is unknown to `threading`, and nothing waits for it, so a forked child can leave the block too.
    """
    thread, done, usual = _thread.get_ident(), _thread.allocate_lock(), sys.getswitchinterval()

    def watch() -> None:
        last = time.perf_counter()
        _wake_promptly()
        while not done.acquire(timeout=_INTERVAL):
            earlier, last = last, time.perf_counter()
            with contextlib.suppress(KeyError):  # The thread has just ended.
                take(thread, last - earlier)

    done.acquire()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    ours = sys.getswitchinterval()
    try:
        with contextlib.suppress(RuntimeError):  # With no thread to be had, there are simply no samples.
            _thread.start_new_thread(watch, ())
        yield
    finally:
        done.release()
        if sys.getswitchinterval() == ours:
            sys.setswitchinterval(usual + 1e-9)  # It is rounded down to microseconds.
