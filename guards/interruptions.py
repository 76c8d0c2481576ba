"""Tells an error of the code that was running from one that a signal handler raised in its midst, such as a timeout."""

from __future__ import annotations

import inspect
import itertools
from types import FrameType


def is_interruption(error: BaseException) -> bool:
    """Such an error is the user's, and trying the same thing again would not bring it back."""
    entry = error.__traceback__
    while entry is not None:
        if _is_signal_handler(entry.tb_frame):
            return True
        entry = entry.tb_next
    return not isinstance(error, Exception)


def pass_on_interruption(error: BaseException) -> None:
    """For an `except` block that would otherwise swallow the error."""
    if is_interruption(error):
        raise error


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
