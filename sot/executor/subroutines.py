"""Traces a function once, as a subroutine of the graph, so that it can call itself.

It is traced in the caller's own trace, and may read the simulated objects that were there before it. Whatever it
changes has to be real, because each call would leave it in another state.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Hashable, Sequence
from dataclasses import replace
from types import CodeType

from guards import DerivedTracker, Tracker
from opcodes import decode
from sot import primitives as p
from sot import stack
from sot.analysis.uses import free_values
from sot.executor import escapes
from sot.executor.executor import OpcodeInlineExecutor
from sot.executor.exits import ExitState
from sot.executor.paths import reachable
from sot.executor.signatures import Definition, Passing
from sot.executor.tracer import Tracer
from sot.ir.cloning import clone_graph
from sot.ir.errors import Unsupported
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region, Snapshot, Subroutine, Value, as_operand
from sot.ir.operands import is_array, operand_key
from sot.ir.primitive import ANY_EFFECT, READS
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.ir.types import INT
from sot.variables import libraries
from sot.variables.base import MISSING, GraphVariable, Mutable, Slots, UnionVariable, Variable, now
from sot.variables.binding import parameter_count
from sot.variables.exceptions import Exited, Restart
from sot.variables.kinds import boxing, real
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.instances import INSTANCE_DICT
from sot.variables.kinds.mappings import DictVariable, Item, same_keys
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ArrayVariable, ConstantVariable
from sot.variables.state.checkpoint import Checkpoint, Knowledge
from sot.variables.state.forms import Form
from sot.variables.state.heap import NO_SLOTS
from sot.variables.state.scope import Scope

_PASSES = 12
# Past both, a helper is compiled once. A call then costs little beside its body.
LARGE_NODES, _COPIED_NODES = 150, 600
_SPARE_FRAMES = DerivedTracker("{spare}()", spare=stack.spare_frames)
_FLOOR = DerivedTracker("{floor}()", floor=stack.floor)


class SubroutineFrame(OpcodeInlineExecutor):
    """What it raises goes to CPython, since its caller is known only at run time."""

    is_inlined = False


class SubroutineTracer:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.trace, self.speculation = tracer, tracer.trace, tracer.trace.speculation
        self._open: list[Definition] = []
        self._limits: dict[Tracker, Value] = {}
        self._copies: dict[CodeType, dict[Hashable, int]] = {}  # The nodes of each inlined call, by its place.

    def may_serve(self, code: CodeType) -> bool:
        is_plain = not code.co_flags & inspect.CO_GENERATOR and not code.co_name.startswith(("<list", "<dict", "<set"))
        return is_plain and self.trace.inputs.profile.may_choose_real and code not in self.speculation.subroutines

    def note_inlined(
        self, function: UserDefinedFunctionVariable, code: CodeType, nodes: int, passed: Sequence[Variable]
    ) -> None:
        """A large helper that is called from many places becomes a subroutine, unless its arrays could be fused."""
        if nodes < LARGE_NODES or not self.may_serve(code) or not libraries.is_users(function.real_globals):
            return
        copies = self._copies.setdefault(code, {})
        copies[self.trace.interpreter.origin()] = nodes
        if sum(copies.values()) - nodes < _COPIED_NODES:
            return
        held = reachable(passed, {})
        if not any(isinstance(each, ArrayVariable) and each.tracker is None for each in held):
            self.speculation.subroutines[code] = True
            raise Restart

    def _give_up(self, code: CodeType) -> None:
        self.speculation.subroutines[code] = False

    def call(self, function: UserDefinedFunctionVariable, code: CodeType, slots: list[Variable]) -> Variable:
        slots = self._resolved(slots)
        definition = next((each for each in reversed(self._open) if each.code is code), None)
        if definition is not None:
            self._admit(definition, function, slots)
            if definition.is_outdated or definition.result.is_empty:
                self._leave()
            return self._invoke(definition, slots, exports=())
        definition = self._reusable(function, code, slots) or self._define(function, code, slots)
        if definition.result.is_empty:
            self._leave()
        return self._invoke(definition, slots, exports=list(definition.scope.imports))

    def _leave(self) -> None:
        self.trace.builder.add(p.Exit(), [], [], can_fail=True)
        raise Exited

    def _resolved(self, slots: list[Variable]) -> list[Variable]:
        return [
            each if isinstance(each, UnionVariable) else self.trace.resolve(each)
            for each in map(self.trace.narrow, slots)
        ]

    def _form(self, code: CodeType, position: int | None) -> Form:
        return self.trace.forms.place(code, position)

    def _admit(self, definition: Definition, function: Variable, slots: list[Variable]) -> None:
        """Widens the signature as far as the call needs."""
        code = definition.code
        differing = self._differing(definition, slots)
        if function is not definition.function or any(position >= parameter_count(code) for position in differing):
            self._give_up(code)
            raise Restart
        self.speculation.varying.update((code, position) for position in differing)
        for position in (*differing, *definition.parameters):
            boxing.admit(self.trace, slots[position], self._form(code, position))
        definition.is_outdated |= bool(differing) or any(each.is_outdated for each in definition.parameters.values())

    def _differing(self, definition: Definition, slots: list[Variable]) -> list[int]:
        return [n for n, fixed in definition.fixed.items() if not _is_same(self.trace.resolve(fixed), slots[n])]

    def _visible_state(self, function: Variable, fixed: dict[int, Variable]) -> dict[Mutable, Slots]:
        objects = self.trace.heap.objects
        roots = [function, *fixed.values(), *(owner for owner in objects if owner.tracker)]
        return {
            each: objects[each] for each in reachable(roots, objects) if isinstance(each, Mutable) and each in objects
        }

    def _reusable(self, function: Variable, code: CodeType, slots: list[Variable]) -> Definition | None:
        for each in reversed(self.tracer.definitions):
            if (
                each.code is code
                and each.function is function
                and not each.is_outdated
                and each.within == self._open[: len(each.within)]
            ):
                if any(position >= parameter_count(code) for position in self._differing(each, slots)):
                    return None  # Its cells have been made real anew.
                self._admit(each, function, slots)
                state = self._visible_state(function, each.fixed)
                is_same = state.keys() == each.state.keys() and all(
                    each.state[owner] is state[owner] for owner in state
                )
                return each if is_same and not each.is_outdated else None
        return None

    def _define(self, function: UserDefinedFunctionVariable, code: CodeType, slots: list[Variable]) -> Definition:
        """Traces the body until its signature, and what it predicts of objects, no longer change."""
        trace, log = self.trace, self.trace.objects
        for _ in range(_PASSES):
            slots = self._resolved(slots)
            parameters = enumerate(slots[: parameter_count(code)])
            self.speculation.varying.update((code, position) for position, slot in parameters if _is_computed(slot))
            varying = [position for position in range(len(slots)) if (code, position) in self.speculation.varying]
            for position in varying:
                boxing.admit(trace, slots[position], self._form(code, position))
            fixed = {position: slot for position, slot in enumerate(slots) if position not in varying}
            definition = Definition(
                code,
                function,
                fixed,
                {position: Passing(self._form(code, position)) for position in varying},
                Passing(self._form(code, None)),
                Scope(now(), len(self.tracer.frames)),
                self._visible_state(function, fixed),
                code in self.speculation.effectful,
                Subroutine(Graph(code.co_name, Region())),
                list(self._open),
            )
            before, known, defined = trace.checkpoint(), log.relied_on, len(self.tracer.definitions)
            log.relied_on = {}
            try:
                self._trace_body(definition, function)
                changed = [
                    (owner, slots) for owner, slots in trace.heap.changed_since(before.heap) if owner.born < before.time
                ]
                is_settled = not (
                    self._finds_effects(definition, before) or definition.is_outdated or log.is_outdated or changed
                )
            finally:
                relied_on, log.relied_on = log.relied_on, known
            trace.roll_back(before)
            if is_settled:
                log.relied_on = relied_on | known
                self.tracer.definitions.append(definition)
                return definition
            del self.tracer.definitions[defined:]
            self._make_real(code, changed)
        self._give_up(code)
        raise Restart

    def _trace_body(self, definition: Definition, function: UserDefinedFunctionVariable) -> None:
        trace, builder, body = self.trace, self.trace.builder, definition.body
        outer = builder.region, trace.subroutine, trace.in_tail
        declared = {position: passing.declare() for position, passing in definition.parameters.items()}
        body.params = (Value(INT, 1, SIZE_MAX), *(value for values in declared.values() for value in values))
        slots = [definition.fixed.get(position, MISSING) for position in range(len(decode(definition.code).slot_names))]
        builder.region, trace.subroutine = body, definition.scope
        trace.heap.adopt(trace.heap.objects)
        trace.recall(Knowledge(Facts(), 0))  # Only what is guarded holds in every call.
        trace.region_depth += 1
        self._open.append(definition)
        frame = SubroutineFrame(self.tracer, function, decode(definition.code), slots)
        is_optional = definition.code not in self.speculation.endless
        try:
            with self.tracer.by_choice(functools.partial(self._give_up, definition.code) if is_optional else None):
                self._receive(frame, definition, declared)
                result = frame.result()
            boxing.admit(trace, result, definition.result.form)
            definition.is_outdated |= definition.result.is_outdated
            body.results = None if definition.is_outdated else tuple(definition.result.send(trace, result))
        except Exited:
            pass
        finally:
            self._open.pop()
            trace.region_depth -= 1
            builder.region, trace.subroutine, trace.in_tail = outer

    def _receive(self, frame: SubroutineFrame, definition: Definition, declared: dict[int, list[Value]]) -> None:
        """An argument may fail a check, and its exit needs them all. So the frame first has them as bare objects."""
        self.tracer.frames.append(frame)
        try:
            for position, passing in definition.parameters.items():
                frame.slots[position] = passing.receive(self.trace, iter(declared[position]), is_checked=False)
            frame.mark()
            for position, passing in definition.parameters.items():
                frame.slots[position] = passing.receive(self.trace, iter(declared[position]))
        finally:
            self.tracer.frames.pop()

    def _finds_effects(self, definition: Definition, before: Checkpoint) -> bool:
        """Whether it was wrong to assume none. A break counts, so that its exit is taken and reported."""
        states = (node.snapshot.state for node in definition.body.walk() if node.snapshot)
        has_effects = self.trace.effects.any_since(before) or any(isinstance(x, ExitState) and x.cause for x in states)
        if has_effects:
            self.speculation.effectful.add(definition.code)
        return has_effects and not definition.has_effects

    def _make_real(self, code: CodeType, changed: Sequence[tuple[Mutable, Slots]]) -> None:
        trace, entries, owners = self.trace, set[tuple[Tracker, Hashable]](), dict[Mutable, None]()
        instances = {slots.get(INSTANCE_DICT): owner for owner, slots in trace.heap.objects.items()}
        for owner, slots in changed:
            if isinstance(owner, DictVariable) and owner.is_namespace and owner.tracker:
                earlier = trace.heap.objects.get(owner, NO_SLOTS)
                keys = (slot.key for slot in slots if isinstance(slot, Item) and slots[slot] is not earlier.get(slot))
                entries.update((owner.tracker, key) for key in keys)
            else:
                owners[instances.get(owner, owner)] = None
        if not trace.forms.real.issuperset(entries):
            trace.forms.real.update(entries)
            raise Restart
        if entries or not all(boxing.can_be_real(trace, owner) for owner in owners):
            self._give_up(code)
            raise Restart
        escapes.make_real(trace, owners, now())

    def _room(self) -> Size:
        """How many more frames fit under the current one."""
        frames = self.tracer.frames
        if not self._open:
            return self._unhinted(_SPARE_FRAMES, -SIZE_MAX, SIZE_MAX) - len(frames)
        return Expr.of(self._open[-1].body.params[0]) - (len(frames) - self._open[-1].scope.depth)

    def _invoke(self, definition: Definition, slots: list[Variable], exports: Sequence[Mutable]) -> Variable:
        trace, room = self.trace, self._room()
        real.check(trace, stack.check_room, room, self._unhinted(_FLOOR, 0, 2**62))
        operands = [
            each for position, passing in definition.parameters.items() for each in passing.send(trace, slots[position])
        ]
        results, effects = definition.result.declare(), ANY_EFFECT if definition.has_effects else READS
        trace.exports = exports if definition.has_effects else ()
        try:
            made = self.tracer.snapshot()
        finally:
            trace.exports = ()
        assert isinstance(made.state, ExitState)
        if definition.has_effects and not (made.state.is_exact and trace.in_tail):
            self.tracer.enter_generators()
            name = definition.code.co_qualname
            raise Unsupported(f"`{name}` calls itself and has effects, and a generator or an operator calls it")
        op = p.Invoke(
            definition.code.co_name,
            tuple(range(len(results))),
            effects,
            function=definition.subroutine,
            needs_frame=False,
        )
        snapshot = Snapshot(made.values, replace(made.state, is_repeatable=not definition.has_effects))
        node = Node(op, (room, *operands), tuple(results), location=trace.interpreter.location(), snapshot=snapshot)
        trace.builder.append(node)
        if definition.has_effects:
            trace.effects.record(node)
        return definition.result.receive(trace, iter(results))

    def _unhinted(self, tracker: Tracker, low: int, high: int) -> Expr:
        """An input that no guard may name, since it differs from call to call."""
        if tracker not in self._limits:
            self._limits[tracker] = self.trace.inputs.add(tracker, 0, INT, low, high)
            del self.trace.inputs.hints[self._limits[tracker]]
        return Expr.of(self._limits[tracker])


def _is_computed(variable: Variable) -> bool:
    """Whether nothing is lost by passing it at run time."""
    if isinstance(variable, TupleVariable):
        return any(map(_is_computed, variable.children))
    is_passable = isinstance(variable, GraphVariable | UnionVariable) and not isinstance(variable, ArrayVariable)
    return is_passable and variable.tracker is None


def _is_same(first: Variable, second: Variable) -> bool:
    if isinstance(first, ConstantVariable) and isinstance(second, ConstantVariable):
        return same_keys([first.value], (second.value,))
    if isinstance(first, GraphVariable) and isinstance(second, GraphVariable):
        return operand_key(first.operand) == operand_key(second.operand)
    return first is second


def close(body: Region, definitions: Sequence[Definition]) -> None:
    """Makes parameters of the values that each subroutine takes from around it, and has every call pass them."""
    bodies = {each.subroutine: each.body for each in definitions}
    calls = [node for region in (body, *bodies.values()) for node in region.walk() if isinstance(node.op, p.Invoke)]
    captured: dict[Subroutine, list[Value]] = {each: [] for each in bodies}
    is_settled = False
    while not is_settled:
        is_settled = True
        for subroutine, region in bodies.items():
            known = {*region.params, *captured[subroutine]}
            if found := [value for value in free_values(region.nodes, region.results or ()) if value not in known]:
                captured[subroutine] += found
                is_settled = False
                for node in calls:
                    if isinstance(node.op, p.Invoke) and node.op.function is subroutine:
                        node.operands += tuple(map(as_operand, found))
    for node in calls:
        if isinstance(node.op, p.Invoke) and node.has_effect:
            writes = tuple(position for position, operand in enumerate(node.operands) if is_array(operand))
            node.op = replace(node.op, effects=replace(node.op.effects, writes=writes))
    for subroutine, region in bodies.items():
        region.params += tuple(captured[subroutine])
        subroutine.graph = clone_graph(subroutine.graph)
