"""Moves each allocation and view down to its first use, so that memory is held no longer than it has to be."""

from __future__ import annotations

from collections.abc import Iterable

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import is_view, values_of


def sink_allocations(graph: Graph, analyses: Analyses) -> bool:
    before = graph.body.walk()
    _sink(graph.body)
    return before != graph.body.walk()


def _sink(region: Region) -> None:
    waiting: dict[Value, Node] = {}
    nodes: list[Node] = []

    def place(values: Iterable[Value]) -> None:
        for value in values:
            if node := waiting.pop(value, None):
                place(node.uses())
                nodes.append(node)

    for node in region.nodes:
        if is_view(node) or (isinstance(node.op, p.Empty | p.Zeros) and node.snapshot is None):
            waiting[node.result] = node
            continue
        if waiting:
            place(value for inner in node.walk() for value in inner.uses())
        nodes.append(node)
        for inner in node.regions:
            _sink(inner)
    place(values_of(region.results or ()))
    region.nodes = nodes
