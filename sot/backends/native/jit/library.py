"""Compiled libraries, found by key in memory, then on disk, and only then built."""

from __future__ import annotations

import hashlib
import logging
import weakref
from collections.abc import Callable, Mapping
from typing import cast

from sot.backends.native import disk
from sot.backends.native.assembler import Module
from sot.backends.native.jit.codegen import ObjectCode, Unit
from sot.backends.native.jit.linker import Image, LinkError
from sot.backends.native.jit.machine import host
from sot.backends.native.jit.workers import Task
from sot.backends.native.locks import llvm_lock

_IMPORT_PREFIX = "sot.library."
_GENERATED_CODE = 5  # A logging level.
_log = logging.getLogger("sot")


class Library:
    """The code of one unit. Others can name it at once; it is linked when an address is first needed.

    It is freed when the last reference to it goes. `needs` are the libraries that it names, by their digests.
    """

    def __init__(self, digest: str, source: Unit | ObjectCode, needs: Mapping[str, Library]) -> None:
        self.metadata, self._digest, self._needs = source.metadata, digest, needs
        self._state: Task | ObjectCode | Image = Task(source) if isinstance(source, Unit) else source
        if source.permanent:
            _permanent.append(self)

    def symbol(self, module: Module, name: str) -> str:
        """What another module calls one of this library's functions."""
        module.libraries[self._digest] = self
        return f"{_IMPORT_PREFIX}{self._digest}.{name}"

    def address(self, name: str) -> int:
        state = self._state
        image = state if isinstance(state, Image) else self._link(state)
        if name not in image.addresses:
            raise LinkError(f"the library exports no function named {name!r}")
        return image.addresses[name]

    def _link(self, state: Task | ObjectCode) -> Image:
        code = state.result() if isinstance(state, Task) else state
        known = {symbol: self._needs[digest].address(name) for symbol, (digest, name) in _imported(code).items()}
        with llvm_lock:
            if not isinstance(self._state, Image):  # Or another thread has linked it meanwhile.
                self._state = Image(code, known)
                if isinstance(state, Task):
                    disk.write(_disk_key(self._digest), code.to_bytes())
            return self._state


_loaded: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()
_permanent: list[Library] = []


def load(key: str, build: Callable[[], Unit]) -> Library:
    """The library that `build` describes. Equal keys must mean equal code."""
    digest = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:40]
    if (library := _find(digest)) is not None:
        return library
    unit = build()
    _log.log(_GENERATED_CODE, "generated code:\n%s", unit.text)
    return _register(digest, unit, cast("dict[str, Library]", unit.libraries))


def compile_unit(unit: Unit) -> Library:
    """Load a unit that has no cheaper key than its own text."""
    return load(f"{unit.opt} {unit.permanent} {unit.metadata!r}\n{unit.text}", lambda: unit)


def _register(digest: str, source: Unit | ObjectCode, needs: Mapping[str, Library]) -> Library:
    with llvm_lock:
        return _loaded.get(digest) or _loaded.setdefault(digest, Library(digest, source, needs))


def _imported(code: ObjectCode) -> dict[str, list[str]]:
    """The digest and the name in each symbol that another library defines."""
    ours = (symbol for symbol in code.imports if symbol.startswith(_IMPORT_PREFIX))
    return {symbol: symbol.removeprefix(_IMPORT_PREFIX).split(".", 1) for symbol in ours}


def _disk_key(digest: str) -> str:
    return f"{digest} {host()}"


def _find(digest: str) -> Library | None:
    if (library := _loaded.get(digest)) is not None or (entry := disk.read(_disk_key(digest))) is None:
        return library
    code, needs = ObjectCode.from_bytes(entry), {}
    for needed, _ in _imported(code).values():
        if (library := _find(needed)) is None:  # It has left the cache.
            return None
        needs[needed] = library
    return _register(digest, code, needs)
