"""A graph as the steps that a user would count: kernels, products, call-outs, scalar code, and loops of those."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import UnionType

from sot import primitives as p
from sot.ir.graph import Graph, Location, Node, Operand, Region, Value
from sot.ir.operands import base_of
from sot.ir.types import ArrayType, ObjectType
from sot.loopir.kernels import RunKernel
from sot.primitives import lowered
from sot.primitives.rowwise import Rowwise
from sot.variables.libraries import is_users

STOPWATCH = "sot.stopwatch"  # The name of the calls that profiling adds.
_MOST_NAMES = 8


class StepKind(enum.StrEnum):
    INPUT = "input"
    KERNEL = "kernel"
    PRODUCT = "product"
    OPERATION = "operation"
    CALL_OUT = "call-out"
    SCALAR = "scalar code"
    LOOP = "loop"
    BRANCH = "branch"
    THREADS = "on threads"
    RESULT = "result"


@dataclass(eq=False)
class ReportedStep:
    """`operations` are those of the user's that it performs, and `needs` the steps whose arrays it reads."""

    kind: StepKind
    operations: list[tuple[str, Location | None]] = field(default_factory=list)
    inner: list[ReportedStep] = field(default_factory=list)
    needs: dict[ReportedStep, None] = field(default_factory=dict)
    gives: ArrayType | None = None

    def walk(self) -> Iterator[ReportedStep]:
        yield self
        for step in self.inner:
            yield from step.walk()

    @property
    def locations(self) -> list[Location]:
        """Those in the user's code."""
        found = (where for step in self.walk() for _, where in step.operations if where)
        return list(dict.fromkeys(where for where in found if is_users(where.namespace)))

    @property
    def summary(self) -> str:
        counts = Counter(name for step in self.walk() for name, _ in step.operations)
        names = [name if count == 1 else f"{name} x{count}" for name, count in counts.items()]
        rest = len(names) - _MOST_NAMES
        return ", ".join(names[:_MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def steps_of(graph: Graph) -> list[ReportedStep]:
    """For a graph as it was captured, or as the passes left it."""
    reader, start, end = _Reader(), ReportedStep(StepKind.INPUT), ReportedStep(StepKind.RESULT)
    reader.makers = {param: {start: None} for param in graph.body.params}
    body = reader.region(graph.body)
    end.needs = reader.makers_of(graph.body.results or ())
    return [start, *body, end]


def step_of(node: Node) -> ReportedStep | None:
    """One node on its own. None if it does no work."""
    return next(iter(_Reader().region(Region((), [node]))), None)


def spell_lines(locations: Iterable[Location]) -> str:
    lines = sorted({where.line for where in locations})
    if len(lines) > 4:
        return f"lines {lines[0]} to {lines[-1]}"
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""


_KINDS: dict[type | UnionType, StepKind | None] = {
    p.If: StepKind.BRANCH,
    lowered.Parallel: StepKind.THREADS,
    p.Loop: StepKind.LOOP,
    p.Control | p.View | p.Empty | lowered.Constant: None,
    RunKernel: StepKind.KERNEL,
    p.Invoke: StepKind.LOOP,
    lowered.Shortcut | Rowwise: StepKind.OPERATION,
    p.Intrinsic: StepKind.SCALAR,
    p.CallOut: StepKind.CALL_OUT,
    p.Product: StepKind.PRODUCT,
}
"""The first family that a node is in decides."""


def _name(node: Node) -> str:
    return node.op.callee if isinstance(node.op, p.CallOut) else node.op.name


def _kind(node: Node) -> StepKind | None:
    op = node.op
    if node.is_hidden or _name(node) == STOPWATCH:
        return None
    for family, kind in _KINDS.items():
        if isinstance(op, family):
            return kind
    has_arrays = any(isinstance(x, Value) and isinstance(x.type, ArrayType) for x in (*node.operands, *node.results))
    return StepKind.OPERATION if has_arrays and not isinstance(op, p.Load | p.Store) else StepKind.SCALAR


class _Reader:
    def __init__(self) -> None:
        self.makers: dict[Value, dict[ReportedStep, None]] = {}

    def makers_of(self, operands: Iterable[Operand]) -> dict[ReportedStep, None]:
        data = (x for x in operands if isinstance(x, Value))  # Sizes and indices would tie everything together.
        return {step: None for value in data for step in self.makers.get(base_of(value), ())}

    def region(self, region: Region) -> list[ReportedStep]:
        steps: list[ReportedStep] = []
        for node in region.nodes:
            kind = _kind(node)
            if kind is None:
                continue
            step = self._enclosing(node, kind) if node.regions else self._single(node, kind)
            if step is None:
                continue
            if step.kind is StepKind.SCALAR and steps and steps[-1].kind is StepKind.SCALAR:
                steps[-1].operations += step.operations
                steps[-1].needs |= {each: None for each in step.needs if each is not steps[-1]}
                step = steps[-1]
            else:
                steps.append(step)
            if not node.regions:
                self.makers.update((base_of(value), {step: None}) for value in (*node.results, *node.written))
        return steps

    def _single(self, node: Node, kind: StepKind) -> ReportedStep:
        operations = [(_name(source), source.location) for source in node.origins]
        made = (value.type for value in (*node.results, *node.written) if not isinstance(value.type, ObjectType))
        gives = next((each for each in made if isinstance(each, ArrayType)), None)
        return ReportedStep(kind, operations, needs=self.makers_of(node.operands), gives=gives)

    def _enclosing(self, node: Node, kind: StepKind) -> ReportedStep | None:
        step, passed = ReportedStep(kind), self.makers_of(node.operands if kind is StepKind.LOOP else ())
        if kind is StepKind.PRODUCT:  # It has an epilogue.
            step = self._single(node, kind)
        given: list[dict[ReportedStep, None]] = [{} for _ in node.results]
        for region in node.regions:
            self.makers.update((param, passed) for param in region.params[1:])
            step.inner += self.region(region)
            for makers, operand in zip(reversed(given), reversed(region.results or ()), strict=False):
                makers |= self.makers_of([operand])
        self.makers.update(zip(node.results, given, strict=True))
        return step if step.inner else None
