"""Decides which arrays never exist, because their elements are computed where they are read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet
from sot.analysis.ranges import entry_facts, facts_after, facts_inside
from sot.analysis.uses import free_values
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Operand, Region, Snapshot, Value, as_operand
from sot.ir.operands import arrays_of, base_of, is_array, is_view
from sot.ir.sizes import symbols_in
from sot.loopir.dependence import Dependence
from sot.loopir.indices import Index, through_views
from sot.loopir.lower_to_loops import StageBuilder, domain, inputs_at, is_indexable, is_stage, new_point
from sot.ops import scalar_math
from sot.primitives import lowered
from sot.primitives.lowered import Replay

_MAX_DEPTH = 48  # A longer chain is cut, to bound the size of a kernel.
_READ_COST = 1.5
_SPARE_COST = 5  # What storing an array and reading it back would cost.
_MAX_COPIES = 8


def fuse(graph: Graph, analyses: Analyses) -> bool:
    before = graph.body.walk()
    readers = Counter(base_of(array) for node in graph.body.walk() for array in _read_by(node))
    absent: dict[Value, Node] = {}
    _fuse_region(graph.body, entry_facts(graph), analyses.aliases, readers, absent)
    for node in graph.body.walk():
        if node.snapshot and any(base_of(array) in absent for array in arrays_of(node.snapshot.values)):
            node.snapshot = _replaying(node.snapshot, absent)
    return before != graph.body.walk()


def _read_by(node: Node) -> set[Value]:
    return set() if is_view(node) else set(arrays_of(node.operands))


def _fuse_region(
    region: Region, facts: Facts, aliases: Aliases, readers: Counter[Value], absent: dict[Value, Node]
) -> None:
    fused = _Choice(region, aliases, readers).fused
    absent.update((node.result, node) for node in region.nodes if node.results and node.result in fused)
    nodes: list[Node] = []
    for node in region.nodes:
        preemption.check()
        for inner in node.regions:
            _fuse_region(inner, facts_inside(facts, node, inner), aliases, readers, absent)
        if node.results and is_array(node.result) and base_of(node.result) in absent:
            continue
        nodes += StageBuilder(fused, Dependence(aliases, facts)).nodes(node) if is_stage(node) else [node]
        facts = facts_after(facts, node)
    region.nodes = nodes


@dataclass
class _Uses:
    """How an array is read: by which nests, each known by its axes, and at which index."""

    demands: dict[tuple[int, frozenset[Value], Index], None] = field(default_factory=dict)
    is_stored: bool = False
    until: int = -1  # Its operands must keep their contents up to just before this position.


class _Choice:
    """Goes backwards, so that all the uses of a node are known when it is reached."""

    def __init__(self, region: Region, aliases: Aliases, readers: Counter[Value]) -> None:
        self.aliases, self.nodes = aliases, region.nodes
        self.fused: set[Value] = set()
        self.uses: dict[Value, _Uses] = {}
        self.writes = [(n, writes) for n, node in enumerate(region.nodes) if (writes := Writes([node]))]
        self.costs: dict[Value, tuple[float, int]] = {}
        for node in filter(is_indexable, region.nodes):
            self.estimate(node, readers)
        self.store(region.results or ())
        for position, node in reversed(list(enumerate(region.nodes))):
            preemption.check()
            if is_stage(node):
                self.place(node, position)
            elif not is_view(node):
                for inner in node.walk():
                    self.store([*inner.operands, *(x for arm in inner.regions for x in arm.results or ())])
                    for array in arrays_of(inner.snapshot.values if inner.snapshot else ()):
                        self.keep_until(base_of(array), position + (inner is not node or node.has_effect))

    def estimate(self, node: Node, readers: Counter[Value]) -> None:
        """The cost and depth of the node, with the chain that only it reads."""
        op = node.op
        cost = scalar_math.cost(op.ufunc, op.loop) if isinstance(op, p.Ufunc) else 6 if isinstance(op, p.Gather) else 1
        depth = 0
        for base in dict.fromkeys(map(base_of, arrays_of(node.operands))):
            before, steps = self.costs.get(base, (_READ_COST, 0))
            cost += before if readers[base] == 1 else _READ_COST
            depth = max(depth, steps)
        self.costs[node.result] = cost, depth % _MAX_DEPTH + 1

    def of(self, base: Value) -> _Uses:
        return self.uses.setdefault(base, _Uses())

    def store(self, operands: Iterable[Operand]) -> None:
        for array in arrays_of(operands):
            self.of(base_of(array)).is_stored = True

    def keep_until(self, base: Value, position: int) -> None:
        uses = self.of(base)
        uses.until = max(uses.until, position)

    def place(self, node: Node, position: int) -> None:
        uses = self.of(node.result) if node.results else None
        if uses and self.should_fuse(node, position, uses):
            self.fused.add(node.result)
        else:
            symbols, index = new_point(domain(node))
            uses = _Uses({(position, frozenset(symbols.values()), index): None}, until=position)
        for array in arrays_of(node.operands):
            self.keep_until(base_of(array), uses.until)
        for nest, axes, index in uses.demands:
            for operand, at in inputs_at(node, index):
                if not is_array(operand):
                    continue
                array, at = (operand, None) if at is None else through_views(operand, at)
                if at is None or is_view(array.node):
                    self.store([array])
                else:
                    self.of(array).demands[nest, axes, at] = None

    def should_fuse(self, node: Node, position: int, uses: _Uses) -> bool:
        if uses.is_stored or not self.aliases.is_private(node.result):
            return False
        if is_quiet(node) and not all(is_quiet(self.nodes[nest]) for nest, _, _ in uses.demands):
            return False
        if node.op.must_fuse and uses.demands:
            return True
        between = (writes for at, writes in self.writes if position < at < uses.until)
        if any(self.aliases.clobbers(writes, node.operands) for writes in between):
            return False
        if not uses.demands:  # At most a side exit wants it, and NumPy can replay all but a masked reduction.
            return not isinstance(node.op, p.Reduction) or len(node.operands) == 1
        if not is_indexable(node):
            return False
        cost, depth = self.costs[node.result]
        if isinstance(node.op, p.Iota | lowered.Rotate) or (isinstance(node.op, p.Cast) and cost <= 1 + _READ_COST):
            return True
        is_repeated = any(not axes <= {s for at in index for s in symbols_in(at)} for _, axes, index in uses.demands)
        copies = len(uses.demands)
        if is_repeated or depth == _MAX_DEPTH or copies > _MAX_COPIES:
            return False
        return (copies - 1) * cost <= _SPARE_COST + copies * _READ_COST


def _replaying(snapshot: Snapshot, absent: dict[Value, Node]) -> Snapshot:
    needed: dict[Value, Node] = {}
    waiting = [(array, False) for array in arrays_of(snapshot.values)]
    while waiting:
        array, is_ready = waiting.pop()
        if array in needed or base_of(array) not in absent:
            continue
        node = absent.get(array) or array.node
        assert node is not None
        if is_ready:
            needed[array] = node
        else:
            waiting += [(array, True), *((x, False) for x in arrays_of(node.operands))]
    nodes = list(needed.values())
    params = tuple(free_values(nodes, snapshot.values))
    graph = Graph("replay", Region(params, nodes, snapshot.values))
    return Snapshot(tuple(map(as_operand, params)), Replay(graph, snapshot.state))
