"""Calls whose floating-point flags must not become warnings."""

import contextlib
from collections.abc import Iterator

from sot.backends.native.assembler import Code
from sot.backends.native.support import fpflags


@contextlib.contextmanager
def flags_dropped(c: Code) -> Iterator[None]:
    """For the body of a routine that only makes a call. LLVM could move inline arithmetic in or out."""
    saved = fpflags.save(c)
    yield
    with c.when(fpflags.save(c).ne(saved), likely=False):
        fpflags.restore(c, saved)
