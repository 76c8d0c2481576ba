"""Turns LLVM modules into code that is loaded, shared by key, and cached on disk."""

from sot.backends.native.jit.codegen import Opt, Unit, assembly, new_module, optimised_ir
from sot.backends.native.jit.library import Library, compile_seconds, compile_unit, load
from sot.backends.native.jit.linker import LinkError, provide_symbols
from sot.backends.native.jit.machine import Host, host

__all__ = [
    "Host",
    "Library",
    "LinkError",
    "Opt",
    "Unit",
    "assembly",
    "compile_seconds",
    "compile_unit",
    "host",
    "load",
    "new_module",
    "optimised_ir",
    "provide_symbols",
]
