"""The disk cache. Whatever goes wrong here costs a recompile and nothing else.

An entry is a checksum and its content. The checksum covers the entry's name too, so an entry that was copied over
another is refused.
"""

import contextlib
import functools
import hashlib
import logging
import os
import re
import stat
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import llvmlite
import numpy as np

from guards import is_interruption
from sot import settings, system

MAX_BYTES = 256 << 20
MAX_ENTRIES = 4096
# The names that start with one hex digit share a sixteenth of the bounds, so a write looks at few files.
_GROUPS = 16
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.sot(\.[0-9a-f]{16}\.tmp)?")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_log = logging.getLogger("sot")


class _GivingUpOnFaults:
    """Not a generator: one that swallows an error leaves a cycle of frames, which holds the user's arguments."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: type | None, error: BaseException | None, traceback: object) -> bool:
        # A signal handler's `TimeoutError` is an `OSError` too, but it is the user's.
        return isinstance(error, OSError) and not is_interruption(error)


def read(key: str) -> bytes | None:
    with _GivingUpOnFaults(), _private_folder(create=False) as folder:
        name = _entry_name(key)
        descriptor = system.open_private_file(folder, name)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
                return None
            content = os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
        with _GivingUpOnFaults():
            folder.touch(name)  # Eviction takes the least recently used.
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == _checksum(name, payload):
            return payload
    return None


def write(key: str, payload: bytes) -> None:
    with _GivingUpOnFaults(), _private_folder(create=True) as folder:
        name = _entry_name(key)
        draft = f"{name}.{os.urandom(8).hex()}.tmp"
        try:
            folder.create(draft, _checksum(name, payload) + payload)
            folder.rename(draft, name)
        except BaseException:
            with _GivingUpOnFaults():
                folder.remove(draft)
            raise
        _evict(folder, group=name[0])


@contextlib.contextmanager
def _private_folder(create: bool) -> Iterator[system.Folder]:
    path = settings.cache_dir()
    if path is None:
        raise FileNotFoundError("the cache is off")
    try:
        with system.private_folder(path, create=create) as folder:
            yield folder
    except system.SharedFolderError:
        _report_shared(path)
        raise


@functools.cache
def _report_shared(path: Path) -> None:
    _log.info("the cache folder %r is not used, because other users can write to it", str(path))


def _evict(folder: system.Folder, group: str) -> None:
    """Drafts that a killed writer left behind age out with the entries."""
    files = []
    for name in folder.names():
        if name.startswith(group) and _OUR_FILES.fullmatch(name):
            with _GivingUpOnFaults():
                status = folder.status(name)
                files.append((status.st_mtime_ns, status.st_size, name))
    total = 0
    for rank, (_, size, name) in enumerate(sorted(files, reverse=True)):
        total += size
        if total > MAX_BYTES // _GROUPS or rank >= MAX_ENTRIES // _GROUPS:
            with _GivingUpOnFaults():
                folder.remove(name)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _entry_name(key: str) -> str:
    return hashlib.sha256(_environment() + key.encode(errors="surrogatepass")).hexdigest() + ".sot"


@functools.cache
def _environment() -> bytes:
    """A hash of the software on which every entry depends."""
    versions = (sys.version, EXTENSION_SUFFIXES, np.__version__, llvmlite.__version__)
    hasher = hashlib.sha256(repr(versions).encode())
    package = os.path.dirname(settings.__file__)  # `pathlib` would take three times as long over these files.
    sources = sorted(f"{at}/{name}" for at, _, names in os.walk(package) for name in names if name.endswith(".py"))
    if not sources:
        raise FileNotFoundError("without sot's source, stale entries cannot be told from fresh ones")
    for source in sources:
        with open(source, "rb", buffering=0) as file:
            content = file.read()
        hasher.update(f"{source.removeprefix(package)} {len(content)}\n".encode() + content)
    return hasher.digest()
