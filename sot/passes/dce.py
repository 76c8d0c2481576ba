"""Drops nodes and carried values that nothing needs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from sot import preemption
from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph, Node, Operand, Region, Value, values_in_type
from sot.ir.operands import base_of, values_of

T = TypeVar("T")


def remove_dead_code(graph: Graph, analyses: Analyses) -> bool:
    liveness = _Liveness(graph)
    liveness.sweep(graph.body)
    return liveness.has_changed


def _carried(node: Node, position: int) -> list[Operand]:
    """All that stands at one position of a loop's or a branch's results."""
    linked = [node.results[position], *(edge[position] for edge in node.incoming)]
    return [*linked, node.carried[position]] if isinstance(node.op, p.Loop) else linked


def remove_dead_writes(graph: Graph) -> None:
    """As `remove_dead_code`, and also drops the writes to fresh arrays that nothing needs, with their warnings."""
    writes: dict[Value, list[Node]] = {}
    for node in graph.body.walk():
        if isinstance(node.op, p.Access) and node.written and not node.snapshot:
            base = base_of(node.written[0])
            if base.node is not None and isinstance(base.node.op, p.Creation | p.Elementwise | p.Product):
                writes.setdefault(base, []).append(node)
    _Liveness(graph, writes).sweep(graph.body)


class _Liveness:
    def __init__(self, graph: Graph, optional_writes: dict[Value, list[Node]] | None = None) -> None:
        self.optional_writes = optional_writes or {}
        optional = {node for nodes in self.optional_writes.values() for node in nodes}
        self.has_changed = False
        self.values: set[Value] = set()
        self.nodes: set[Node] = set()
        self.parents: dict[Node, Node] = {}
        self.slots: dict[Value, tuple[Node, int]] = {}
        self.waiting = list(values_of(graph.body.results or ()))
        nodes = graph.body.walk()
        for node in nodes:
            for region in node.regions:
                self.parents.update(dict.fromkeys(region.nodes, node))
                for values in (node.results, region.params[1:]) if isinstance(node.op, p.If | p.Loop) else ():
                    self.slots.update((value, (node, position)) for position, value in enumerate(values))
        for node in nodes:
            has_effect = node.has_effect and node not in optional
            if isinstance(node.op, p.While | p.CallOut) or has_effect or (node.snapshot and not node.regions):
                self.keep(node)
        while self.waiting:
            preemption.check()
            self.visit(self.waiting.pop())

    def need(self, operands: Iterable[Operand]) -> None:
        self.waiting += values_of(operands)

    def keep(self, node: Node | None) -> None:
        while node is not None and node not in self.nodes:
            self.nodes.add(node)
            if isinstance(node.op, p.If):
                self.need(node.operands)
            elif isinstance(node.op, p.Loop):
                self.need([node.count] if isinstance(node.op, p.For) else [])
                self.need((node.body.results or ())[:1])
            else:
                self.waiting += node.uses()
            node = self.parents.get(node)

    def visit(self, value: Value) -> None:
        if value in self.values:
            return
        self.values.add(value)
        self.waiting += values_in_type(value.type)
        for write in self.optional_writes.get(value, ()):
            self.keep(write)
        if value in self.slots:
            node, position = self.slots[value]
            self.keep(node)
            self.need(_carried(node, position))
        else:
            self.keep(value.node)

    def sweep(self, region: Region) -> None:
        self.has_changed |= not self.nodes.issuperset(region.nodes)
        region.nodes = [node for node in region.nodes if node in self.nodes]
        for node in region.nodes:
            if isinstance(node.op, p.If | p.Loop):
                self.narrow(node)
            for inner in node.regions:
                self.sweep(inner)

    def narrow(self, node: Node) -> None:
        is_live = [result in self.values for result in node.results]
        self.has_changed |= not all(is_live) or node.snapshot is not None

        def kept(items: Sequence[T]) -> tuple[T, ...]:
            fixed = len(items) - len(is_live)
            return (*items[:fixed], *(item for item, live in zip(items[fixed:], is_live, strict=True) if live))

        node.results, node.snapshot = kept(node.results), None
        if not isinstance(node.op, p.If):
            node.operands = kept(node.operands)
            node.body.params = kept(node.body.params)
        for region in node.regions:
            region.results = None if region.results is None else kept(region.results)
