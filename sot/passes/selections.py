"""Turns work on `x[mask]` into work on all of `x` under the mask, where it ends in a write or a reduction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

from sot.ir.builder import Builder
from sot.ir.graph import Graph, Kind, Node, Operand, Region, Value
from sot.ir.types import ArrayType
from sot.ops.primitives import ASSIGN, COMPRESS, COUNT, IOTA, PLACE
from sot.ops.views import with_new_axes
from sot.passes.graphs import arrays_of, builder_for, dtype_of, is_array, shape_of, within
from sot.passes.lowered import CHOSEN

_MAX_NODES = 40


def predicate_selections(graph: Graph, is_native: Callable[[Node], bool]) -> None:
    nodes = list(graph.body.walk())
    if not any(node.op is COMPRESS for node in nodes):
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
        if is_native(node) and (node.op is PLACE or ("axes" in node.attrs and node.op.kind is Kind.REDUCE)):
            replaced = _predicated(node, unchanged, readers)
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
    if node.op is PLACE or source is None or source.op is not COMPRESS:
        return len(nodes)
    position = nodes.index(source) - 1
    is_counted = position >= 0 and nodes[position].op is COUNT and nodes[position].operands[0] is source.operands[1]
    return position if is_counted else len(nodes)


def _is_selected(operand: Operand, ndim: int) -> bool:
    """Whether it varies along the first axis of a selection of this rank."""
    return is_array(operand) and len(shape_of(operand)) == ndim and shape_of(operand)[0] != 1


def _chain(value: Any, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    """The elementwise nodes that lead from selections to the value, if nothing else reads them."""
    ndim, found, waiting = len(shape_of(value)), list[Node](), [value]
    while waiting:
        node = waiting.pop().node
        if node in found:
            continue
        if node not in unchanged or node.op is IOTA or len(found) > _MAX_NODES:
            return None
        found.append(node)
        if node.op.kind is Kind.ELEMENTWISE:
            waiting += [operand for operand in node.operands if _is_selected(operand, ndim)]
        elif node.op is not COMPRESS:
            return None
    inside = Counter(array for node in found for array in set(arrays_of(node.operands)))
    inside[value] += 1
    # A selection that others read too is made anyway, and reading it is cheaper than reading all of the array.
    return found if all(readers[node.result] == inside[node.result] for node in found) else None


def _predicated(node: Node, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    value = node.operands[node.op is PLACE]
    ndim = len(shape_of(value))
    if not ndim or not _is_selected(value, ndim) or (node.op is not PLACE and 0 not in node.attrs["axes"]):
        return None
    chain = _chain(value, unchanged, readers) or []
    masks = {each.operands[1] for each in chain if each.op is COMPRESS}
    if len(masks) != 1:
        return None
    mask: Any = masks.pop()
    rank = len(shape_of(mask))
    if node.op is PLACE and (node.operands[2] is not mask or len(shape_of(node.operands[0])) != rank + ndim - 1):
        return None
    if node.op is not PLACE and node.attrs["keepdims"] and rank > 1:
        return None
    b = builder_for(node)
    spread = with_new_axes(b, mask, range(rank, rank + ndim - 1))
    whole = _over_all(b, value, shape_of(mask), spread, {})
    if node.op is PLACE:
        b.add(ASSIGN, [node.operands[0], whole, spread], [])
    else:
        axes = (*range(rank), *(axis + rank - 1 for axis in node.attrs["axes"][1:]))
        b.add(node.op, [whole, spread], node.results, **{**node.attrs, "axes": axes})
    return b.region.nodes


def _over_all(b: Builder, value: Any, leading: tuple[Any, ...], mask: Value, done: dict[Value, Value]) -> Value:
    if value not in done:
        node, ndim = value.node, len(shape_of(value))
        result = ArrayType.dense(dtype_of(value), leading + shape_of(value)[1:])
        if node.op is COMPRESS:
            done[value] = b.emit(CHOSEN, [node.operands[0], mask], result, selected=True)
        else:
            operands = [_over_all(b, x, leading, mask, done) if _is_selected(x, ndim) else x for x in node.operands]
            done[value] = b.emit(node.op, operands, result, **node.attrs, selected=True)
    return done[value]
