"""Copying, walking and extending graphs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

from sot import preemption
from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.facts import Facts
from sot.ir.graph import (
    Graph,
    Location,
    Node,
    Operand,
    Region,
    Snapshot,
    Value,
    as_operand,
    replace_in,
    replace_in_size,
    values_in,
    values_in_type,
)
from sot.ir.operands import values_of
from sot.ir.sizes import Condition, Expr, Size, evaluate
from sot.ir.types import INT, ArrayType
from sot.primitives import lowered

TYPICAL_SIZE = 1000


def within(node: Node) -> Iterator[Node]:
    """The node and all that are nested in it."""
    yield node
    for region in node.regions:
        yield from region.walk()


def free_values(nodes: Sequence[Node], results: Iterable[Operand] = ()) -> list[Value]:
    """What the nodes and results use, and the sizes in its types, but do not define."""
    used: dict[Value, None] = {}
    defined: set[Value] = set()
    for inner in (inner for node in nodes for inner in within(node)):
        used.update(dict.fromkeys(inner.uses()))
        defined.update(inner.results, *(region.params for region in inner.regions))
    used.update(dict.fromkeys(values_of(results)))
    free = [value for value in used if value not in defined]
    return list(dict.fromkeys([*(size for value in free for size in values_in_type(value.type)), *free]))


def new_index(high: int = 2**62) -> tuple[Value, Expr]:
    value = Value(INT, 0, high)
    return value, Expr.of(value)


def clone_graph(graph: Graph) -> Graph:
    """A copy that shares no value, node or region with the original."""
    mapping: dict[Value, Operand] = {}
    body = _clone_region(graph.body, mapping)
    facts = (replace_in(fact, mapping) for fact in graph.facts if all(value in mapping for value in values_in(fact)))
    return Graph(graph.name, body, tuple(fact for fact in facts if isinstance(fact, Condition)))


def _clone_values(values: Sequence[Value], mapping: dict[Value, Operand]) -> tuple[Value, ...]:
    clones = tuple(Value(value.type, value.low, value.high) for value in values)
    mapping.update(zip(values, map(as_operand, clones), strict=True))
    for clone in clones:
        if isinstance(clone.type, ArrayType):
            clone.type = clone.type.map_sizes(lambda size: replace_in_size(size, mapping))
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


def entry_facts(graph: Graph) -> Facts:
    facts = Facts()
    for fact in graph.facts:
        facts = facts.assuming(fact)
    return facts


def facts_inside(facts: Facts, node: Node, region: Region) -> Facts:
    first: Any = node.operands[0] if node.operands else None
    if isinstance(node.op, p.For | lowered.Parallel):
        return facts.in_loop(region.params[0], first)
    if isinstance(node.op, p.If) and isinstance(first, Condition) and region is node.regions[0]:
        return facts.assuming(first)
    return facts


def facts_after(facts: Facts, node: Node) -> Facts:
    if isinstance(node.op, p.Check) and isinstance(node.operands[0], Condition):
        return facts.assuming(node.operands[0])
    return facts


def upper_bound(size: Size, facts: Facts) -> int:
    return max(0, facts.range_of(size)[1])


def likely_size(size: Size, facts: Facts) -> int:
    """A guess at a size or a stride's magnitude, for choices that cannot make a result wrong."""
    if isinstance(size, int):
        return abs(size)
    low, high = facts.range_of(size)
    if max(abs(low), abs(high)) <= 1 << 24:
        return max((max(low, 0) + high + 1) // 2 if high > 0 else -low, 1)
    return max(abs(evaluate(size, lambda symbol: max(symbol.low, min(TYPICAL_SIZE, symbol.high)))), TYPICAL_SIZE // 4)


class _Rewriting:
    """The host of a builder whose nodes stand in for one node."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def location(self) -> Location | None:
        return self.node.location

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        assert self.node.snapshot is not None
        return self.node.snapshot

    def guard(self, condition: Condition) -> NoReturn:
        raise AssertionError("a pass cannot add a guard")

    def pin(self, value: Value) -> NoReturn:
        raise AssertionError("a pass cannot add a guard")

    def note_name(self, name: Value, size: Expr) -> NoReturn:
        raise AssertionError("a pass has no hints")


def builder_for(node: Node) -> Builder:
    """Its `region.nodes` are to replace the node."""
    return Builder(_Rewriting(node), optimistic=False)
