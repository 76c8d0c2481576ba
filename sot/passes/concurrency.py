"""Limits how many trips of a parallel loop run at once, since each has temporaries of its own."""

from __future__ import annotations

from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_made
from sot.ir.footprint import allowance, total_bytes
from sot.ir.graph import Graph, Node
from sot.ir.sizes import Expr, Size, derive, symbols_in
from sot.passes.graphs import free_values
from sot.primitives import lowered

_TRIFLING_BYTES = 256 << 10


def limit_concurrency(graph: Graph, headroom: Headroom) -> None:
    """No more trips run at once than there are chunks, so it lengthens the chunks."""
    for node in graph.body.walk():
        if not isinstance(node.op, lowered.Parallel) or not node.op.is_users:
            continue
        each = _bytes_of_a_trip(node, headroom)
        if each is not None and not (isinstance(each, int) and each <= _TRIFLING_BYTES):
            count, chunk = node.operands
            assert isinstance(count, int | Expr) and isinstance(chunk, int | Expr)
            at_once = 1 + allowance(graph.body.params) // derive("max", each, 1)
            node.operands = count, derive("max", chunk, (count + at_once - 1) // at_once)


def _bytes_of_a_trip(loop: Node, headroom: Headroom) -> Size | None:
    """In terms of what is known before the loop."""
    total = total_bytes(array for node in loop.body.walk() for array in arrays_made(node))
    return total if set(free_values([loop])).issuperset(symbols_in(total)) else headroom.upper_bound(total)
