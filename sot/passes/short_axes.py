"""Finds the symbolic sizes that are worth a version of the graph when they turn out tiny, as in points of (n, 3)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from sot import primitives as p
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph, Node, Value, replace_in, replace_uses
from sot.ir.operands import array_type, arrays_of
from sot.ir.sizes import Condition, Expr, Size
from sot.loopir.kernels import RunKernel
from sot.primitives import lowered

SHORT_SIZES = range(2, 5)
LEAST_ELEMENTS = 128  # Finding the version costs more than it saves on fewer.
MODEST_SIZES = range(5, 17)
LEAST_MODEST_ELEMENTS = 1 << 15  # These sizes gain less, and are too many to compile for small arrays.


class InnerAxis(NamedTuple):
    """The contiguous axis of an input. Its size is the graph's parameter at `position`."""

    position: int
    elements: Size
    is_of_matrix: bool


def _ignores_rows(node: Node) -> bool:
    """Whether the node does the same for any length of rows, as a kernel does whose axes have merged into one."""
    if not isinstance(node.op, RunKernel):
        return isinstance(node.op, lowered.Parallel | p.Check | p.Unwrap | p.Empty | p.View)
    kernel = node.op.kernel
    accesses = [load.stream for load in kernel.loads] + [write.target for write in kernel.writes]
    return all(access.offset.strides in ((), (0,), (1,)) and not access.indirect for access in accesses)


def inner_axes(graph: Graph) -> list[InnerAxis]:
    """There are none if the graph is made of kernels that a short axis does not slow."""
    if all(map(_ignores_rows, graph.body.walk())):
        return []
    params, found = graph.body.params, []
    for declared in map(array_type, arrays_of(params)):
        for size, stride in zip(declared.shape, declared.strides, strict=True):
            symbol = size.atom if stride == 1 and isinstance(size, Expr) else None
            if isinstance(symbol, Value) and symbol in params and symbol.low < MODEST_SIZES.stop:
                found.append(InnerAxis(params.index(symbol), declared.size, declared.ndim > 1))
    return list(dict.fromkeys(found))


def with_sizes(graph: Graph, sizes: Mapping[int, int]) -> Graph:
    """A graph that takes the same inputs, but is right only where those at these positions have these values."""
    graph = clone_graph(graph)
    mapping = {graph.body.params[position]: size for position, size in sizes.items()}
    replace_uses(graph.body, mapping)
    facts = (replace_in(fact, mapping) for fact in graph.facts)
    graph.facts = tuple(fact for fact in facts if isinstance(fact, Condition))
    return graph
