"""Drops the polls of loops that are sure to end soon, so that nothing stands in the way of optimising them."""

from __future__ import annotations

import math
from dataclasses import replace

from sot import primitives as p
from sot.ir.facts import Facts
from sot.ir.graph import Node, Region
from sot.ir.sizes import Expr
from sot.loopir.costs import CYCLE, node_work
from sot.loopir.nests import coefficient
from sot.passes.graphs import facts_after, facts_inside, upper_bound

_BRIEF = 100_000_000 * CYCLE
_LIGHT_TRIP = 200 * CYCLE


def drop_needless_polls(region: Region, facts: Facts) -> float:
    """Gives a bound on the region's work. A loop left without a poll has one on each trip's, as `trip_work`."""
    total: float = 0
    for node in region.nodes:
        inner = [drop_needless_polls(arm, facts_inside(facts, node, arm)) for arm in node.regions]
        if isinstance(node.op, p.For):
            count = node.count
            whole = inner[0] * max(upper_bound(count, facts), 1)
            if whole <= _BRIEF or (inner[0] <= _LIGHT_TRIP and _walks_an_array(node)):
                for arm in (node.regions[0], *(arm for each in node.body.walk() for arm in each.regions)):
                    arm.nodes = [each for each in arm.nodes if not isinstance(each.op, p.Poll)]
                node.op = replace(node.op, trip_work=int(inner[0]))
            total += whole
        elif isinstance(node.op, p.While | p.CallOut):
            total = math.inf
        else:
            total += upper_bound(node_work(node), facts) + max(inner, default=0)
        facts = facts_after(facts, node)
    return total


def _walks_an_array(loop: Node) -> bool:
    """Whether each trip touches another element, so that there are no more trips than memory has elements."""
    trip = loop.body.params[0]
    accesses = (node for node in loop.body.nodes if isinstance(node.op, p.Load | p.Store))
    steps = (coefficient(index, trip) for node in accesses for index in node.operands if isinstance(index, Expr))
    return any(isinstance(step, int) and step != 0 for step in steps)
