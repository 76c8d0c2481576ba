"""Stores an array early where fusing it into a later reader would keep too many of its operands alive.

    t = sort(a) + sort(b)          t = sort(a) + sort(b)
    u = t + sort(c)          =>    materialise(t)
    ...                            u = t + sort(c)

Fused, a running total of this kind would hold every one of its terms until the end.
"""

from __future__ import annotations

from collections import Counter, defaultdict

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.cache import Analyses
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_made, last_uses
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import arrays_of, base_of
from sot.ir.primitive import Primitive
from sot.ir.sizes import Size
from sot.loopir.lower_to_loops import is_indexable
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_TRIFLING_BYTES = 4096


def materialise_early(graph: Graph, analyses: Analyses) -> bool:
    stored = {x.node for region in graph.regions() for x in _chosen(region, analyses.aliases, analyses.headroom)}

    def materialised(at: InsertionPoint) -> list[Node] | None:
        return [at.node, Node(lowered.Materialise(), at.node.results)] if at.node in stored else None

    return bool(stored) and rewrite(graph, materialised, Primitive)


def _chosen(region: Region, aliases: Aliases, headroom: Headroom) -> set[Value]:
    """Follows the plain code's lifetimes, and supposes that fusion takes all that it can."""
    last = last_uses(region)
    dying: dict[int, list[Value]] = defaultdict(list)
    for array, position in last.items():
        dying[position].append(array)
    lazy, stored = _LazyArrays(), set[Value]()
    for position, node in enumerate(region.nodes):
        preemption.check()
        if is_indexable(node) and aliases.is_private(node.result):
            temporaries = [x for x in map(base_of, arrays_of(node.operands)) if x in last and x not in aliases.inputs]
            lazy.add(node.result, temporaries)
        elif (arrays_made(node) or node.regions or isinstance(node.op, p.CallOut)) and not headroom.fits(
            lazy.extra_bytes
        ):
            stored.update(lazy.store_those_that_overstay())
        for array in dying[position]:
            lazy.end(array)
    return stored


class _LazyArrays:
    """The arrays that the plain code holds and fusion would not make, and the stored ones that they are made from."""

    def __init__(self) -> None:
        self.extra_bytes: Size = 0
        self._sources: dict[Value, set[Value]] = {}
        self._holders: Counter[Value] = Counter()
        self._ended: set[Value] = set()

    def add(self, array: Value, operands: list[Value]) -> None:
        sources = set[Value]().union(*(self._sources.get(x, () if _is_trifling(x) else (x,)) for x in operands))
        self._sources[array] = sources
        self._holders.update(sources)
        if sources:
            self.extra_bytes -= bytes_of(array)

    def end(self, array: Value) -> None:
        """The plain code frees the array."""
        self._ended.add(array)
        if array in self._sources:
            self._drop(array)
        elif self._holders[array]:
            self.extra_bytes += bytes_of(array)

    def store_those_that_overstay(self) -> list[Value]:
        found = [x for x, sources in self._sources.items() if not self._ended.isdisjoint(sources) and _can_store(x)]
        for array in found:
            self._drop(array)
        return found

    def _drop(self, array: Value) -> None:
        sources = self._sources.pop(array)
        if sources:
            self.extra_bytes += bytes_of(array)
        self._holders.subtract(sources)
        for source in sources & self._ended:
            if not self._holders[source]:
                self.extra_bytes -= bytes_of(source)


def _is_trifling(array: Value) -> bool:
    return isinstance(size := bytes_of(array), int) and size <= _TRIFLING_BYTES


def _can_store(array: Value) -> bool:
    """What is computed under a mask has no value elsewhere."""
    return array.node is not None and not array.node.op.must_fuse
