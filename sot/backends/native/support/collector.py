"""Puts off the collection of cycles until the next poll.

CPython does so itself from 3.12 on. Before that, any allocation could collect, which takes most of the time of a loop
that makes objects.
"""

import contextlib
import sys
from collections.abc import Iterator

from sot.backends.native.assembler import I32, PTR, VOID, Code
from sot.backends.native.support import objects

_COLLECTS_AT_ONCE = sys.version_info < (3, 12)


@contextlib.contextmanager
def paused(c: Code) -> Iterator[None]:
    """For an allocation, which runs no Python and keeps the GIL, so that nothing can see the collector switched off."""
    if not _COLLECTS_AT_ONCE:
        yield
        return
    was_enabled = c.call("PyGC_Disable", I32)
    yield
    with c.when(was_enabled.ne(0), likely=True):
        c.call("PyGC_Enable", I32)


def collect_if_due(c: Code) -> None:
    if _COLLECTS_AT_ONCE:
        objects.decref(c, c.call("PyCell_New", PTR, c.null))
        c.call("PyErr_Clear", VOID)  # There may have been no memory for it.
