"""Checkpointing: splits a loop whose tape would be large into segments, of which only the first states are kept.

    for i in range(n):          for s in range(ceil(n / L)):        # Tapes its state.
        step(i)           =>        for j in range(L):              # Tapes nothing, until it is run again.
                                        step(s * L + j)

That costs one more forward sweep, and brings the memory from n trips' tapes down to about 2 * sqrt(n).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from sot import primitives as p
from sot.analysis.uses import defined_in
from sot.autodiff.activity import Activity, walk
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Segment
from sot.autodiff.replay import can_replay
from sot.ir.graph import Node, Operand, Region, Value, as_operand, new_index, replace_uses, values_in
from sot.ir.operands import array_type, arrays_of, base_of, is_array, values_of
from sot.ir.sizes import SIZE_MAX, Size, at_least, derive, substitute
from sot.ir.types import BOOL, ArrayType

TAPE_BYTES = 256 << 20  # By an estimate that errs on the high side.
_SEGMENT_BYTES = 32 << 20  # Shorter segments would save little.
_LEAST_SAVING = 2  # As a factor on the memory.
_LIKELY_TRIPS, _LIKELY_SIZE = 10_000, 32  # Of a loop at the top that has no count, and of anything else unknown.


class Checkpoints:
    def __init__(self, e: Emitter, activity: Activity) -> None:
        self.e, self.activity = e, activity

    def place(self, nodes: Sequence[Node]) -> None:
        """Changes the loops in place."""
        for node in nodes:
            length = self._segment_length(node) if isinstance(node.op, p.Loop) else None
            for region in node.regions if isinstance(node.op, p.Control) else ():
                self.place(region.nodes)
            if length is not None:
                self._split(node, length)

    def _known(self, size: Size) -> Size:
        """With a likely number for whatever no guard could check."""
        unknown = (value for value in values_in(size) if value not in self.e.hints)
        return substitute(size, {value: max(value.low, min(_LIKELY_SIZE, value.high)) for value in unknown})

    def _bytes(self, value: Value) -> Size:
        return self._known(array_type(value).size) * array_type(value).dtype.itemsize if is_array(value) else 8

    def _tape_bytes(self, nodes: Sequence[Node], local: set[Value], overwritten: set[Value]) -> Size:
        """What one run of the nodes may add to tapes. `overwritten` has the arrays whose writes may be logged."""
        e = self.e
        read = (x for node in nodes if not node.regions and e.is_linear_node(node) for x in values_of(node.operands))
        kept = {base_of(x) for x in read if not e.is_linear(x)} & local
        total: Size = sum(map(self._bytes, kept))
        for node in nodes:
            if isinstance(node.op, p.Control):
                trips = self._known(node.count) if isinstance(node.op, p.For) else _LIKELY_SIZE
                for region in node.regions:
                    total += self._tape_bytes(region.nodes, local, overwritten) * (
                        1 if isinstance(node.op, p.If) else trips
                    )
            elif node.written and base_of(node.written[0]) in overwritten:
                total += 8 if isinstance(node.op, p.Store) else self._bytes(node.written[0])
        return total

    def _segment_length(self, loop: Node) -> int | None:
        e, inner, local = self.e, list(walk([loop])), defined_in(loop.body)
        written = [x for node in inner for x in node.written if not e.is_linear(x)]
        linear = [node for node in inner if not node.regions and e.is_linear_node(node)]
        read = {base_of(x) for node in linear for x in arrays_of(node.operands)}
        read |= {
            base_of(x)
            for base in read
            if base.node and not base.node.regions
            for x in arrays_of(base.node.operands)
            if not e.is_linear(base)
        }
        each = self._tape_bytes(loop.body.nodes, local, read - local)
        is_counted = isinstance(loop.op, p.For) and e.hint(loop.count) is not None
        trips = loop.count if is_counted else _LIKELY_TRIPS
        if not linear or e.decide(at_least(TAPE_BYTES, each * trips), "the size of the tape"):
            return None
        arrays = [x for node in inner for x in arrays_of(node.operands)]
        if any(x in e.shadows for x in arrays) or any(map(self.activity.is_tangled, written)):
            return None
        if any(array_type(x).dense_order() is None for x in arrays_of(loop.carried)):
            return None
        if not can_replay(e, [loop], self.activity, with_objects=False):
            return None
        state = {*loop.carried, *(base for base in map(base_of, written) if base not in local)} - e.tangents
        each, trips, held = max(e.hint(each), 1), e.hint(trips), e.hint(sum(map(self._bytes, state)))
        length = max(math.isqrt(trips * held // each), _SEGMENT_BYTES // each, 1)
        return length if _LEAST_SAVING * (length * each + trips // length * held) < trips * each else None

    def _twins(self, values: Sequence[Value]) -> tuple[Value, ...]:
        twins = tuple(value.twin() for value in values)
        mapping = {value: as_operand(twin) for value, twin in zip(values, twins, strict=True)}
        for value, twin in zip(values, twins, strict=True):
            if isinstance(twin.type, ArrayType):
                twin.type = twin.type.map_sizes(lambda size: substitute(size, mapping))
            self.e.tangents.update([twin] if value in self.e.tangents else [])
        return twins

    def _split(self, loop: Node, length: int) -> None:
        body, (segment, index), (trip, step) = loop.body, new_index(SIZE_MAX), new_index(length - 1)
        replace_uses(body, {loop.trip: index * length + step})
        body.params = (trip, *loop.carried)
        count: Size = length
        if isinstance(loop.op, p.For):
            count = derive("min", loop.count - index * length, length)
            loop.operands = (derive("floordiv", loop.count + (length - 1), length), *loop.initial)
        carried, results = self._twins(loop.carried), self._twins(loop.carried)
        inner = Node(Segment(), (count, *map(as_operand, carried)), results, (body,), loop.location)
        assert body.results is not None
        again: Operand = True
        if body.results[0] is not True:
            inner.carry(again := Value(BOOL), True, body.results[0])
        loop.regions = (Region((segment, *carried), [inner], (again, *map(as_operand, results))),)
