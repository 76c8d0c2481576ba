"""From an LLVM module to relocatable object code for the host."""

import contextlib
import enum
import functools
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from llvmlite.binding.newpassmanagers import NewPassManager

from sot import preemption
from sot.backends.native.jit.machine import host
from sot.backends.native.locks import llvm_lock

_GENERATED_CODE = 5  # A logging level.
_log = logging.getLogger("sot")


class Opt(enum.Enum):
    """How hard LLVM works. The values are its own levels."""

    NONE = 0
    LIGHT = 1
    FULL = 3


@dataclass(frozen=True)
class Unit:
    """A module that is ready to compile, with JSON data to keep beside its code."""

    module: ir.Module
    opt: Opt = Opt.FULL
    metadata: Any = None
    permanent: bool = False  # Never unload it: threads or NumPy hold its addresses.


@dataclass(frozen=True)
class ObjectCode:
    """A compiled unit. It holds no addresses, so another process can load it."""

    image: bytes
    exports: list[str]
    imports: list[str]
    metadata: Any
    permanent: bool


def new_module(name: str = "sot") -> ir.Module:
    # Its own context: named types in llvmlite's global one are shared with Numba, and never freed.
    module = ir.Module(name, context=ir.Context())
    module.triple = host().triple
    return module


def compile_object(unit: Unit) -> ObjectCode:
    with _optimised(unit) as module:
        symbols = [*module.functions, *module.global_variables]
        exports = [
            function.name
            for function in module.functions
            if not function.is_declaration and function.linkage == llvm.Linkage.external
        ]
        imports = [symbol.name for symbol in symbols if symbol.is_declaration]
        with preemption.without_gil():
            image = _target_machine(unit.opt).emit_object(module)
    return ObjectCode(image, exports, imports, json.loads(json.dumps(unit.metadata)), unit.permanent)


def optimised_ir(unit: Unit) -> str:
    with _optimised(unit) as module:
        return str(module)


def assembly(unit: Unit) -> str:
    with _optimised(unit) as module:
        return str(_target_machine(unit.opt).emit_assembly(module))


@functools.cache
def _target_machine(opt: Opt) -> llvm.TargetMachine:
    target = host()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.feature_string, opt=opt.value, reloc="pic", codemodel="small"
    )


@contextlib.contextmanager
def _optimised(unit: Unit) -> Iterator[llvm.ModuleRef]:
    text = str(unit.module)
    _log.log(_GENERATED_CODE, "generated code:\n%s", text)
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm_lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        machine = _target_machine(unit.opt)
        with machine.target_data as layout:
            module.data_layout = str(layout)
        module.verify()
        _run_passes(module, machine, unit.opt)
        yield module


def _run_passes(module: llvm.ModuleRef, machine: llvm.TargetMachine, opt: Opt) -> None:
    with llvm.create_pipeline_tuning_options(speed_level=opt.value) as options:
        options.loop_vectorization = opt is Opt.FULL
        options.slp_vectorization = False  # It computes on unused lanes, which raises false flags.
        with llvm.create_pass_builder(machine, options) as builder:
            passes = builder.getModulePassManager() if opt is Opt.FULL else _few_passes(opt)
            try:
                with preemption.without_gil():
                    passes.run(module, builder)
            finally:
                # llvmlite's own close() misses this step, and leaks 50 KB for each module.
                NewPassManager._dispose(passes)
                passes.detach()


def _few_passes(opt: Opt) -> llvm.ModulePassManager:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    if opt is Opt.LIGHT:
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
    return passes
