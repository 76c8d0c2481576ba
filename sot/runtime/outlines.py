"""Graphs of a callable that are wanted for what they say, and are never run: for export, and for shapes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from guards import Tracker, read_values
from opcodes import Instruction, Opcode
from sot.executor import Capture, capture
from sot.executor.frame import Frame
from sot.ir.graph import Location, Region, Value
from sot.ops.arguments import map_leaves
from sot.report.journal import Journal
from sot.runtime.background import translating
from sot.runtime.declarations import Declaration
from sot.runtime.dispatch.ahead import Subject, coverage
from sot.runtime.dispatch.driver import Driver
from sot.runtime.options import Options
from sot.variables import limits, polyfills
from sot.variables.base import UnionVariable, Variable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.sequences import Items, ListVariable, TupleVariable
from sot.variables.kinds.values import ArrayVariable, ConstantVariable, SymbolicScalarVariable
from sot.variables.recipes import Recipe
from sot.variables.state.trace import Trace


@dataclass(frozen=True)
class Other:
    """A part of a result that is no array, number or container of them."""

    description: str


_VARIES = Other("a value whose type or structure depends on the data")


@dataclass(frozen=True)
class Outline:
    """`result` is a nest of operands and constants. `change` is where an object from outside is first changed."""

    subject: Subject
    captured: Capture
    state: list[Any]
    result: Any
    change: Location | None
    last_line: Location | None

    def load(self, trackers: list[Tracker]) -> list[Any]:
        values = read_values(trackers, self.subject.function, self.state)
        assert values is not None
        return values


class _Watcher:
    """The recipe for a result also applies the effects, so the result is read from the frame instead."""

    def __init__(self) -> None:
        self.result: Any = _VARIES
        self.region: Region | None = None
        self.change: Location | None = None
        self.line: Location | None = None

    def __call__(self, frame: Frame, instruction: Instruction) -> None:
        trace = frame.trace
        self.change = (self.change or self.line) if trace.heap.written else None
        self.line = trace.interpreter.location()
        if instruction.opcode is Opcode.RETURN and len(frame.frames) == 1:
            self.result, self.region = _described(trace, frame.stack[-1]), trace.builder.region


def _described(trace: Trace, variable: Variable, depth: int = 0) -> Any:
    if isinstance(trace.narrow(variable), UnionVariable):
        return _VARIES
    if depth > limits.NESTING:
        return Other("a container that is nested too deeply")
    variable = trace.resolve(variable)
    match variable:
        case ConstantVariable():
            return variable.value
        case ArrayVariable() | SymbolicScalarVariable():
            return variable.operand
        case TupleVariable():
            return tuple.__new__(variable.cls, [_described(trace, item, depth + 1) for item in variable.children])
        case ListVariable() if variable.cls is list:
            if not isinstance(variable.contents(trace), Items):
                return Other("a list that is built in a loop")
            return [_described(trace, item, depth + 1) for item in variable.items(trace)]
        case DictVariable() if variable.cls is dict:
            return {key: _described(trace, item, depth + 1) for key, item in variable.entries(trace)}
    return Other(f"a `{variable.type_name}`")


def _in_final_graph(result: object, captured: Capture) -> object:
    """Expanding a derivative may put other values in the place of those that the trace returned."""
    if not isinstance(captured.ending, Recipe):
        return result
    final = dict(zip(captured.ending.operands, captured.graph.body.results or (), strict=True))
    return map_leaves(result, lambda leaf: final.get(leaf, leaf) if isinstance(leaf, Value) else leaf)


def outlines(target: object, declaration: Declaration) -> Iterator[Outline]:
    """One for each way in which the declared sizes lead the code. Raises `Abandon` where it cannot be traced."""
    subject = Subject(polyfills.call, (target,), declaration)  # type: ignore[arg-type]
    code = Driver(Options(dynamic=False), Journal()).code(subject.function.__code__)
    subject.declare(code.start.profile)
    code.start.profile.may_choose_real = False  # An outline holds only arrays and numbers.
    served: list[Any] = []
    traced: list[Capture] = []
    for state in subject.states(code, (), {}, traced):
        if not any(serves(state) for serves in served):
            watcher = _Watcher()
            with translating:
                captured = capture(subject.function, code.program, 0, state, code.start.profile, watcher)
            traced.append(captured)
            served.append(coverage(captured, subject.function))
            result = _in_final_graph(watcher.result, captured) if watcher.region is captured.graph.body else _VARIES
            yield Outline(subject, captured, state, result, watcher.change, watcher.line)
