"""Predication: turns work on chosen elements into work on all of them under the mask, which kernels skip where false.

    x[m] = f(x[m])    x[m].sum()    f(x, out=y, where=m)    x.sum(where=m)

A mask over whole rows is left to `gathering`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.graph import Graph, Kind, Node, Operand, Region, Value
from sot.ir.types import ArrayType
from sot.ops.primitives import ASSIGN, COMPRESS, COUNT, IOTA, PLACE, WHERE
from sot.passes.graphs import array_type, arrays_of, builder_for, dtype_of, is_array, shape_of, within
from sot.passes.lowered import CHOSEN, MASKED

_MAX_NODES = 40


def predicate_selections(graph: Graph, is_native: Callable[[Node], bool]) -> None:
    nodes = list(graph.body.walk())
    if not any(node.op in (COMPRESS, WHERE) for node in nodes):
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
            replaced = _predicated(node, unchanged, readers) or _masked_reduction(node, unchanged, readers)
        elif is_native(node) and node.op is ASSIGN and len(node.operands) == 3:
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
    if node.op.writes or source is None or source.op is not COMPRESS:
        return len(nodes)
    position = nodes.index(source) - 1
    is_counted = position >= 0 and nodes[position].op is COUNT and nodes[position].operands[0] is source.operands[1]
    return position if is_counted else len(nodes)


def _masked_reduction(node: Node, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    """`x.sum(where=m)`, which was traced with the identity in place of each element that the mask leaves out."""
    choice = arrays_of(node.operands)[0].node
    if node.op is PLACE or choice is None or choice not in unchanged or choice.op is not WHERE:
        return None
    mask, data, other = choice.operands
    identity = getattr(node.op.function, "identity", None)
    if readers[choice.result] != 1 or not isinstance(other, np.generic) or identity is None or other != identity:
        return None
    is_alike = all(is_array(x) and shape_of(x) == shape_of(choice.result) for x in (mask, data))
    if not is_alike or dtype_of(data) != dtype_of(choice.result) or dtype_of(data) != dtype_of(node.result):
        return None
    b = builder_for(node)
    b.add(node.op, [data, mask], node.results, **node.attrs)
    return b.region.nodes


def _masked_ufunc(
    write: Node, unchanged: set[Node], readers: Counter[Value], is_native: Callable[[Node], bool]
) -> list[Node] | None:
    """`where=`, which was traced with a harmless number in place of each element that the mask leaves out."""
    out, value, mask = write.operands
    call = value.node if isinstance(value, Value) else None
    if call is None or "loop" not in call.attrs or call.snapshot or not is_array(mask):
        return None
    choices = [array.node for array in arrays_of(call.operands) if array.node and array.node.op is WHERE]
    if len(choices) != len(call.operands) or any(choice.operands[0] is not mask for choice in choices):
        return None
    if not unchanged.issuperset(choices) or any(readers[node.result] != 1 for node in (call, *choices)):
        return None
    if not _is_harmless(call, choices):
        return None
    b = builder_for(call)
    if not is_native(call):
        inputs = [choice.operands[1] for choice in choices]
        b.add(MASKED, [out, mask, *inputs], [], ufunc=call.op.function)
        return b.region.nodes if "quiet" not in call.attrs and _has_types_of_loop(call, out, inputs) else None
    chosen = [b.emit(CHOSEN, [each.operands[1], mask], array_type(each.result), selected=True) for each in choices]
    b.add(ASSIGN, [out, b.emit(call.op, chosen, array_type(value), **call.attrs, selected=True), mask], [])
    return b.region.nodes


def _is_harmless(call: Node, choices: list[Node]) -> bool:
    """Whether the ufunc gives no warning for the numbers that stand in."""
    numbers: list[Any] = [choice.operands[2] for choice in choices]
    if not all(isinstance(number, np.generic) for number in numbers) or call.op.function is None:
        return False
    try:
        with np.errstate(all="raise"):
            call.op.function(*map(np.atleast_1d, numbers), signature=(*call.attrs["loop"], None))
    except (ArithmeticError, TypeError, ValueError):
        return False
    return tuple(map(dtype_of, numbers)) == tuple(call.attrs["loop"])


def _has_types_of_loop(call: Node, out: Operand, inputs: list[Operand]) -> bool:
    """Otherwise NumPy would cast the elements that the mask leaves out too, which can warn."""
    return list(map(dtype_of, (*inputs, out))) == [*call.attrs["loop"], dtype_of(call.result)]


def _is_selected(operand: Operand) -> bool:
    return len(shape_of(operand)) == 1 and shape_of(operand)[0] != 1


def _chain(value: Any, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    """The elementwise nodes that lead from selections to the value, if nothing else reads them."""
    found, waiting = list[Node](), [value]
    while waiting:
        node = waiting.pop().node
        if node in found:
            continue
        if node not in unchanged or node.op is IOTA or len(found) > _MAX_NODES:
            return None
        found.append(node)
        if node.op.kind is Kind.ELEMENTWISE:
            waiting += filter(_is_selected, node.operands)
        elif node.op is not COMPRESS:
            return None
    inside = Counter(array for node in found for array in set(arrays_of(node.operands)))
    inside[value] += 1
    # A selection that others read too is made anyway, and reading it is cheaper than reading all of the array.
    return found if all(readers[node.result] == inside[node.result] for node in found) else None


def _predicated(node: Node, unchanged: set[Node], readers: Counter[Value]) -> list[Node] | None:
    value = node.operands[node.op is PLACE]
    if not _is_selected(value):
        return None
    chain = _chain(value, unchanged, readers) or []
    masks = {each.operands[1] for each in chain if each.op is COMPRESS}
    if len(masks) != 1:
        return None
    mask: Any = masks.pop()
    rank = len(shape_of(mask))
    if node.op is PLACE and (node.operands[2] is not mask or len(shape_of(node.operands[0])) != rank):
        return None
    if node.op is not PLACE and node.attrs["keepdims"] and rank > 1:
        return None
    b = builder_for(node)
    whole = _over_all(b, value, mask, {})
    if node.op is PLACE:
        b.add(ASSIGN, [node.operands[0], whole, mask], [])
    else:
        b.add(node.op, [whole, mask], node.results, **{**node.attrs, "axes": tuple(range(rank))})
    return b.region.nodes


def _over_all(b: Builder, value: Any, mask: Value, done: dict[Value, Value]) -> Value:
    if value not in done:
        node, result = value.node, ArrayType.dense(dtype_of(value), shape_of(mask))
        if node.op is COMPRESS:
            done[value] = b.emit(CHOSEN, [node.operands[0], mask], result, selected=True)
        else:
            operands = [_over_all(b, x, mask, done) if _is_selected(x) else x for x in node.operands]
            done[value] = b.emit(node.op, operands, result, **node.attrs, selected=True)
    return done[value]
