"""Numbers the nodes of a span in order, to tell whether an array is written between two places."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Collection, Iterator, Sequence

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.uses import free_values
from sot.ir.graph import UNDEFINED, Graph, Node, Operand, Region, Value
from sot.ir.operands import arrays_of, base_of


class Timeline:
    """Each node has the positions from `first` to `last`, with those of its regions in between.

    Writes to the arrays in `ignored` are left out. Arrays from outside are taken not to overlap if one is written.
    """

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Operand] = (), ignored: Collection[Value] = ()) -> None:
        self.first: dict[Node, int] = {}
        self.last: dict[Node, int] = {}
        self.parent: dict[Node, Node] = {}
        self.defined: dict[Value, int] = {}
        self.scope_end: dict[Value, float] = {}
        self.incoming: dict[Value, list[Operand]] = {}  # For the values that a branch or a loop merges.
        self.writes: dict[Value, list[Node]] = {}  # By base, in order.
        self._clock, self._ignored = itertools.count(), ignored
        self._number(Region((), list(nodes)), None)
        outside = dict.fromkeys(map(base_of, arrays_of(free_values(nodes, outputs))))
        self.aliases = Aliases(Graph("span", Region(tuple(outside), list(nodes))), inputs_overlap=False)
        self._overwriters: dict[Value, list[Node]] = {}
        self._passed_to_writes = self._sources([base for base in self.writes if base in self.incoming])

    def _number(self, region: Region, parent: Node | None) -> None:
        for node in region.nodes:
            self.first[node] = next(self._clock)
            if parent is not None:
                self.parent[node] = parent
            for array in node.written:
                if array not in self._ignored:
                    self.writes.setdefault(base_of(array), []).append(node)
            for inner in node.regions:
                self.defined.update(dict.fromkeys(inner.params, self.first[node]))
                self._number(inner, node)
            self.last[node] = next(self._clock)
            self.defined.update(dict.fromkeys(node.results, self.last[node]))
            for merged in merged_by(node):
                self.incoming.update(zip(merged, map(list, zip(*node.incoming, strict=True)), strict=False))
        end = math.inf if parent is None else next(self._clock)
        self.scope_end.update(dict.fromkeys((*region.params, *(x for node in region.nodes for x in node.results)), end))

    def _sources(self, arrays: Sequence[Value]) -> set[Value]:
        """The bases that are passed to any of these, and they themselves."""
        found, waiting = set[Value](), list(arrays)
        while waiting:
            if (base := base_of(waiting.pop())) not in found:
                found.add(base)
                waiting += arrays_of(self.incoming.get(base, ()))
        return found

    def may_be_undefined(self, base: Value) -> bool:
        return any(x is UNDEFINED for each in self._sources([base]) for x in self.incoming.get(each, ()))

    def around(self, node: Node) -> Iterator[Node]:
        while node in self.parent:
            yield (node := self.parent[node])

    def outermost_repeat(self, node: Node, value: Value) -> Node:
        """The outermost loop that repeats the node while the value stays the same, or else the node."""
        found, born = node, self.defined.get(value, -1)
        for outer in self.around(node):
            if self.first[outer] <= born < self.last[outer]:
                break
            found = outer if isinstance(outer.op, p.Loop) else found
        return found

    def overwriters(self, base: Value) -> list[Node]:
        """The nodes that may write its memory, in order."""
        if base not in self._overwriters:
            found = (
                node for other, nodes in self.writes.items() if self.aliases.may_alias(base, other) for node in nodes
            )
            self._overwriters[base] = sorted(found, key=self.first.__getitem__)
        return self._overwriters[base]

    def written_between(self, base: Value, start: float, end: float) -> list[Node]:
        nodes, key = self.overwriters(base), self.first.__getitem__
        return nodes[bisect.bisect_left(nodes, start, key=key) : bisect.bisect_right(nodes, end, key=key)]

    def written_after(self, base: Value, reader: Node) -> list[Node]:
        """The writes that may follow a read, until the end of the region that defines the array."""
        start = self.first[self.outermost_repeat(reader, base)]
        return self.written_between(base, start, self.scope_end.get(base, math.inf))

    def changes_under_another_name(self, base: Value) -> bool:
        """Whether it may be written once its region has ended."""
        is_foreign_write = any(map(Aliases.is_foreign, self.writes)) and base in self.aliases.escaping
        others = any(base_of(array) is not base for node in self.overwriters(base) for array in node.written)
        return is_foreign_write or others or base in self._passed_to_writes


def merged_by(node: Node) -> list[tuple[Value, ...]]:
    """The lists of values to which the node's `incoming` edges lead."""
    if isinstance(node.op, p.Loop):
        return [node.carried, node.results]
    return [node.results] if isinstance(node.op, p.If) else []
