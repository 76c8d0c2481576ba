"""Decides where signal handlers may run: there is no `Poll` in a loop that ends soon, and one in a long kernel."""

from __future__ import annotations

import math
from dataclasses import replace

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import entry_facts, facts_after, facts_inside, upper_bound
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region
from sot.ir.sizes import Expr, derive
from sot.loopir.costs import BATCH_WORK, CYCLE, node_work
from sot.loopir.nests import Role, RunNest, coefficient
from sot.passes.parallel_loops import in_batches
from sot.primitives import lowered

_BRIEF = 100_000_000 * CYCLE
_LIGHT_TRIP = 200 * CYCLE
_LEAST_TASKS = 8  # In a batch, for the threads to share.


def drop_needless_polls(graph: Graph, analyses: Analyses) -> bool:
    """A poll stands in the way of optimising its loop."""
    _drop_polls(graph.body, entry_facts(graph))
    return any(isinstance(node.op, p.For) and node.op.trip_work is not None for node in graph.body.walk())


def _drop_polls(region: Region, facts: Facts) -> float:
    """Gives a bound on the region's work. A loop left without a poll has one on each trip's, as `trip_work`."""
    total: float = 0
    for node in region.nodes:
        inner = [_drop_polls(arm, facts_inside(facts, node, arm)) for arm in node.regions]
        if isinstance(node.op, p.For):
            whole = inner[0] * max(upper_bound(node.count, facts), 1)
            if whole <= _BRIEF or (inner[0] <= _LIGHT_TRIP and _walks_an_array(node)):
                for arm in [arm for each in node.walk() for arm in each.regions]:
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
    accesses = (node for node in loop.body.nodes if isinstance(node.op, p.Load | p.Store))
    steps = (coefficient(index, loop.trip) for node in accesses for index in node.operands if isinstance(index, Expr))
    return any(isinstance(step, int) and step != 0 for step in steps)


def poll_long_kernels(graph: Graph, analyses: Analyses) -> bool:
    """Only while the graph has done nothing that its caller could see.

    What a handler raises then leaves the graph as it is, as if the signal had come just before the call.
    """
    aliases, polled = analyses.aliases, []

    def is_visible(node: Node) -> bool:
        origins = (origin for array in node.written for origin in aliases.origins(array))
        is_effectful_call = isinstance(node.op, p.CallOut) and node.has_effect
        return is_effectful_call or any(origin in aliases.inputs or aliases.is_foreign(origin) for origin in origins)

    def visit(region: Region, facts: Facts) -> None:
        for position, node in enumerate(region.nodes):
            has_effect = any(map(is_visible, node.walk()))
            if isinstance(node.op, lowered.Parallel):
                if not has_effect and _may_be_long(node, node.op, facts):
                    region.nodes[position] = _polled(node, node.op)
                    polled.append(node)
            elif not has_effect or not isinstance(node.op, p.Loop):
                for inner in node.regions:
                    visit(inner, facts_inside(facts, node, inner))
            if has_effect:
                return
            facts = facts_after(facts, node)

    visit(graph.body, entry_facts(graph))
    return bool(polled)


def _may_be_long(node: Node, op: lowered.Parallel, facts: Facts) -> bool:
    """Only a reduction can have many more points than memory has elements."""
    nests = (inner.op.nest for inner in node.walk() if isinstance(inner.op, RunNest))
    reduces = not op.is_users and any(nest.has_role(Role.REDUCED) for nest in nests)
    return reduces and upper_bound(op.work, facts) > 2 * BATCH_WORK


def _polled(node: Node, op: lowered.Parallel) -> Node:
    task_work = derive("floordiv", op.work, derive("max", node.count, 1)) + 1
    return in_batches(node, task_work, _LEAST_TASKS, Node(p.Poll(), (), location=node.location))
