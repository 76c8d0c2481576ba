"""Copies of graphs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sot import preemption
from sot.ir.graph import (
    Graph,
    Node,
    Operand,
    Region,
    Snapshot,
    Value,
    as_operand,
    replace_in,
    values_in,
)
from sot.ir.sizes import Condition, substitute
from sot.ir.types import ArrayType


def clone_graph(graph: Graph) -> Graph:
    """A copy that shares no value, node or region with the original."""
    mapping: dict[Value, Operand] = {}
    body = _clone_region(graph.body, mapping)
    facts = (replace_in(fact, mapping) for fact in graph.facts if all(value in mapping for value in values_in(fact)))
    return Graph(graph.name, body, tuple(fact for fact in facts if isinstance(fact, Condition)))


def _clone_values(values: Sequence[Value], mapping: dict[Value, Operand]) -> tuple[Value, ...]:
    clones = tuple(value.twin() for value in values)
    mapping.update(zip(values, map(as_operand, clones), strict=True))
    for clone in clones:
        if isinstance(clone.type, ArrayType):
            clone.type = clone.type.map_sizes(lambda size: substitute(size, mapping))
    return clones


def _clone_region(region: Region, mapping: dict[Value, Operand]) -> Region:
    def mapped(operands: Iterable[Operand]) -> tuple[Operand, ...]:
        return tuple(replace_in(operand, mapping) for operand in operands)

    clone = Region(_clone_values(region.params, mapping))
    for node in region.nodes:
        preemption.check()
        snapshot = node.snapshot and Snapshot(mapped(node.snapshot.values), node.snapshot.state)
        operands, regions = mapped(node.operands), tuple(_clone_region(inner, mapping) for inner in node.regions)
        results = _clone_values(node.results, mapping)
        clone.nodes.append(Node(node.op, operands, results, regions, node.location, snapshot))
    clone.results = None if region.results is None else mapped(region.results)
    return clone
