"""`sot.system` on Linux and macOS. On their relatives, enough of it works for the numpy back end."""

import contextlib
import ctypes
import functools
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sot.system.folders import Folder, SharedFolderError
from sot.system.linking import Linking

assert sys.platform != "win32"

# JITLink places an image's sections together, which the small code model relies on.
LINKING = Linking("", "small", "pic", has_jitlink=True)
USUAL_STACK_BYTES = 8 << 20

_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")

nanoseconds: Callable[[], int] = functools.partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC)


def release() -> str:
    return os.uname().release


def physical_memory() -> int | None:
    with contextlib.suppress(ValueError, OSError):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return None


def data_cache_bytes() -> dict[int, int]:
    try:
        return {
            int((cache / "level").read_text()): int((cache / "size").read_text().strip().rstrip("K")) << 10
            for cache in _CACHES.glob("index*")
            if (cache / "type").read_text().strip() != "Instruction"
        }
    except (OSError, ValueError):
        return {}


def stack_bottom() -> int | None:
    if sys.platform not in ("linux", "darwin"):
        return None
    libc = ctypes.CDLL(None)
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    if sys.platform == "darwin":
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        return int(libc.pthread_get_stackaddr_np(thread) - libc.pthread_get_stacksize_np(thread))
    attributes, lowest, size = ctypes.create_string_buffer(256), ctypes.c_size_t(), ctypes.c_size_t()
    if libc.pthread_getattr_np(thread, attributes):
        return None
    libc.pthread_attr_getstack(attributes, ctypes.byref(lowest), ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return lowest.value


def cache_home() -> str:
    return os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")


@contextlib.contextmanager
def private_folder(path: Path, *, create: bool) -> Iterator[Folder]:
    if create:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(descriptor):
            raise SharedFolderError(path)
        yield Folder(descriptor)
    finally:
        os.close(descriptor)


def open_private_file(folder: Folder, name: str) -> int:
    # A named pipe in the file's place must not block us.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder.descriptor)
    if not _is_private(descriptor):
        os.close(descriptor)
        raise PermissionError(name)
    return descriptor


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def find_symbol(name: str) -> int | None:
    """The C compiler's helpers are not in the process. LLVM calls them where the CPU lacks an instruction."""
    if name.startswith("__"):
        with contextlib.suppress(OSError, AttributeError):
            return ctypes.cast(ctypes.CDLL("libgcc_s.so.1")[name], ctypes.c_void_p).value
    return None
