"""The analyses of one graph. Each is made when a pass first asks, and kept until a pass changes the graph."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from types import UnionType

from sot.analysis.aliases import Aliases
from sot.analysis.headroom import Headroom
from sot.analysis.uses import count_readers, count_uses
from sot.ir.graph import Graph, Value
from sot.ir.primitive import Primitive


class Analyses:
    """A pass asks for what it needs before it changes anything. The options are those of `passes.pipeline.Goals`."""

    def __init__(self, graph: Graph, *, inputs_overlap: bool = False, is_frugal: bool = False) -> None:
        self._graph, self._inputs_overlap, self._is_frugal = graph, inputs_overlap, is_frugal

    def invalidate(self) -> None:
        for name in ("aliases", "uses", "readers", "_kinds"):
            vars(self).pop(name, None)

    @cached_property
    def aliases(self) -> Aliases:
        return Aliases(self._graph, self._inputs_overlap)

    @cached_property
    def uses(self) -> Counter[Value]:
        return count_uses(self._graph)

    @cached_property
    def readers(self) -> Counter[Value]:
        return count_readers(self._graph)

    @cached_property
    def headroom(self) -> Headroom:
        """It outlives changes, because it collects what the passes have assumed. Its bounds hold for any rewrite."""
        return Headroom(self._graph, may_assume=not self._is_frugal)

    @cached_property
    def _kinds(self) -> set[type[Primitive]]:
        return {type(node.op) for node in self._graph.body.walk()}

    def has(self, kind: type[Primitive] | UnionType) -> bool:
        """Whether any node is of that kind."""
        return any(issubclass(each, kind) for each in self._kinds)
