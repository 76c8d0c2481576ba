"""What tests ask of the operating system, on Windows too."""

import contextlib
import ctypes
import mmap
import os
import signal
import sys
import threading

import pytest

IS_WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(IS_WINDOWS, reason="needs POSIX")


def forbid_page(address):
    """Any access to it then ends the process."""
    place, size = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if IS_WINDOWS:
        assert ctypes.windll.kernel32.VirtualProtect(place, size, 1, ctypes.byref(ctypes.c_ulong()))
    else:
        assert ctypes.CDLL(None).mprotect(place, size, 0) == 0


@contextlib.contextmanager
def timeout_by_signal(seconds):
    """A signal handler raises `TimeoutError` after so long. Windows sends signals from a thread."""

    def handle(number, frame):
        raise TimeoutError

    number = signal.SIGBREAK if IS_WINDOWS else signal.SIGVTALRM
    with contextlib.ExitStack() as undo:
        undo.callback(signal.signal, number, signal.signal(number, handle))
        if IS_WINDOWS:
            (timer := threading.Timer(seconds, signal.raise_signal, [number])).start()
            undo.callback(timer.cancel)
        else:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            undo.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
        yield


def let_others(path, *, write):
    """Everybody may then read it, and perhaps write to it."""
    if not IS_WINDOWS:
        os.chmod(path, 0o777 if write else 0o755)
        return
    security, descriptor, only_access_list = ctypes.windll.advapi32, ctypes.c_void_p(), 4
    text = f"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;BA)(A;OICI;{'FA' if write else 'FRFX'};;;WD)"
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(path), only_access_list, descriptor)
