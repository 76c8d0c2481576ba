"""The trace as the executor keeps it: frames, checkpoints, effects and budgets."""

from __future__ import annotations

import functools
import math
import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, TypeVar

from guards import Guard, GuardKind, Tracker
from opcodes import RETURNED, Instruction, Opcode, decode, opcode_count
from sot import preemption, settings
from sot.executor import exits
from sot.executor.branches import Arm, two_arms
from sot.executor.carriers import serial_now
from sot.executor.executor import OpcodeInlineExecutor
from sot.executor.frame import Checkpoint, Frame, Point
from sot.executor.handlers.control import throw_into
from sot.executor.paths import Exited, Flow, Knowledge, Path, older_than, reachable
from sot.executor.widening import Widening
from sot.ir.control import EXIT, IF
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Kind, Location, Node, Region, Snapshot, Value, values_in
from sot.ir.sizes import Truth
from sot.ops.primitives import CALL, LOAD
from sot.variables import libraries, limits
from sot.variables.base import EXHAUSTED, Mutable, Variable, now
from sot.variables.callables import UserDefinedFunctionVariable
from sot.variables.exceptions import Abandon, BreakKind, GraphBreak, Raised, Restart, unsupported
from sot.variables.generators import FINISHED, RUNNING, Suspended, UserDefinedGeneratorVariable
from sot.variables.inputs import Profile
from sot.variables.instances import TRACEBACK, CellVariable, ExceptionVariable
from sot.variables.sequences import ListVariable, RealItems
from sot.variables.trace import Lessons, LoopKey, Trace
from sot.variables.values import NONE, RuntimeObjectVariable, is_none

T = TypeVar("T")
_ANY_OBJECT = -1  # The age of an effect on something that may have existed before the trace.
_FOR_LONG_TRACES = "loops over Python objects are unrolled: keep their data in arrays, or decorate only the array code"
_NESTED_RECURSIONS = 3
_FRESH_KINDS = (Kind.CREATE, Kind.ELEMENTWISE, Kind.REDUCE, Kind.PRODUCT, Kind.MEMORY, Kind.CALL)


def _deadline() -> float:
    return time.thread_time() + limits.SECONDS if settings.adaptive() else math.inf


@dataclass
class Budget:
    """Shared by all attempts at one translation. Code that adds no nodes gains little from being traced."""

    instructions: int = 0
    nodes: int = 0
    deadline: float = field(default_factory=_deadline)


def warnings_are_errors() -> bool:
    return any(entry[0] == "error" and issubclass(RuntimeWarning, entry[2]) for entry in warnings.filters)


def too_big(code: CodeType) -> GraphBreak | None:
    """Decoding a function that is far too big would itself be a stall."""
    if opcode_count(code) <= 2 * limits.FUNCTION_INSTRUCTIONS:
        program = decode(code)
        if (
            len(program.instructions) <= limits.FUNCTION_INSTRUCTIONS
            and len(program.slot_names) <= limits.FUNCTION_LOCALS
        ):
            return None
    most = f"{limits.FUNCTION_INSTRUCTIONS} instructions or {limits.FUNCTION_LOCALS} variables"
    return GraphBreak(BreakKind.LIMIT, f"`{code.co_qualname}` has more than {most}", "split it into smaller functions")


class Tracer(Trace):
    def __init__(self, profile: Profile, lessons: Lessons, budget: Budget) -> None:
        super().__init__(profile, lessons)
        self.budget = budget
        self.frames: list[Frame] = []
        self.points: list[Point] = []  # Where in the root frame the graph could end.
        self.effects: list[int] = []  # For each effect, the serial of the value whose memory it changes.
        self.rewinds: list[Checkpoint] = []  # Where the snapshots so far go back to.
        self.loop_of: dict[Value, LoopKey] = {}  # For values that unrolling a loop might make constant.
        self.unrolling: list[LoopKey] = []
        self.widenings: dict[Hashable, Widening] = {}  # These two are by loop, and by the state it is entered in.
        self.peeled: set[Hashable] = set()
        self.resumed_loops: set[LoopKey] = set()  # Those that the trace starts inside, on any trip.
        self.on_instruction: Callable[[Frame, Instruction], None] | None = None
        self.last_cause: GraphBreak | None = None
        self.loop_count = 0
        self.has_handlers = False  # Whether a `try` or a `with` covers any instruction so far.
        self._pinned_truths: dict[Tracker | None, bool] = {}
        self._snapshot: tuple[Point | None, int, Snapshot] | None = None
        self._shared_snapshot: tuple[Region, Checkpoint, Snapshot] | None = None

    def release(self) -> None:
        """Let go of the user's objects now. The trace has cycles, and would otherwise hold them until a collection."""
        for variable in (*self._unread.values(), *self.tracked.values(), *self.identified.values()):
            vars(variable).clear()
        for frame in self.frames:
            vars(frame.function).clear()
        for part in (self.inputs, self.builder, self.heap, self):
            vars(part).clear()

    @staticmethod
    def is_own_module(namespace: dict[str, Any]) -> bool:
        name = dict.get(namespace, "__name__")
        return type(name) is str and name.startswith("sot.")

    # Checkpoints.

    def knowledge(self) -> Knowledge:
        return Knowledge(self.builder.facts, len(self.builder.guarded))

    def recall(self, knowledge: Knowledge) -> None:
        facts = knowledge.facts
        for condition in self.builder.guarded[knowledge.guard_count :]:
            facts = facts.assuming(condition)
        self.builder.facts = facts

    def checkpoint(self) -> Checkpoint:
        region = self.builder.region
        return Checkpoint(
            self.heap.mark(),
            region,
            len(region.nodes),
            self.builder.node_count,
            self.knowledge(),
            len(self.effects),
            len(self.rewinds),
            len(self.points),
            serial_now(),
            now(),
        )

    def roll_back(self, to: Checkpoint) -> None:
        self.heap.rollback(to.heap)
        self.builder.region = to.region
        del to.region.nodes[to.region_length :]
        self.budget.nodes += self.builder.node_count - to.node_count
        self.builder.node_count = to.node_count
        self.recall(to.knowledge)
        del self.effects[to.effect_count :], self.rewinds[to.rewind_count :], self.points[to.point_count + 1 :]
        self._snapshot = self._shared_snapshot = None

    def note_point(self, frame: Frame, point: Point) -> None:
        if self.region_depth == 0 and len(self.frames) == 1 and point is frame.resumable:
            self.points.append(point)

    def count(self, frame: Frame, instruction: Instruction) -> None:
        budget = self.budget
        budget.instructions += 1
        self.has_handlers = self.has_handlers or (instruction.handler is not None and frame.program.catches(frame.pc))
        if self.on_instruction:
            self.on_instruction(frame, instruction)
        if self.pauses_next:
            self._pause(frame, instruction)
        preemption.check()
        if budget.instructions % 256:
            return
        nodes = budget.nodes + self.builder.node_count
        allowed = min(limits.INSTRUCTIONS, limits.INSTRUCTIONS_WITHOUT_NODES + limits.INSTRUCTIONS_PER_NODE * nodes)
        if self.builder.node_count > limits.NODES:
            reason = f"the graph would have more than {limits.NODES} nodes"
        elif budget.instructions > allowed:
            reason = f"tracing would simulate more than {allowed} instructions"
        elif time.thread_time() > budget.deadline:
            reason = f"tracing takes more than {limits.SECONDS:g} seconds"
        else:
            return
        if self.unrolling:  # The attempt without that unrolling starts afresh.
            budget.instructions = 0
        cause = GraphBreak(BreakKind.LIMIT, reason, _FOR_LONG_TRACES)
        cause.where = self.location()
        raise Abandon(cause)

    def _pause(self, frame: Frame, instruction: Instruction) -> None:
        """Once, however often the code is traced again."""
        self.pauses_next = False
        if (frame.program.code, frame.pc) not in self.lessons.paused_at:
            self.lessons.paused_at.add((frame.program.code, frame.pc))
            variables = dict(zip(frame.program.slot_names, frame.slots, strict=True))  # noqa: F841
            sys.breakpointhook()  # Look at `instruction`, `variables` and `frame.stack`.
            self.budget.deadline = _deadline()

    # Positions and snapshots.

    def location(self) -> Location | None:
        users = (frame for frame in reversed(self.frames) if libraries.is_users(frame.function.real_globals))
        frame = next(users, self.frames[0] if self.frames else None)
        return frame.location() if frame else None

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        if may_be_earlier and self._shared_snapshot is not None:
            region, since, shared = self._shared_snapshot
            if region is self.builder.region and not self.has_effects_since(since):
                return shared
        point = self.frames[-1].current
        if self._snapshot is None or self._snapshot[0] is not point or self._snapshot[1] != len(self.effects):
            self._snapshot = point, len(self.effects), exits.snapshot(self)
        made = self._snapshot[2]
        if may_be_earlier and exits.is_worth_sharing(made):
            made = exits.shared(made)
            self._shared_snapshot = self.builder.region, self.rewinds[-1], made
        return made

    def has_effects_since(self, point: Checkpoint) -> bool:
        """Changes to memory that was allocated since then cannot be seen from there."""
        return any(age < point.serial for age in self.effects[point.effect_count :])

    def note_effects(self, first_node: int, *, repeatable: bool = False) -> None:
        nodes = self.builder.region.nodes[first_node:]
        if any(node.op.kind not in (Kind.VIEW, Kind.CONTROL) for node in nodes):
            self._note_computation()
        for node in filter(lambda each: each.has_effect, nodes):
            state: Any = node.snapshot and node.snapshot.state
            if repeatable:
                node.snapshot = node.snapshot and Snapshot(node.snapshot.values, replace(state, is_repeatable=True))
                continue
            if state and node.op is CALL and not (state.is_exact and self.in_tail):
                raise Unsupported(f"`{node.attrs['name']}` has an effect, and is called by a generator or an operator")
            is_plain_write = node.op.writes or node.attrs.get("on_list")
            self.effects.append(_age(node.operands[0]) if is_plain_write else _ANY_OBJECT)

    def _note_computation(self) -> None:
        """A handler must get the exception from the very operation, if a filter makes one of NumPy's warning."""
        self.uses_numpy = True
        if not self.lessons.precise and any(frame.program.catches(frame.instruction_pc) for frame in self.frames):
            if warnings_are_errors():
                self.lessons.precise = True
                raise Restart
            self.guard(Guard(GuardKind.STATE, "not {warnings_are_errors}()", warnings_are_errors=warnings_are_errors))

    def note_raised(self, raised: Raised) -> None:
        exception = raised.exception
        assert isinstance(exception, ExceptionVariable)
        if not raised.again:
            context = next((frame.handled for frame in reversed(self.frames) if not is_none(frame.handled)), None)
            if context is not None and context is not exception:
                self.heap.write(exception, "__context__", context)
            self.heap.write(exception, "__traceback__", TRACEBACK)
            raised.again = True

    # Conditions.

    def known_truth(self, condition: Truth | Value) -> Truth | Value:
        if isinstance(condition, Value):
            return self._pinned_truths.get(self.inputs.trackers.get(condition), condition)
        return self.builder.settle(condition)

    def guard_condition(self, condition: Truth | Value) -> bool:
        """Settle it by a guard, if that is possible and has not been done."""
        if isinstance(self.known_truth(condition), bool) or self.builder.hint(condition) is None:
            return False
        answer = self.builder.constant(condition, "the branch")
        if isinstance(condition, Value):  # The instruction is traced again, and then has a new value for this.
            self._pinned_truths[self.inputs.trackers[condition]] = answer
        return True

    def or_exit(self, attempt: Callable[[], T]) -> T | Flow:
        """In an arm, what raises is a side exit from that arm alone."""
        before = self.checkpoint()
        try:
            return attempt()
        except Exited:
            return Flow()
        except (WouldRaise, Raised):
            self.roll_back(before)
            self.builder.append(Node(EXIT, (), location=self.location(), snapshot=self.snapshot()))
            return Flow()

    def branch(self, condition: Truth | Value, then: Callable[[], Variable], other: Callable[[], Variable]) -> Variable:
        condition = self.known_truth(condition)
        if isinstance(condition, bool):
            return then() if condition else other()

        def finish(run: Callable[[], Variable]) -> Flow:
            return Flow.only(RETURNED, Path((run(),), dict(self.heap.objects), self.knowledge()))

        def arm(run: Callable[[], Variable]) -> Arm:
            return Arm(self.heap.objects, lambda: self.or_exit(lambda: finish(run)))

        flow = two_arms(self, condition, (arm(then), arm(other)), pinned=now())
        if not flow.paths:
            raise Exited
        path = flow.paths[RETURNED]
        self.heap.adopt(path.objects)
        self.recall(path.knowledge)
        return path.values[0]

    def note_real_list(self, owner: ListVariable, loop: LoopKey | None) -> None:
        contents = owner.contents(self)
        assert isinstance(contents, RealItems) and isinstance(contents.children[0], RuntimeObjectVariable)
        if loop is not None:
            self.loop_of[contents.children[0].operand] = loop

    def learn_constant(self, values: Iterable[Value]) -> None:
        if loops := self.loops_behind(values):
            self.lessons.unrolled |= loops
            raise Restart

    def loops_behind(self, values: Iterable[Value]) -> set[LoopKey]:
        """The loops that have yet to be unrolled for all these to be constants. None, if that would not do."""
        loops: set[LoopKey] = set()
        pending, seen = list(values), set[Value]()
        while pending:
            value = pending.pop()
            if value in seen or value in self.builder.hints or value in self.inputs.params:
                continue
            seen.add(value)
            node = value.node
            if node and node.op is LOAD and node.operands[0] in self.inputs.columns.values():
                pending += values_in(node.operands[1])
            elif value in self.loop_of:
                loops.add(self.loop_of[value])
            elif node and (
                node.op.kind is Kind.NUMBER or node.op is IF or value in self.folds or node.attrs.get("aliases")
            ):
                position = node.results.index(value)
                given = [region.results[position] for region in node.regions if region.results]
                pending += [used for operand in (*node.operands, *given) for used in values_in(operand)]
            else:
                return set()
        return loops - self.lessons.unrolled - self.lessons.never_unrolled

    # Frames.

    def _new_frame(
        self, function: UserDefinedFunctionVariable, code: Any, slots: list[Variable]
    ) -> OpcodeInlineExecutor:
        if len(self.frames) >= limits.INLINE_DEPTH:
            reason = f"calls are nested more than {limits.INLINE_DEPTH} deep"
            raise GraphBreak(
                BreakKind.LIMIT, reason, "if it is a recursion, write it as a loop; otherwise there is none"
            )
        if excess := too_big(code):
            raise excess
        self._check_recursion(function, code)
        return OpcodeInlineExecutor(self, function, decode(code), slots)

    def _check_recursion(self, function: UserDefinedFunctionVariable, code: Any) -> None:
        """A call from inside a branch of an earlier one would never end, unless guards can settle that branch."""
        depths = {frame.region_depth for frame in self.frames if frame.program.code is code}
        caller = next(
            (f.program.code for f in reversed(self.frames) if not f.program.code.co_name.startswith("<")), None
        )
        is_endless = len(depths) >= (1 if caller is code else _NESTED_RECURSIONS) and self.region_depth not in depths
        if not is_endless or not libraries.is_users(function.real_globals):
            return
        if self.lessons.recursive.get(code) is not False:
            self.lessons.recursive[code] = code not in self.lessons.recursive
            raise Restart
        reason = f"how deeply `{code.co_qualname}` calls itself depends on data"
        raise GraphBreak(BreakKind.CONTROL_FLOW, reason, "write it as a loop")

    def inline(self, function: UserDefinedFunctionVariable, slots: list[Variable]) -> Variable:
        frame = self._new_frame(function, function.code(self), slots)
        frame.is_transparent = self.in_tail
        return frame.result()

    def resume(self, generator: UserDefinedGeneratorVariable, sent: Variable, *, throws: bool = False) -> Variable:
        state = self.resolve(self.read(generator, "frame"))
        if state is RUNNING:
            raise WouldRaise
        if not isinstance(state, Suspended) or (throws and state.form is None):
            self.heap.replace(generator, {**self.heap.slots(generator), "frame": FINISHED, "returned": NONE})
            if throws:
                raise Raised(sent)
            return EXHAUSTED
        function = self.resolve(self.read(generator, "function"))
        assert isinstance(function, UserDefinedFunctionVariable)
        count = len(decode(generator.code).slot_names)
        frame = self._new_frame(function, generator.code, list(state.children[:count]))
        frame.generator, frame.stack, frame.handled = generator, list(state.children[count:-1]), state.children[-1]
        self.heap.write(generator, "frame", RUNNING)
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
            self.heap.write(generator, "frame", FINISHED)
            raise

    def super_arguments(self) -> tuple[Variable, Variable]:
        frame = self.frames[-1]
        code, names = frame.program.code, frame.program.slot_names
        if "__class__" not in code.co_freevars or not code.co_argcount or frame.program.comprehension_slots & {0}:
            raise unsupported("`super()` needs a real frame here")
        cell, receiver = self.resolve(frame.slots[names.index("__class__")]), frame.slots[0]
        assert isinstance(cell, CellVariable)
        if names[0] in code.co_cellvars:
            holder = self.resolve(receiver)
            assert isinstance(holder, CellVariable)
            receiver = self.read(holder, holder.CONTENT)
        return self.present(self.read(cell, cell.CONTENT)), self.present(self.resolve(receiver))

    def caller_globals(self, depth: int) -> Variable:
        if depth >= len(self.frames):
            raise GraphBreak(BreakKind.FRAME_ACCESS, "this needs a frame outside the traced function")
        return self.read(self.frames[-1 - depth].function, "__globals__")

    def is_referenced(self, variable: Mutable) -> bool:
        roots: list[Variable] = [x for frame in self.frames for x in (*frame.slots, *frame.stack, frame.function)]
        roots += older_than(self.frames[-1].born, self.heap.objects)
        return variable in reachable(roots, self.heap.objects)


def _age(target: Any) -> int:
    while isinstance(target, Value) and target.node and target.node.op.kind is Kind.VIEW:
        target = target.node.operands[0]
    node = target.node if isinstance(target, Value) else None
    is_fresh = node is not None and node.op.kind in _FRESH_KINDS and not node.attrs.get("aliases")
    return target.serial if is_fresh else _ANY_OBJECT
