"""Limits how many trips of a parallel loop run at once, since each has temporaries of its own."""

from __future__ import annotations

from dataclasses import replace

from sot.analysis.cache import Analyses
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_made
from sot.analysis.uses import free_values
from sot.ir.footprint import allowance, total_bytes
from sot.ir.graph import Graph, Node
from sot.ir.operands import sizes_in
from sot.ir.sizes import Size, derive, symbols_in
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_TRIFLING_BYTES = 256 << 10


def limit_concurrency(graph: Graph, analyses: Analyses) -> bool:
    """No more trips run at once than there are chunks, so it lengthens the chunks."""

    def with_longer_chunks(at: InsertionPoint) -> list[Node] | None:
        assert isinstance(at.node.op, lowered.Parallel)
        each = _bytes_of_a_trip(at.node, analyses.headroom) if at.node.op.is_users else None
        if each is None or (isinstance(each, int) and each <= _TRIFLING_BYTES):
            return None
        count, chunk = sizes_in(at.node.operands)
        at_once = 1 + allowance(graph.body.params) // derive("max", each, 1)
        return [replace(at.node, operands=(count, derive("max", chunk, (count + at_once - 1) // at_once)))]

    return rewrite(graph, with_longer_chunks, lowered.Parallel)


def _bytes_of_a_trip(loop: Node, headroom: Headroom) -> Size | None:
    """In terms of what is known before the loop."""
    total = total_bytes(array for node in loop.body.walk() for array in arrays_made(node))
    return total if set(free_values([loop])).issuperset(symbols_in(total)) else headroom.upper_bound(total)
