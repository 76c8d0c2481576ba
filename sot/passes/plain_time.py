"""A lower bound on the time that a graph's work takes in plain Python and NumPy, which native code adds up as it runs.

Code that is quicker than this bound has won, and the runtime need not time the plain code to know that.
"""

from __future__ import annotations

from dataclasses import replace

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph, Node, Region, Value, values_in
from sot.ir.sizes import Size, derive
from sot.ir.types import OBJECT, ArrayType

# Nanoseconds, at most half of what a quick machine takes.
_TRIP, _SCALAR_OPERATION, _VIEW, _ARRAY_OPERATION = 5, 8, 40, 200
_OBJECT_OPERATION = 2
_CACHED_BYTES = 2 << 20
_BYTES_PER_NANOSECOND, _UNCACHED_BYTES_PER_NANOSECOND = 64, 16


def estimate_plain_time(graph: Graph, analyses: Analyses) -> bool:
    """Sets `plain_time` for the graph and for a trip of each loop. Each leaves out the loops inside it.

    It runs before any rewrite. The sizes name only the graph's inputs, which no pass replaces.
    """
    graph.plain_time = _of_region(graph.body, set(graph.body.params))
    return analyses.has(p.Loop)


def _of_region(region: Region, inputs: set[Value]) -> Size:
    total: Size = 0
    for node in region.nodes:
        inner = [_of_region(each, inputs) for each in node.regions]
        if isinstance(node.op, p.Loop):
            node.op = replace(node.op, plain_time=inner[0] + _TRIP)
        elif isinstance(node.op, p.If):
            total += min(time if isinstance(time, int) else _ARRAY_OPERATION for time in inner)
        else:
            total += _of_node(node, inputs)
    return total


def _of_node(node: Node, inputs: set[Value]) -> Size:
    op = node.op
    if isinstance(op, p.ObjectOp):
        return _OBJECT_OPERATION if node.has_effect or (node.results[:1] and node.result.type == OBJECT) else 0
    if isinstance(op, p.Intrinsic | p.Invoke):
        return _VIEW
    if isinstance(op, p.Control | p.CallOut):
        return 0
    if isinstance(op, p.View):
        return _VIEW
    made = node.result.type if node.results else None
    if not isinstance(made, ArrayType):
        return _ARRAY_OPERATION if isinstance(op, p.Reduction | p.Product) else _SCALAR_OPERATION
    size = made.size * made.dtype.itemsize
    if not isinstance(op, p.Elementwise) or not inputs.issuperset(values_in(size)):
        return _ARRAY_OPERATION
    uncached = derive("floordiv", derive("max", size - _CACHED_BYTES, 0), _UNCACHED_BYTES_PER_NANOSECOND)
    return derive("floordiv", size, _BYTES_PER_NANOSECOND) + uncached + _ARRAY_OPERATION
