"""Each kernel is a library of its own, so that it is compiled once for all graphs that have it."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from sot.backends.native import jit
from sot.backends.native.kernels.loops import KernelWriter
from sot.backends.native.kernels.schedule import is_tiny
from sot.backends.native.kernels.tiling import TiledWriter, find_tiling
from sot.backends.native.lanes import Lanes, register_type
from sot.backends.native.support import emit
from sot.backends.native.support.code import define
from sot.loopir.kernels import Kernel


def _parameter_types(kernel: Kernel) -> list[ir.Type]:
    return [emit.PTR if dtype is None else register_type(dtype) for dtype in kernel.parameters]


def kernel_unit(kernel: Kernel) -> jit.Unit:
    module = jit.new_module("kernel")
    with define(module, "kernel", emit.VOID, *_parameter_types(kernel)) as (c, _):
        if tiling := find_tiling(kernel):
            TiledWriter(Lanes(c.b), kernel, tiling, c.b.function.args).write()
        else:
            KernelWriter(Lanes(c.b), kernel, c.b.function.args).write()
    for function in module.functions:
        if "inlinehint" in function.attributes:  # A call would spill every vector register.
            function.attributes.add("alwaysinline")
    return jit.Unit(module, jit.Opt.LIGHT)


def call_kernel(lanes: Lanes, kernel: Kernel, arguments: Sequence[ir.Value], *, may_inline: bool = True) -> None:
    if may_inline and is_tiny(kernel):
        KernelWriter(lanes, kernel, arguments).write()
        return
    library = jit.load(f"kernel {kernel.key}", lambda: kernel_unit(kernel))
    function = library.declare(lanes.builder.module, "kernel", ir.FunctionType(emit.VOID, _parameter_types(kernel)))
    function.attributes.add("nounwind")
    emit.call(lanes.builder, function, emit.VOID, *arguments)
