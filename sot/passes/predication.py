"""Predication: turns work on chosen elements into work on all of them under the mask, which kernels skip where false.

    x[m] = f(x[m])    x[m].sum()    f(x, out=y, where=m)    x.sum(where=m)

A mask over whole rows is left to `gathering`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Operand, Region, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, shape_of
from sot.ir.types import ArrayType
from sot.passes.graphs import builder_for, within
from sot.primitives import lowered

_MAX_NODES = 40


def predicate_selections(graph: Graph, is_native: Callable[[Node], bool]) -> None:
    nodes = list(graph.body.walk())
    if not any(isinstance(node.op, p.Compress | p.Where) for node in nodes):
        return
    regions = [graph.body, *(region for node in nodes for region in node.regions)]
    readers = Counter(array for node in nodes for array in set(arrays_of(node.operands)))
    readers.update(array for region in regions for array in arrays_of(region.results or ()))
    for region in regions:
        _rewrite(region, readers, is_native)


def _rewrite(region: Region, readers: Counter[Value], is_native: Callable[[Node], bool]) -> None:
    nodes: list[Node] = []
    unchanged: set[Node] = set()  # No effect has come since these.
    for node in region.nodes:
        replaced = None
        if is_native(node) and isinstance(node.op, p.Place | p.Reduce):
            replaced = _predicated(node, unchanged, readers) or _masked_reduction(node, unchanged, readers)
        elif is_native(node) and isinstance(node.op, p.Assign) and len(node.operands) == 3:
            replaced = _masked_ufunc(node, unchanged, readers, is_native)
        position = _before_count(node, nodes) if replaced else len(nodes)
        nodes[position:position] = replaced or [node]
        if any(inner.has_effect for inner in within(node)):
            unchanged.clear()
        elif is_native(node):
            unchanged.add(node)
    region.nodes = nodes


def _before_count(node: Node, nodes: list[Node]) -> int:
    """Where a reduction of a bare selection goes: beside the mask's count, so that one pass gives both."""
    source = arrays_of(node.operands)[0].node
    if node.has_effect or source is None or not isinstance(source.op, p.Compress):
        return len(nodes)
    position = nodes.index(source) - 1
    is_counted = (
        position >= 0 and isinstance(nodes[position].op, p.Count) and nodes[position].operands[0] is source.operands[1]
    )
    return position if is_counted else len(nodes)


def _masked_reduction(node: Node, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    """`x.sum(where=m)`, which was traced with the identity in place of each element that the mask leaves out."""
    choice = arrays_of(node.operands)[0].node
    if (
        not isinstance(node.op, p.Reduce)
        or choice is None
        or choice not in unchanged
        or not isinstance(choice.op, p.Where)
    ):
        return None
    mask, data, other = choice.operands
    identity = node.op.ufunc.identity
    if readers[choice.result] != 1 or not isinstance(other, np.generic) or identity is None or other != identity:
        return None
    is_alike = all(is_array(x) and shape_of(x) == shape_of(choice.result) for x in (mask, data))
    if not is_alike or dtype_of(data) != dtype_of(choice.result) or dtype_of(data) != dtype_of(node.result):
        return None
    b = builder_for(node)
    b.add(node.op, [data, mask], node.results)
    return b.region.nodes


def _masked_ufunc(
    write: Node, unchanged: set[Node], readers: Counter[Value], is_native: Callable[[Node], bool]
) -> list[Node] | None:
    """`where=`, which was traced with a harmless number in place of each element that the mask leaves out."""
    out, value, mask = write.operands
    call = value.node if isinstance(value, Value) else None
    if call is None or not isinstance(op := call.op, p.Ufunc) or call.snapshot or not is_array(mask):
        return None
    choices = [array.node for array in arrays_of(call.operands) if array.node and isinstance(array.node.op, p.Where)]
    if len(choices) != len(call.operands) or any(choice.operands[0] is not mask for choice in choices):
        return None
    if not unchanged.issuperset(choices) or any(readers[node.result] != 1 for node in (call, *choices)):
        return None
    if not _is_harmless(op, choices):
        return None
    b = builder_for(call)
    if not is_native(call):
        inputs = [choice.operands[1] for choice in choices]
        b.add(lowered.Masked(op.ufunc), [out, mask, *inputs], [])
        # With other dtypes NumPy would cast the elements that the mask leaves out too, which can warn.
        has_no_cast = list(map(dtype_of, (*inputs, out))) == [*op.loop, dtype_of(call.result)]
        return b.region.nodes if has_no_cast and not op.quiet else None
    chosen = [
        b.emit(lowered.Chosen(must_fuse=True), [each.operands[1], mask], array_type(each.result)) for each in choices
    ]
    b.add(p.Assign(), [out, b.emit(replace(op, must_fuse=True), chosen, array_type(value)), mask], [])
    return b.region.nodes


def _is_harmless(op: p.Ufunc, choices: list[Node]) -> bool:
    """Whether the ufunc gives no warning for the numbers that stand in."""
    numbers: list[Any] = [choice.operands[2] for choice in choices]
    if not all(isinstance(number, np.generic) for number in numbers):
        return False
    try:
        with np.errstate(all="raise"):
            op.ufunc(*map(np.atleast_1d, numbers), signature=(*op.loop, None))
    except (ArithmeticError, TypeError, ValueError):
        return False
    return tuple(map(dtype_of, numbers)) == op.loop


def _is_selected(operand: Operand) -> bool:
    return len(shape_of(operand)) == 1 and shape_of(operand)[0] != 1


def _chain(value: Any, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    """The elementwise nodes that lead from selections to the value, if nothing else reads them."""
    found, waiting = list[Node](), [value]
    while waiting:
        node = waiting.pop().node
        if node in found:
            continue
        if node not in unchanged or isinstance(node.op, p.Iota) or len(found) > _MAX_NODES:
            return None
        found.append(node)
        if isinstance(node.op, p.Elementwise):
            waiting += filter(_is_selected, node.operands)
        elif not isinstance(node.op, p.Compress):
            return None
    inside = Counter(array for node in found for array in set(arrays_of(node.operands)))
    inside[value] += 1
    # A selection that others read too is made anyway, and reading it is cheaper than reading all of the array.
    return found if all(readers[node.result] == inside[node.result] for node in found) else None


def _predicated(node: Node, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    value = node.operands[isinstance(node.op, p.Place)]
    if not _is_selected(value):
        return None
    chain = _chain(value, unchanged, readers) or []
    masks = {each.operands[1] for each in chain if isinstance(each.op, p.Compress)}
    if len(masks) != 1:
        return None
    mask: Any = masks.pop()
    rank = len(shape_of(mask))
    if isinstance(node.op, p.Place) and (node.operands[2] is not mask or len(shape_of(node.operands[0])) != rank):
        return None
    if isinstance(node.op, p.Reduce) and node.op.keepdims and rank > 1:
        return None
    b = builder_for(node)
    whole = _over_all(b, value, mask, {})
    if isinstance(node.op, p.Reduce):
        b.add(replace(node.op, axes=tuple(range(rank))), [whole, mask], node.results)
    else:
        b.add(p.Assign(), [node.operands[0], whole, mask], [])
    return b.region.nodes


def _over_all(b: Builder, value: Any, mask: Value, done: dict[Value, Value]) -> Value:
    if value not in done:
        node, result = value.node, ArrayType.dense(dtype_of(value), shape_of(mask))
        if isinstance(node.op, p.Compress):
            done[value] = b.emit(lowered.Chosen(must_fuse=True), [node.operands[0], mask], result)
        else:
            operands = [_over_all(b, x, mask, done) if _is_selected(x) else x for x in node.operands]
            done[value] = b.emit(replace(node.op, must_fuse=True), operands, result)
    return done[value]
