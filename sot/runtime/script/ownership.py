"""Tells a script's own code from that of Python and of installed packages."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from types import CodeType

_NOT_OWN = (os.path.dirname(os.__file__) + os.sep, "<frozen ", "<sot ")
_SOT = tuple(
    os.path.join(__file__.rpartition(os.path.join("sot", "runtime"))[0], name, "")
    for name in ("sot", "opcodes", "guards")
)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


class Ownership:
    """`home` is the script's file or the folder of its package, which is its own even where it is installed."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._verdicts: dict[str, bool] = {}

    def owns(self, code: CodeType) -> bool:
        file = code.co_filename
        if file not in self._verdicts:
            is_foreign = file.startswith(_NOT_OWN + _SOT) or any(folder in file for folder in _INSTALLED)
            self._verdicts[file] = not is_foreign or file.startswith(self._home)
        return self._verdicts[file]

    def runs_concurrently(self) -> bool:
        """Whether its code may run on another thread, or for a signal, in the middle of this thread's."""
        timers = (each.function for each in threading.enumerate() if isinstance(each, threading.Timer))
        handlers = map(signal.getsignal, signal.valid_signals())
        codes = [getattr(each, "__code__", None) for each in (*timers, *handlers)]
        for thread, innermost in sys._current_frames().items():
            if thread != threading.get_ident():
                codes += [frame.f_code for frame, _ in traceback.walk_stack(innermost)]
        return any(isinstance(code, CodeType) and self.owns(code) for code in codes)
