"""Lets the runtime stop or pause the compiler. Every stage that can run long calls `check` as it goes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator


class _Thread(threading.local):
    hook: Callable[[], None] | None = None


_thread = _Thread()


class Preempted(BaseException):
    """Raised by a hook to stop the work. It is no `Exception`, so that nothing on the way takes it for a fault."""


def check() -> None:
    if (hook := _thread.hook) is not None:
        hook()


@contextlib.contextmanager
def by(hook: Callable[[], None] | None) -> Iterator[None]:
    """Within the block, each `check` on this thread calls the hook."""
    outer, _thread.hook = _thread.hook, hook
    try:
        yield
    finally:
        _thread.hook = outer
