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
    body = clone_region(graph.body, mapping)
    facts = (replace_in(fact, mapping) for fact in graph.facts if all(value in mapping for value in values_in(fact)))
    return Graph(graph.name, body, tuple(fact for fact in facts if isinstance(fact, Condition)))


def _clone_values(values: Sequence[Value], mapping: dict[Value, Operand]) -> tuple[Value, ...]:
    clones = tuple(value.twin() for value in values)
    mapping.update(zip(values, map(as_operand, clones), strict=True))
    for clone in clones:
        if isinstance(clone.type, ArrayType):
            clone.type = clone.type.map_sizes(lambda size: substitute(size, mapping))
    return clones


def clone_nodes(nodes: Iterable[Node], mapping: dict[Value, Operand]) -> list[Node]:
    """Copies that define values of their own, which are added to the mapping."""
    clones = []
    for node in nodes:
        preemption.check()
        snapshot = node.snapshot and Snapshot(_mapped(node.snapshot.values, mapping), node.snapshot.state)
        operands, regions = _mapped(node.operands, mapping), tuple(clone_region(x, mapping) for x in node.regions)
        results = _clone_values(node.results, mapping)
        clones.append(Node(node.op, operands, results, regions, node.location, snapshot, node.sources, node.is_hidden))
    return clones


def _mapped(operands: Iterable[Operand], mapping: dict[Value, Operand]) -> tuple[Operand, ...]:
    return tuple(replace_in(operand, mapping) for operand in operands)


def clone_region(region: Region, mapping: dict[Value, Operand]) -> Region:
    """A copy whose free values are mapped. The mapping gains each value that the region defines."""

    clone = Region(_clone_values(region.params, mapping), clone_nodes(region.nodes, mapping))
    clone.results = None if region.results is None else _mapped(region.results, mapping)
    return clone
