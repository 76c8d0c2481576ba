"""How much deeper the current thread may call."""

from __future__ import annotations

import ctypes
import sys
import threading

_SPARE_FRAMES = 60  # For handing the frames back to CPython.
_SPARE_BYTES = 256 << 10  # For kernels, BLAS and call-outs under the deepest frame.
_MOST_REPLAYED_FRAMES = 1000  # Python's calls through C take its stack too.


def spare_frames() -> int:
    """Before the recursion limit."""
    depth, frame = 0, sys._getframe(1)
    while frame := frame.f_back:  # type: ignore[assignment]
        depth += 1
    return sys.getrecursionlimit() - depth - _SPARE_FRAMES


class _Thread(threading.local):
    floor: int | None = None


_thread = _Thread()


def floor() -> int:
    """The lowest address that native recursion may reach."""
    if _thread.floor is None:
        _thread.floor = _lowest_address() + _SPARE_BYTES
    return _thread.floor


def _lowest_address() -> int:
    if sys.platform not in ("linux", "darwin"):
        return 0
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if sys.platform == "darwin":
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return int(libc.pthread_get_stackaddr_np(thread) - libc.pthread_get_stacksize_np(thread))
    attributes, lowest, size = ctypes.create_string_buffer(256), ctypes.c_size_t(), ctypes.c_size_t()
    if libc.pthread_getattr_np(thread, attributes):
        return 1 << 62  # With no bound known, CPython does the recursion.
    libc.pthread_attr_getstack(attributes, ctypes.byref(lowest), ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return lowest.value


def check_room(frames: int, floor: int) -> None:
    """Raises unless another call fits. Native code compares the floor, and a replay in Python counts its own frames."""
    if frames <= 0 or spare_frames() <= max(sys.getrecursionlimit() - _MOST_REPLAYED_FRAMES, 0):
        raise RecursionError
