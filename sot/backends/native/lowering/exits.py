"""Hands values to Python: at a side exit, a call, or the end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sot.backends.native.assembler import Block, Register
from sot.backends.native.constants import has_run, is_object
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.support import arrays, objects, process, tables
from sot.backends.native.support.tables import HIDDEN, PayloadKind
from sot.ir.graph import UNDEFINED, Node, Operand, Value, type_of
from sot.ir.types import ArrayType, ScalarType

_PYTHON_NUMBERS = {bool: PayloadKind.BOOL, int: PayloadKind.INT, float: PayloadKind.FLOAT, complex: PayloadKind.COMPLEX}


def table_of(f: FunctionLowering, operands: Sequence[Operand], *, is_cold: bool = False) -> Register:
    table = _Table(f)
    for position, operand in enumerate(operands):
        table.add(operand, position)
    return f.words(
        [len(operands), 8 * len(table.words), *table.words[tables.HEADER_WORDS :]], is_written=True, is_cold=is_cold
    )


def leave(f: FunctionLowering, node: Node, returned: Register | None = None) -> None:
    """Ends the block. With no snapshot, an exception must be set."""
    f.unmute()
    if node.snapshot:
        with f.scope():
            table = table_of(f, node.snapshot.values, is_cold=True)
        f.frame.leave(f.program.constants.exit(node), table, f.c.null if returned is None else returned)
    f.c.jump(f.failure)


def exit_of(f: FunctionLowering, node: Node) -> Block:
    """Checks that share a snapshot share the code that leaves by it."""
    key = f.kept_flags, node.snapshot and (node.snapshot.state, node.snapshot.values, has_run(node))
    if key not in f.exit_blocks:
        with f.c.aside() as block:
            leave(f, node)
        f.exit_blocks[key] = block
    return f.exit_blocks[key]


def leave_if(f: FunctionLowering, condition: Register, node: Node) -> None:
    f.c.jump_if(condition, exit_of(f, node), likely=False)


class _Table:
    def __init__(self, f: FunctionLowering) -> None:
        self.f = f
        self.words: list[Any] = [0] * tables.HEADER_WORDS
        self.starts: dict[Value, int] = {}

    def add(self, operand: Operand, position: int) -> int:
        """Gives where the entry starts, in bytes."""
        is_known = isinstance(operand, Value) and operand in self.starts
        kind, *rest = (PayloadKind.AGAIN, self.starts[operand]) if is_known else self.entry(operand)  # type: ignore[index]
        start = 8 * len(self.words)
        self.words += [int(kind), 8 * (tables.PAYLOAD_WORD + len(rest)), position, *rest]
        if isinstance(operand, Value):
            self.starts[operand] = start
        return start

    def entry(self, operand: Any) -> Sequence[Any]:
        f, declared = self.f, type_of(operand)
        if operand is UNDEFINED:
            return PayloadKind.OBJECT, objects.none(f.c)
        if is_object(operand):
            return PayloadKind.OBJECT, f.held(operand)
        if isinstance(declared, ScalarType):
            return self.number(operand, declared)
        if not isinstance(declared, ArrayType):
            return PayloadKind.OBJECT, f.object_of(operand)
        if operand in f.objects:
            return PayloadKind.OBJECT, f.objects[operand]
        if operand in f.owners and operand not in f.data:
            return PayloadKind.HELD, f.owners[operand]
        itemsize = declared.dtype.itemsize
        if operand in f.data:
            kind, payload = (
                (PayloadKind.WHOLE, f.owners[operand]) if operand in f.owners else (PayloadKind.COPY, f.data[operand])
            )
            extent = declared.size * itemsize
        else:
            base, extent = f.located(operand)
            kind, payload = PayloadKind.VIEW, self.starts.get(base) or self.add(base, HIDDEN)  # type: ignore[assignment]
        dtype = process.dtype_object(f.c, declared.dtype)
        geometry = map(f.size, (*declared.shape, *(stride * itemsize for stride in declared.strides)))
        return kind, payload, dtype, declared.ndim, f.size(extent), arrays.WRITEABLE * declared.writeable, *geometry

    def number(self, operand: Operand, declared: ScalarType) -> Sequence[Any]:
        f = self.f
        value = int(operand) if isinstance(operand, int) else f.scalar(operand)
        if declared.python:
            return _PYTHON_NUMBERS[declared.python], value, *([0] * (declared.python is complex))
        if declared.dtype.kind == "b":
            return PayloadKind.NUMPY_BOOL, value
        return PayloadKind.NUMPY, value, 0, process.type_object(f.c, declared.cls), declared.dtype.itemsize
