"""Predication: turns work on chosen elements into work on all of them under the mask, which kernels skip where false.

    x[m] = f(x[m])    x[m].sum()    f(x, out=y, where=m)    x.sum(where=m)

A mask over whole rows is left to `gathering`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Operand, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, shape_of
from sot.ir.primitive import Primitive
from sot.ir.types import ArrayType, DType
from sot.passes.fallbacks import has_native_code
from sot.passes.rewriter import InsertionPoint, builder_for, rewrite
from sot.primitives import lowered

_MAX_NODES = 40

_Producer = Callable[..., Node | None]
"""As `InsertionPoint.producer`, for the nodes that a kernel can do."""


def predicate_selections(graph: Graph, analyses: Analyses, supports: Callable[[DType], bool]) -> bool:
    readers = analyses.readers

    def is_native(node: Node) -> bool:
        return has_native_code(node, supports) and not is_quiet(node)

    def predicated(at: InsertionPoint) -> list[Node] | None:
        def producer(operand: Operand, *kinds: type[Primitive]) -> Node | None:
            found = at.producer(operand, *kinds)
            return found if found and is_native(found) else None

        node = at.node
        if isinstance(node.op, p.Assign):
            nodes = _masked_ufunc(node, producer, readers, is_native) if len(node.operands) == 3 else None
        else:
            nodes = _predicated(node, producer, readers) or _masked_reduction(node, producer, readers)
        if nodes:
            position = _before_count(node, at.earlier)
            at.earlier[position:position] = nodes
        return nodes and []

    return rewrite(graph, lambda at: predicated(at) if is_native(at.node) else None, p.Assign | p.Place | p.Reduce)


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


def _masked_reduction(node: Node, producer: _Producer, readers: Counter[Value]) -> list[Node] | None:
    """`x.sum(where=m)`, which was traced with the identity in place of each element that the mask leaves out."""
    if not isinstance(node.op, p.Reduce) or (choice := producer(node.operands[0], p.Where)) is None:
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
    write: Node, producer: _Producer, readers: Counter[Value], is_native: Callable[[Node], bool]
) -> list[Node] | None:
    """`where=`, which was traced with a harmless number in place of each element that the mask leaves out."""
    out, value, mask = write.operands
    call = value.node if isinstance(value, Value) else None
    if call is None or not isinstance(op := call.op, p.Ufunc) or call.snapshot or not is_array(mask):
        return None
    choices = [choice for array in arrays_of(call.operands) if (choice := producer(array, p.Where))]
    if len(choices) != len(call.operands) or any(choice.operands[0] is not mask for choice in choices):
        return None
    if any(readers[node.result] != 1 for node in (call, *choices)) or not _is_harmless(op, choices):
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
    numbers = [number for choice in choices if isinstance(number := choice.operands[2], np.generic)]
    if len(numbers) < len(choices):
        return False
    try:
        with np.errstate(all="raise"):
            op.ufunc(*map(np.atleast_1d, numbers), signature=(*op.loop, None))
    except (ArithmeticError, TypeError, ValueError):
        return False
    return tuple(map(dtype_of, numbers)) == op.loop


def _is_selected(operand: Operand) -> bool:
    return len(shape_of(operand)) == 1 and shape_of(operand)[0] != 1


def _chain(value: Value, producer: _Producer, readers: Counter[Value]) -> list[Node] | None:
    """The elementwise nodes that lead from selections to the value, if nothing else reads them."""
    found, waiting = list[Node](), list[Operand]([value])
    while waiting:
        node = producer(waiting.pop(), p.Elementwise, p.Compress)
        if node in found:
            continue
        if node is None or isinstance(node.op, p.Iota) or len(found) > _MAX_NODES:
            return None
        found.append(node)
        if isinstance(node.op, p.Elementwise):
            waiting += filter(_is_selected, node.operands)
    inside = Counter(array for node in found for array in set(arrays_of(node.operands)))
    inside[value] += 1
    # A selection that others read too is made anyway, and reading it is cheaper than reading all of the array.
    return found if all(readers[node.result] == inside[node.result] for node in found) else None


def _predicated(node: Node, producer: _Producer, readers: Counter[Value]) -> list[Node] | None:
    value = node.operands[1] if isinstance(node.op, p.Place) else node.operands[0]
    if not is_array(value) or not _is_selected(value):
        return None
    chain = _chain(value, producer, readers) or []
    masks = {arrays_of(each.operands)[1] for each in chain if isinstance(each.op, p.Compress)}
    if len(masks) != 1:
        return None
    mask = masks.pop()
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


def _over_all(b: Builder, value: Value, mask: Value, done: dict[Value, Value]) -> Value:
    if value not in done:
        node, result = value.node, ArrayType.dense(dtype_of(value), shape_of(mask))
        assert node is not None
        if isinstance(node.op, p.Compress):
            done[value] = b.emit(lowered.Chosen(must_fuse=True), [node.operands[0], mask], result)
        else:
            operands = [_over_all(b, x, mask, done) if is_array(x) and _is_selected(x) else x for x in node.operands]
            assert isinstance(node.op, p.Elementwise)
            done[value] = b.emit(replace(node.op, must_fuse=True), operands, result)
    return done[value]
