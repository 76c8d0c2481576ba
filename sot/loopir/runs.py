"""Finds nests that follow one another, and the temporaries that only they use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_used
from sot.ir.facts import Facts
from sot.ir.footprint import total_bytes
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import is_view, values_of
from sot.loopir.dependence import Dependence
from sot.loopir.nests import Nest, RunNest
from sot.passes.graphs import entry_facts, facts_after, facts_inside, within
from sot.primitives import lowered

_MOST_WAITING = 64


def _arrays_in(nest: Nest) -> set[Value]:
    return {ref.array for ref in nest.reads + nest.targets}


def share_an_array(nests: Sequence[Nest], other: Nest) -> bool:
    return any(not _arrays_in(nest).isdisjoint(_arrays_in(other)) for nest in nests)


class Run:
    """Nests with nothing between them."""

    def __init__(self, nests: list[Nest], dependence: Dependence, users: Counter[Value], in_loop: bool) -> None:
        self.nests, self.dependence, self.in_loop = nests, dependence, in_loop
        self._users = users

    def temporaries(self, nests: Iterable[Nest]) -> list[Value]:
        """The arrays that nothing but these nests of the run can see."""
        named = (dict.fromkeys(ref.array for ref in nest.reads + nest.targets) for nest in nests)
        counts = Counter(array for arrays in named for array in arrays)
        return [
            a for a, count in counts.items() if a.node and isinstance(a.node.op, p.Empty) and count == self._users[a]
        ]


def rewrite_runs(graph: Graph, aliases: Aliases, headroom: Headroom, rewrite: Callable[[Run], list[Node]]) -> None:
    users = Counter(value for node in graph.body.walk() for value in set(node.uses()))
    users.update(values_of(graph.body.results or ()))

    def rewrite_region(region: Region, facts: Facts, in_loop: bool) -> None:
        nodes: list[Node] = []
        run: list[Node] = []
        # An array that is made outside a loop may hand values from one trip to the next.
        local = Counter({result: users[result] for node in region.nodes for result in node.results})

        later: dict[Node, None] = {}  # They need what the run computes, and can wait until it is over.
        held: set[Value] = set()  # The temporaries that stay alive for those.

        def end_run() -> None:
            if run:
                nests = [node.op.nest for node in run if isinstance(node.op, RunNest)]
                nodes.extend([*rewrite(Run(nests, Dependence(aliases, facts), local, in_loop)), *later])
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
                rewrite_region(
                    inner, facts_inside(facts, node, inner), in_loop or isinstance(node.op, p.Loop | lowered.Parallel)
                )
            nodes.append(node)
            facts = facts_after(facts, node)
        end_run()
        region.nodes = nodes

    rewrite_region(graph.body, entry_facts(graph), False)


def _is_movable(node: Node) -> bool:
    return not node.snapshot and not node.has_effect and not isinstance(node.op, p.Control | p.CallOut)


def _reads_from(node: Node, run: list[Node], aliases: Aliases) -> bool:
    return isinstance(node.op, p.Access) and aliases.clobbers(Writes(run), node.operands)


def allocate_late(region: Region) -> None:
    """Move each allocation and view down to its first use, so that memory is held no longer than it has to be."""
    waiting: dict[Value, Node] = {}
    nodes: list[Node] = []

    def place(values: Iterable[Value]) -> None:
        for value in values:
            if node := waiting.pop(value, None):
                place(node.uses())
                nodes.append(node)

    for node in region.nodes:
        if is_view(node) or (isinstance(node.op, p.Empty | p.Zeros) and node.snapshot is None):
            waiting[node.result] = node
            continue
        place(value for inner in within(node) for value in inner.uses())
        nodes.append(node)
        for inner in node.regions:
            allocate_late(inner)
    place(values_of(region.results or ()))
    region.nodes = nodes
