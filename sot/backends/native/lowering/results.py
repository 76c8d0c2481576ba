"""Room for the results of compiled code that a node calls."""

from __future__ import annotations

import copy

from sot import primitives as p
from sot.backends.native.assembler import I64, Register
from sot.backends.native.lowering.function import FunctionLowering, lowering_of
from sot.ir.graph import Node, Value
from sot.ir.operands import is_array


def room_for(f: FunctionLowering, node: Node, result: Value) -> Register:
    """The memory of an array, which is allocated as any other is, or a slot that holds any scalar."""
    if not is_array(result):
        return f.c.stack(I64, 2)
    allocation = copy.copy(node)  # A new `Node` would make the result its own.
    allocation.op, allocation.results = p.Empty(), (result,)
    lowering_of(p.Empty)(f, allocation)
    return f.data[result]
