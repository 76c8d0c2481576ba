"""Keeps our own frames out of the user's tracebacks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guards import Source


def hide_own_frames(error: BaseException) -> None:
    """Call it in an `except` block that ends with a bare `raise`, which adds no entry."""
    entry = error.__traceback__
    while entry is not None and _is_own(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)


@contextlib.contextmanager
def hiding_own_frames(source: Source) -> Iterator[None]:
    """The same, round the body of a generated function."""
    with source.block("try:"):
        yield
    with source.block("except BaseException as failure:"):
        source.write(f"{source.constant(hide_own_frames)}(failure)", "raise")


def _is_own(filename: str) -> bool:
    return filename.startswith(("<sot ", _FOLDER))


_FOLDER = hide_own_frames.__code__.co_filename.removesuffix("tracebacks.py")
