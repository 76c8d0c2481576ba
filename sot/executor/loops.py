"""Decides whether a loop is unrolled or captured, and captures it by tracing its body until the types settle."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from opcodes import NaturalLoop, Opcode
from sot import primitives as p
from sot.executor import exits
from sot.executor.carriers import ExitCarrier, LoopCarrier
from sot.executor.joining import Joiner
from sot.executor.paths import DEAD, Flow, Path
from sot.executor.widening import Widening, signature
from sot.ir.errors import Unsupported
from sot.ir.graph import Location, Node, Region, Value, values_in
from sot.ir.sizes import INT_MAX, SIZE_MAX, Expr, Size, at_least, equal
from sot.ir.types import INT
from sot.variables import limits
from sot.variables.base import Slots, UnionVariable, now
from sot.variables.exceptions import Abandon, BreakKind, CannotMerge, GraphBreak, NeedsSplit, Restart
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.iterators import IteratorVariable, SequenceIterator
from sot.variables.kinds.sequences import ListVariable
from sot.variables.state.checkpoint import Checkpoint

if TYPE_CHECKING:
    from sot.executor.executor import OpcodeExecutor

_PASSES = 12
# A loop is unrolled of its own accord only while it stays this small.
_SHORT_TRIPS, _SHORT_NODES = 8, 96
_IDLE_TRIPS, _IDLE_INSTRUCTIONS = 64, 6000  # For one that adds no node at all.
_LIST_TRIPS, _LIST_NODES = 32, 256  # For one that would otherwise need a real list.
_PEELED_NODES, _PEELED_FOR_OBJECTS = 48, 4000  # For a first trip that changes a number's type, or makes objects.
_UNDECIDED_TRIPS = 32
_FOR_UNSETTLED_TYPES = "keep each variable's type, rank and nesting the same from trip to trip"
_SAMPLED_TRIPS = 2
_TABLE_NODES = 400  # Past this, a loop over a table of numbers is captured, and picks its item at run time.
_NODES_PER_LOOP = 60  # What a captured loop adds to the time that compiling takes.


class _NeverRepeats(Exception):
    pass


class _WantsPeeling(Exception):
    pass


class _CountChanges(Exception):
    """The body advances the iterator, or changes the list that it runs over."""


def run(frame: OpcodeExecutor, loop: NaturalLoop) -> Flow:
    """From the header, until every path has left the loop."""
    return _LoopRunner(frame, loop).run()


class _LoopRunner:
    def __init__(self, frame: OpcodeExecutor, loop: NaturalLoop) -> None:
        self.frame, self.trace, self.loop, self.header = frame, frame.trace, loop, loop.header
        self.tracer = frame.tracer
        self.key = (frame.program.code, loop.header)
        self.instruction = frame.program.instructions[loop.header]
        self.body_nodes = 0

    def _in_body(self, pc: int) -> bool:
        return pc != self.header and pc in self.loop.body

    def _trip(self, flow: Flow) -> Flow:
        return self.frame.follow(flow, self.header, lambda: self.frame.run(self._in_body, self.frame.perform))

    def _iterator(self) -> IteratorVariable | None:
        if self.instruction.opcode is not Opcode.FOR_ITER:
            return None
        iterator = self.trace.resolve(self.frame.stack[-1])
        return iterator if isinstance(iterator, IteratorVariable) else None

    def _count(self) -> Size | None:
        iterator = self._iterator()
        count = iterator.remaining(self.trace) if iterator else None
        return None if count is None else self.trace.builder.simplify(count)

    def run(self) -> Flow:
        frame, speculation = self.frame, self.trace.speculation
        if frame.generator and any(frame.program.instructions[pc].opcode is Opcode.YIELD for pc in self.loop.body):
            return self._run_yielding()
        iterator, count = self._iterator(), self._count()
        if isinstance(count, int) and (count <= 1 or (iterator and not self._takes_at_run_time(iterator))):
            return self._unroll_container(count)
        if self.key in speculation.unrolled:
            return self._unroll_as_learnt(count)
        if not isinstance(count, Expr) and (flow := self._unroll_if_short(count)):
            return flow
        return self._capture_somehow(may_peel=True)

    def _takes_at_run_time(self, iterator: IteratorVariable) -> bool:
        speculation = self.trace.speculation
        is_rolled = self.key in speculation.rolled and self.key not in speculation.unrolled
        return iterator.yields_data(self.trace) or (is_rolled and iterator.is_over_table(self.trace))

    def _run_yielding(self) -> Flow:
        """Most trips end at a `yield`, so the loop is captured only if one can pass without."""
        flow = self.frame.here()
        for _ in range(_IDLE_TRIPS):
            flow = self._trip(flow)
            if list(flow.paths) != [self.header]:
                break
        if self.header not in flow.paths:
            return flow
        if self.key in self.trace.speculation.unrolled:
            return self.frame.follow(flow, self.header, lambda: self._unroll_as_learnt(self._count()))
        return self.frame.follow(flow, self.header, lambda: self._capture_somehow(may_peel=False))

    def _unroll_container(self, count: int) -> Flow:
        """Where that would take too long to compile, CPython hands out the items and the body is compiled once."""
        trace = self.trace
        if self.key in trace.speculation.stepped and count > 1:
            reason = f"this loop's body would be compiled again for each of {count} items"
            raise GraphBreak(BreakKind.LIMIT, reason, "none is needed, as the body is compiled; an array is faster")
        if count <= 1:
            return self._unroll(limits.CONTAINER_ITEMS)
        point, resumable = self.frame.mark(), self.frame.resumable
        flow, size, iterator = self.frame.here(), 0, self._iterator()
        may_roll = self.key not in trace.speculation.rolled and iterator is not None and iterator.is_over_table(trace)
        for _ in range(_SAMPLED_TRIPS):  # The first trip may set things up, so the last of these is the measure.
            size = self._size()
            flow = self._trip(flow)
            if self.header not in flow.paths:
                return flow
        whole = (self._size() - size) * count
        if may_roll and whole > _TABLE_NODES:
            trace.speculation.rolled.add(self.key)
            self.frame.roll_back(point)
            self.frame.current, self.frame.resumable = point, resumable
            return self._capture_somehow(may_peel=True)
        most = limits.CONTAINER_NODES if count >= limits.MANY_ITEMS else limits.NODES
        if whole > most and count > _SAMPLED_TRIPS and trace.inputs.profile.may_break:
            trace.speculation.stepped.add(self.key)
            raise Restart
        return self._unroll(limits.CONTAINER_ITEMS, flow=flow)

    def _size(self) -> int:
        return self.trace.builder.node_count + _NODES_PER_LOOP * self.tracer.loop_count

    def _unroll(
        self, most_trips: int, most_undecided: int | None = None, *, is_optional: bool = False, flow: Flow | None = None
    ) -> Flow:
        flow, count, first_size = flow or self.frame.here(), self._count() if is_optional else None, self._size()
        for trips in range(most_trips + 1):
            flow = self._trip(flow)
            if self.header not in flow.paths:
                return flow
            scale = max(count / (trips + 1), 1) if isinstance(count, int) and trips else 1
            if is_optional and (self._size() - first_size) * scale > limits.UNROLLED_NODES:
                break
            if most_undecided is not None and trips > most_undecided and len(flow.paths) > 1:
                break
        reason = f"this loop would have to be unrolled more than {trips} times"
        raise GraphBreak(BreakKind.LIMIT, reason, "loop over a range or an array, and keep the data in arrays")

    def _unroll_as_learnt(self, count: Size | None) -> Flow:
        builder, speculation = self.trace.builder, self.trace.speculation
        self.tracer.unrolling.append(self.key)
        try:
            if count is not None and builder.hint(count) is not None:
                builder.constant(count, "the number of trips")
            return self._unroll(
                limits.UNROLLED_TRIPS, _UNDECIDED_TRIPS if not isinstance(count, int) else None, is_optional=True
            )
        except (Abandon, GraphBreak):
            speculation.unrolled.discard(self.key)
            speculation.never_unrolled.add(self.key)
            raise Restart from None
        finally:
            self.tracer.unrolling.pop()

    def _unroll_if_short(self, count: int | None) -> Flow | None:
        frame, trace = self.frame, self.trace
        most = _IDLE_TRIPS if self.loop.is_innermost else _SHORT_TRIPS
        if self.key in trace.speculation.too_big_to_unroll or (count or 0) > most:
            return None
        point, instructions, resumable = frame.mark(), self.tracer.budget.instructions, frame.resumable
        flow = frame.here()
        with contextlib.suppress(CannotMerge):
            for trips in range(1, most + 2):
                flow = self._trip(flow)
                if self.header not in flow.paths:
                    return flow
                nodes, expected = trace.builder.node_count - point.checkpoint.node_count, max(count or 0, trips)
                is_big = nodes * expected > _SHORT_NODES * trips or (nodes and expected > _SHORT_TRIPS)
                is_undecided = count is None and len(flow.paths) > 1
                if is_big or is_undecided or self.tracer.budget.instructions - instructions > _IDLE_INSTRUCTIONS:
                    break
        trace.speculation.too_big_to_unroll.add(self.key)
        frame.roll_back(point)
        frame.resumable = resumable
        return None

    def _is_unrollable(self, count: Size | None) -> bool:
        if self.key in self.trace.speculation.never_unrolled:
            return False
        likely = 0 if count is None else self.trace.builder.hint(count)
        return likely is not None and likely <= limits.UNROLLED_TRIPS

    def _capture_somehow(self, *, may_peel: bool) -> Flow:
        frame, trace = self.frame, self.trace
        iterator, count = self._iterator(), self._count()
        is_counted = count is not None and iterator is not None and self._takes_at_run_time(iterator)
        while True:
            point, resumable, born = frame.mark(), frame.resumable, now()
            try:
                return self._capture(iterator if is_counted else None, count, may_peel)
            except (_NeverRepeats, _WantsPeeling, _CountChanges, CannotMerge) as error:
                failure: Exception = error.with_traceback(None)  # Or a cycle would hold this frame.
            frame.roll_back(point)
            frame.current, frame.resumable = point, resumable
            owner = failure.owner if isinstance(failure, CannotMerge) else None
            if isinstance(failure, _CountChanges):
                is_counted = False
            elif isinstance(owner, ListVariable) and owner.born < born and runtime_lists.can_be_real(trace, owner):
                if isinstance(count, int) and count <= _LIST_TRIPS and count * self.body_nodes <= _LIST_NODES:
                    return self._unroll(count)
                runtime_lists.make_real(trace, owner)
                self.tracer.note_real_list(owner, self.key if self._is_unrollable(count) else None)
            elif may_peel:
                if count is not None and self.key not in self.tracer.resumed_loops:
                    trace.builder.prefers(at_least(count, 1))  # Or the first trip's types would outlive the loop.
                flow = self._trip(frame.here())
                if self.header not in flow.paths:
                    return flow
                return frame.follow(flow, self.header, lambda: self._capture_somehow(may_peel=False))
            elif isinstance(failure, _NeverRepeats) and (last := self._last_trip()):
                return last
            elif self._is_unrollable(count):
                trace.speculation.unrolled.add(self.key)
                raise Restart
            elif isinstance(failure, _NeverRepeats):
                raise self.tracer.last_cause or CannotMerge("this loop can only be traced one trip at a time")
            else:
                raise failure

    def _last_trip(self) -> Flow | None:
        """One trip, if no path goes round again."""
        point, resumable = self.frame.mark(), self.frame.resumable
        flow = self._trip(self.frame.here())
        if self.header not in flow.paths:
            return flow
        self.frame.roll_back(point)
        self.frame.resumable = resumable
        return None

    def _capture(self, iterator: IteratorVariable | None, count: Size | None, may_peel: bool) -> Flow:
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
        is_unrollable = self._is_unrollable(count)
        situation = self.key, signature(entry), iterator is None, may_peel
        if situation in self.tracer.peeled:
            raise _WantsPeeling
        if earlier := self.tracer.widenings.get(situation):
            joiner = Joiner(trace, carrier, (entry, earlier.back_edge(trace, entry)), pinned=frame.born, young=now())
            values, objects = joiner.run(entry.objects)
            header = replace(header, values=values, objects=objects)
        for passes in range(_PASSES):
            if is_unrollable:
                self.tracer.loop_of.update(dict.fromkeys([trip, *carrier.initial], self.key))
            young, body = now(), Region()
            flow = self._trace_body(body, header, trip, iterator, count)
            self.body_nodes = builder.node_count - before.node_count
            if self.header not in flow.paths:
                raise _NeverRepeats
            carrier.begin_pass()
            joiner = Joiner(trace, carrier, (header, flow.paths[self.header]), pinned=frame.born, young=young)
            values, objects = joiner.run(entry.objects)
            if not joiner.has_changed:
                self._check_rewinds(before)
                self.tracer.widenings[situation] = Widening(entry, header)
                return self._close(carrier, body, flow, header, entry, trip, iterator, count, born)
            worth_peeling = _PEELED_FOR_OBJECTS if joiner.changed_objects else _PEELED_NODES * joiner.made_union
            if may_peel and not passes and not earlier and self.body_nodes < worth_peeling:
                self.tracer.peeled.add(situation)
                raise _WantsPeeling
            header = replace(header, values=values, objects=objects)
            trace.roll_back(before)
        raise CannotMerge("the types in this loop do not settle", remedy=_FOR_UNSETTLED_TYPES)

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
            raise _CountChanges
        objects = back.objects | {part: header.objects[part] for part in parts}
        return Flow({**flow.paths, self.header: replace(back, objects=objects)}, flow.tag)

    def _list_lengths(self, parts: list[IteratorVariable]) -> list[Size]:
        sequences = [self.trace.read(part, "sequence") for part in parts if isinstance(part, SequenceIterator)]
        if any(isinstance(sequence, UnionVariable) for sequence in sequences):
            raise _CountChanges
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
        exact = made if made and state.is_exact else None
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
