"""What the executor does on behalf of Variables: inlined calls, generators, branches and snapshots."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from types import CodeType
from typing import Any

from guards import Guard, predicates
from opcodes import RETURNED, DecodedProgram, Opcode, decode, yields_of
from sot import primitives as p
from sot.executor import exits
from sot.executor.branches import Arm, or_exit, two_arms
from sot.executor.executor import OpcodeInlineExecutor
from sot.executor.frame import Point
from sot.executor.handlers.control import throw_into
from sot.executor.paths import Flow, Path, older_than, reachable
from sot.executor.subroutines import LARGE_NODES, SubroutineTracer
from sot.executor.tracer import Budget, Tracer, too_big
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Location, Region, Snapshot, Value
from sot.ir.sizes import Truth
from sot.variables import libraries, limits
from sot.variables.base import EXHAUSTED, Mutable, Variable, now
from sot.variables.exceptions import BreakKind, Exited, GraphBreak, Raised, Restart, unsupported
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.generators import FINISHED, RUNNING, Suspended, UserDefinedGeneratorVariable, renewed
from sot.variables.kinds.instances import CellVariable
from sot.variables.kinds.values import NONE, ArrayVariable
from sot.variables.python import PythonTrace
from sot.variables.state.checkpoint import Checkpoint
from sot.variables.state.speculation import Profile, SpeculationLog
from sot.variables.state.trace import Trace

_NESTED_RECURSIONS = 3
_INLINED_RECURSIONS = 100


def warnings_are_errors() -> bool:
    return any(entry[0] == "error" and issubclass(RuntimeWarning, entry[2]) for entry in warnings.filters)


class FrameInterpreter:
    """The `Interpreter` of one attempt at tracing, which owns that attempt's `Trace` and `Tracer`."""

    def __init__(self, profile: Profile, speculation: SpeculationLog, budget: Budget) -> None:
        self.trace: Trace = PythonTrace(self, profile, speculation)
        self.tracer = Tracer(self.trace, budget)
        self.frames = self.tracer.frames
        self._rollbacks = 0  # The cached snapshot holds only until the trace is next rolled back.
        self._snapshot: tuple[Point | None, int, Snapshot] | None = None
        self._shared: dict[Region, tuple[int, Checkpoint, Snapshot]] = {}  # With the position of its first node.
        self._subroutines = SubroutineTracer(self.tracer)

    def release(self) -> None:
        """End the attempt, and let go of the user's objects without waiting for a collection."""
        self.tracer.budget.nodes += self.trace.discarded_nodes + self.trace.builder.node_count
        self.trace.release()
        for frame in self.frames:
            vars(frame.function).clear()
        self.frames.clear()
        vars(self.tracer).clear()
        vars(self).clear()

    def pause(self) -> None:
        self.tracer.pauses_next = True

    def location(self) -> Location | None:
        users = (frame for frame in reversed(self.frames) if libraries.is_users(frame.function.real_globals))
        frame = next(users, self.frames[0] if self.frames else None)
        return frame.location() if frame else None

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        trace = self.trace
        if may_be_earlier and (shared := self._earlier_snapshot()):
            return shared
        point, cached = self.frames[-1].current, self._snapshot if self._rollbacks == trace.rollbacks else None
        if cached is None or cached[0] is not point or cached[1] != len(trace.effects.ages):
            cached = point, len(trace.effects.ages), self.tracer.snapshot()
            self._snapshot, self._rollbacks = cached, trace.rollbacks
        made = cached[2]
        if may_be_earlier and exits.is_worth_sharing(made, has_many_checks=trace.objects.is_used):
            made = exits.shared(made)
            self._shared[trace.builder.region] = len(trace.builder.region.nodes), trace.effects.rewinds[-1], made
        return made

    def _earlier_snapshot(self) -> Snapshot | None:
        """The latest that is shared in this region or in the branches around it, if no effect has followed."""
        region: Region | None = self.trace.builder.region
        while region is not None:
            position, since, made = self._shared.get(region, (0, None, None))
            if since and any(node.snapshot is made for node in region.nodes[position : position + 1]):
                return None if self.trace.effects.any_since(since) else made
            region = self.trace.outer_regions.get(region)
        return None

    def origin(self) -> Hashable:
        frames = self.frames[self.trace.subroutine.depth if self.trace.subroutine else 0 :]
        return tuple([(id(frame.program.code), frame.instruction_pc) for frame in frames])

    def note_effects(self, first_node: int, *, repeatable: bool = False) -> None:
        nodes = self.trace.builder.region.nodes[first_node:]
        if any(not isinstance(node.op, p.View | p.Control) for node in nodes):
            self._note_computation()
        for node in filter(lambda each: each.has_effect, nodes):
            state: Any = node.snapshot and node.snapshot.state
            if repeatable:
                node.snapshot = node.snapshot and Snapshot(node.snapshot.values, replace(state, is_repeatable=True))
                continue
            op, is_exact = node.op, not state or (state.is_exact and self.trace.in_tail)
            if isinstance(op, p.CallOut) and not isinstance(op, p.Intrinsic) and not is_exact:
                self.tracer.enter_generators()
                raise Unsupported(f"`{op.callee}` has an effect, and is called by a generator or an operator")
            self.trace.effects.record(node)

    def _note_computation(self) -> None:
        """A handler must get the exception from the very operation, if a filter makes one of NumPy's warning."""
        self.trace.effects.uses_numpy = True
        if not self.trace.speculation.precise and any(
            frame.program.catches(frame.instruction_pc) for frame in self.frames
        ):
            if warnings_are_errors():
                self.trace.speculation.precise = True
                raise Restart
            self.trace.guards.add(Guard(predicates.WARNINGS_ARE_NOT_ERRORS, are_errors=warnings_are_errors))

    def branch(self, condition: Truth | Value, then: Callable[[], Variable], other: Callable[[], Variable]) -> Variable:
        condition = self.tracer.known_truth(condition)
        if isinstance(condition, bool):
            return then() if condition else other()

        def finish(run: Callable[[], Variable]) -> Flow:
            return Flow.only(RETURNED, Path((run(),), dict(self.trace.heap.objects), self.trace.knowledge()))

        def arm(run: Callable[[], Variable]) -> Arm:
            return Arm(self.trace.heap.objects, lambda: or_exit(self.trace, lambda: finish(run)))

        flow = two_arms(self.trace, condition, (arm(then), arm(other)), pinned=now())
        if not flow.paths:
            raise Exited
        path = flow.paths[RETURNED]
        self.trace.heap.adopt(path.objects)
        self.trace.recall(path.knowledge)
        return path.values[0]

    def _new_frame(
        self, function: UserDefinedFunctionVariable, code: CodeType, slots: list[Variable]
    ) -> OpcodeInlineExecutor:
        self._check_recursion(function, code, slots)
        if len(self.frames) >= limits.INLINE_DEPTH:
            reason = f"calls are nested more than {limits.INLINE_DEPTH} deep"
            raise GraphBreak(
                BreakKind.LIMIT, reason, "if it is a recursion, write it as a loop; otherwise there is none"
            )
        if excess := too_big(code):
            raise excess
        return OpcodeInlineExecutor(self.tracer, function, decode(code), slots)

    def _check_recursion(self, function: UserDefinedFunctionVariable, code: CodeType, slots: list[Variable]) -> None:
        """A call from inside a branch of an earlier one would never end, unless guards can settle that branch."""
        depths = {frame.region_depth for frame in self.frames if frame.program.code is code}
        caller = next(
            (f.program.code for f in reversed(self.frames) if not f.program.code.co_name.startswith("<")), None
        )
        is_endless = (
            len(depths) >= (1 if caller is code else _NESTED_RECURSIONS) and self.trace.region_depth not in depths
        )
        if not depths or not libraries.is_users(function.real_globals):
            return
        self.tracer.recursions[code] += 1
        is_vast = self.tracer.recursions[code] > _INLINED_RECURSIONS or len(self.frames) >= limits.INLINE_DEPTH
        is_vast = is_vast or (self.trace.region_depth not in depths and self._is_costly_to_copy(code, slots))
        if (is_endless or is_vast) and self._subroutines.may_serve(code):
            self.trace.speculation.subroutines[code] = True
            self.trace.speculation.endless.update([code] * is_endless)
            raise Restart
        if not is_endless:
            return
        if self.trace.speculation.recursive.get(code) is not False:
            self.trace.speculation.recursive[code] = code not in self.trace.speculation.recursive
            raise Restart
        reason = f"how deeply `{code.co_qualname}` calls itself depends on data"
        raise GraphBreak(BreakKind.CONTROL_FLOW, reason, "write it as a loop")

    def _is_costly_to_copy(self, code: CodeType, slots: list[Variable]) -> bool:
        """Whether a call that is under way has grown large, and has no arrays that inlining could fuse."""
        outer = next(frame for frame in self.frames if frame.program.code is code)
        is_large = self.trace.builder.node_count - outer.first_node > LARGE_NODES
        return is_large and not any(isinstance(each, ArrayVariable) for each in reachable(slots, {}))

    def inline(self, function: Mutable, slots: list[Variable]) -> Variable:
        assert isinstance(function, UserDefinedFunctionVariable)
        code = function.code(self.trace)
        if self.trace.speculation.subroutines.get(code):
            return self._subroutines.call(function, code, slots)
        frame = self._new_frame(function, code, slots)
        frame.is_transparent = self.trace.in_tail
        result = frame.result()
        nodes = self.trace.builder.node_count - frame.first_node
        self._subroutines.note_inlined(function, code, nodes, [*slots, result])
        return result

    def resume(self, generator: Mutable, sent: Variable, *, throws: bool = False) -> Variable:
        assert isinstance(generator, UserDefinedGeneratorVariable)
        state = self.trace.resolve(self.trace.read(generator, "frame"))
        if state is RUNNING:
            raise WouldRaise
        if not isinstance(state, Suspended) or (throws and state.form is None):
            self.trace.heap.replace(
                generator, {**self.trace.heap.slots(generator), "frame": FINISHED, "returned": NONE}
            )
            if throws:
                raise Raised(sent)
            return EXHAUSTED
        if generator.outlives_errors and self._is_seen_by_a_handler(generator):
            self.trace.speculation.real_stand_ins.add(generator.cls)
            raise Restart
        function = self.trace.resolve(self.trace.read(generator, "function"))
        assert isinstance(function, UserDefinedFunctionVariable)
        count = len(decode(generator.code).slot_names)
        frame = self._new_frame(function, generator.code, list(state.children[:count]))
        frame.generator, frame.handled = generator, state.children[-1]
        if not throws and self._is_next_trip(generator, frame.program):
            self.tracer.could_enter_generators = True
            frame.is_transparent = self.trace.speculation.enters_generators
        self.trace.heap.write(generator, "frame", RUNNING)
        frame.stack = [renewed(self.trace, each) for each in state.children[count:-1]]
        first = None
        if state.form is not None:
            assert frame.program.instructions[state.form].opcode is Opcode.YIELD
            frame.push(sent)
            frame.pc = state.form if throws else state.form + 1
            first = functools.partial(throw_into, frame) if throws else None
        try:
            return frame.result(first)
        except Raised as raised:
            if issubclass(raised.exception.cls, StopIteration):
                raise WouldRaise from None
            self.trace.heap.write(generator, "frame", FINISHED)
            raise

    def _is_seen_by_a_handler(self, iterator: Mutable) -> bool:
        """Whether code that catches an error from here could go on with it."""
        catching = [n for n, frame in enumerate(self.frames) if frame.program.catches(frame.instruction_pc)]
        return bool(catching) and self.trace.inputs.profile.may_break and self.is_named(iterator, catching[-1] + 1)

    def _is_next_trip(self, generator: Mutable, program: DecodedProgram) -> bool:
        """Whether a `for` over the generator is taking an item, which CPython could finish by asking again."""
        caller = self.frames[-1]
        if caller.current is None or caller.program.instructions[caller.current.pc].opcode is not Opcode.FOR_ITER:
            return False
        return self.trace.narrow(caller.current.stack[-1]) is generator and all(
            map(program.resumable, yields_of(program))
        )

    def super_arguments(self) -> tuple[Variable, Variable]:
        frame = self.frames[-1]
        code, names = frame.program.code, frame.program.slot_names
        if "__class__" not in code.co_freevars or not code.co_argcount or frame.program.comprehension_slots & {0}:
            raise unsupported("`super()` needs a real frame here")
        cell, receiver = self.trace.resolve(frame.slots[names.index("__class__")]), frame.slots[0]
        assert isinstance(cell, CellVariable)
        if names[0] in code.co_cellvars:
            holder = self.trace.resolve(receiver)
            assert isinstance(holder, CellVariable)
            receiver = self.trace.read(holder, holder.CONTENT)
        return self.trace.present(self.trace.read(cell, cell.CONTENT)), self.trace.present(self.trace.resolve(receiver))

    def caller_globals(self, depth: int) -> Variable:
        if depth >= len(self.frames):
            raise GraphBreak(BreakKind.FRAME_ACCESS, "this needs a frame outside the traced function")
        return self.trace.read(self.frames[-1 - depth].function, "__globals__")

    def first_arguments(self, code: CodeType) -> list[Variable]:
        return [frame.slots[0] for frame in self.frames[1:] if frame.program.code is code]

    def is_named(self, variable: Mutable, depth: int | None = None) -> bool:
        named = [each for frame in self.frames[:depth] for each in frame.slots]
        return variable in reachable(named, self.trace.heap.objects)

    def is_referenced(self, variable: Mutable) -> bool:
        roots: list[Variable] = [x for frame in self.frames for x in (*frame.slots, *frame.stack, frame.function)]
        roots += older_than(self.frames[-1].born, self.trace.heap.objects)
        return variable in reachable(roots, self.trace.heap.objects)

    def learn_constant(self, values: Iterable[Value], *, if_short: bool = False) -> None:
        loops = self.tracer.loops_behind(values)
        if loops and (not if_short or loops <= self.tracer.short_loops):
            self.trace.speculation.unrolled |= loops
            raise Restart
