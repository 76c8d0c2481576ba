"""Fills zeros by a nest where much of the array is about to be written, so that threads share the work, in cache."""

from __future__ import annotations

from sot.ir.facts import Facts
from sot.ir.graph import Node, Region, Value
from sot.ops.primitives import ASSIGN, EMPTY, ZEROS
from sot.passes.graphs import array_type, base_of, facts_after, facts_inside, is_view, likely_size, within

_LEAST_BYTES = 256 << 10
_LEAST_SHARE = 4  # The first write covers one part in so many. Pages of zeros that are never touched cost nothing.


def fill_zeros_late(region: Region, facts: Facts) -> None:
    untouched: set[Value] = set()
    nodes: list[Node] = []
    for node in region.nodes:
        for inner in node.regions:
            fill_zeros_late(inner, facts_inside(facts, node, inner))
        if untouched and not is_view(node):
            if (array := _mostly_written(node, facts)) in untouched:
                assert array is not None and array.node is not None
                array.node.op = EMPTY
                nodes.append(Node(ASSIGN, (array, array_type(array).dtype.type(0)), location=array.node.location))
            untouched.difference_update(base_of(value) for inner in within(node) for value in inner.uses())
        if node.op is ZEROS:
            untouched.add(node.result)
        nodes.append(node)
        facts = facts_after(facts, node)
    region.nodes = nodes


def _mostly_written(node: Node, facts: Facts) -> Value | None:
    if node.op is not ASSIGN or len(node.operands) > 2 or not isinstance(part := node.operands[0], Value):
        return None
    whole = base_of(part)
    size = likely_size(array_type(whole).size, facts)
    is_large = size * array_type(whole).dtype.itemsize >= _LEAST_BYTES
    return whole if is_large and likely_size(array_type(part).size, facts) * _LEAST_SHARE >= size else None
