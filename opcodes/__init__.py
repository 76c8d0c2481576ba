"""Decodes the bytecode of CPython 3.11 to 3.14 into one instruction set, and resumes it anywhere."""

from opcodes.flow import Flow, Loop
from opcodes.instructions import UNBOUND, Handler, Instruction, Opcode, Unbound
from opcodes.program import Program, decode, opcode_count
from opcodes.running import RETURNED, intercept_calls, resume, revive

__all__ = [
    "RETURNED",
    "UNBOUND",
    "Flow",
    "Handler",
    "Instruction",
    "Loop",
    "Opcode",
    "Program",
    "Unbound",
    "decode",
    "intercept_calls",
    "opcode_count",
    "resume",
    "revive",
]
