"""Tells a script's own code from that of Python and of installed packages."""

from __future__ import annotations

import os
import signal
import sys
import threading
import traceback
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

_NOT_OWN = (os.path.dirname(os.__file__) + os.sep, "<frozen ", "<sot ")
_SOT = tuple(
    os.path.join(__file__.rpartition(os.path.join("sot", "runtime"))[0], name, "")
    for name in ("sot", "opcodes", "guards")
)
_USUAL_SIGNALS = [  # Asking about all of them would take longer than many a call.
    each for each in signal.Signals if each.name[3:] in ("INT", "TERM", "HUP", "QUIT", "ALRM", "USR1", "USR2", "BREAK")
]
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")


class Ownership:
    """`home` is the script's file or the folder of its package, which is its own even where it is installed."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._verdicts: dict[str, bool] = {}

    def owns(self, code: CodeType) -> bool:
        return self._owns_file(code.co_filename)

    def defines(self, value: Any) -> bool:
        """Whether it is a function, a module or a class of the script's, or an instance of such a class."""
        cls = type(value)
        if cls is FunctionType or cls is MethodType:
            return self.owns(value.__code__) if cls is FunctionType else self.defines(value.__func__)
        module = value if cls is ModuleType else sys.modules.get((value if issubclass(cls, type) else cls).__module__)
        file = vars(module).get("__file__") if module else None
        return isinstance(file, str) and self._owns_file(file)

    def _owns_file(self, file: str) -> bool:
        if file not in self._verdicts:
            is_foreign = file.startswith(_NOT_OWN + _SOT) or any(folder in file for folder in _INSTALLED)
            self._verdicts[file] = not is_foreign or file.startswith(self._home)
        return self._verdicts[file]

    def runs_concurrently(self) -> bool:
        """Whether its code may run on another thread, or for a signal, in the middle of this thread's."""
        timers = (each.function for each in threading.enumerate() if isinstance(each, threading.Timer))
        handlers = map(signal.getsignal, _USUAL_SIGNALS)
        codes = (getattr(each, "__code__", None) for each in (*timers, *handlers))
        files: list[object] = [code.co_filename for code in codes if isinstance(code, CodeType)]
        for thread, innermost in sys._current_frames().items():
            if thread != threading.get_ident():
                files += [_file_of(frame) for frame, _ in traceback.walk_stack(innermost)]
        return any(isinstance(file, str) and self._owns_file(file) for file in files)


def _file_of(frame: FrameType) -> object:
    """Generated code, such as a dataclass's methods, belongs to the module whose globals it has."""
    file = frame.f_code.co_filename
    return frame.f_globals.get("__file__") if file == "<string>" else file
