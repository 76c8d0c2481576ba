"""Makes two versions of a loop whose exits can all be ruled out before it starts. The usual one then has none.

for i in range(n):                     q, failed = attempt(dt / dx)
    check(i < m)                       if not failed and n <= m:
    q = dt / dx  # Can fail.    =>         for i in range(n): store(u, i, q)
    store(u, i, q)                     else: the loop as it was
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import likely_size
from sot.analysis.uses import defined_in
from sot.ir.cloning import clone_nodes
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Operand, Region, Value, as_operand
from sot.ir.operands import values_of
from sot.ir.sizes import Condition, Size, Symbol, Truth, at_least, symbols_in
from sot.ir.types import BOOL
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_MOST_NODES, _LEAST_TRIPS = 200, 16


def version_loops(graph: Graph, analyses: Analyses) -> bool:
    return rewrite(graph, _versioned, p.For)


def _versioned(at: InsertionPoint) -> list[Node] | None:
    loop, nodes = at.node, at.node.walk()
    exits = [node for node in nodes if node.snapshot and not isinstance(node.op, p.Poll)]
    if not exits or len(nodes) > _MOST_NODES or not all(isinstance(node.op, p.Number | p.Check) for node in exits):
        return None
    # Only a loop that can then become nests gains as much as a second copy costs.
    if any(isinstance(node.op, p.If | p.While | p.CallOut) for node in nodes) or not any(x.written for x in nodes):
        return None
    if sum(likely_size(node.count, at.facts) for node in nodes if isinstance(node.op, p.For)) < _LEAST_TRIPS:
        return None
    (quick,) = clone_nodes([loop], {})
    hoisting = _Hoisting(quick)
    if not hoisting.frees(quick, at.facts):
        return None
    (careful,) = clone_nodes([loop], {})
    arms = tuple(Region((), [each], tuple(map(as_operand, each.results))) for each in (quick, careful))
    return [*hoisting.nodes, Node(p.If(), (hoisting.is_safe,), loop.results, arms, loop.location)]


class _Hoisting:
    """`nodes` are what has left the loop, and the tests that make up `is_safe`."""

    def __init__(self, loop: Node) -> None:
        self.varying, self.where = defined_in(loop.body), loop.location
        self.nodes: list[Node] = []
        self.is_safe: Operand = True
        self._tested: set[Operand] = {True}

    def frees(self, loop: Node, facts: Facts) -> bool:
        inside, kept = facts.in_loop(loop.trip, loop.count), []
        for node in loop.body.nodes:
            is_invariant = self.varying.isdisjoint(values_of(node.operands))
            if isinstance(node.op, p.Number) and is_invariant:
                self.hoist(node)
            elif isinstance(node.op, p.Check):
                condition = node.operands[0] if is_invariant else self.on_every_trip(node.operands[0], inside)
                if condition is False:
                    return False
                self.require(condition)
            elif self.frees(node, inside) if node.regions else not node.snapshot or isinstance(node.op, p.Poll):
                kept.append(node)
            else:
                return False
        loop.body.nodes = kept
        return True

    def hoist(self, node: Node) -> None:
        assert isinstance(node.op, p.Number)
        self.varying.difference_update(node.results)
        if node.snapshot is None and self.is_safe is True:  # After a test, it may count on that to have passed.
            self.nodes.append(node)
            return
        failed = Value(BOOL)
        self.nodes.append(Node(lowered.Attempt(node.op.function), node.operands, (node.result, failed), (), self.where))
        self.require(self.logic(operator.not_, failed))

    def on_every_trip(self, condition: Operand, inside: Facts) -> Truth:
        """What is enough for the condition to hold, or False."""
        if not isinstance(condition, Condition) or condition.relation != ">=":
            return False
        least: Size | None = replace(inside, last_trips=self.own_trips(inside)).least_over_loops(condition.expr)
        is_known = least is not None and self.varying.isdisjoint(symbols_in(least)) and Facts().fits(least)
        return least is not None and is_known and at_least(least, 0)

    def own_trips(self, inside: Facts) -> dict[Symbol, Size]:
        return {trip: last for trip, last in inside.last_trips.items() if trip in self.varying}

    def require(self, condition: Operand) -> None:
        if condition not in self._tested:
            self._tested.add(condition)
            self.is_safe = condition if self.is_safe is True else self.logic(operator.and_, self.is_safe, condition)

    def logic(self, function: Callable[..., object], *operands: Operand) -> Value:
        self.nodes.append(Node(p.Number(function), operands, (Value(BOOL),), location=self.where))
        return self.nodes[-1].result
