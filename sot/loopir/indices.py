"""Follows an index through broadcasts and views to the array that holds the element."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import index_map, is_view, shape_of, viewed
from sot.ir.sizes import Size

Index = tuple[Size, ...]


def broadcast_index(operand: Operand, index: Index) -> Index:
    shape = shape_of(operand)
    return tuple(0 if size == 1 else at for size, at in zip(shape, index[len(index) - len(shape) :], strict=True))


def through_views(array: Value, index: Index) -> tuple[Value, Index]:
    """Stops at a view whose index is not an affine function of its base's."""
    while array.node is not None and is_view(array.node):
        found = _index_in_base(array.node, index)
        if found is None:
            break
        array = viewed(array.node)
        index = broadcast_index(array, found)
    return array, index


def _index_in_base(view: Node, index: Index) -> Index | None:
    if isinstance(view.op, p.Reshape):
        return _joined(shape_of(viewed(view)), shape_of(view.result), index)
    axes = index_map(view)
    if axes is None:
        return None
    return tuple(sum((step * index[axis] for axis, step in each.steps), each.start) for each in axes)


def _joined(base: Index, shape: Index, index: Index) -> Index | None:
    """The index in the base, if the reshape only splits axes."""
    parts = iter([(size, at) for size, at in zip(shape, index, strict=True) if size != 1])
    joined = []
    for wanted in base:
        total: Size = 1
        position: Size = 0
        while total != wanted:
            size, at = next(parts, (None, 0))
            if size is None:
                return None
            total, position = total * size, position * size + at
        joined.append(position)
    return tuple(joined) if next(parts, None) is None else None
