"""`sot.system` on Windows."""

import contextlib
import ctypes
import functools
import msvcrt
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, wintypes
from pathlib import Path

from sot.system import windows_security
from sot.system.folders import Folder, SharedFolderError
from sot.system.linking import Linking

assert sys.platform == "win32"

# The older linker handles ELF best, and may put an image's sections any distance apart. The code still has Windows'
# calling convention and stack probes.
LINKING = Linking("-elf", "large", "static", has_jitlink=False)
USUAL_STACK_BYTES = 2_000_000

_GENERIC_READ, _SHARE_READ_AND_WRITE, _SHARE_DELETE, _OPEN_EXISTING = 0x80000000, 0x3, 0x4, 3
_MAY_BE_FOLDER, _DO_NOT_FOLLOW = 0x02000000, 0x00200000
_RELATION_CACHE, _INSTRUCTION_CACHE = 2, 1
_PROCESSOR_INFORMATION = struct.Struct("8xI4xB3xII4x")  # The relation, and a cache's level, size and type.
_MEMORY_STATUS = struct.Struct("I4xQ48x")  # Its own size, and the physical memory.

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = wintypes.HANDLE

nanoseconds: Callable[[], int] = time.perf_counter_ns


def release() -> str:
    return str(sys.getwindowsversion().build)


def physical_memory() -> int | None:
    status = ctypes.create_string_buffer(_MEMORY_STATUS.pack(_MEMORY_STATUS.size, 0))
    return int(_MEMORY_STATUS.unpack_from(status)[1]) if _kernel32.GlobalMemoryStatusEx(status) else None


def data_cache_bytes() -> dict[int, int]:
    length = wintypes.DWORD()
    _kernel32.GetLogicalProcessorInformation(None, byref(length))
    records = ctypes.create_string_buffer(length.value)
    if not _kernel32.GetLogicalProcessorInformation(records, byref(length)):
        return {}
    return {
        level: size
        for relation, level, size, kind in reversed(list(_PROCESSOR_INFORMATION.iter_unpack(records)))
        if relation == _RELATION_CACHE and kind != _INSTRUCTION_CACHE and size
    }


def stack_bottom() -> int | None:
    lowest, highest = c_size_t(), c_size_t()
    _kernel32.GetCurrentThreadStackLimits(byref(lowest), byref(highest))
    return lowest.value


def cache_home() -> str:
    return os.environ.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


@contextlib.contextmanager
def private_folder(path: Path, *, create: bool) -> Iterator[Folder]:
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            windows_security.create_private_folder(path)
    # Since deleting is not shared, nobody can rename the folder while it is open.
    handle = _open(str(path), _SHARE_READ_AND_WRITE, _MAY_BE_FOLDER)
    try:
        if not windows_security.is_private(handle):
            raise SharedFolderError(path)
        yield Folder(path=str(path))
    finally:
        _kernel32.CloseHandle(wintypes.HANDLE(handle))


def open_private_file(folder: Folder, name: str) -> int:
    handle = _open(folder.at(name), _SHARE_READ_AND_WRITE | _SHARE_DELETE, _DO_NOT_FOLLOW)
    descriptor = msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)
    if os.fstat(descriptor).st_reparse_tag or not windows_security.is_private(handle):
        os.close(descriptor)
        raise PermissionError(name)
    return descriptor


def _open(path: str, sharing: int, flags: int) -> int:
    handle = _kernel32.CreateFileW(path, wintypes.DWORD(_GENERIC_READ), sharing, None, _OPEN_EXISTING, flags, None)
    if handle == wintypes.HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return int(handle)


@functools.cache
def find_symbol(name: str) -> int | None:
    """A search of the whole process could find another C library's `malloc` or `sin` than Python's and NumPy's."""
    for library in _libraries():
        for spelling in (name, f"_{name}"):  # The headers define `hypotf` as `_hypotf`.
            with contextlib.suppress(AttributeError):
                return ctypes.cast(library[spelling], ctypes.c_void_p).value
    return None


@functools.cache
def _libraries() -> list[ctypes.CDLL]:
    others = ("ucrtbase", "kernel32", "api-ms-win-core-synch-l1-2-0", "ntdll")
    return [ctypes.pythonapi, *map(ctypes.CDLL, others)]
