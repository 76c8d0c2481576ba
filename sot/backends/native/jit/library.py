"""Compiled libraries, found by key in memory, then on disk, and only then built."""

import hashlib
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from sot import preemption
from sot.backends.native.jit import disk
from sot.backends.native.jit.codegen import ObjectCode, Unit, compile_object
from sot.backends.native.jit.linker import Image, LinkError
from sot.backends.native.locks import llvm_lock

_IMPORT_PREFIX = "sot.library."


class Library:
    """The loaded code of one unit. It is freed when the last reference to it goes."""

    def __init__(self, digest: str, image: Image, metadata: Any, needs: list["Library"]) -> None:
        self.metadata = metadata
        self._digest = digest
        self._image = image
        self._needs = needs

    def address(self, name: str) -> int:
        try:
            return self._image.addresses[name]
        except KeyError:
            raise LinkError(f"the library exports no function named {name!r}") from None

    def declare(self, module: ir.Module, name: str, function_type: ir.FunctionType) -> ir.Function:
        """One of this library's functions, for use in another module."""
        symbol = f"{_IMPORT_PREFIX}{self._digest}.{name}"
        if symbol not in module.globals:
            ir.Function(module, function_type, symbol)
            _declared_in.setdefault(module, []).append(self)
        return module.globals[symbol]


class _Clock(threading.local):
    seconds = 0.0


_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_declared_in: weakref.WeakKeyDictionary[ir.Module, list[Library]] = weakref.WeakKeyDictionary()
_permanent: list[Library] = []
_clock = _Clock()


def load(key: str, build: Callable[[], Unit]) -> Library:
    """The library that `build` describes. Equal keys must mean equal code."""
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:40]
    library = _loaded.get(digest)
    if library is not None:
        return library
    spent, start = _clock.seconds, time.perf_counter()
    try:
        with llvm_lock:
            library = _find(digest)
        return library or _build(digest, build())
    finally:
        _clock.seconds = spent + time.perf_counter() - start  # Nested loads are counted once.


def compile_unit(unit: Unit) -> Library:
    """Load a unit that has no cheaper key than its own text."""
    return load(f"{unit.opt} {unit.permanent} {unit.metadata!r}\n{unit.module}", lambda: unit)


def compile_seconds() -> float:
    """The time that this thread has spent building and loading libraries."""
    return _clock.seconds


def _find(digest: str) -> Library | None:
    library = _loaded.get(digest)
    if library is not None:
        return library
    code = disk.read(digest)
    try:
        return None if code is None else _link(digest, code)
    except LinkError:  # A library that it needs has left the cache.
        return None


def _build(digest: str, unit: Unit) -> Library:
    """The unit was written outside the lock, where a job may pause, so another thread may have built it meanwhile."""
    preemption.check()
    with llvm_lock:
        if (library := _loaded.get(digest)) is None:
            code = compile_object(unit)
            library = _link(digest, code)
            disk.write(digest, code)
    _declared_in.pop(unit.module, None)  # A module is a cycle, and would hold them until it is collected.
    return library


def _link(digest: str, code: ObjectCode) -> Library:
    needs, addresses = [], {}
    for symbol in code.imports:
        if symbol.startswith(_IMPORT_PREFIX):
            needed_digest, _, name = symbol.removeprefix(_IMPORT_PREFIX).partition(".")
            needed = _find(needed_digest)
            if needed is None:
                raise LinkError(f"the library that defines {name!r} is gone")
            needs.append(needed)
            addresses[symbol] = needed.address(name)
    library = _loaded[digest] = Library(digest, Image(code, addresses), code.metadata, needs)
    if code.permanent:
        _permanent.append(library)
    return library
