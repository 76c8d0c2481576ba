"""What is known of the ints at each point of a graph, and how large a size may be."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region
from sot.ir.sizes import Condition, Size, evaluate
from sot.primitives import lowered

TYPICAL_SIZE = 1000


def entry_facts(graph: Graph) -> Facts:
    facts = Facts()
    for fact in graph.facts:
        facts = facts.assuming(fact)
    return facts


def facts_inside(facts: Facts, node: Node, region: Region) -> Facts:
    if isinstance(node.op, p.For | lowered.Parallel):
        return facts.in_loop(node.trip, node.count)
    if isinstance(node.op, p.If) and isinstance(condition := node.operands[0], Condition) and region is node.then:
        return facts.assuming(condition)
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
