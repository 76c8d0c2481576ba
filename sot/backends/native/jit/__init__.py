"""Turns LLVM modules into code that is loaded, shared by key, and cached on disk."""

from sot.backends.native.jit.codegen import Opt, Unit, optimised_ir
from sot.backends.native.jit.library import Library, compile_unit, load
from sot.backends.native.jit.linker import LinkError, provide_symbols
from sot.backends.native.jit.machine import host
from sot.backends.native.jit.workers import side_by_side

__all__ = [
    "Library", "LinkError", "Opt", "Unit", "compile_unit", "host", "load", "optimised_ir", "provide_symbols",
    "side_by_side",
]  # fmt: skip
