"""Computes equal values once.

Sharing an array keeps it alive until its duplicate's last reader, so that needs headroom.
"""

from __future__ import annotations

import heapq
from collections import ChainMap
from collections.abc import Hashable

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.cache import Analyses
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_made
from sot.ir.footprint import bytes_of
from sot.ir.graph import (
    Graph,
    Node,
    Operand,
    Region,
    Value,
    as_operand,
    replace_in,
    replace_uses,
    type_of,
)
from sot.ir.operands import arrays_of, base_of, is_array, is_view, operand_key
from sot.ir.sizes import Size, substitute
from sot.ir.types import OBJECT, ArrayType
from sot.primitives import lowered


def share_values(graph: Graph, analyses: Analyses) -> bool:
    sharing, headroom = _Sharing(analyses.aliases), analyses.headroom
    sharing.region(graph.body, ChainMap())
    if sharing.scalars:
        replace_uses(graph.body, sharing.scalars)
    if sharing.arrays:
        _ArrayReuse(graph, sharing.arrays, headroom).redirect_readers()
    return sharing.has_dropped or bool(sharing.arrays)


class _Sharing:
    """Finds the values that equal an earlier one, and drops the nodes that compute such scalars."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.scalars: dict[Value, Operand] = {}
        self.arrays: dict[Value, Value] = {}
        self.writes: list[Writes] = []
        self.has_dropped = False

    def canonical(self, operand: Operand) -> Operand:
        if isinstance(operand, Value) and operand in self.arrays:
            return self.arrays[operand]
        return replace_in(operand, self.scalars) if self.scalars else operand

    def region(self, region: Region, known: ChainMap[Hashable, tuple[Node, int]]) -> None:
        kept = []
        for node in region.nodes:
            preemption.check()
            if node.regions:
                if isinstance(node.op, p.Loop):
                    self.writes.append(Writes([node]))
                for inner in node.regions:
                    self.region(inner, known.new_child())
            elif self.is_redundant(node, known):
                self.has_dropped = True
                continue
            kept.append(node)
        region.nodes = kept

    def is_redundant(self, node: Node, known: ChainMap[Hashable, tuple[Node, int]]) -> bool:
        operands = tuple(map(self.canonical, node.operands))
        if isinstance(node.op, p.Check) and operands[0] is True:
            return True
        if node.has_effect or node.op.effects.barrier:
            self.writes.append(Writes([node]))
        if not self.can_share(node):
            return False
        types = [result.type for result in node.results]
        if self.scalars and types and isinstance(types[0], ArrayType):
            types = [types[0].map_sizes(lambda size: substitute(size, self.scalars))]
        key = node.op, tuple(map(operand_key, operands)), tuple(types)
        earlier, since = known.get(key, (None, 0))
        reads_memory = node.op.effects.reads
        if earlier is None or (reads_memory and any(self.aliases.clobbers(w, operands) for w in self.writes[since:])):
            known[key] = node, len(self.writes)
            return False
        if node.results and is_array(node.result):
            self.arrays[node.result] = earlier.result
            node.snapshot = None  # The earlier one did not fail.
            return False
        self.scalars.update(zip(node.results, map(as_operand, earlier.results), strict=True))
        return True

    def can_share(self, node: Node) -> bool:
        if isinstance(node.op, p.Check):
            return True
        if (
            node.has_effect
            or len(node.results) != 1
            or isinstance(node.op, p.CallOut | p.Empty | p.Literal | lowered.Constant | p.Same)
        ):
            return False
        if node.op.must_fuse:  # It belongs to its one reader.
            return False
        if OBJECT in map(type_of, node.operands):
            return False
        return is_view(node) or not is_array(node.result) or self.aliases.is_private(base_of(node.result))


class _ArrayReuse:
    """Has readers take the earlier of two equal arrays. Where the later shows as an object, it stays its own.

    It goes backwards, so that only the end of a repeated chain has to be kept. Time is counted in allocations.
    """

    def __init__(self, graph: Graph, originals: dict[Value, Value], headroom: Headroom) -> None:
        self.originals, self.headroom = originals, headroom
        self.times: dict[Node, int] = {}
        self.now = 0
        self.last_use: dict[Value, int] = {}
        self.needed: set[Value] = set()
        self._follow(graph.body)
        self.kept: set[Value] = set()
        self.kept_bytes: Size = 0
        self.expiries: list[tuple[int, int, Value]] = []

    def _follow(self, region: Region) -> None:
        for node in region.nodes:
            self.times[node] = self.now
            self.now += any(array not in self.originals for array in arrays_made(node))
            self._use([*_named_by(node), *arrays_of(node.results)])
            for inner in node.regions:
                self._follow(inner)
            if isinstance(node.op, p.Loop):
                self._extend_over(node.body)
        self.needed.update(arrays_of(region.results or ()))
        self._use(arrays_of(region.results or ()))

    def _use(self, arrays: list[Value]) -> None:
        self.last_use.update(dict.fromkeys(map(base_of, arrays), self.now))

    def _extend_over(self, body: Region) -> None:
        """What a trip takes from outside its loop is needed until the last trip ends."""
        made = {array for node in body.walk() for array in arrays_made(node)}
        for node in body.walk():
            named = _named_by(node)
            self._use([array for array in named if base_of(array) not in made])
            if any(base_of(self.originals[array]) not in made for array in named if array in self.originals):
                self.times[node] = self.now

    def redirect_readers(self) -> None:
        for node, time in reversed(self.times.items()):
            if node.results and node.result in self.originals and node.result not in self.needed:
                continue
            if not isinstance(node.op, p.Same | p.CallOut) and not is_view(node) and not node.regions:
                written = node.op.effects.writes
                node.operands = tuple(
                    x if n in written else self._cheapest(x, time) for n, x in enumerate(node.operands)
                )
            self.needed.update(_named_by(node))

    def _cheapest(self, operand: Operand, time: int) -> Operand:
        if not isinstance(operand, Value) or operand not in self.originals:
            return operand
        original = self.originals[operand]
        return original if self._can_keep(base_of(original), base_of(operand), time) else operand

    def _can_keep(self, array: Value, duplicate: Value, until: int) -> bool:
        while self.expiries and -self.expiries[0][0] >= until:
            *_, expired = heapq.heappop(self.expiries)
            self.kept.remove(expired)
            self.kept_bytes -= bytes_of(expired)
        if array is duplicate or array in self.kept or self.last_use[array] >= until:
            return True
        if not self.headroom.fits(self.kept_bytes + bytes_of(array)):
            return False
        self.kept.add(array)
        self.kept_bytes += bytes_of(array)
        heapq.heappush(self.expiries, (-self.last_use[array], array.serial, array))
        return True


def _named_by(node: Node) -> list[Value]:
    return arrays_of([*node.operands, *(node.snapshot.values if node.snapshot else ())])
