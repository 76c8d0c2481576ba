"""The memory of a call, by the resident set size that Linux reports."""

import ctypes
import gc
from pathlib import Path
from typing import Any

from benchmarks.program import Function
from benchmarks.timing import Call

_STATUS = Path("/proc/self/status")
_CLEAR_REFS = Path("/proc/self/clear_refs")


def available() -> bool:
    return _CLEAR_REFS.exists()


def measure(call: Call) -> dict[str, int]:
    """In bytes: what the first call leaves resident (`kept`), and how far above that a warm call goes (`peak`)."""
    before = _settled_size()
    call.function(*call.fresh_args())
    kept = _settled_size() - before
    args = call.fresh_args()
    gc.collect()
    return {"peak": rise(call.function, args), "kept": max(kept, 0)}


def rise(function: Function, args: tuple[Any, ...]) -> int:
    """How many bytes one call adds to the resident memory, at its peak."""
    start = _trimmed_size()
    _CLEAR_REFS.write_text("5")  # Resets the high-water mark.
    result = function(*args)
    status = _status()
    del result
    return max(status["VmHWM"] - status["RssFile"] - start, 0)


def _settled_size() -> int:
    gc.collect()
    return _trimmed_size()


def _trimmed_size() -> int:
    """Resident memory once all that is free has been given back, without the pages of shared libraries."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    status = _status()
    return status["VmRSS"] - status["RssFile"]


def _status() -> dict[str, int]:
    lines = (line.split() for line in _STATUS.read_text().splitlines() if line.endswith(" kB"))
    return {name.rstrip(":"): int(size) * 1024 for name, size, _ in lines}
