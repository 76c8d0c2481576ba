"""Lets signals into a kernel that may run for long, while the graph has done nothing that its caller could see.

What a handler raises then leaves the graph as it is, as if the signal had come just before the call.
"""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region
from sot.ir.sizes import derive
from sot.loopir.nests import Role, RunNest
from sot.passes.graphs import entry_facts, facts_after, facts_inside, upper_bound, within
from sot.passes.parallel_loops import BATCH_WORK, in_batches
from sot.primitives import lowered

_LEAST_TASKS = 8  # In a batch, for the threads to share.


def poll_long_kernels(graph: Graph, aliases: Aliases) -> None:
    def is_visible(node: Node) -> bool:
        origins = (origin for array in node.written for origin in aliases.origins(array))
        is_effectful_call = isinstance(node.op, p.CallOut) and node.has_effect
        return is_effectful_call or any(origin in aliases.inputs or aliases.is_foreign(origin) for origin in origins)

    def visit(region: Region, facts: Facts) -> None:
        for position, node in enumerate(region.nodes):
            has_effect = any(map(is_visible, within(node)))
            if isinstance(node.op, lowered.Parallel):
                if not has_effect and _may_be_long(node, node.op, facts):
                    region.nodes[position] = _polled(node, node.op)
            elif not has_effect or not isinstance(node.op, p.Loop):
                for inner in node.regions:
                    visit(inner, facts_inside(facts, node, inner))
            if has_effect:
                return
            facts = facts_after(facts, node)

    visit(graph.body, entry_facts(graph))


def _may_be_long(node: Node, op: lowered.Parallel, facts: Facts) -> bool:
    """Only a reduction can have many more points than memory has elements."""
    nests = (inner.op.nest for inner in within(node) if isinstance(inner.op, RunNest))
    reduces = not op.is_users and any(nest.has_role(Role.REDUCED) for nest in nests)
    return reduces and upper_bound(op.work, facts) > 2 * BATCH_WORK


def _polled(node: Node, op: lowered.Parallel) -> Node:
    tasks = node.count
    task_work = derive("floordiv", op.work, derive("max", tasks, 1)) + 1
    return in_batches(node, task_work, _LEAST_TASKS, Node(p.Poll(), (), location=node.location))
