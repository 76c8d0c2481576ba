"""Writes LLVM assembly as text, in a form that reads like the C it stands for.

`llvmlite.ir` makes an object of every instruction and prints it afterwards, which takes five times as long.
"""

from sot.backends.native.assembler.code import COLD, Code, Local, bytes_literal, define
from sot.backends.native.assembler.instructions import Bool, Field, Int, Phi, Register, Slot
from sot.backends.native.assembler.module import Block, Module
from sot.backends.native.assembler.types import (
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    METADATA,
    PTR,
    VOID,
    Type,
    floating,
    integer,
    struct,
    vector,
)

__all__ = [
    "COLD", "F32", "F64", "I1", "I8", "I16", "I32", "I64", "METADATA", "PTR", "VOID", "Block", "Bool", "Code", "Field",
    "Int", "Local", "Module", "Phi", "Register", "Slot", "Type", "bytes_literal", "define", "floating", "integer",
    "struct", "vector",
]  # fmt: skip
