"""Decodes the bytecode of CPython 3.11 to 3.15 into one instruction set, and resumes it anywhere."""

from opcodes.blocks import NaturalLoop
from opcodes.control_flow import ControlFlow
from opcodes.instructions import UNBOUND, ExceptionHandler, Instruction, Opcode, Unbound
from opcodes.program import DecodedProgram, decode, opcode_count
from opcodes.resumption import RETURNED, intercept_calls, resume, revive, revive_before, yields_of
from opcodes.versions import UNKNOWN_PYTHON, is_lazy_import

__all__ = [
    "RETURNED",
    "UNBOUND",
    "UNKNOWN_PYTHON",
    "ControlFlow",
    "DecodedProgram",
    "ExceptionHandler",
    "Instruction",
    "NaturalLoop",
    "Opcode",
    "Unbound",
    "decode",
    "intercept_calls",
    "is_lazy_import",
    "opcode_count",
    "resume",
    "revive",
    "revive_before",
    "yields_of",
]
