"""The executor's own state in one attempt at tracing, and the bounds on that attempt."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType

from guards import Tracker
from opcodes import Instruction, decode, opcode_count
from sot import preemption, settings
from sot import primitives as p
from sot.executor import exits
from sot.executor.frame import Frame
from sot.executor.signatures import Definition
from sot.ir.errors import Unsupported
from sot.ir.graph import Snapshot, Value, values_in
from sot.ir.sizes import Truth
from sot.variables import limits
from sot.variables.exceptions import Abandon, BreakKind, GraphBreak, Raised, Restart
from sot.variables.kinds.errors import TRACEBACK, ExceptionVariable
from sot.variables.kinds.values import is_none
from sot.variables.state.speculation import LoopKey
from sot.variables.state.trace import Trace

_FOR_LONG_TRACES = "loops over Python objects are unrolled: keep their data in arrays, or decorate only the array code"


def _deadline() -> float:
    return time.thread_time() + limits.SECONDS if settings.adaptive() else math.inf


@dataclass
class Budget:
    """Shared by all attempts at one translation. Code that adds no nodes gains little from being traced."""

    instructions: int = 0
    nodes: int = 0
    deadline: float = field(default_factory=_deadline)


class _TrialFailed(Exception):
    pass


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


class Tracer:
    """What the executor keeps beside the `Trace`: the stack of frames, the budget, and its records of loops."""

    def __init__(self, trace: Trace, budget: Budget) -> None:
        self.trace, self.budget = trace, budget
        self.frames: list[Frame] = []
        self.loop_of: dict[Value, LoopKey] = {}  # For values that unrolling a loop might make constant.
        self.short_loops: set[LoopKey] = set()  # Those that are cheaper unrolled than with real objects.
        self.choices: list[Callable[[], None]] = []  # Each undoes an optional use of real objects that is under way.
        self.definitions: list[Definition] = []  # The subroutines that have been traced.
        self.recursions: Counter[CodeType] = Counter()
        self.unrolling: list[LoopKey] = []
        self._trial_limit = math.inf  # The most nodes that the graph may have while a loop is unrolled on trial.
        self.resumed_loops: set[LoopKey] = set()  # Those that the trace starts inside, on any trip.
        self.loop_count = 0
        self.on_instruction: Callable[[Frame, Instruction], None] | None = None
        self.pauses_next = False  # For `psdb.breakpoint`.
        self.could_enter_generators = False  # Whether `speculation.enters_generators` would change anything.
        self.last_cause: GraphBreak | None = None
        self.has_handlers = False  # Whether a `try` or a `with` covers any instruction so far.
        self._pinned_truths: dict[Tracker | None, bool] = {}

    def count(self, frame: Frame, instruction: Instruction) -> None:
        budget = self.budget
        budget.instructions += 1
        self.has_handlers = self.has_handlers or (instruction.handler is not None and frame.program.catches(frame.pc))
        if self.on_instruction:
            self.on_instruction(frame, instruction)
        if self.pauses_next:
            self._pause(frame, instruction)
        preemption.check()
        if self.trace.builder.node_count > self._trial_limit:
            raise _TrialFailed
        if budget.instructions % 256:
            return
        nodes = budget.nodes + self.trace.discarded_nodes + self.trace.builder.node_count
        allowed = min(limits.INSTRUCTIONS, limits.INSTRUCTIONS_WITHOUT_NODES + limits.INSTRUCTIONS_PER_NODE * nodes)
        if self.trace.has_markers:  # A derivative cannot run plain, and walks its whole model before its first node.
            allowed, budget.deadline = limits.DERIVATIVE_INSTRUCTIONS, math.inf
        if self.trace.builder.node_count > limits.NODES:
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
        cause.where = self.trace.interpreter.location()
        raise Abandon(cause)

    def _pause(self, frame: Frame, instruction: Instruction) -> None:
        """Once, however often the code is traced again."""
        self.pauses_next = False
        if (frame.program.code, frame.pc) not in self.trace.speculation.paused_at:
            self.trace.speculation.paused_at.add((frame.program.code, frame.pc))
            variables = dict(zip(frame.program.slot_names, frame.slots, strict=True))  # noqa: F841
            sys.breakpointhook()  # Look at `instruction`, `variables` and `frame.stack`.
            self.budget.deadline = _deadline()

    def note_raised(self, raised: Raised) -> None:
        exception = raised.exception
        assert isinstance(exception, ExceptionVariable)
        if not raised.again:
            context = next((frame.handled for frame in reversed(self.frames) if not is_none(frame.handled)), None)
            if context is not None and context is not exception:
                self.trace.heap.write(exception, "__context__", context)
            self.trace.heap.write(exception, "__traceback__", TRACEBACK)
            raised.again = True

    def snapshot(self, cause: GraphBreak | None = None) -> Snapshot:
        try:
            return exits.snapshot(self.trace, self.frames, cause)
        except Unsupported:
            if cause is None:
                self.enter_generators()
            raise

    def enter_generators(self) -> None:
        """For when an exit cannot go back to before a generator's step. Others do, as that keeps their states small."""
        if self.could_enter_generators and not self.trace.speculation.enters_generators:
            self.trace.speculation.enters_generators = True
            raise Restart

    def known_truth(self, condition: Truth | Value) -> Truth | Value:
        if isinstance(condition, Value):
            return self._pinned_truths.get(self.trace.inputs.trackers.get(condition), condition)
        return self.trace.builder.settle(condition)

    def guard_condition(self, condition: Truth | Value) -> bool:
        """Settle it by a guard, if that is possible and has not been done."""
        if isinstance(self.known_truth(condition), bool) or self.trace.builder.hint(condition) is None:
            return False
        answer = self.trace.builder.constant(condition, "the branch")
        if isinstance(condition, Value):  # The instruction is traced again, and then has a new value for this.
            self._pinned_truths[self.trace.inputs.trackers[condition]] = answer
        return True

    @contextlib.contextmanager
    def by_choice(self, undo: Callable[[], None] | None) -> Iterator[None]:
        """For code that is traced with real objects or as a subroutine, and could be unrolled instead."""
        count = len(self.choices)
        self.choices += [undo] if undo else []
        try:
            yield
        finally:
            del self.choices[count:]

    @contextlib.contextmanager
    def on_trial(self, nodes: int) -> Iterator[None]:
        """The block ends early once it has added that many nodes. A trial around it would end first."""
        outer = self._trial_limit
        self._trial_limit = min(outer, self.trace.builder.node_count + nodes)
        try:
            yield
        except _TrialFailed:
            if outer < math.inf:
                raise
        finally:
            self._trial_limit = outer

    def regret_choices(self, cause: GraphBreak) -> None:
        """Unrolling may avoid a break that comes from knowing too little."""
        if self.choices and cause.kind in (BreakKind.DATA_DEPENDENT, BreakKind.UNSUPPORTED, BreakKind.CONTROL_FLOW):
            self.choices[-1]()
            raise Restart

    def loops_behind(self, values: Iterable[Value]) -> set[LoopKey]:
        """The loops that have yet to be unrolled for all these to be constants. None, if that would not do."""
        loops: set[LoopKey] = set()
        pending, seen = list(values), set[Value]()
        while pending:
            value = pending.pop()
            if value in seen or value in self.trace.builder.hints or value in self.trace.inputs.params:
                continue
            seen.add(value)
            node = value.node
            if node and isinstance(node.op, p.Load) and node.operands[0] in self.trace.inputs.columns.values():
                pending += values_in(node.operands[1])
            elif value in self.loop_of:
                loops.add(self.loop_of[value])
            elif node and isinstance(node.op, p.ObjectOp):
                source = node.operands[0] if node.operands else None
                if not isinstance(source, Value) or source in self.trace.inputs.params:
                    return set()
                pending.append(source)
            elif node and (isinstance(node.op, p.Scalar | p.If) or value in self.trace.folds):
                position = node.results.index(value)
                given = [region.results[position] for region in node.regions if region.results]
                pending += [used for operand in (*node.operands, *given) for used in values_in(operand)]
            else:
                return set()
        return loops - self.trace.speculation.unrolled - self.trace.speculation.never_unrolled
