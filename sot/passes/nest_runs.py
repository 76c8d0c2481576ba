"""Finds the runs of nests that follow one another, and has `sot.loopir` merge, tile and outline them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.cache import Analyses
from sot.analysis.liveness import arrays_used
from sot.analysis.ranges import entry_facts, facts_after, facts_inside
from sot.ir.facts import Facts
from sot.ir.footprint import total_bytes
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import values_of
from sot.loopir.compaction import divide_compactions
from sot.loopir.dependence import Dependence
from sot.loopir.horizontal_fusion import merge_siblings
from sot.loopir.kernels import as_kernel_call
from sot.loopir.nests import RunNest
from sot.loopir.rolling import roll_buffers
from sot.loopir.runs import Run
from sot.loopir.tiling import divide_into_blocks
from sot.passes.rewriter import rewrite
from sot.primitives import lowered

_MOST_WAITING = 64


def fuse_horizontally(graph: Graph, analyses: Analyses) -> bool:
    return _rewrite_runs(graph, analyses, merge_siblings)


def roll(graph: Graph, analyses: Analyses) -> bool:
    return _rewrite_runs(graph, analyses, roll_buffers)


def tile(graph: Graph, analyses: Analyses) -> bool:
    return _rewrite_runs(graph, analyses, divide_into_blocks)


def share_compactions(graph: Graph, analyses: Analyses) -> bool:
    packs = any(isinstance(each.op, p.Compress) for node in graph.body.walk() for each in _sources(node))
    return packs and _rewrite_runs(graph, analyses, divide_compactions)


def _sources(node: Node) -> list[Node]:
    return node.op.nest.sources if isinstance(node.op, RunNest) else []


def outline_kernels(graph: Graph, analyses: Analyses) -> bool:
    return rewrite(graph, lambda at: [as_kernel_call(at.node, at.facts)], RunNest)


def _rewrite_runs(graph: Graph, analyses: Analyses, transform: Callable[[Run], list[Node]]) -> bool:
    aliases, headroom = analyses.aliases, analyses.headroom
    users = Counter(value for node in graph.body.walk() for value in set(node.uses()))
    users.update(values_of(graph.body.results or ()))

    def rewrite_region(region: Region, facts: Facts, in_loop: bool) -> bool:
        changed = False
        nodes: list[Node] = []
        run: list[Node] = []
        # An array that is made outside a loop may hand values from one trip to the next.
        local = Counter({result: users[result] for node in region.nodes for result in node.results})

        later: dict[Node, None] = {}  # They need what the run computes, and can wait until it is over.
        held: set[Value] = set()  # The temporaries that stay alive for those.

        def end_run() -> None:
            if run:
                nodes.extend([*transform(Run(run, Dependence(aliases, facts), local, in_loop)), *later])
                run.clear()
                later.clear()
                held.clear()

        for node in region.nodes:
            preemption.check()
            waits = any(value.node in later for value in node.uses()) if later else False
            if isinstance(node.op, RunNest):
                is_full = len(later) >= _MOST_WAITING or not headroom.fits(total_bytes(held))
                if waits or is_full or any(aliases.clobbers(Writes([node]), each.operands) for each in later):
                    end_run()
                run.append(node)
                continue
            if run and _is_movable(node) and (waits or _reads_from(node, run, aliases)):
                later[node] = None
                held.update(array for array in arrays_used(node) if array in local)
                continue
            if not _is_movable(node):
                end_run()
            for inner in node.regions:
                changed |= rewrite_region(
                    inner, facts_inside(facts, node, inner), in_loop or isinstance(node.op, p.Loop | lowered.Parallel)
                )
            nodes.append(node)
            facts = facts_after(facts, node)
        end_run()
        changed |= nodes != region.nodes
        region.nodes = nodes
        return changed

    return rewrite_region(graph.body, entry_facts(graph), False)


def _is_movable(node: Node) -> bool:
    return not node.snapshot and not node.has_effect and not isinstance(node.op, p.Control | p.CallOut)


def _reads_from(node: Node, run: list[Node], aliases: Aliases) -> bool:
    return isinstance(node.op, p.Access) and aliases.clobbers(Writes(run), node.operands)
