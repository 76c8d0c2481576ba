"""Tells an error of the code that was running from one that a signal handler raised in its midst, such as a timeout."""

from __future__ import annotations

import inspect
import itertools
import sys
import traceback
from types import FrameType


def is_interruption(error: BaseException) -> bool:
    """Such an error is the user's, and trying the same thing again would not bring it back."""
    # A frame that is still running is no handler. Reading its locals would also copy the error, and so make a cycle.
    finished = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if not _is_running(frame)]
    return not isinstance(error, Exception) or any(map(_is_signal_handler, finished))


def pass_on_interruption(error: BaseException) -> None:
    """For an `except` block that would otherwise swallow the error."""
    if is_interruption(error):
        raise error


def _is_running(frame: FrameType) -> bool:
    above = sys._getframe().f_back
    while above is not None and above is not frame:
        above = above.f_back
    return above is not None


def _is_signal_handler(frame: FrameType) -> bool:
    """Its last arguments are a number and the frame above it. It may no longer be installed, so that is not asked."""
    code, caller = frame.f_code, frame.f_back
    has_rest = bool(code.co_flags & inspect.CO_VARARGS)
    if caller is None or (code.co_argcount < 2 and not has_rest):
        return False
    names, values = code.co_varnames, frame.f_locals
    given = [values.get(name) for name in names[: code.co_argcount]]
    rest = values.get(names[code.co_argcount + code.co_kwonlyargcount]) if has_rest else ()
    given += rest if type(rest) is tuple else ()
    return any(type(number) is int and above is caller for number, above in itertools.pairwise(given))
