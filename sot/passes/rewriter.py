"""Applies a rule to each node of a graph, and puts the nodes that it gives in that node's place."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from types import UnionType
from typing import NoReturn, TypeAlias

from sot import preemption
from sot import primitives as p
from sot.analysis.ranges import entry_facts, facts_after, facts_inside
from sot.ir.builder import Builder
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Location, Node, Operand, Region, Snapshot, Value
from sot.ir.primitive import Primitive
from sot.ir.sizes import Condition, Expr
from sot.primitives import lowered


class InsertionPoint:
    """A place in a region, as a rule sees it. `earlier` nodes have been rewritten, and `later` ones are still to be."""

    def __init__(self, nodes: Iterable[Node], entry_facts: Callable[[], Facts], in_loop: bool) -> None:
        self.node: Node
        self.earlier: list[Node] = []
        self.later = deque(nodes)
        self.in_loop = in_loop
        # Few rules ask what precedes their node, so that is worked out only when one does.
        self._entry_facts = entry_facts
        self._facts: Facts | None = None
        self._facts_until = self._effects_until = 0
        self._since_effect: set[Node] = set()

    @property
    def facts(self) -> Facts:
        """What holds just before the node."""
        start = self._entry_facts() if self._facts is None else self._facts
        self._facts = functools.reduce(facts_after, self.earlier[self._facts_until :], start)
        self._facts_until = len(self.earlier)
        return self._facts

    def producer(self, operand: Operand, *kinds: type[Primitive]) -> Node | None:
        """The node of one of these kinds that gave the operand, if it would give the same here."""
        node = operand.node if isinstance(operand, Value) else None
        if node is None or not isinstance(node.op, kinds):
            return None
        for each in self.earlier[self._effects_until :]:
            if any(inner.has_effect for inner in each.walk()):
                self._since_effect.clear()
            else:
                self._since_effect.add(each)
        self._effects_until = len(self.earlier)
        return node if node in self._since_effect else None

    def inside(self, region: Region) -> InsertionPoint:
        in_loop = self.in_loop or isinstance(self.node.op, p.Loop | lowered.Parallel)
        return InsertionPoint(region.nodes, lambda: facts_inside(self.facts, self.node, region), in_loop)


Rule: TypeAlias = Callable[[InsertionPoint], Sequence[Node] | None]
"""Gives the nodes that replace the one at that point, which define the same results, or None to leave it."""


def rewrite(
    graph: Graph, rule: Rule, on: type[Primitive] | UnionType, *, again: bool = False, facts: Facts | None = None
) -> bool:
    """Tries the rule on the nodes of that kind, outer ones first, and says whether it replaced any.

    With `again` it tries the new nodes too, and otherwise it leaves them and their regions alone.
    `facts` hold on entry, if more is known than the graph states.
    """
    has_changed = False

    def visit(at: InsertionPoint) -> list[Node]:
        nonlocal has_changed
        while at.later:
            node = at.node = at.later.popleft()
            if isinstance(node.op, on):
                preemption.check()
                if (replacement := rule(at)) is not None:
                    has_changed = True
                    if again:
                        at.later.extendleft(reversed(replacement))
                    else:
                        at.earlier += replacement
                    continue
            for region in node.regions:
                region.nodes = visit(at.inside(region))
            at.earlier.append(node)
        return at.earlier

    graph.body.nodes = visit(InsertionPoint(graph.body.nodes, lambda: facts or entry_facts(graph), in_loop=False))
    return has_changed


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


class _InfallibleBuilder(Builder):
    """For a node that has no exit because it is known to succeed, as in a derivative. So do its checks."""

    def add(
        self,
        op: Primitive,
        operands: Sequence[Operand],
        results: Sequence[Value],
        *,
        can_fail: bool = False,
        is_check: bool = False,
    ) -> Node:
        return Node(op, tuple(operands)) if isinstance(op, p.Check) else super().add(op, operands, results)


def builder_for(node: Node) -> Builder:
    """Its `region.nodes` are to replace the node."""
    is_sure = node.snapshot is None and isinstance(node.op, p.CallOut)
    return (_InfallibleBuilder if is_sure else Builder)(_Rewriting(node), optimistic=False)


def when(condition: Operand, then: Sequence[Node], otherwise: Sequence[Node] = (), *, at: Location | None) -> Node:
    """A branch that gives nothing."""
    return Node(p.If(), (condition,), regions=(Region((), [*then], ()), Region((), [*otherwise], ())), location=at)
