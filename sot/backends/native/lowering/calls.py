"""Calls into Python, and the checks on what they give."""

from __future__ import annotations

from typing import Any

import numpy as np

from sot import primitives as p
from sot.backends.native.lowering import checks, lists
from sot.backends.native.lowering.exits import leave, leave_if, table_of
from sot.backends.native.lowering.function import Function, lowers
from sot.backends.native.support import arrays, buffers, emit, objects
from sot.backends.native.support.code import Expr
from sot.backends.native.support.emit import PTR, VOID
from sot.ir import sizes
from sot.ir.footprint import bytes_of
from sot.ir.graph import Node, Value
from sot.ir.operands import arrays_of
from sot.ir.types import ArrayType, ScalarType
from sot.loopir.costs import CYCLE

_CALL_WORK = 50_000 * CYCLE  # It may take any time.
_LARGE_BYTES = 1 << 20


@lowers(p.CallOut)
def _call(f: Function, node: Node) -> None:
    assert isinstance(node.op, p.CallOut)
    c, b = f.c, f.c.b
    if lists.lower_with_a_number(f, node):
        return
    if (owner := lists.held_item(f, node)) is None:
        if any(map(_may_be_large, arrays_of((*node.operands, *node.results)))):  # NumPy cannot reuse our blocks.
            buffers.ROUTINES.call(b, "trim_idle_blocks", VOID)
        owner = f.frame.call(f.program.constants.of_node[node], table_of(f, node.operands), node.op.effects.barrier)
        f.spend(_CALL_WORK)
        f.call_outs.set(f.call_outs.get() + 1)
    leave_if(f, owner.is_null, node)
    if node.op.nesting is None:
        buffers.release(b, f.arena, owner)
        return
    mismatch, resume = b.append_basic_block(), b.block
    b.position_at_end(mismatch)
    if node.snapshot is None:
        message = emit.c_string(b, "a call returned an unexpected type")
        c.call("PyErr_SetString", VOID, c.symbol("PyExc_TypeError").load(PTR), message)
    leave(f, node, owner)
    b.position_at_end(resume)

    def require(condition: Expr) -> None:
        with c.when(~condition, likely=False):
            b.branch(mismatch)

    found: dict[Value, Expr] = {}

    def unpack(obj: Expr, nesting: Any) -> None:
        if isinstance(nesting, tuple):
            require(checks.is_sequence(c, obj, len(nesting)))
            for index, inner in enumerate(nesting):
                unpack(checks.item(c, obj, index), inner)
        elif nesting is not None:
            found[node.results[nesting]] = obj

    unpack(c.wrap(buffers.held_object(b, owner)), node.op.nesting)
    unread = set(node.results).difference(found)
    for value, obj in found.items():
        if isinstance(value.type, ScalarType):
            f.scalars[value] = checks.scalar(f.lanes, obj, value, require)
        elif isinstance(value.type, ArrayType):
            for axis, size in enumerate(value.type.shape):
                if isinstance(size, sizes.Expr) and isinstance(size.atom, Value) and size.atom in unread:
                    unread.remove(size.atom)
                    require(c.wrap(objects.has_type(b, obj, np.ndarray)))
                    require(c.wrap(arrays.ndim(b, obj)) > axis)
                    f.scalars[size.atom] = f.lanes.wrap(arrays.size(b, obj, axis), np.int64)
    for value, obj in found.items():
        if isinstance(value.type, ArrayType):
            require(checks.has_layout(c, obj, f.words(checks.array_words(value.type, f.size)), c.null))
            f.data[value] = c.wrap(arrays.data(b, obj))
    _keep(f, owner, {value: obj for value, obj in found.items() if not isinstance(value.type, ScalarType)}, node.op)


def _may_be_large(array: Value) -> bool:
    size = bytes_of(array)
    return not isinstance(size, int) or size >= _LARGE_BYTES


def _keep(f: Function, owner: Expr, results: dict[Value, Expr], op: p.CallOut) -> None:
    if results and not isinstance(op.nesting, tuple):
        f.owners.update(dict.fromkeys(results, owner))
        return
    for value, obj in results.items():
        f.owners[value] = f.c.wrap(buffers.hold(f.c.b, f.arena, objects.incref(f.c.b, obj)))
        f.fail_if(f.owners[value].is_null)
    buffers.release(f.c.b, f.arena, owner)
