"""Activity analysis: which values depend on the seeds and can reach the outputs. Only those get tangents.

It does not follow the order of the nodes. Arrays and objects that may be the same memory count as one *place*.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeGuard

from sot import primitives as p
from sot.autodiff.markers import Custom, Detach, ForeignCall, Library, Seed, ShadowCall, is_inexact
from sot.autodiff.timeline import Timeline, merged_by
from sot.ir.graph import Node, Operand, Subroutine, Value
from sot.ir.operands import array_type, arrays_of, is_array, is_view, viewed
from sot.ir.types import OBJECT, ScalarType


def is_object(x: object) -> TypeGuard[Value]:
    return isinstance(x, Value) and x.type == OBJECT


def moves_objects(node: Node) -> bool:
    """Whether it only makes, reads or changes containers, so that what goes into one comes out as the same object."""
    op = node.op
    is_sorting = isinstance(op, p.Call) and op.callee == "sorted" and all(map(is_object, node.results))
    return isinstance(op, p.ObjectOp | ShadowCall) or type(op) is p.Intrinsic or is_sorting


def is_plain_view(node: Node | None) -> bool:
    return node is not None and is_view(node) and not isinstance(node.op, Seed | Detach)


def root_of(array: Value) -> Value:
    """As `base_of`, but an array that is marked as an input or as a constant counts as another."""
    while is_plain_view(array.node):
        array = viewed(array.node)
    return array


def inputs_of(node: Node) -> Sequence[Operand]:
    """The operands that the node's derivative is taken with respect to."""
    if isinstance(node.op, Custom):
        return node.operands[: node.op.inputs]
    if isinstance(node.op, Library) and node.op.is_made:
        return node.operands[: -len(node.results)]
    return () if isinstance(node.op, Detach) else node.operands


def holders_of(node: Node, op: ForeignCall) -> list[Value]:
    """The objects in which a foreign call could leave a value for the graph to find."""
    return [x for position, x in enumerate(node.operands) if is_object(x) and position not in op.tracked]


def written_by(node: Node) -> list[Value]:
    """A subroutine's own nodes answer for it, and a foreign call is made to leave what matters alone."""
    return [] if isinstance(node.op, p.Invoke | ForeignCall) else node.written


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes that run, which those of a custom derivative do not."""
    for node in nodes:
        yield node
        for region in node.regions if isinstance(node.op, p.Control) else ():
            yield from walk(region.nodes)


class Activity:
    """A place is *tangled* if a write through one of its values can be read through another that is no view of it."""

    def __init__(self, nodes: Sequence[Node], seeds: Sequence[Value], outputs: Sequence[Operand]) -> None:
        self._leader: dict[Value, Value] = {}
        self._flows: list[tuple[Value, Value]] = []
        self._bits, self._outside = Value(OBJECT), Value(OBJECT)
        self._stores: dict[Hashable, Value] = defaultdict(lambda: Value(OBJECT))  # For foreign calls' places.
        self._merges: set[Value] = set()
        self._shared: list[Value] = []  # Arrays that go through objects or into subroutines.
        self.subroutines: dict[Subroutine, Node] = {}  # Each with its first call.
        self.nodes = list(walk(nodes))
        own = len(self.nodes)
        for node in self.nodes:  # It grows by the nodes of subroutines.
            self._connect(node)
        self._defined = {x for node in self.nodes for values in (node.results, *merged_by(node)) for x in values}
        self._defined.update(param for each in self.subroutines for param in each.graph.body.params)
        used = [*outputs, *(x for node in self.nodes for x in _operands_and_ends(node))]
        self.outside = [x for x in dict.fromkeys(arrays_of(used)) if x not in self._defined]
        for array in self.outside:
            self._unite(array, root_of(array))
        self._unite_outside_objects()
        self._varied = self._reach(seeds, self._flows)
        self._useful = self._reach(outputs, [(target, source) for source, target in self._flows])
        self._active = self._varied & self._useful
        self.returned = set(map(root_of, arrays_of(outputs)))
        self._written = {self.place(array) for node in self.nodes for array in written_by(node)}
        self._merged = {self.place(value) for value in self._merges}
        roots = {root_of(array) for array in (*arrays_of(self._defined), *self.outside)} - self._merges
        self._irregular = {self.place(root) for root in roots if array_type(root).dense_order() is None}
        self._tangled = {self.place(array) for array in self._shared}
        self._tangled |= {self.place(array) for node in self.nodes[own:] for array in written_by(node)} & self._merged
        if self._written & self._merged:
            self._find_tangles(Timeline(nodes, outputs), self.nodes[:own], outputs)

    def place(self, value: Value) -> Value:
        while (leader := self._leader.get(value, value)) is not value:
            self._leader[value] = self._leader.get(leader, leader)
            value = self._leader[value]
        return value

    def is_varied(self, x: object) -> bool:
        return isinstance(x, Value) and self.place(x) in self._varied

    def is_useful(self, x: object) -> bool:
        return isinstance(x, Value) and self.place(x) in self._useful

    def is_active(self, x: object) -> bool:
        return isinstance(x, Value) and self.place(x) in self._active

    def is_written(self, array: Value) -> bool:
        return self.place(array) in self._written

    def is_merged(self, array: Value) -> bool:
        return self.place(array) in self._merged

    def is_tangled(self, array: Value) -> bool:
        return self.place(array) in self._tangled

    def is_regular(self, array: Value) -> bool:
        """Whether the place's arrays are all views of dense ones, so that tangents can have the same strides."""
        return self.place(array) not in self._irregular

    def is_from_outside(self, value: Value) -> bool:
        """Whether the object may have existed before the span."""
        return self.place(value) is self.place(self._outside)

    def leaks_into(self, node: Node) -> bool:
        """Whether a foreign call can find a varied value by itself: in an object, or where another has kept it."""
        return isinstance(node.op, ForeignCall) and any(map(self.is_varied, self._within_reach(node.op)))

    def _within_reach(self, op: ForeignCall) -> list[Value]:
        has_objects = any(not isinstance(place, str) for place in op.places)
        return [*(self._stores[place] for place in op.places), *[self._outside] * has_objects]

    def _unite(self, *operands: Operand) -> None:
        places = [self.place(x) for x in operands if is_array(x) or is_object(x)]
        self._leader.update(dict.fromkeys(places, places[0]) if places else ())

    def _flow(self, sources: Iterable[Operand], targets: Iterable[Operand]) -> None:
        def carriers(operands: Iterable[Operand]) -> list[Value]:
            return [x for x in operands if isinstance(x, Value) and (x.type == OBJECT or is_inexact(x.type))]

        self._flows += [(source, target) for target in carriers(targets) for source in carriers(sources)]

    def _merge(self, values: Sequence[Value], passed: Sequence[Operand]) -> None:
        self._merges.update(values)
        for value, operand in zip(values, passed, strict=True):
            self._flow([operand], [value]) if isinstance(value.type, ScalarType) else self._unite(value, operand)

    def _tie(self, values: Sequence[Value], others: Sequence[Value]) -> None:
        """Each has a tangent if and only if its counterpart has."""
        self._leader.update((self.place(a), self.place(b)) for a, b in zip(values, others, strict=True))

    def _connect(self, node: Node) -> None:
        op = node.op
        if isinstance(op, p.Control):
            for values in merged_by(node):
                for passed in node.incoming:
                    self._merge(values, passed)
            self._tie(node.results, node.carried if isinstance(op, p.Loop) else node.results)
        elif isinstance(op, p.Invoke):
            body = op.function.graph.body
            if op.function not in self.subroutines:
                self.subroutines[op.function] = node
                self.nodes += walk(body.nodes)
            self._merge(body.params, node.operands)
            self._merge(node.results, body.results or node.results)
            self._tie(node.results, self.subroutines[op.function].results)
            self._shared += arrays_of(node.operands)
        elif is_plain_view(node):
            self._unite(node.result, viewed(node))
            if is_inexact(node.result.type) != is_inexact(viewed(node).type):  # Arithmetic on bits hides a dependence.
                self._flow([viewed(node)], [self._bits])
                self._flow([self._bits], [node.result])
        elif moves_objects(node):
            self._connect_objects(node)
        elif isinstance(op, ForeignCall):
            if not op.is_output:
                self._flow(
                    node.operands,
                    [*map(self._stores.__getitem__, op.places), *node.results, *holders_of(node, op)],
                )
                self._flow(self._within_reach(op), node.results)
        else:
            self._flow(inputs_of(node), [*node.results, *node.written])

    def _connect_objects(self, node: Node) -> None:
        assert isinstance(node.op, p.Call)
        values = (*node.operands, *node.results)
        arrays = [] if node.op.callee == "ndarray.tolist" else [x for x in arrays_of(values) if is_inexact(x.type)]
        held = [*filter(is_object, values), *arrays]
        self._unite(*held)
        self._shared += arrays
        self._flow(node.operands, held[:1])
        self._flow(held[:1], node.results)

    def _unite_outside_objects(self) -> None:
        """Any may hold any other, or an array that the span also has by name."""
        reaching = [node for node in self.nodes if moves_objects(node)]
        objects = [
            x for node in self.nodes for x in _operands_and_ends(node) if is_object(x) and x not in self._defined
        ]
        calls = [node for node in self.nodes if isinstance(node.op, ForeignCall) and holders_of(node, node.op)]
        objects += [x for node in calls for x in node.results]
        opened = {self.place(x) for node in reaching for x in node.operands if is_object(x)}
        self._unite(self._outside, *(x for x in objects if self.place(x) in opened))
        loaded = [x for node in reaching for x in arrays_of(node.results) if is_inexact(x.type)]
        if any(map(self.is_from_outside, loaded)):
            written = {self.place(array) for node in self.nodes for array in written_by(node)}
            seeds = [node for node in self.nodes if isinstance(node.op, Seed) and is_array(node.result)]
            are_loaded_written = any(self.place(x) in written for x in loaded)
            named = [x for x in self.outside if is_inexact(x.type) and (are_loaded_written or self.place(x) in written)]
            self._unite(self._outside, *named, *(node.result for node in seeds if self.place(node.result) in written))

    def _reach(self, start: Iterable[Operand], flows: Sequence[tuple[Value, Value]]) -> set[Value]:
        following = defaultdict(list)
        for source, target in flows:
            following[self.place(source)].append(self.place(target))
        found, waiting = set[Value](), [self.place(x) for x in start if isinstance(x, Value)]
        while waiting:
            if (place := waiting.pop()) not in found:
                found.add(place)
                waiting += following[place]
        return found

    def _find_tangles(self, timeline: Timeline, nodes: Sequence[Node], outputs: Sequence[Operand]) -> None:
        last_use: dict[Value, dict[Value, float]] = defaultdict(dict)  # By place, and then by root.
        for node in nodes:
            ends = [x for region in node.regions for x in region.results or ()]
            for operands, is_at_end in ((node.operands, False), (ends, True)):
                for root in map(root_of, arrays_of(operands)):
                    repeat, uses = timeline.outermost_repeat(node, root), last_use[self.place(root)]
                    position = timeline.last[repeat] if is_at_end or repeat is not node else timeline.first[node]
                    uses[root] = max(uses.get(root, 0), min(position, timeline.scope_end.get(root, position)))
        for root in map(root_of, arrays_of(outputs)):
            last_use[self.place(root)][root] = float("inf")
        for node in nodes:
            for target in map(root_of, written_by(node)):
                place, now = self.place(target), timeline.first[node]
                live = (x for x, end in last_use[place].items() if timeline.defined.get(x, -1) < now < end)
                if place not in self._tangled and any(
                    x is not target and timeline.aliases.may_alias(x, target) for x in live
                ):
                    self._tangled.add(place)


def _operands_and_ends(node: Node) -> list[Operand]:
    ends = [x for region in node.regions for x in region.results or ()] if isinstance(node.op, p.Control) else []
    return [*node.operands, *ends]
