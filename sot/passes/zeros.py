"""Fills zeros by a nest where much of the array is about to be written, so that threads share the work, in cache."""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_used
from sot.ir.facts import Facts
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import array_type, base_of, is_view
from sot.ir.sizes import Size
from sot.passes.graphs import entry_facts, facts_after, facts_inside, likely_size

_LEAST_BYTES = 256 << 10
_LEAST_SHARE = 4  # The first write covers one part in so many.


def fill_zeros_late(graph: Graph, headroom: Headroom) -> None:
    unwritten_bytes: Size = 0  # Pages of zeros that are never touched cost the plain code nothing.

    def fill_in(region: Region, facts: Facts) -> None:
        nonlocal unwritten_bytes
        untouched: set[Value] = set()
        nodes: list[Node] = []
        for node in region.nodes:
            for inner in node.regions:
                fill_in(inner, facts_inside(facts, node, inner))
            if untouched and not is_view(node):
                if (part := _large_part_written(node, facts)) is not None and (array := base_of(part)) in untouched:
                    with_it = unwritten_bytes + bytes_of(array) - bytes_of(part)
                    if headroom.fits(with_it):
                        unwritten_bytes = with_it
                        nodes.append(_fill(array))
                untouched.difference_update(arrays_used(node))
            if isinstance(node.op, p.Zeros):
                untouched.add(node.result)
            nodes.append(node)
            facts = facts_after(facts, node)
        region.nodes = nodes

    fill_in(graph.body, entry_facts(graph))


def _fill(array: Value) -> Node:
    """Leaves the array uninitialised, and gives the node that zeroes it."""
    assert array.node is not None
    array.node.op = p.Empty()
    return Node(p.Assign(), (array, array_type(array).dtype.type(0)), location=array.node.location)


def _large_part_written(node: Node, facts: Facts) -> Value | None:
    if not isinstance(node.op, p.Assign) or len(node.operands) > 2 or not isinstance(part := node.operands[0], Value):
        return None
    whole = array_type(base_of(part))
    size = likely_size(whole.size, facts)
    is_large = size * whole.dtype.itemsize >= _LEAST_BYTES
    return part if is_large and likely_size(array_type(part).size, facts) * _LEAST_SHARE >= size else None
