"""ONNX has values and no memory. This finds the writes whose effect could not be expressed with values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sot import primitives as p
from sot.export.errors import ExportError
from sot.ir.graph import Graph, Node, Region, Value
from sot.ir.operands import base_of, is_array


@dataclass
class _State:
    """What passes through a loop or a branch gets a second name for the same memory: that is a pair.

    A name is stale once the memory may have been written through its other name.
    """

    pairs: set[tuple[Value, Value]] = field(default_factory=set)
    stale: dict[Value, Node] = field(default_factory=dict)

    def joined(self, other: _State) -> _State:
        return _State(self.pairs | other.pairs, other.stale | self.stale)

    def copy(self) -> _State:
        return self.joined(self)

    def partners(self, root: Value) -> set[Value]:
        return {second for first, second in self.pairs if first is root}

    def forget(self, names: Sequence[Value]) -> None:
        self.pairs = {pair for pair in self.pairs if pair[0] not in names and pair[1] not in names}
        self.stale = {name: node for name, node in self.stale.items() if name not in names}

    def bind(self, names: Sequence[Value], sources: Sequence[object]) -> None:
        roots = {name: base_of(source) for name, source in zip(names, sources, strict=True) if is_array(source)}
        pairs = set()
        for name, root in roots.items():
            same = {root, *self.partners(root)}
            others = same.difference(names) | {other for other in roots if other is not name and roots[other] in same}
            pairs |= {pair for other in others for pair in ((name, other), (other, name))}
        stale = {name: self.stale[root] for name, root in roots.items() if root in self.stale}
        self.forget(names)
        self.pairs |= pairs
        self.stale |= stale

    def read(self, operands: Sequence[object]) -> None:
        for root in map(base_of, filter(is_array, operands)):
            if root in self.stale:
                reason = "this writes to an array that a loop or a branch has given two names, and both are used"
                raise ExportError(f"{reason}: write to a copy", self.stale[root].location)


def check_writes(graph: Graph) -> None:
    _visit(graph.body, _State(), set(graph.body.params)).read(graph.body.results or ())


def _visit(region: Region, state: _State, inputs: set[Value]) -> _State:
    for node in region.nodes:
        if isinstance(node.op, p.If):
            before, state = state, _State()
            for arm in node.regions:
                after = _visit(arm, before.copy(), inputs)
                if arm.results is not None:
                    after.bind(node.results, arm.results)
                    state = state.joined(after)
        elif node.regions:
            state = _visit_loop(node, state, inputs)
        elif not isinstance(node.op, p.View):
            state.read(node.operands)
            state.forget(node.results)
            for root in map(base_of, node.written):
                if root in inputs or not inputs.isdisjoint(state.partners(root)):
                    reason = (
                        "this writes to an argument or a weight, and a model cannot: copy it, or call a layer's eval()"
                    )
                    raise ExportError(reason, node.location)
                state.stale |= dict.fromkeys(state.partners(root), node)
    return state


def _visit_loop(node: Node, state: _State, inputs: set[Value]) -> _State:
    body = node.body
    carried = body.params[1:]
    state.bind(carried, node.initial)
    while True:
        after = _visit(body, state.copy(), inputs)
        if body.results is None:
            break
        after.bind(carried, body.results[1:])
        before, state = state, state.joined(after)
        if state == before:
            break
    state.bind(node.results, carried)
    return state
