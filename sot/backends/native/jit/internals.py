"""All that sot uses of `llvmlite` beyond its documented interface. This is why its version has an upper bound.

On a version that is not listed in `sot.backends.native.platforms`, a child process tries these first.
"""

import ctypes

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.binding.newpassmanagers import NewPassManager

from sot import preemption

# llvmlite makes every call under one lock. These two take nearly all the time, and need none: each module has its own
# context, and each seat its own target machine.
_run_passes = ffi.lib.LLVMPY_RunNewModulePassManager._cfn
_emit_to_memory = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn


def run_and_free(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    try:
        with preemption.without_gil():
            _run_passes(passes, module, builder)
    finally:
        # llvmlite's own close() misses this step, and leaks 50 KB for each module.
        NewPassManager._dispose(passes)
        passes.detach()


def emit_object(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    with ffi.OutputString() as error, preemption.without_gil():
        if not (buffer := _emit_to_memory(machine, module, True, error)):
            raise RuntimeError(str(error))
    image = ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return image
