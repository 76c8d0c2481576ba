"""Captures a loop as one node, by tracing its body until the types settle."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from opcodes import NaturalLoop, Opcode
from sot import primitives as p
from sot.executor import exits, widening
from sot.executor.carriers import ExitCarrier, LoopCarrier, key_of
from sot.executor.joining import Joiner
from sot.executor.paths import DEAD, Flow, Path, reachable
from sot.executor.stepping import Stepper
from sot.ir.errors import Unsupported
from sot.ir.graph import Location, Node, Region, Value, values_in
from sot.ir.sizes import INT_MAX, SIZE_MAX, Expr, Size, at_least, equal
from sot.ir.types import INT
from sot.variables.base import Mutable, Slots, UnionVariable, Variable, now
from sot.variables.exceptions import CannotMerge, GraphBreak, NeedsSplit
from sot.variables.kinds.iterators import IteratorVariable, SequenceIterator
from sot.variables.kinds.sequences import ListVariable
from sot.variables.kinds.values import scalar_operand
from sot.variables.state.checkpoint import Checkpoint
from sot.variables.state.speculation import Widening

_PASSES, _PASSES_FOR_OBJECTS = 12, 3
_FOR_UNSETTLED_TYPES = "keep each variable's type, rank and nesting the same from trip to trip"
_PEELED_NODES, _PEELED_FOR_OBJECTS = 48, 4000  # For a first trip that changes a number's type, or makes objects.


class NeverRepeats(Exception):
    """No path through the body comes back to the header."""


class WantsPeeling(Exception):
    """The first trip changes types or makes objects, and is small enough to be traced apart."""


class CountChanges(Exception):
    """The body advances the iterator, or changes the list that it runs over."""


def _is_same_number(first: Variable, second: Variable) -> bool:
    number = scalar_operand(first)
    return number is not None and key_of(number) == key_of(scalar_operand(second))


def _stayed(entry: Path, header: Path, back_edge: Path) -> bool:
    """Whether a variable was widened that a trip leaves as it is."""
    triples = zip(entry.values, header.values, back_edge.values, strict=True)
    return any(
        widened is not first and (last is widened or last is first or _is_same_number(first, last))
        for first, widened, last in triples
    )


class LoopTracer:
    """Traces one loop of a frame that stands at its header."""

    def __init__(self, frame: Stepper, loop: NaturalLoop) -> None:
        self.frame, self.trace, self.loop, self.header = frame, frame.trace, loop, loop.header
        self.tracer = frame.tracer
        self.key = (frame.program.code, loop.header)
        self.instruction = frame.program.instructions[loop.header]
        self.body_nodes = 0

    def _in_body(self, pc: int) -> bool:
        return pc != self.header and pc in self.loop.body

    def trip(self, flow: Flow) -> Flow:
        """Takes the path at the header round once, as straight-line code."""
        return self.frame.follow(flow, self.header, lambda: self.frame.run(self._in_body, self.frame.perform))

    def iterator(self) -> IteratorVariable | None:
        if self.instruction.opcode is not Opcode.FOR_ITER:
            return None
        iterator = self.trace.resolve(self.frame.stack[-1])
        return iterator if isinstance(iterator, IteratorVariable) else None

    def count(self) -> Size | None:
        iterator = self.iterator()
        count = iterator.remaining(self.trace) if iterator else None
        return None if count is None else self.trace.builder.simplify(count)

    def capture(
        self, iterator: IteratorVariable | None, count: Size | None, may_peel: bool, is_unrollable: bool
    ) -> Flow:
        """As a `For` over the iterator if there is one, and otherwise as a `While`."""
        frame, trace, builder = self.frame, self.trace, self.trace.builder
        entry = frame.path()
        pruned = [
            DEAD if n in entry.dead and (n in self.loop.stored or not x.tracker) else x
            for n, x in enumerate(entry.values)
        ]
        header = entry = replace(entry, values=tuple(pruned))
        before, born, carrier = trace.checkpoint(), now(), LoopCarrier(trace)
        most = (
            INT_MAX // 2 if iterator and count is not None and builder.facts.range_of(count)[1] > SIZE_MAX else SIZE_MAX
        )
        trip = Value(INT, 0, most)
        speculation, situation = trace.speculation, (self.key, widening.signature(entry), iterator is None, may_peel)
        if situation in speculation.peeled:
            raise WantsPeeling
        is_new = situation not in speculation.widenings
        if expected := self._guess(entry, iterator) if is_new else speculation.widenings[situation]:
            edges = entry, widening.back_edge(trace, entry, expected)
            values, objects = Joiner(trace, carrier, edges, pinned=frame.born, young=now()).run(entry.objects)
            header = replace(header, values=values, objects=objects)
        for passes in range(_PASSES):
            if is_unrollable:
                self.tracer.loop_of.update(dict.fromkeys([trip, *carrier.initial], self.key))
            young, body = now(), Region()
            is_guess = is_new and not passes and bool(expected)
            with self.tracer.by_choice(self._stop_guessing if is_guess else None):
                flow = self._trace_body(body, header, trip, iterator, count)
            self.body_nodes = builder.node_count - before.node_count
            if self.header not in flow.paths:
                raise NeverRepeats
            if is_guess and _stayed(entry, header, flow.paths[self.header]):
                speculation.widenings[situation] = {}
                trace.roll_back(before)
                frame.enter(self.header, entry)
                return self.capture(iterator, count, may_peel, is_unrollable)
            carrier.begin_pass()
            joiner = Joiner(trace, carrier, (header, flow.paths[self.header]), pinned=frame.born, young=young)
            values, objects = joiner.run(entry.objects)
            if not joiner.has_changed:
                self._check_rewinds(before)
                speculation.widenings[situation] = widening.learnt(trace, entry, header)
                return self._close(carrier, body, flow, header, entry, trip, iterator, count, born)
            worth_peeling = _PEELED_FOR_OBJECTS if joiner.changed_objects else _PEELED_NODES * joiner.made_union
            if may_peel and not passes and (is_new or not expected) and self.body_nodes < worth_peeling:
                speculation.peeled.add(situation)
                raise WantsPeeling
            if passes >= _PASSES_FOR_OBJECTS and joiner.changed_objects:
                grown = (each for each in reachable(values, objects) if isinstance(each, Mutable) and each.born > born)
                raise CannotMerge("the objects that this loop makes do not settle", *grown, remedy=_FOR_UNSETTLED_TYPES)
            header = replace(header, values=values, objects=objects)
            trace.roll_back(before)
        raise CannotMerge("the types in this loop do not settle", remedy=_FOR_UNSETTLED_TYPES)

    def _guess(self, entry: Path, counted: IteratorVariable | None) -> Widening:
        if not self.trace.speculation.may_guess:
            return {}
        stepped = None if counted else self.iterator()
        return widening.guessed(self.trace, entry, self.loop.stored, stepped.parts(self.trace) if stepped else ())

    def _stop_guessing(self) -> None:
        self.trace.speculation.may_guess = False

    def _trace_body(
        self, body: Region, header: Path, trip: Value, iterator: IteratorVariable | None, count: Size | None
    ) -> Flow:
        frame, trace, builder = self.frame, self.trace, self.trace.builder
        outer, resumable = builder.region, frame.resumable
        builder.region = body
        trace.region_depth += 1
        try:
            frame.enter(self.header, header)
            if iterator is None or count is None:
                self._poll()
                return frame.run(self._in_body, frame.perform)
            builder.facts = builder.facts.in_loop(trip, count)
            return self._trace_counted(iterator, trip, header)
        finally:
            builder.region, frame.resumable = outer, resumable
            trace.region_depth -= 1

    def _trace_counted(self, iterator: IteratorVariable, trip: Value, header: Path) -> Flow:
        frame, trace = self.frame, self.trace
        parts = iterator.parts(trace)
        lengths = self._list_lengths(parts)
        taken: dict[IteratorVariable, Slots] = {}

        def take() -> None:
            frame.pc += 1
            frame.push(iterator.take(trace))
            taken.update((part, trace.heap.slots(part)) for part in parts)

        iterator.skip(trace, Expr.of(trip))
        self._poll()
        flow = frame.run(self._in_body, take)
        back = flow.paths.get(self.header)
        if back is None:
            return flow
        trace.heap.adopt(back.objects)
        is_advanced = any(back.objects[part] is not slots for part, slots in taken.items())
        if is_advanced or lengths != self._list_lengths(parts):
            raise CountChanges
        objects = back.objects | {part: header.objects[part] for part in parts}
        return Flow({**flow.paths, self.header: replace(back, objects=objects)}, flow.tag)

    def _list_lengths(self, parts: list[IteratorVariable]) -> list[Size]:
        sequences = [self.trace.read(part, "sequence") for part in parts if isinstance(part, SequenceIterator)]
        if any(isinstance(sequence, UnionVariable) for sequence in sequences):
            raise CountChanges
        return [
            each.length(self.trace) for each in map(self.trace.resolve, sequences) if isinstance(each, ListVariable)
        ]

    def _poll(self) -> None:
        self.frame.mark()
        rewinds, made = len(self.trace.effects.rewinds), None
        with contextlib.suppress(Unsupported, GraphBreak, NeedsSplit):
            made = exits.snapshot(self.trace, self.frame.frames)
        del self.trace.effects.rewinds[rewinds:]
        state: Any = made and made.state
        exact = made if made and state.is_exact and not state.is_in_generator else None
        self.trace.builder.region.nodes.append(
            Node(p.Poll(), (), location=self.trace.interpreter.location(), snapshot=exact)
        )

    def _location(self) -> Location | None:
        """The loop's first line. For a loop in a polyfill, it is the user's line that led there."""
        where = self.trace.interpreter.location()
        return where and (replace(where, line=self.instruction.line) if where == self.frame.location() else where)

    def _check_rewinds(self, before: Checkpoint) -> None:
        """An exit that goes back to before the loop would also repeat the effects of the earlier trips."""
        for point in self.trace.effects.rewinds[before.rewind_count :]:
            if point.serial <= before.serial and self.trace.effects.any_since(point):
                self.tracer.enter_generators()
                raise CannotMerge("a loop with effects can fail inside a generator, an operator or a handler")

    def _close(
        self,
        loop: LoopCarrier,
        body: Region,
        flow: Flow,
        header: Path,
        entry: Path,
        trip: Value,
        iterator: IteratorVariable | None,
        count: Size | None,
        born: int,
    ) -> Flow:
        frame, trace, builder = self.frame, self.trace, self.trace.builder
        carrier = ExitCarrier(loop)

        def outside(path: Path) -> Path:
            joiner = Joiner(trace, carrier, (None, path), pinned=frame.born, young=born)
            values, objects = joiner.run(entry.objects)
            return replace(path, values=values, objects=objects, knowledge=entry.knowledge)

        trace.recall(entry.knowledge)
        paths = {}
        if iterator is not None and count is not None:
            carrier.from_header(has_run=builder.knows(at_least(count, 1)))
            paths[self.header] = outside(header)
        carrier.from_body(loop)
        paths |= {target: outside(path) for target, path in flow.paths.items() if target != self.header}
        tag: Size = next(iter(paths), self.header)
        if len(paths) > 1:
            tag = carrier.add(
                flow.tag, Value(INT, min(paths), max(self.header, *paths)), self.header if iterator else None
            )
        body.params, body.results = (trip, *carrier.params), (equal(flow.tag, self.header), *carrier.next)
        operands = (*([count] if iterator and count is not None else []), *carrier.initial)
        self.tracer.loop_count += 1
        op = p.For() if iterator else p.While()
        builder.append(Node(op, operands, tuple(carrier.results), regions=(body,), location=self._location()))
        if trip in self.tracer.loop_of:
            self.tracer.loop_of.update(dict.fromkeys([*carrier.results, *values_in(tag)], self.key))
        if iterator is None or count is None:
            return Flow(paths, tag)

        def exhausted() -> Flow:
            iterator.skip(trace, builder.facts.maximum(count, 0))
            iterator.finish(trace)
            frame.pop()
            frame.jump(self.instruction)
            return frame.here()

        return frame.follow(Flow(paths, tag), self.header, exhausted)
