"""Which arrays may share memory, which are written, and which are seen as Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sot import preemption
from sot import primitives as p
from sot.ir.graph import Graph, Node, Operand, Region, Value, type_of
from sot.ir.operands import arrays_of, base_of
from sot.ir.types import OBJECT


def exposed_by(node: Node) -> list[Value]:
    """The arrays whose identity the node keeps, tests or passes on, or that Python writes."""
    if isinstance(node.op, p.NativeCall):
        return []
    if isinstance(node.op, p.Same | p.Invoke) or (isinstance(node.op, p.CallOut) and node.has_effect):
        return arrays_of(node.operands)
    if isinstance(node.op, p.If | p.Loop):
        return arrays_of([*node.operands, *(each for region in node.regions for each in region.results or ())])
    return []


class Writes:
    """What some nodes write, at any depth."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        inner = [each for node in nodes for each in node.walk()]
        self.bases = list(dict.fromkeys(base_of(array) for each in inner for array in each.written))
        self.has_barrier = any(each.op.effects.barrier for each in inner)

    def __bool__(self) -> bool:
        return self.has_barrier or bool(self.bases)


class Aliases:
    """Unless `inputs_overlap`, an input that is written shares no memory with another input.

    An array that was not in the graph when it was analysed may alias any other, unless a pass vouches for it.
    """

    def __init__(self, graph: Graph, inputs_overlap: bool) -> None:
        self.inputs = set(graph.body.params)
        self.inputs_overlap = inputs_overlap
        self._order: dict[Value, int] = {}
        self._merges: dict[Value, tuple[object, tuple[Operand, ...]]] = {}
        self._answers: dict[tuple[Value, Value], bool] = {}
        self._number(graph.body)
        nodes = graph.body.walk()
        self.exposed = {array for node in nodes for array in exposed_by(node)}
        self.exposed.update(arrays_of(graph.body.results or ()))
        self.escaping = set(map(base_of, self.exposed))
        self.written = self._closure(array for node in nodes for array in node.written)
        self._published = self._closure(
            a
            for node in nodes
            if node.op.effects.escapes or isinstance(node.op, p.Invoke)
            for a in arrays_of(node.operands)
        )

    def _number(self, region: Region) -> None:
        for param in region.params:
            self._order[param] = len(self._order)
        for node in region.nodes:
            for inner in node.regions:
                self._number(inner)
            for result in node.results:
                self._order[result] = len(self._order)
            if isinstance(node.op, p.Loop):
                self._merge(node.carried, node.incoming)
            if isinstance(node.op, p.If | p.Loop):
                self._merge(node.results, node.incoming)

    def _merge(self, values: Sequence[Value], incoming: Sequence[Sequence[Operand]]) -> None:
        group = object()
        for position, value in enumerate(values):
            self._merges[value] = group, tuple(edge[position] for edge in incoming)

    def _closure(self, arrays: Iterable[Value]) -> set[Value]:
        found: set[Value] = set()
        waiting = list(arrays)
        while waiting:
            base = base_of(waiting.pop())
            if base not in found:
                found.add(base)
                waiting += arrays_of(self._merges[base][1]) if base in self._merges else []
        return found

    def add_fresh(self, array: Value) -> None:
        """A pass has made this array as scratch, which no other value stands for."""
        self._order[array] = len(self._order)

    def origins(self, array: Value) -> set[Value]:
        """The inputs, fresh arrays and results of calls in whose memory it may lie."""
        return {base for base in self._closure([array]) if base not in self._merges}

    @staticmethod
    def is_foreign(base: Value) -> bool:
        """Whether a call took it out of some object, so that it may be any array that Python can see."""
        node = base.node
        if node is None or not isinstance(node.op, p.CallOut) or isinstance(node.op, p.NativeCall):
            return False
        return OBJECT in map(type_of, node.operands)

    def is_private(self, base: Value) -> bool:
        """Whether a fresh array is only ever read, and only by this graph."""
        return base in self._order and base not in self.written and base not in self.escaping

    def may_alias(self, first: Value, second: Value) -> bool:
        """For two arrays that are defined at the same point."""
        key = base_of(first), base_of(second)
        if key not in self._answers:
            self._answers[key] = self._search(*key)
        return self._answers[key]

    def _search(self, first: Value, second: Value) -> bool:
        """Follow the later one back through loops and branches. What is fresh differs from all before it."""
        seen: set[tuple[Value, Value]] = set()
        waiting: list[tuple[Operand, Operand]] = [(first, second)]
        while waiting:
            preemption.check()
            pair = [base_of(array) for array in arrays_of(waiting.pop())]
            if len(pair) < 2:
                continue
            if pair[0] is pair[1] or pair[0] not in self._order or pair[1] not in self._order:
                return True
            earlier, later = sorted(pair, key=self._order.__getitem__)
            if (earlier, later) in seen:
                continue
            seen.add((earlier, later))
            if later in self._merges:
                group, incoming = self._merges[later]
                other_group, others = self._merges.get(earlier, (None, ()))
                waiting += zip(others if group is other_group else [earlier] * len(incoming), incoming, strict=True)
            elif later in self.inputs:
                if self.inputs_overlap:
                    return True
            elif self.is_foreign(later) and self.may_be_seen(earlier):
                return True
        return False

    def may_be_seen(self, array: Value) -> bool:
        """Whether some object of Python's may hold its memory."""
        return any(map(self._is_visible, self.origins(array)))

    def _is_visible(self, origin: Value) -> bool:
        return (
            origin in self.inputs
            or origin in self._published
            or bool(origin.node and isinstance(origin.node.op, p.CallOut))
        )

    def clobbers(self, writes: Writes, operands: Iterable[Operand]) -> bool:
        """Whether a node with these operands could give another answer after the writes."""
        return writes.has_barrier or any(
            self.may_alias(array, base) for array in arrays_of(operands) for base in writes.bases
        )
