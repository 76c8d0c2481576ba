"""Loads object code into this process, and resolves its symbols by name."""

import collections
import itertools
import weakref
from collections.abc import Callable, Mapping

import llvmlite.binding as llvm

from sot import system
from sot.backends.native.jit import elf
from sot.backends.native.jit.codegen import ObjectCode
from sot.backends.native.jit.machine import host

# An engine keeps 10 KB for each image that it ever loaded, and a new engine costs more than that.
_IMAGES_PER_ENGINE = 32

_providers: dict[str, Callable[[str], int]] = {}
_serial_numbers = itertools.count()
_engine: llvm.LLJIT = None
_unused: collections.deque[tuple[llvm.ResourceTracker, llvm.LLJIT]] = collections.deque()


class LinkError(RuntimeError):
    """Code names a symbol that nothing defines."""


def provide_symbols(family: str, address_of: Callable[[str], int]) -> Callable[[object], str]:
    """Define a family of symbols whose addresses are found at link time. Gives the function that names one."""
    _providers[family] = address_of
    return lambda member: f"sot.{family}.{member}"


class Image:
    """Linked code, which stays in memory while this object lives. Make it under `llvm_lock`."""

    def __init__(self, code: ObjectCode, known: Mapping[str, int]) -> None:
        global _engine
        _unload_unused()
        builder = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process()
        for name, address in {**_provided(code, known), **_from_system(code), **known}.items():
            builder.import_symbol(name, address)
        for name in code.exports:
            builder.export_symbol(name)

        serial_number = next(_serial_numbers)
        if _engine is None or serial_number % _IMAGES_PER_ENGINE == 0:
            host()
            _engine = llvm.create_lljit_compiler(use_jit_link=system.LINKING.has_jitlink, suppress_errors=True)
        try:
            tracker = builder.link(_engine, f"image{serial_number}")
        except RuntimeError as error:
            raise LinkError(f"cannot link generated code: {error}") from None
        self.addresses: dict[str, int] = {name: tracker[name] for name in code.exports}
        # The collector may run in the middle of a call into LLVM, so the next link does the unloading.
        weakref.finalize(self, _unused.append, (tracker, _engine)).atexit = False


def _unload_unused() -> None:
    while _unused:
        tracker, _engine_that_must_outlive_it = _unused.popleft()
        tracker.close()


def _provided(code: ObjectCode, known: Mapping[str, int]) -> dict[str, int]:
    addresses = {}
    for name in code.imports:
        if name.startswith("sot.") and name not in known:
            family, _, member = name.removeprefix("sot.").partition(".")
            if family not in _providers:
                raise LinkError(f"cannot link generated code: nothing provides {name}")
            addresses[name] = _providers[family](member)
    return addresses


def _from_system(code: ObjectCode) -> dict[str, int]:
    """LLVM searches the whole process for the rest."""
    names = [name for name in elf.undefined_symbols(code.image) if not name.startswith("sot.")]
    return {name: address for name in names if (address := system.find_symbol(name))}
