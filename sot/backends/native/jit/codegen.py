"""From the text of an LLVM module to relocatable object code for the host."""

import contextlib
import enum
import functools
import json
from collections.abc import Iterator
from typing import NamedTuple

import llvmlite.binding as llvm

from sot import system
from sot.backends.native.assembler import Module
from sot.backends.native.jit import internals
from sot.backends.native.jit.machine import host


class Opt(enum.Enum):
    """How hard LLVM works. The values are its own levels."""

    NONE = 0
    LIGHT = 1
    FULL = 3


class Unit:
    """A module that is ready to compile, with bytes to keep beside its code.

    `permanent`: never unload it, because threads or NumPy hold its addresses.
    """

    def __init__(self, module: Module, opt: Opt = Opt.FULL, metadata: bytes = b"", permanent: bool = False) -> None:
        self.text, self.exports = str(module), module.exports
        self.libraries, module.libraries = module.libraries, {}  # A module is in a cycle, and would keep them alive.
        self.imports = [name for name in module.imports if name.startswith("sot.")]
        self.opt, self.metadata, self.permanent = opt, metadata, permanent


class ObjectCode(NamedTuple):
    """A compiled unit. It holds no addresses, so another process can load it. Its `imports` are sot's own symbols."""

    image: bytes
    exports: list[str]
    imports: list[str]
    metadata: bytes
    permanent: bool

    def to_bytes(self) -> bytes:
        header = json.dumps([self.exports, self.imports, len(self.metadata), self.permanent])
        return header.encode() + b"\n" + self.metadata + self.image

    @classmethod
    def from_bytes(cls, content: bytes) -> "ObjectCode":
        header, _, rest = content.partition(b"\n")
        exports, imports, length, permanent = json.loads(header)
        return cls(rest[length:], exports, imports, rest[:length], permanent)


def compile_object(unit: Unit, seat: int) -> ObjectCode:
    machine = _target_machine(unit.opt, seat)
    with _optimised(unit, machine) as module:
        image = internals.emit_object(machine, module)
    return ObjectCode(image, unit.exports, unit.imports, unit.metadata, unit.permanent)


def optimised_ir(unit: Unit) -> str:
    with _target_machine.__wrapped__(unit.opt, 0) as machine, _optimised(unit, machine) as module:
        return str(module)


@functools.cache
def _target_machine(opt: Opt, seat: int) -> llvm.TargetMachine:
    target, linking = host(), system.LINKING
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.feature_string, opt.value, reloc=linking.relocation_model, codemodel=linking.code_model
    )


@functools.cache
def _header() -> str:
    with _target_machine(Opt.LIGHT, 0).target_data as layout:
        return f'target triple = "{host().triple}"\ntarget datalayout = "{layout}"\n'


@contextlib.contextmanager
def _optimised(unit: Unit, machine: llvm.TargetMachine) -> Iterator[llvm.ModuleRef]:
    # A context keeps every constant that it has seen, so each module gets its own.
    with llvm.create_context() as context, llvm.parse_assembly(_header() + unit.text, context) as module:
        module.verify()
        with llvm.create_pipeline_tuning_options(speed_level=unit.opt.value) as options:
            options.loop_vectorization = unit.opt is Opt.FULL
            options.slp_vectorization = False  # It computes on unused lanes, which raises false flags.
            with llvm.create_pass_builder(machine, options) as builder:
                passes = builder.getModulePassManager() if unit.opt is Opt.FULL else _few_passes(unit.opt)
                internals.run_and_free(passes, module, builder)
        yield module


def _few_passes(opt: Opt) -> llvm.ModulePassManager:
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    if opt is Opt.LIGHT:
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
    return passes
