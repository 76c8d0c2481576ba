"""Where in a region each array's memory is needed for the last time."""

from __future__ import annotations

from collections.abc import Iterator

from sot import primitives as p
from sot.ir.graph import Node, Region, Value
from sot.ir.operands import arrays_of, base_of, is_array


def arrays_used(node: Node) -> Iterator[Value]:
    """The arrays whose memory the node, its snapshots or any node inside it needs."""
    for inner in node.walk():
        yield from map(base_of, arrays_of(inner.operands))
        if inner.snapshot:
            yield from map(base_of, arrays_of(inner.snapshot.values))
        for region in inner.regions:
            yield from map(base_of, arrays_of(region.results or ()))


def arrays_made(node: Node) -> list[Value]:
    """The results that have memory of their own."""
    return [] if isinstance(node.op, p.View) else list(filter(is_array, node.results))


def last_uses(region: Region) -> dict[Value, int]:
    """For each array that the region makes or is given, the position of the last node that needs it."""
    last = dict.fromkeys(arrays_of(region.params), -1)
    for position, node in enumerate(region.nodes):
        last.update((array, position) for array in arrays_used(node) if array in last)
        last.update(dict.fromkeys(arrays_made(node), position))
    last.update((x, len(region.nodes)) for x in map(base_of, arrays_of(region.results or ())) if x in last)
    return last
