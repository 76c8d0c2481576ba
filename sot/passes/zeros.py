"""Fills zeros by a nest where much of the array is about to be written, so that threads share the work, in cache."""

from __future__ import annotations

from collections.abc import Iterator

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.liveness import arrays_used
from sot.analysis.ranges import likely_size
from sot.ir.facts import Facts
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import array_type, base_of, is_view
from sot.ir.sizes import Size
from sot.passes.rewriter import InsertionPoint, rewrite

_LEAST_BYTES = 256 << 10
_LEAST_SHARE = 4  # The first write covers one part in so many.


def fill_zeros_late(graph: Graph, analyses: Analyses) -> bool:
    headroom, first_writes = analyses.headroom, {node for region in graph.regions() for node in _first_writes(region)}
    unwritten_bytes: Size = 0  # Pages of zeros that are never touched cost the plain code nothing.

    def after_a_fill(at: InsertionPoint) -> list[Node] | None:
        nonlocal unwritten_bytes
        if at.node not in first_writes or not _is_large_part(part := at.node.written[0], at.facts):
            return None
        with_it = unwritten_bytes + bytes_of(base_of(part)) - bytes_of(part)
        if not headroom.fits(with_it):
            return None
        unwritten_bytes = with_it
        return [_fill(base_of(part)), at.node]

    return bool(first_writes) and rewrite(graph, after_a_fill, p.Assign)


def _first_writes(region: Region) -> Iterator[Node]:
    """The assignments with no mask that are the first to touch some zeros of the region's."""
    untouched: set[Value] = set()
    for node in region.nodes:
        if untouched and not is_view(node):
            if isinstance(node.op, p.Assign) and len(node.operands) == 2 and base_of(node.written[0]) in untouched:
                yield node
            untouched.difference_update(arrays_used(node))
        if isinstance(node.op, p.Zeros):
            untouched.add(node.result)


def _fill(array: Value) -> Node:
    """Leaves the array uninitialised, and gives the node that zeroes it."""
    assert array.node is not None
    array.node.op = p.Empty()
    return Node(p.Assign(), (array, array_type(array).dtype.type(0)), location=array.node.location)


def _is_large_part(part: Value, facts: Facts) -> bool:
    whole = array_type(base_of(part))
    size = likely_size(whole.size, facts)
    is_large = size * whole.dtype.itemsize >= _LEAST_BYTES
    return is_large and likely_size(array_type(part).size, facts) * _LEAST_SHARE >= size
