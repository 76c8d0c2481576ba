"""Reading, writing and appending one item of a list, through CPython's C API and not through a call."""

from __future__ import annotations

from typing import Any

from sot import primitives as p
from sot.backends.native.assembler import I32, PTR, Register
from sot.backends.native.constants import is_object, list_operation
from sot.backends.native.lowering import checks
from sot.backends.native.lowering.exits import leave, leave_if
from sot.backends.native.lowering.function import FunctionLowering
from sot.backends.native.support import blocks, buffers, gil, objects, scalars
from sot.ir.graph import Node, Value, type_of
from sot.ir.types import ScalarType
from sot.loopir.costs import CYCLE

_ITEM_WORK = 50 * CYCLE


def _list_of(f: FunctionLowering, node: Node) -> Register:
    with f.c.when(~f.arena[blocks.ARENA_THREAD_STATE].is_null, likely=False):
        gil.acquire_gil(f.c, f.arena)
    f.spend(_ITEM_WORK)
    owner: Any = node.operands[0]
    return f.objects[owner] if owner in f.objects else f.owners[owner][blocks.OBJECT]


def _item(f: FunctionLowering, node: Node) -> Register:
    return f.c.call("PySequence_GetItem", PTR, _list_of(f, node), f.size(node.operands[1]))


def held_item(f: FunctionLowering, node: Node) -> Register | None:
    """The owner of the item that the node reads, or NULL with an exception set. None for any other node."""
    if list_operation(node) != "getitem":
        return None
    return buffers.hold(f.c, f.arena, _item(f, node))


def lower_with_a_number(f: FunctionLowering, node: Node) -> bool:
    """False, with no code written, unless the item is a number."""
    assert isinstance(node.op, p.CallOut)
    operation, nesting = list_operation(node), node.op.nesting
    if operation == "getitem" and nesting == 0 and node.snapshot and isinstance(node.result.type, ScalarType):
        _read_number(f, node, node.result)
        return True
    if operation not in ("setitem", "append") or nesting is not None or is_object(node.operands[-1]):
        return False
    declared = type_of(node.operands[-1])
    if not isinstance(declared, ScalarType) or declared.dtype.char == "e":
        return False
    c, owner, raw = f.c, _list_of(f, node), f.scalar(node.operands[-1]).raw
    made = scalars.box_python(c, raw, declared.python) if declared.python else scalars.box_numpy(c, raw, declared.dtype)
    f.fail_if(c.wrap(made).is_null)
    if operation == "append":
        status = c.call("PyList_Append", I32, owner, made)
    else:
        status = c.call("PySequence_SetItem", I32, owner, f.size(node.operands[1]), made)
    objects.decref(c, made)
    leave_if(f, status.ne(0), node)
    return True


def _read_number(f: FunctionLowering, node: Node, result: Value) -> None:
    c, item = f.c, _item(f, node)
    with c.aside() as failure:
        leave(f, node, buffers.hold(c, f.arena, item))
    c.require(~item.is_null, failure)
    f.scalars[result] = checks.scalar(f.lanes, item, result, failure)
    objects.decref(c, item)
