"""Runs a frame's instructions. Whatever stops one short is dealt with here, where it can be undone."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from typing import TypeAlias

from opcodes import RETURNED, DecodedProgram, NaturalLoop, Opcode
from sot import primitives as p
from sot.autodiff.errors import FOR_OPAQUE_CODE, refusal
from sot.autodiff.intrinsics import call_within
from sot.executor import escapes, foreign
from sot.executor.branches import Arm, or_exit, two_arms
from sot.executor.frame import Fork, Frame, Point
from sot.executor.handlers import HANDLERS
from sot.executor.paths import Flow
from sot.executor.tracer import Tracer
from sot.ir.errors import NeedsConstant, Unsupported, WouldRaise
from sot.ir.graph import Node, Value, values_in
from sot.ir.sizes import Condition, equal
from sot.variables import limits
from sot.variables.base import Mutable, UnionVariable, Variable
from sot.variables.exceptions import (
    BreakKind,
    CannotMerge,
    Exited,
    GraphBreak,
    NeedsReal,
    NeedsSplit,
    Raised,
    RealOnOnePath,
    Refused,
    Restart,
    unsupported,
)
from sot.variables.kinds import boxing
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.values import ConstantVariable

Scope: TypeAlias = Callable[[int], bool]
Action: TypeAlias = Callable[[], Fork | Flow | None]

_LONGEST_MESSAGE = 64  # In instructions.
_COSTLY_REPAIR = 500  # Instructions that are not worth tracing twice on every pass.


def nowhere(pc: int) -> bool:
    return False


def everywhere(pc: int) -> bool:
    return pc != RETURNED


class Stop(Exception):
    """Outside any branch or loop, the graph ends at the root frame, so that a callee's caller is a real frame."""

    def __init__(self, cause: GraphBreak | None, frames: list[Frame]) -> None:
        self.cause, self.frames = cause, frames


class TooManySplits(Exception):
    """It ends all the branches into which an instruction has been split."""


class Stepper(Frame):
    """A `scope` says which pcs belong to the stretch of code that is being traced."""

    def __init__(
        self, tracer: Tracer, function: UserDefinedFunctionVariable, program: DecodedProgram, slots: list[Variable]
    ) -> None:
        super().__init__(tracer.trace, tracer.frames, function, program, slots)
        self.tracer = tracer
        self._splits = 0  # How often the current instruction has been split.

    def run(self, scope: Scope, first: Action | None = None) -> Flow:
        """Until every path has left the scope. The first instruction may be replaced, and need not be in it."""
        flow = self.advance(scope, first)
        return flow or self.here()

    def advance(self, scope: Scope, first: Action | None = None) -> Flow | None:
        """As `run`, but gives None where the frame itself is the one path."""
        while True:
            loop = (
                self.program.flow.loop_at(self.pc) if first is None and self.pc in self.program.loop_headers else None
            )
            flow = self.step(scope, functools.partial(self._enter_loop, loop) if loop else first or self.perform)
            if flow is not None or not scope(self.pc):
                return flow
            first = None

    def _enter_loop(self, loop: NaturalLoop) -> Flow:
        """A loop may be split as one instruction is, but the instructions in it count their own splits."""
        outer, self._splits = self._splits, 0
        try:
            return self._run_loop(loop)
        finally:
            self._splits = outer

    def _run_loop(self, loop: NaturalLoop) -> Flow:
        """From the header, until every path has left the loop."""
        raise NotImplementedError

    def perform(self) -> Fork | None:
        instruction = self.program.instructions[self.pc]
        self.tracer.count(self, instruction)
        if self.trace.speculation.real_origins and self.stack:
            self._make_real_if_due(self.stack[-1])
        self.pc += 1
        return HANDLERS[instruction.opcode](self, instruction)

    def _make_real_if_due(self, variable: Variable) -> None:
        is_due = isinstance(variable, Mutable) and variable.origin in self.trace.speculation.real_origins
        if is_due and isinstance(variable, Mutable) and boxing.can_be_real(self.trace, variable):
            boxing.make_real(self.trace, variable)

    def step(self, scope: Scope, action: Action) -> Flow | None:
        point = self.mark()
        earlier = self.resumable
        if not self.is_inlined and not self.trace.region_depth and point is earlier:
            self.points.append(point)
        if not self.is_inlined and not self.trace.region_depth and self.pc in self.trace.speculation.certain_breaks:
            return self.leave(point, self.trace.speculation.certain_breaks[self.pc])
        if not self.is_inlined and self.trace.inputs.profile.ends_with_loops and self._is_past_loops():
            cause = GraphBreak(BreakKind.REQUESTED, "the hot loop has ended")
            cause.is_quiet = True
            return self.leave(point, cause)
        try:
            try:
                flow = self._attempt(scope, action, point)
            finally:
                self.current, self.resumable = point, earlier  # Points inside a region are of no use after it.
        except Exited:
            return Flow()
        except Raised as raised:
            return self._unwind(raised, point)
        except WouldRaise:
            return self.leave(point, None)
        except NeedsConstant as error:
            self.trace.interpreter.learn_constant(error.values)
            return self._break(scope, action, point, GraphBreak(BreakKind.DATA_DEPENDENT, str(error), error.remedy))
        except Unsupported as error:
            return self._break(scope, action, point, unsupported(str(error), error.remedy))
        except GraphBreak as cause:
            # The frame that raised it may name it, and that cycle would hold every caller's locals.
            return self._break(scope, action, point, cause.with_traceback(None))
        if flow is None or len(flow.paths) != 1:
            return flow
        self.enter(*next(iter(flow.paths.items())))
        return None

    def _is_past_loops(self) -> bool:
        return not self.program.flow.loops_around(self.pc) and self.program.resumable(self.pc)

    def _break(self, scope: Scope, action: Action, point: Point, cause: GraphBreak) -> Flow | None:
        """Where a derivative is being taken, CPython performs the instruction, or else the call that led to it."""
        trace = self.trace
        if not trace.spans() or self._is_about_to_raise(point.pc):
            return self.leave(point, cause)
        if trace.is_in_backward:
            raise cause
        self.tracer.regret_choices(cause)
        cause.where = cause.where or trace.interpreter.location()
        if self.program.code is call_within.__code__:
            raise Refused(
                refusal(cause.where, f"this is not captured: {cause.reason}", f"{cause.remedy}. Or {FOR_OPAQUE_CODE}")
            )
        self.roll_back(point)
        if action == self.perform and foreign.can_perform(self, cause):
            return self.step(scope, functools.partial(foreign.perform, self, cause))
        if trace.region_depth == self.region_depth:
            raise cause
        return self.leave(point, cause)

    def _attempt(self, scope: Scope, action: Action, point: Point) -> Flow | None:
        outcome: Fork | Flow | None = None
        simulated = self.tracer.budget.instructions
        try:
            outcome = self._until_undecided(action)
            flow = self._fork(outcome, scope) if isinstance(outcome, Fork) else outcome
            return flow and self.settle(flow, scope)
        except NeedsSplit as split:
            if any(value.serial >= point.checkpoint.serial for value in values_in(split.union.tag)):
                reason = "this operation meets a value whose type depends on data"
                raise unsupported(reason, "give that value the same type on every path") from None
            self.roll_back(point)
            return self._split_and_settle(scope, action, point, split.union)
        except NeedsReal as needed:
            self.roll_back(point)
            if not escapes.make_real(self.trace, [needed.owner], point.checkpoint.time):
                raise unsupported(f"a `{needed.owner.type_name}` is needed as a real object") from None
            return self.step(scope, action) or self.here()
        except CannotMerge as error:
            if isinstance(error, RealOnOnePath) and self.tracer.budget.instructions - simulated > _COSTLY_REPAIR:
                escapes.expect_real(self.trace, error.owners)
            return self._repaired(scope, action, point, error, outcome)

    def _split_and_settle(self, scope: Scope, action: Action, point: Point, union: UnionVariable) -> Flow | None:
        try:
            return self.settle(self._limited_split(union, action), scope)
        except CannotMerge as error:
            return self._repaired(scope, action, point, error, None)

    def _repaired(self, scope: Scope, action: Action, point: Point, error: CannotMerge, fork: object) -> Flow | None:
        """Try again, with a guard in place of the branch or with the objects that differ made real."""
        self.roll_back(point)
        is_guarded = (
            isinstance(fork, Fork)
            and not isinstance(error, RealOnOnePath)
            and self.tracer.guard_condition(fork.condition)
        )
        if is_guarded or escapes.make_real(self.trace, error.owners, point.checkpoint.time):
            return self.step(scope, action) or self.here()
        raise error

    def _decided(self, condition: bool | Condition | Value) -> bool | Condition | Value:
        """Sizes are guarded, as arms that differ by size seldom merge well. So is whatever ends a recursion."""
        trace = self.trace
        condition = self.tracer.known_truth(condition)
        if isinstance(condition, bool):
            return condition
        is_size = all(value in trace.inputs.sizes for value in values_in(condition))
        if is_size and not trace.builder.optimistic and self._may_end_a_loop():
            return condition
        if is_size or trace.speculation.recursive.get(self.program.code):
            self.tracer.guard_condition(condition)
        return self.tracer.known_truth(condition)

    def _may_end_a_loop(self) -> bool:
        """Guarding such a branch would take a translation for each number of trips."""
        flow, pc = self.program.flow, self.instruction_pc
        loops = flow.loops_around(pc)
        successors = self.program.successors(pc)
        return (bool(loops) and not successors <= loops[0].body) or any(flow.loop_at(each) for each in successors)

    def _fork(self, fork: Fork, scope: Scope) -> Flow:
        """Each arm goes on for as long as no other path can join it."""
        assert self.current is not None and not isinstance(fork.condition, bool)
        origin, resumable = self.current, self.resumable
        pc, slots, stack, handled = self.pc, self.slots, self.stack, self.handled

        def arm(action: Action) -> Flow:
            self.pc, self.slots, self.stack, self.handled = pc, list(slots), list(stack), handled
            self.current, self.resumable = origin, resumable
            flow = or_exit(self.trace, lambda: self._finish_arm(action, scope))
            if flow is not None:
                return flow
            if not scope(self.pc) or self.program.flow.is_join(self.pc):
                return self.here()
            return self.run(self._dominated(self.pc, scope))

        start = self.trace.heap.objects
        arms = (Arm(start, lambda: arm(fork.then)), Arm(start, lambda: arm(fork.otherwise)))
        return self._two_arms(fork.condition, arms)

    def _finish_arm(self, action: Action, scope: Scope) -> Flow | None:
        outcome = self._until_undecided(action)
        return self._fork(outcome, scope) if isinstance(outcome, Fork) else outcome

    def _until_undecided(self, action: Action) -> Fork | Flow | None:
        outcome = action()
        while isinstance(outcome, Fork) and isinstance(taken := self._decided(outcome.condition), bool):
            outcome = outcome.then() if taken else outcome.otherwise()
        return outcome

    def _dominated(self, entry: int, scope: Scope, limit: int = sys.maxsize) -> Scope:
        flow = self.program.flow
        first = flow.order(entry)
        return lambda pc: scope(pc) and first < flow.order(pc) < limit and flow.dominates(entry, pc)

    def _limited_split(self, union: UnionVariable, action: Action) -> Flow:
        """Each operand whose type depends on data doubles the branches."""
        self._splits += 1
        if self._splits > limits.SPLITS:
            raise TooManySplits
        if self._splits > 1:
            return self._split(union, action)
        try:
            return self._split(union, action)
        except TooManySplits:
            reason = "this operation meets too many values whose types depend on data"
            raise unsupported(reason, "give them one type on every path, as by writing 0.0 for 0") from None
        finally:
            self._splits = 0

    def _split(self, union: UnionVariable, action: Action) -> Flow:
        """Trace the instruction for one alternative, and for the rest."""
        condition = equal(union.tag, next(iter(union.alternatives)))
        assert isinstance(condition, Condition)
        point, resumable = self.mark(), self.resumable

        def arm() -> Flow:
            self.restore(point)
            self.resumable = resumable
            return self.run(nowhere, action)

        start = self.trace.heap.objects
        return self._two_arms(condition, (Arm(start, arm), Arm(start, arm)))

    def settle(self, flow: Flow, scope: Scope) -> Flow:
        """Go on with each path that is still in scope, earliest first, until they have met or left it."""
        order = self.program.flow.order
        while len(flow.paths) > 1 and (pending := [pc for pc in flow.paths if scope(pc)]):
            target = min(pending, key=lambda pc: (self._awaits(pc, pending), order(pc)))
            limit = min((order(pc) for pc in pending if order(pc) > order(target)), default=sys.maxsize)
            flow = self.follow(flow, target, functools.partial(self.run, self._dominated(target, scope, limit)))
        return flow

    def _awaits(self, pc: int, pending: list[int]) -> bool:
        """Whether it is the header of a loop that another path is still in."""
        loop = self.program.flow.loop_at(pc)
        return loop is not None and any(other != pc and other in loop.body for other in pending)

    def follow(self, flow: Flow, target: int, run: Callable[[], Flow]) -> Flow:
        """Take one of the paths further."""
        path, rest = flow.paths[target], flow.without(target)

        def taken() -> Flow:
            self.enter(target, path)
            return run()

        condition = equal(flow.tag, target)
        if not rest.paths or condition is True:
            return taken()
        if isinstance(condition, bool):
            return rest
        return self._two_arms(condition, (Arm(path.objects, taken), Arm({}, lambda: rest)))

    def _two_arms(self, condition: Condition | Value, arms: tuple[Arm, Arm]) -> Flow:
        resumable = self.resumable
        try:
            return two_arms(self.trace, condition, arms, pinned=self.born)
        finally:
            self.resumable = resumable

    def _unwind(self, raised: Raised, point: Point) -> Flow | None:
        trace, handler = self.trace, self.program.instructions[point.pc].handler
        self.tracer.note_raised(raised)
        if (self.program.code, point.pc) in trace.speculation.raised_for_real:
            return self.leave(point, None)
        if handler is None or not self.program.catches(point.pc):
            if self.is_inlined and trace.region_depth == self.region_depth:
                raise raised
            return self.leave(point, None)
        if self.resumable is point:
            self.raised_at.add((self.program.code, point.pc))
        lasti = [ConstantVariable(0)] * handler.pushes_lasti
        self.pc, self.stack = handler.target, [*point.stack[: handler.depth], *lasti, raised.exception]
        return None

    def _is_about_to_raise(self, pc: int) -> bool:
        for instruction in itertools.islice(self.program.instructions, pc, pc + _LONGEST_MESSAGE):
            if instruction.opcode is Opcode.RAISE:
                return True
            if instruction.target is not None or instruction.opcode.name.startswith(
                ("POP", "STORE", "RETURN", "YIELD")
            ):
                break
        return False

    def leave(self, point: Point, cause: GraphBreak | None) -> Flow:
        """Undo the instruction, and end this path with an exit to CPython."""
        trace = self.trace
        if cause is not None and not cause.reads_locals and self._is_about_to_raise(point.pc):
            cause = None  # However the exception is made, raising it is no break.
        if cause is not None:
            self.tracer.regret_choices(cause)
        if cause is not None and cause.where is None:
            cause.where = trace.interpreter.location()
        self.roll_back(point)
        self.tracer.last_cause = cause and cause.detached()
        trace.leaving = cause
        if trace.region_depth == 0:
            raise Stop(cause, list(self.frames))
        try:
            made = self.tracer.snapshot(cause)
        except (Unsupported, GraphBreak) as error:
            if self.resumable is not point and not self.raised_at <= trace.speculation.raised_for_real:
                trace.speculation.raised_for_real |= self.raised_at
                raise Restart from None
            if cause is None and self.is_inlined and trace.region_depth == self.region_depth:
                raise WouldRaise from None
            raise cause or unsupported(str(error), error.remedy) from None
        finally:
            trace.leaving = None
        trace.builder.append(Node(p.Exit(), (), location=trace.interpreter.location(), snapshot=made))
        return Flow()
