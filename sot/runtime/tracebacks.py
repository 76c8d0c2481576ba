"""Keeps our own frames out of the user's tracebacks."""

from __future__ import annotations


def hide_own_frames(error: BaseException) -> None:
    """Call it in an `except` block that ends with a bare `raise`, which adds no entry."""
    entry = error.__traceback__
    while entry is not None and _is_own(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    BaseException.with_traceback(error, entry)


def _is_own(filename: str) -> bool:
    return filename.startswith(("<sot ", _FOLDER))


_FOLDER = hide_own_frames.__code__.co_filename.removesuffix("tracebacks.py")
