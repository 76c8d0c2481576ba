"""Decides whether a loop is unrolled, peeled or captured."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

from opcodes import NaturalLoop, Opcode
from sot.executor import escapes
from sot.executor.frame import Point
from sot.executor.loop_capture import CountChanges, LoopTracer, NeverRepeats, WantsPeeling
from sot.executor.paths import Flow, reachable
from sot.executor.stepping import Stepper
from sot.ir.operands import arrays_of
from sot.ir.sizes import Expr, Size, at_least
from sot.variables import limits
from sot.variables.base import Mutable, now
from sot.variables.exceptions import Abandon, BreakKind, CannotMerge, GraphBreak, RealOnOnePath, Restart
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.sequences import ListVariable
from sot.variables.state.heap import forwarded

# A loop is unrolled of its own accord only while it stays this small.
_SHORT_TRIPS, _SHORT_NODES = 8, 96
_TRIAL_NODES = 2 * _SHORT_NODES  # Past this, finding out is given up in mid-trip.
_IDLE_TRIPS, _IDLE_INSTRUCTIONS = 64, 6000  # For one that adds no node at all.
_LIST_TRIPS, _LIST_NODES = 32, 256  # For one that would otherwise need a real list.
_UNDECIDED_TRIPS = 32
_SAMPLED_TRIPS = 2
_TABLE_NODES = 400  # Past this, a loop over a table of numbers is captured, and picks its item at run time.
_OBJECT_NODES = 800  # Past this, a loop over a short list of objects is captured too.
_NODES_PER_LOOP = 60  # What a captured loop adds to the time that compiling takes.


class UnrollingPolicy:
    def __init__(self, frame: Stepper, loop: NaturalLoop) -> None:
        self.frame, self.trace, self.tracer = frame, frame.trace, frame.tracer
        self.loop, self.header = loop, loop.header
        self.traced = LoopTracer(frame, loop)
        self.key = self.traced.key

    def run(self) -> Flow:
        frame, speculation = self.frame, self.trace.speculation
        if frame.generator and any(frame.program.instructions[pc].opcode is Opcode.YIELD for pc in self.loop.body):
            return self._run_yielding()
        iterator, count = self.traced.iterator(), self.traced.count()
        if self.trace.has_markers and self._goes_over_leaves():
            return self._unroll(limits.CONTAINER_ITEMS)
        if isinstance(count, int) and (count <= 1 or (iterator and not self._takes_at_run_time(iterator))):
            return self._unroll_container(count)
        if self.key in speculation.unrolled:
            return self._unroll_as_learnt(count)
        if iterator and isinstance(count, int | Expr) and (containers := self._read_by_choice(iterator)):
            most = limits.UNROLLED_TRIPS if self.trace.inputs.profile.may_break else limits.CONTAINER_ITEMS
            is_few = (self.trace.builder.hint(count) or 0) <= most
            with self.tracer.by_choice(functools.partial(self._simulate, containers) if is_few else None):
                return self._capture_somehow(may_peel=True)
        if not isinstance(count, Expr) and (flow := self._unroll_if_short(count)):
            return flow
        return self._capture_somehow(may_peel=True)

    def _goes_over_leaves(self) -> bool:
        """Whether `sot.gradients` is behind the loop. Each leaf of its arguments has to be a value of its own."""
        modules = (str(frame.function.real_globals.get("__name__")) for frame in reversed(self.frame.frames))
        callers = (name for name in modules if not name.startswith(("sot.variables.", "sot.nn.layer")))
        return next(callers, "").startswith("sot.gradients.")

    def _takes_at_run_time(self, iterator: IteratorVariable) -> bool:
        speculation = self.trace.speculation
        is_rolled = self.key in speculation.rolled and self.key not in speculation.unrolled
        return iterator.yields_data(self.trace) or (is_rolled and iterator.is_over_table(self.trace))

    def _read_by_choice(self, iterator: IteratorVariable) -> list[Mutable]:
        """The lists of objects that the loop goes through, where it could also be unrolled over them."""
        lists = [each for each in iterator.containers(self.trace) if isinstance(each, ListVariable)]
        lists = [each for each in lists if not runtime_lists.is_data(self.trace, each)]
        return [each for each in lists if runtime_lists.has_many_objects(self.trace, each)]

    def _simulate(self, containers: list[Mutable]) -> None:
        self.trace.speculation.simulated.update(each.tracker or each.origin for each in containers)
        self.trace.forms.real.difference_update(each.tracker for each in containers)

    def _roll_over_objects(self, containers: list[Mutable], point: Point, resumable: Point | None) -> Flow | None:
        """Scalar code gains nothing from a copy for each object."""
        trace = self.trace
        added = (
            inner for node in point.checkpoint.region.nodes[point.checkpoint.region_length :] for inner in node.walk()
        )
        if not containers or any(arrays_of(node.results) for node in added):
            return None
        if not all(runtime_lists.may_choose_real(trace, each) for each in containers):
            return None
        if outside := {each.tracker for each in containers if each.tracker}:
            if outside <= trace.speculation.read_in_place:
                return None
            trace.speculation.read_in_place |= outside
            raise Restart
        self.frame.roll_back(point)
        self.frame.current, self.frame.resumable = point, resumable
        escapes.make_real(trace, containers, now())
        with self.tracer.by_choice(functools.partial(self._simulate, containers)):
            return self._capture_somehow(may_peel=True)

    def _run_yielding(self) -> Flow:
        """Most trips end at a `yield`, so the loop is captured only if one can pass without."""
        flow, most = self.frame.here(), self.tracer.budget.instructions + _IDLE_INSTRUCTIONS
        for _ in range(_IDLE_TRIPS):
            flow = self.traced.trip(flow)
            if list(flow.paths) != [self.header] or self.tracer.budget.instructions > most:
                break
        if self.header not in flow.paths:
            return flow
        if self.key in self.trace.speculation.unrolled:
            return self.frame.follow(flow, self.header, lambda: self._unroll_as_learnt(self.traced.count()))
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
        flow, size, iterator = self.frame.here(), 0, self.traced.iterator()
        may_roll = self.key not in trace.speculation.rolled and iterator is not None and iterator.is_over_table(trace)
        containers = iterator.containers(trace) if iterator else []
        for _ in range(_SAMPLED_TRIPS):  # The first trip may set things up, so the last of these is the measure.
            size = self._size()
            flow = self.traced.trip(flow)
            if self.header not in flow.paths:
                return flow
        whole = (self._size() - size) * count
        if may_roll and whole > _TABLE_NODES:
            trace.speculation.rolled.add(self.key)
            self.frame.roll_back(point)
            self.frame.current, self.frame.resumable = point, resumable
            return self._capture_somehow(may_peel=True)
        is_large = whole > _OBJECT_NODES and count > _SAMPLED_TRIPS
        if is_large and (rolled := self._roll_over_objects(containers, point, resumable)):
            return rolled
        most = limits.CONTAINER_NODES if count >= limits.MANY_ITEMS else limits.NODES
        if whole > most and count > _SAMPLED_TRIPS and trace.inputs.profile.may_break and not trace.spans():
            trace.speculation.stepped.add(self.key)
            raise Restart
        return self._unroll(limits.CONTAINER_ITEMS, flow=flow)

    def _size(self) -> int:
        return self.trace.builder.node_count + _NODES_PER_LOOP * self.tracer.loop_count

    def _unroll(
        self, most_trips: int, most_undecided: int | None = None, *, is_optional: bool = False, flow: Flow | None = None
    ) -> Flow:
        flow, count, first_size = flow or self.frame.here(), self.traced.count() if is_optional else None, self._size()
        for trips in range(most_trips + 1):
            flow = self.traced.trip(flow)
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
        with contextlib.suppress(CannotMerge), self.tracer.on_trial(_TRIAL_NODES):
            for trips in range(1, most + 2):
                flow = self.traced.trip(flow)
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
        if count is not None and likely is not None and likely <= _LIST_TRIPS:
            self.tracer.short_loops.add(self.key)
        return likely is not None and likely <= limits.UNROLLED_TRIPS

    def _capture_somehow(self, *, may_peel: bool) -> Flow:
        frame, trace = self.frame, self.trace
        iterator, count = self.traced.iterator(), self.traced.count()
        if origins := trace.speculation.real_in_loops.get(self.key):
            held = reachable((x for each in frame.frames for x in (*each.slots, *each.stack)), trace.heap.objects)
            self._make_real([x for x in trace.heap.objects if x.origin in origins and x in held], now(), count)
        is_counted = count is not None and iterator is not None and self._takes_at_run_time(iterator)
        while True:
            point, resumable, born = frame.mark(), frame.resumable, now()
            try:
                return self.traced.capture(
                    iterator if is_counted else None, count, may_peel, self._is_unrollable(count)
                )
            except (NeverRepeats, WantsPeeling, CountChanges, CannotMerge) as error:
                failure: Exception = error.with_traceback(None)  # Or a cycle would hold this frame.
            frame.roll_back(point)
            frame.current, frame.resumable = point, resumable
            owners = failure.owners if isinstance(failure, CannotMerge) else ()
            is_growing = len(owners) == 1 and isinstance(owners[0], ListVariable) and owners[0].born < born
            is_short = isinstance(count, int) and count <= _LIST_TRIPS
            if isinstance(failure, CountChanges):
                is_counted = False
            elif (
                is_growing
                and not isinstance(failure, RealOnOnePath)
                and isinstance(count, int)
                and is_short
                and count * self.traced.body_nodes <= _LIST_NODES
            ):
                return self._unroll(count)
            elif (is_growing or isinstance(failure, RealOnOnePath)) and self._make_real(owners, born, count):
                is_counted = is_counted and iterator is not None and self._takes_at_run_time(iterator)
            elif may_peel:
                if count is not None and self.key not in self.tracer.resumed_loops:
                    trace.builder.prefers(at_least(count, 1))  # Or the first trip's types would outlive the loop.
                flow = self.traced.trip(frame.here())
                if self.header not in flow.paths:
                    return flow
                return frame.follow(flow, self.header, lambda: self._capture_somehow(may_peel=False))
            elif isinstance(failure, NeverRepeats) and (last := self._last_trip()):
                return last
            elif not (is_short and self._is_unrollable(count)) and self._make_real(owners, born, count):
                is_counted = is_counted and iterator is not None and self._takes_at_run_time(iterator)
            elif self._is_unrollable(count):
                trace.speculation.unrolled.add(self.key)
                raise Restart
            elif isinstance(failure, NeverRepeats):
                raise self.tracer.last_cause or CannotMerge("this loop can only be traced one trip at a time")
            else:
                raise failure

    def _make_real(self, owners: Sequence[Mutable], since: int, count: Size | None) -> bool:
        made = escapes.make_real(self.trace, owners, since)
        origins = (
            each.origin for each in owners if each.origin and forwarded(self.trace.heap.objects, each) is not each
        )
        self.trace.speculation.real_in_loops.setdefault(self.key, set()).update(origins)
        if self._is_unrollable(count):  # Unrolling may yet be needed, if a later use has to know the items.
            self.tracer.loop_of.update(dict.fromkeys((each.operand for each in made), self.key))
        return bool(made)

    def _last_trip(self) -> Flow | None:
        """One trip, if no path goes round again."""
        point, resumable = self.frame.mark(), self.frame.resumable
        flow = self.traced.trip(self.frame.here())
        if self.header not in flow.paths:
            return flow
        self.frame.roll_back(point)
        self.frame.resumable = resumable
        return None
