"""How much deeper the current thread may call."""

from __future__ import annotations

import sys
import threading

from sot import system

_SPARE_FRAMES = 60  # For handing the frames back to CPython.
_SPARE_BYTES = 256 << 10  # For kernels, BLAS and call-outs under the deepest frame.
_UNKNOWN_BOTTOM = 1 << 62  # With no bound known, CPython does the recursion.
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
        _thread.floor = (system.stack_bottom() or _UNKNOWN_BOTTOM) + _SPARE_BYTES
    return _thread.floor


def check_room(frames: int, floor: int) -> None:
    """Raises unless another call fits. Native code compares the floor, and a replay in Python counts its own frames."""
    if frames <= 0 or spare_frames() <= max(sys.getrecursionlimit() - _MOST_REPLAYED_FRAMES, 0):
        raise RecursionError
