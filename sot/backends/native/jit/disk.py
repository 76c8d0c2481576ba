"""The disk cache of object code. Whatever goes wrong here costs a recompile and nothing else.

An entry is a checksum, a line of JSON, the metadata and the object image. The checksum covers the entry's name too,
so an entry that was copied over another is refused.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from guards import is_interruption
from sot import settings
from sot.backends.native.jit.codegen import ObjectCode
from sot.backends.native.jit.machine import host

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


def read(digest: str) -> ObjectCode | None:
    with _GivingUpOnFaults(), _private_folder(create=False) as folder:
        name = _entry_name(digest)
        # A named pipe in the entry's place must not block us.
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or not _is_private(status) or status.st_size > MAX_BYTES:
                return None
            content = os.read(descriptor, status.st_size)
            with _GivingUpOnFaults():
                os.utime(descriptor)  # Eviction takes the least recently used.
        finally:
            os.close(descriptor)
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == _checksum(name, payload):
            header, _, rest = payload.partition(b"\n")
            exports, imports, length, permanent = json.loads(header)
            return ObjectCode(rest[length:], exports, imports, rest[:length], permanent)
    return None


def write(digest: str, code: ObjectCode) -> None:
    with _GivingUpOnFaults(), _private_folder(create=True) as folder:
        name = _entry_name(digest)
        header = json.dumps([code.exports, code.imports, len(code.metadata), code.permanent])
        payload = header.encode() + b"\n" + code.metadata + code.image
        draft = f"{name}.{os.urandom(8).hex()}.tmp"
        try:
            with open(draft, "xb", opener=functools.partial(os.open, mode=0o600, dir_fd=folder)) as file:
                file.write(_checksum(name, payload) + payload)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with _GivingUpOnFaults():
                os.unlink(draft, dir_fd=folder)
            raise
        _evict(folder, group=name[0])


@contextlib.contextmanager
def _private_folder(create: bool) -> Iterator[int]:
    """The open cache folder. All access goes through it, so the folder that we check is the one we use."""
    path = settings.cache_dir()
    if path is None:
        raise FileNotFoundError("the cache is off")
    if create:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not _is_private(os.fstat(folder)):
            _report_shared(path)
            raise PermissionError(path)
        yield folder
    finally:
        os.close(folder)


@functools.cache
def _report_shared(path: Path) -> None:
    _log.info("the cache folder %r is not used, because other users can write to it", str(path))


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _evict(folder: int, group: str) -> None:
    """Drafts that a killed writer left behind age out with the entries."""
    files = []
    for name in os.listdir(folder):
        if name.startswith(group) and _OUR_FILES.fullmatch(name):
            with _GivingUpOnFaults():
                status = os.lstat(name, dir_fd=folder)
                files.append((status.st_mtime_ns, status.st_size, name))
    total = 0
    for rank, (_, size, name) in enumerate(sorted(files, reverse=True)):
        total += size
        if total > MAX_BYTES // _GROUPS or rank >= MAX_ENTRIES // _GROUPS:
            with _GivingUpOnFaults():
                os.unlink(name, dir_fd=folder)


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _entry_name(digest: str) -> str:
    return hashlib.sha256(_environment() + digest.encode()).hexdigest() + ".sot"


@functools.cache
def _environment() -> bytes:
    """A hash of everything but the key that decides what code we generate."""
    versions = (sys.version, sys.abiflags, np.__version__, llvmlite.__version__, llvm.llvm_version_info)
    hasher = hashlib.sha256(repr((versions, host())).encode())
    package = os.path.dirname(settings.__file__)  # `pathlib` would take three times as long over these files.
    sources = sorted(f"{at}/{name}" for at, _, names in os.walk(package) for name in names if name.endswith(".py"))
    if not sources:
        raise FileNotFoundError("without sot's source, stale entries cannot be told from fresh ones")
    for source in sources:
        with open(source, "rb", buffering=0) as file:
            content = file.read()
        hasher.update(f"{source.removeprefix(package)} {len(content)}\n".encode() + content)
    return hasher.digest()
