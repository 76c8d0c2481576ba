"""Settings of the interpreter that are changed while the compiler runs, and put back unless the user has set them."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator

_lock = threading.RLock()


class Override:
    """It is in force while anything holds it. `wanted` gives its value from the usual one."""

    def __init__(self, read: Callable[[], int], write: Callable[[int], None], wanted: Callable[[int], int]) -> None:
        self._read, self._write, self._wanted = read, write, wanted
        self._holders: set[object] = set()
        self._usual: int | None = None

    def hold(self, holder: object) -> None:
        with _lock:
            self._holders.add(holder)
            if self._wanted(usual := self._read()) != usual:
                self._usual = usual
                self._write(self._wanted(usual))

    def release(self, *holders: object) -> None:
        with _lock:
            self._holders.difference_update(holders)
            if not self._holders and self._usual is not None:
                if self._read() == self._wanted(self._usual):
                    self._write(self._usual)
                self._usual = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        holder = object()
        try:
            self.hold(holder)
            yield
        finally:
            self.release(holder)


quick_switches = Override(
    lambda: round(sys.getswitchinterval() * 1e6),
    lambda microseconds: sys.setswitchinterval((microseconds + 0.5) / 1e6),  # CPython rounds down.
    lambda usual: min(usual, 100),
)
"""NumPy and LLVM give up the GIL in each call, and would wait 5 ms to get it back from a thread that compiles."""

rare_collections = Override(lambda: gc.get_threshold()[0], gc.set_threshold, lambda usual: usual and max(usual, 50_000))
"""A graph is many small objects that stay alive, and they would set off collections of the user's whole heap."""


def _start_afresh_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    for override in (quick_switches, rare_collections):
        override.release(*override._holders)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)
