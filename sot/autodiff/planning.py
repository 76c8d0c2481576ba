"""Chooses the arrays whose writes are *undone*.

Where a loop both reads and writes an array, the forward sweep logs what each write overwrites, and the reverse sweep
puts that back on a private copy. A write so costs its own size, however much is read.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from sot import primitives as p
from sot.autodiff.activity import walk
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Segment
from sot.autodiff.timeline import Timeline
from sot.ir.graph import Node, Value
from sot.ir.operands import array_type, arrays_of, base_of

UNDOABLE = (p.Store, p.Assign, p.Place, p.Scatter)
_LONGEST_CHAIN = 12


class Plan:
    """What is known of a list of nodes that the reverse sweep directly follows, or of a subroutine.

    `undone` has the arrays whose writes are undone, each with the position from which they are.
    """

    def __init__(self, e: Emitter, nodes: Sequence[Node], is_added: Callable[[Node], bool]) -> None:
        self.timeline = timeline = Timeline(nodes, ignored=e.tangents | e.shadows)
        self.is_added = is_added  # Whether only the derivative needs the node.
        self.undone: dict[Value, int] = {}
        self.volatile: set[Value] = set()  # Arrays that a subroutine's callers may write.
        self.linear_writes = [timeline.first[node] for node in walk(nodes) if any(map(e.is_linear, node.written))]
        for node in walk(nodes):
            if not node.regions and e.is_linear_node(node) and not self._is_replayed(node):
                for reader, base in self._reads(e, node, _LONGEST_CHAIN):
                    repeat, writes = timeline.outermost_repeat(reader, base), timeline.written_after(base, reader)
                    if repeat is not reader and writes and self._can_undo(base, writes):
                        self.undone[base] = min(timeline.first[repeat], self.undone.get(base, timeline.first[repeat]))

    def _is_replayed(self, node: Node) -> bool:
        return any(isinstance(outer.op, Segment) for outer in self.timeline.around(node))

    def _reads(self, e: Emitter, node: Node, depth: int) -> list[tuple[Node, Value]]:
        found = []
        for array in arrays_of(node.operands):
            if not e.is_linear(array):
                base = base_of(array)
                is_factor = base.node in self.timeline.first and isinstance(base.node.op, p.Elementwise)
                if depth and base.node and is_factor and self.is_added(base.node):
                    found += self._reads(e, base.node, depth - 1)
                else:
                    found.append((node, base))
        return found

    def _can_undo(self, base: Value, writes: Sequence[Node]) -> bool:
        if array_type(base).dense_order() is None or self.timeline.may_be_undefined(base):
            return False
        return all(
            isinstance(node.op, UNDOABLE) and base_of(node.written[0]) is base and not self._is_replayed(node)
            for node in writes
        )

    def undoes(self, node: Node) -> bool:
        if not isinstance(node.op, UNDOABLE) or node not in self.timeline.first:
            return False
        return self.timeline.first[node] >= self.undone.get(base_of(node.written[0]), math.inf)
