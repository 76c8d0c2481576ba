"""Calls into Python, and the checks on what they give."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sot import primitives as p
from sot.backends.native.assembler import PTR, VOID, Register
from sot.backends.native.lowering import checks
from sot.backends.native.lowering.exits import leave, leave_if, table_of
from sot.backends.native.lowering.function import FunctionLowering, lowers
from sot.backends.native.support import buffers, inspection, layout, objects
from sot.ir import sizes
from sot.ir.footprint import bytes_of
from sot.ir.graph import Node, Value
from sot.ir.operands import arrays_of
from sot.ir.types import OBJECT, ArrayType, ScalarType
from sot.loopir.costs import CYCLE
from sot.primitives.calls import Nesting

_CALL_WORK = 50_000 * CYCLE  # It may take any time.
_LARGE_BYTES = 1 << 20


@lowers(p.CallOut)
def call_python(f: FunctionLowering, node: Node) -> None:
    assert isinstance(node.op, p.CallOut)
    if any(map(_may_be_large, arrays_of((*node.operands, *node.results)))):  # NumPy cannot reuse our blocks.
        buffers.ROUTINES.call(f.c, "trim_idle_blocks", VOID)
    owner = f.frame.call(f.program.constants.callee(node), table_of(f, node.operands), node.op.effects.barrier)
    f.spend(_CALL_WORK)
    f.call_outs.set(f.call_outs.get() + 1)
    take_results(f, node, owner)


def take_results(
    f: FunctionLowering, node: Node, owner: Register, on_mismatch: Callable[[], None] | None = None
) -> None:
    """From the owner of what the node gave, which is NULL if it raised."""
    assert isinstance(node.op, p.CallOut)
    c = f.c
    leave_if(f, owner.is_null, node)
    if node.op.nesting is None:
        buffers.release(c, f.arena, owner)
        return
    with c.aside() as mismatch:
        if on_mismatch:
            on_mismatch()
        if node.snapshot is None:
            message = c.data(b"a call returned an unexpected type\0")
            c.call("PyErr_SetString", VOID, c.symbol("PyExc_TypeError").load(PTR), message)
        leave(f, node, owner)
    found: dict[Value, Register] = {}

    def unpack(obj: Register, nesting: Nesting) -> None:
        if isinstance(nesting, tuple):
            c.require(inspection.is_sequence(c, obj, len(nesting)), mismatch)
            for index, inner in enumerate(nesting):
                unpack(inspection.item(c, obj, index), inner)
        elif nesting is not None:
            found[node.results[nesting]] = obj

    unpack(buffers.held_object(c, owner), node.op.nesting)
    unread = set(node.results).difference(found)
    for value, obj in found.items():
        if isinstance(value.type, ScalarType):
            f.scalars[value] = checks.scalar(f.lanes, obj, value, mismatch)
        elif isinstance(value.type, ArrayType):
            for axis, size in enumerate(value.type.shape):
                if isinstance(size, sizes.Expr) and isinstance(size.atom, Value) and size.atom in unread:
                    unread.remove(size.atom)
                    c.require(objects.has_type(c, obj, np.ndarray), mismatch)
                    c.require(obj[layout.ARRAY_NDIM] > axis, mismatch)
                    f.scalars[size.atom] = f.lanes.wrap((obj[layout.ARRAY_SHAPE] + 8 * axis).load(), np.int64)
    for value, obj in found.items():
        if isinstance(value.type, ArrayType):
            expected = f.words(checks.array_words(value.type, f.size, is_exact=False))
            c.require(inspection.has_layout(c, obj, expected, c.null), mismatch)
            f.data[value] = obj[layout.ARRAY_DATA]
    _keep(f, owner, {value: obj for value, obj in found.items() if not isinstance(value.type, ScalarType)}, node.op)


def _may_be_large(array: Value) -> bool:
    size = bytes_of(array)
    return not isinstance(size, int) or size >= _LARGE_BYTES


def _keep(f: FunctionLowering, owner: Register, results: dict[Value, Register], op: p.CallOut) -> None:
    if not isinstance(op.nesting, tuple) and arrays_of(results):
        f.owners.update(dict.fromkeys(results, owner))
        return
    for value, obj in results.items():
        if value.type == OBJECT:
            f.references.own(value, objects.incref(f.c, obj))
            continue
        f.owners[value] = buffers.hold(f.c, f.arena, objects.incref(f.c, obj))
        f.fail_if(f.owners[value].is_null)
    buffers.release(f.c, f.arena, owner)
