"""A simulated frame's state, as opcode handlers see it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple

from opcodes import RETURNED, DecodedProgram, Instruction
from sot.executor.paths import Flow, Path
from sot.ir.graph import Location, Value
from sot.ir.sizes import Truth
from sot.variables.base import Result, Variable, now
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.generators import UserDefinedGeneratorVariable
from sot.variables.kinds.values import NONE
from sot.variables.state.checkpoint import Checkpoint
from sot.variables.state.trace import Trace


class Point(NamedTuple):
    """A frame just before one of its instructions."""

    pc: int
    slots: tuple[Variable, ...]
    stack: tuple[Variable, ...]
    handled: Variable
    checkpoint: Checkpoint
    point_count: int


@dataclass(frozen=True)
class Fork:
    """What a handler gives when its instruction goes one of two ways. Each way finishes the instruction."""

    condition: Truth | Value
    then: Callable[[], Fork | None]
    otherwise: Callable[[], Fork | None]


class Frame:
    """While a handler runs, `pc` is already that of the next instruction."""

    is_inlined = False

    def __init__(
        self,
        trace: Trace,
        frames: list[Frame],
        function: UserDefinedFunctionVariable,
        program: DecodedProgram,
        slots: list[Variable],
    ) -> None:
        self.trace, self.function, self.program, self.slots = trace, function, program, slots
        self.frames = frames  # The call stack, outermost first, which all its frames share.
        self.points: list[Point] = []  # Where the graph could end. Only the root frame has any.
        self.stack: list[Variable] = []
        self.handled: Variable = NONE
        self.pc = 0
        self.generator: UserDefinedGeneratorVariable | None = None
        self.is_transparent = False  # Whether what it returns is the result of its caller's instruction.
        self.born = now()
        self.region_depth, self.first_node = trace.region_depth, trace.builder.node_count
        self.raised_at: set[tuple[CodeType, int]] = set()  # The instructions whose exceptions it has caught.
        self.current: Point | None = None
        self.resumable: Point | None = None  # The latest point at which CPython could take over.

    def push(self, variable: Variable) -> None:
        self.stack.append(variable)

    def pop(self) -> Variable:
        return self.stack.pop()

    def pop_many(self, count: int) -> list[Variable]:
        popped = self.stack[len(self.stack) - count :]
        del self.stack[len(self.stack) - count :]
        return popped

    def push_result(self, result: Result) -> None:
        """As the last thing that an instruction does."""
        self.push(self.trace.force(result, in_tail=True))

    def drop_result(self, result: Result) -> None:
        self.trace.force(result, in_tail=True)

    def jump(self, instruction: Instruction) -> None:
        assert instruction.target is not None
        self.pc = instruction.target

    def finish(self, result: Variable) -> None:
        self.pc, self.stack = RETURNED, [result]

    @property
    def instruction_pc(self) -> int:
        return self.current.pc if self.current else self.pc

    def location(self) -> Location:
        code = self.program.code
        line = self.program.instructions[self.instruction_pc].line
        return Location(code.co_filename, line, code.co_name, self.function.real_globals)

    def mark(self) -> Point:
        point = Point(
            self.pc, tuple(self.slots), tuple(self.stack), self.handled, self.trace.checkpoint(), len(self.points)
        )
        self.current = point
        if (self.generator is None or self.is_transparent) and self.program.resumable(self.pc):
            self.resumable = point
        return point

    def restore(self, point: Point) -> None:
        """The frame alone, without the heap or the graph."""
        self.pc, self.slots, self.stack, self.handled = point.pc, list(point.slots), list(point.stack), point.handled

    def roll_back(self, point: Point) -> None:
        self.trace.roll_back(point.checkpoint)
        del self.points[point.point_count + 1 :]
        self.restore(point)

    def dead_slots(self, pc: int) -> frozenset[int]:
        if self.trace.speculation.keeps_dead_locals:
            return frozenset()
        return frozenset(range(len(self.slots))) - self.program.flow.live(pc)

    def path(self) -> Path:
        objects, knowledge = dict(self.trace.heap.objects), self.trace.knowledge()
        if self.pc == RETURNED:
            return Path(tuple(self.stack), objects, knowledge)
        return Path((*self.slots, *self.stack, self.handled), objects, knowledge, self.dead_slots(self.pc))

    def here(self) -> Flow:
        return Flow.only(self.pc, self.path())

    def enter(self, target: int, path: Path) -> None:
        self.pc = target
        self.trace.heap.adopt(path.objects)
        self.trace.recall(path.knowledge)
        if target == RETURNED:
            self.stack = list(path.values)
        else:
            count = len(self.program.slot_names)
            self.slots, self.stack = list(path.values[:count]), list(path.values[count:-1])
            self.handled = path.values[-1]
