"""Which of a region's loaded objects need no reference of their own."""

from __future__ import annotations

import array
import collections
from collections.abc import Mapping, Sequence

from sot import primitives as p
from sot import stack
from sot.backends.native import kernels
from sot.ir.graph import Node, Region, Value
from sot.ir.types import OBJECT
from sot.loopir.kernels import RunKernel
from sot.primitives import objects

SIZED = (list, tuple, dict, collections.deque, str, bytes, bytearray, array.array)
_LENDING = {objects.field, objects.slot, objects.entry, objects.cell_content, list.__getitem__, tuple.__getitem__}
_HARMLESS = {
    *_LENDING,
    *(vars(cls)["__len__"] for cls in (*SIZED, set, frozenset)),
    *(objects.kind_of, objects.unbox, objects.unbox_if, objects.check_typecode, objects.check_apart, stack.check_room),
    *(
        objects.element,
        objects.set_element,
        objects.code_point,
        objects.is_member,
        objects.rise,
        objects.sink,
        objects.swap,
    ),
    *(list.append, str.__eq__, str.__ne__),
}
_STORING = {objects.set_field, objects.set_slot, objects.set_cell, list.__setitem__}
"""These drop an object only when they have done with their operands."""


def _function(node: Node) -> object:
    return node.op.function if isinstance(node.op, p.ObjectOp) else None


def _is_harmless(node: Node) -> bool:
    """Whether it neither frees an object nor lets other code run."""
    if isinstance(node.op, p.If):
        return all(each.type != OBJECT for each in node.results) and all(
            _is_harmless(x) for arm in node.regions for x in arm.nodes
        )
    if isinstance(node.op, RunKernel):
        return kernels.is_tiny(node.op.kernel)
    return (
        isinstance(node.op, p.Check | p.Exit | p.Scalar | p.Elementwise | p.View | p.Load | p.Store)
        or _function(node) in _HARMLESS
    )


def borrowed_in(region: Region, dying: Mapping[int, Sequence[Value]]) -> dict[Value, int]:
    """Each with the position of its last use."""
    if not any(_function(node) in _LENDING for node in region.nodes):
        return {}
    last_use = {value: position for position, values in dying.items() for value in values}
    found, limit = {}, len(region.nodes)
    for position, node in reversed(list(enumerate(region.nodes))):
        if _function(node) in _LENDING and last_use[node.result] <= limit:
            found[node.result] = last_use[node.result]
        if not _is_harmless(node):
            limit = position if _function(node) in _STORING else position - 1
    return found
