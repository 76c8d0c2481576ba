"""Types and single instructions. Every pointer is opaque, and a Python int stands for an i64."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()
PTR, VOID = ir.PointerType(), ir.VoidType()
NULL = ir.Constant(PTR, None)

Int: TypeAlias = "int | ir.Value"


def i64(value: Int) -> ir.Value:
    return ir.Constant(I64, int(value)) if isinstance(value, int) else value


def storage_type(dtype: np.dtype[Any]) -> ir.Type:
    """How one element lies in memory. A bool is a byte, and a float16 is its bits."""
    if dtype.kind in "biu" or dtype.char == "e":
        return ir.IntType(8 * dtype.itemsize)
    if dtype.char not in "fdFD":
        raise TypeError(f"native code has no type for {dtype}")
    real = F32 if dtype.char in "fF" else F64
    return ir.LiteralStructType([real, real]) if dtype.kind == "c" else real


@dataclass
class Retyped:
    """A pointer, presented with the pointee that some of llvmlite's builders still ask for."""

    pointer: ir.Value
    pointee: ir.Type

    @property
    def type(self) -> ir.Type:
        return self.pointee.as_pointer()

    @property
    def function_type(self) -> ir.FunctionType:
        return self.pointee

    def get_reference(self) -> str:
        return str(self.pointer.get_reference())


def signature(returns: ir.Type, args: Sequence[Int]) -> ir.FunctionType:
    types = [i64(arg).type for arg in args]
    return ir.FunctionType(returns, [PTR if isinstance(each, ir.PointerType) else each for each in types])


def declare(module: ir.Module, name: str, function_type: ir.FunctionType) -> ir.Function:
    return module.globals[name] if name in module.globals else ir.Function(module, function_type, name)


def call(b: ir.IRBuilder, callee: str | ir.Value, returns: ir.Type, *args: Int) -> ir.Value:
    """Call a function by name or through a pointer. The arguments give its signature."""
    function_type = signature(returns, args)
    target = declare(b.module, callee, function_type) if isinstance(callee, str) else callee
    return b.call(Retyped(target, function_type), [i64(arg) for arg in args])


def inline_assembly(b: ir.IRBuilder, text: str, constraints: str, returns: ir.Type, *args: Int) -> ir.Value:
    return b.asm(signature(returns, args), text, constraints, [i64(arg) for arg in args], side_effect=True)


def symbol(b: ir.IRBuilder, name: str) -> ir.Value:
    """The address of data that is defined outside the module."""
    if name not in b.module.globals:
        ir.GlobalVariable(b.module, ir.ArrayType(I8, 0), name).type = PTR
    return b.module.globals[name]


def private_global(module: ir.Module, name: str, initial: ir.Constant, constant: bool = False) -> ir.Value:
    if name not in module.globals:
        variable = ir.GlobalVariable(module, initial.type, name)
        variable.initializer, variable.global_constant = initial, constant
        variable.linkage, variable.type = "private", PTR
    return module.globals[name]


def byte_array(content: bytes) -> ir.Constant:
    return ir.Constant(ir.ArrayType(I8, len(content)), bytearray(content))


def c_string(b: ir.IRBuilder, text: str) -> ir.Value:
    content = text.encode(errors="backslashreplace") + b"\0"
    name = f"text.{hashlib.sha256(content).hexdigest()[:16]}"
    return private_global(b.module, name, byte_array(content), constant=True)


def offset(b: ir.IRBuilder, pointer: ir.Value, nbytes: Int) -> ir.Value:
    if isinstance(nbytes, int) and nbytes == 0:
        return pointer
    address = b.gep(pointer, [i64(nbytes)], source_etype=I8)
    address.type = PTR
    return address


def load(
    b: ir.IRBuilder, value_type: ir.Type, pointer: ir.Value, nbytes: Int = 0, align: int | None = None
) -> ir.Value:
    return b.load(offset(b, pointer, nbytes), typ=value_type, align=align)


def store(b: ir.IRBuilder, value: Int, pointer: ir.Value, nbytes: Int = 0, align: int | None = None) -> None:
    b.store(i64(value), offset(b, pointer, nbytes), align=align)


def stack(b: ir.IRBuilder, value_type: ir.Type, count: int = 1) -> ir.Value:
    """A slot in the function's frame. It is made on entry, so that a loop does not grow the stack."""
    entry = b.function.entry_basic_block
    slot_type = value_type if count == 1 else ir.ArrayType(value_type, count)
    slot = ir.AllocaInstr(entry, slot_type, None, "")
    slot.type = PTR
    entry.instructions.insert(0, slot)
    if b.block is entry:
        b._anchor += 1  # The builder's position is an index into the block.
    return slot


def stack_array(b: ir.IRBuilder, values: Sequence[Int]) -> ir.Value:
    """A C array of i64s or pointers."""
    array = stack(b, I64, max(len(values), 1))
    for index, value in enumerate(values):
        store(b, value, array, 8 * index)
    return array


def is_null(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.icmp_unsigned("==", NULL, pointer)
