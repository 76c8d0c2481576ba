"""The one clock that the policy reads. A test replaces `now`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

now: Callable[[], float] = time.perf_counter

paused = 0.0
"""The seconds for which calls have waited for the compiler, in the whole process."""


@contextlib.contextmanager
def pausing() -> Iterator[None]:
    """Counts the block as waiting for the compiler. Blocks that nest or overlap count once."""
    global paused
    before, start = paused, now()
    try:
        yield
    finally:
        paused = max(paused, before + now() - start)
