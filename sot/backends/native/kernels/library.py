"""Each kernel is a library of its own, so that it is compiled once for all graphs that have it."""

from __future__ import annotations

from collections.abc import Sequence

from sot.backends.native import jit
from sot.backends.native.assembler import PTR, VOID, Module, Register, Type, define
from sot.backends.native.kernels.loops import KernelWriter
from sot.backends.native.kernels.schedule import is_tiny
from sot.backends.native.kernels.tiling import TiledWriter, find_tiling
from sot.backends.native.lanes import Lanes, register_type
from sot.loopir.kernels import Kernel


def _parameter_types(kernel: Kernel) -> list[Type]:
    return [PTR if dtype is None else register_type(dtype) for dtype in kernel.parameters]


def kernel_unit(kernel: Kernel) -> jit.Unit:
    module = Module()
    with define(module, "kernel", VOID, *_parameter_types(kernel)) as (c, _):
        if tiling := find_tiling(kernel):
            TiledWriter(Lanes(c), kernel, tiling, c.parameters).write()
        else:
            KernelWriter(Lanes(c), kernel, c.parameters).write()
    for function in module.functions.values():  # A call would spill every vector register.
        function.attributes = function.attributes.replace("inlinehint", "alwaysinline")
    return jit.Unit(module, jit.Opt.LIGHT)


def call_kernel(lanes: Lanes, kernel: Kernel, arguments: Sequence[Register], *, may_inline: bool = True) -> None:
    if may_inline and is_tiny(kernel):
        KernelWriter(lanes, kernel, arguments).write()
        return
    library = jit.load(f"kernel {kernel.key}", lambda: kernel_unit(kernel))
    lanes.builder.call(library.symbol(lanes.builder.module, "kernel"), VOID, *arguments)
