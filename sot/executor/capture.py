"""Traces a frame from one pc, as many times as it takes, and hands over the finished graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from guards import (
    ConstTracker,
    FunctionTracker,
    GetAttrTracker,
    GlobalTracker,
    Guard,
    LocalTracker,
    Tracker,
    predicates,
)
from opcodes import UNBOUND, DecodedProgram, Instruction, Opcode
from sot import primitives as p
from sot.autodiff.errors import GradientError
from sot.executor import escapes, exits, foreign, subroutines
from sot.executor.executor import OpcodeExecutor
from sot.executor.exits import ExitState
from sot.executor.frame import Frame
from sot.executor.interpreter import FrameInterpreter
from sot.executor.restarts import restart_on_surprises
from sot.executor.stepping import Stop, everywhere
from sot.executor.tracer import Budget, Tracer, too_big
from sot.ir.graph import Graph, Node, Region, Snapshot, replace_uses, values_in
from sot.preemption import Preempted
from sot.variables.base import MISSING, Mutable, Variable
from sot.variables.binding import parameter_count
from sot.variables.builtins.adapters import EnumerateIterator, ZipIterator
from sot.variables.builtins.errstate import is_ordinary
from sot.variables.builtins.iteration import sequence_iterator
from sot.variables.builtins.ranges import range_iterator
from sot.variables.cursors import Cursor
from sot.variables.exceptions import Abandon, BreakKind, GraphBreak, Refused, Restart
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import FALSE, TRUE, scalar_operand, size_of
from sot.variables.recipes import Recipe
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.iterables import unpack
from sot.variables.state import sampling
from sot.variables.state.speculation import LoopKey, Profile, SpeculationLog
from sot.variables.state.trace import Trace

Observer = Callable[[Frame, Instruction], None]
_CERTAIN_BREAK = 3


@dataclass(frozen=True)
class Capture:
    """`ending` says what the graph's results are for: the function's own result, or an exit."""

    graph: Graph
    inputs: tuple[Tracker, ...]
    guards: tuple[Guard, ...]
    ending: Recipe | ExitState | None
    is_precise: bool
    has_handlers: bool = True  # Whether a `try` or a `with` of the user's covers any of the graph.
    unrollable: dict[object, set[LoopKey]] = field(default_factory=dict)  # By exit: the loops that make it possible.


def errstate_is_ordinary() -> bool:
    state = _error_state()
    if state is _last_ordinary[0]:
        return True
    if not is_ordinary(np.geterr()):
        return False
    _last_ordinary[0] = state
    return True


# NumPy replaces the object in this variable whenever a setting changes, and reading it is far quicker than `geterr`.
_variable = getattr(getattr(np._core, "umath", None), "_extobj_contextvar", None)  # type: ignore[attr-defined]
_error_state: Callable[[], object] = object if _variable is None else _variable.get
_last_ordinary: list[object] = [None]


def _errstate_guard() -> Guard:
    if not errstate_is_ordinary():
        return Guard(predicates.ERRSTATE_IS_STRICT, is_ordinary=errstate_is_ordinary)
    return Guard(
        predicates.ERRSTATE_IS_ORDINARY, state=_error_state, last=_last_ordinary, is_ordinary=errstate_is_ordinary
    )


def capture(
    function: FunctionType,
    program: DecodedProgram,
    pc: int,
    state: list[Any],
    profile: Profile,
    observer: Observer | None,
) -> Capture:
    """Raises `Abandon` where the frame is better left to CPython."""
    if excess := too_big(program.code):
        raise Abandon(excess)
    speculation, budget, profile.unfinished = profile.unfinished or SpeculationLog(), Budget(), None
    profile.forms.learn_from_surprises()
    speculation.precise = not errstate_is_ordinary()
    speculation.unrolled |= profile.unrolled - speculation.never_unrolled
    while True:
        interpreter = FrameInterpreter(profile, speculation, budget)
        tracer = interpreter.tracer
        tracer.on_instruction = observer
        try:
            return _finish(tracer, program, _trace(tracer, function, program, pc, state))
        except Restart:
            continue
        except Preempted:
            profile.unfinished = speculation
            raise
        except RecursionError:
            remedy = "raise `sys.setrecursionlimit`, or flatten the longest chain of `elif`"
            raise Abandon(GraphBreak(BreakKind.LIMIT, "the code is nested too deeply to trace", remedy)) from None
        finally:
            interpreter.release()


def _trace(tracer: Tracer, function: FunctionType, program: DecodedProgram, pc: int, state: list[Any]) -> Recipe | None:
    trace = tracer.trace
    trace.is_resumed = pc > 0
    tracer.resumed_loops = {(program.code, loop.header) for loop in program.flow.loops_around(pc)} if pc else set()
    root = UserDefinedFunctionVariable(FunctionType, FunctionTracker(), function)
    values = [_initial(trace, program, pc, index, value) for index, value in enumerate(state)]
    if trace.inputs.profile.ends_with_loops:
        _expect_globals_to_vary(trace, program, pc)
    count = len(program.slot_names)
    frame = OpcodeExecutor(tracer, root, program, values[:count])
    frame.pc, frame.stack, frame.born = pc, values[count:], 0
    tracer.frames.append(frame)
    try:
        if frame.advance(everywhere) is not None:
            return None
        try:
            return exits.result_recipe(trace, frame.stack[0])
        except GraphBreak as cause:
            cause.where = trace.interpreter.location()
            raise Stop(cause, [frame]) from None
    except Stop as stop:
        _learn_certain_break(trace, _end_early(trace, frame, stop), stop.cause)
        return None


def _learn_certain_break(trace: Trace, pc: int, cause: GraphBreak | None) -> None:
    """An instruction that broke in each translation is not tried again, as trying adds guards that keep failing."""
    profile, speculation = trace.inputs.profile, trace.speculation
    if cause is None or cause.is_quiet or cause.reads_locals or cause.ends_tracing or pc in speculation.certain_breaks:
        return
    profile.breaks[pc] = profile.breaks.get(pc, 0) + 1
    if profile.breaks[pc] >= _CERTAIN_BREAK and profile.may_break:
        speculation.certain_breaks[pc] = cause.detached()
        raise Restart


def _initial(trace: Trace, program: DecodedProgram, pc: int, index: int, value: object) -> Variable:
    names, code, loops = program.slot_names, program.code, program.flow.loops_around(pc) if pc else ()
    if pc == 0 and parameter_count(code) <= index < len(names) - len(code.co_freevars) and value is UNBOUND:
        return MISSING
    tracker = LocalTracker(index, names[index] if index < len(names) else f"<stack {index - len(names)}>")
    profile = trace.inputs.profile
    if type(value) is int and profile.dynamic is None and any(index in loop.stored for loop in loops):
        profile.declared.setdefault(tracker, True)  # The next trip would otherwise need another translation.
    if type(value) is not Cursor or value.real is not None:
        return trace.wrap(tracker, value)
    trace.guards.add(Guard.type_is(tracker, Cursor))
    trace.guards.add(Guard(predicates.IS_UNOPENED_CURSOR, tracker))
    return _from_fields(trace, trace.wrap(GetAttrTracker(tracker, "fields"), value.fields))


def _expect_globals_to_vary(trace: Trace, program: DecodedProgram, pc: int) -> None:
    """A script's loop counts in globals, and will have moved on by the time that its code is ready."""
    namespace = GetAttrTracker(FunctionTracker(), "__globals__")
    for loop in program.flow.loops_around(pc)[-1:]:
        for instruction in (program.instructions[at] for at in loop.body):
            if instruction.opcode is Opcode.STORE_GLOBAL:
                trace.inputs.profile.declared.setdefault(GlobalTracker(namespace, instruction.arg), True)


def _from_fields(trace: Trace, fields: Variable) -> Variable:
    def counter(part: Variable) -> Variable:
        if part.tracker is not None:  # It will be another on the next trip.
            trace.inputs.profile.declared[part.tracker] = True
        return trace.resolve(part)

    kind, *parts = unpack(trace, fields)
    match as_constant(trace, kind, "the iterator"):
        case "range":
            numbers = [counter(parts[0]), trace.resolve(parts[1]), counter(parts[2])]
            if any(scalar_operand(number) is None for number in numbers):
                raise Abandon(GraphBreak(BreakKind.LIMIT, "this loop's range has huge bounds", "use a `while` loop"))
            return range_iterator(trace, *map(size_of, numbers))
        case "array" | "list" as sequence:
            iterator = sequence_iterator(trace, parts[0], type(iter([] if sequence == "list" else np.empty(0))))
            iterator.skip(trace, size_of(counter(parts[1])))
            return iterator
        case "enumerate":
            sources, position = TupleVariable([_from_fields(trace, parts[0])]), counter(parts[1])
            return EnumerateIterator.new(trace, enumerate, sources=sources, owns_sources=TRUE, position=position)
    sources = TupleVariable([_from_fields(trace, part) for part in parts])
    return ZipIterator.new(trace, zip, sources=sources, owns_sources=TRUE, strict=FALSE)


def _end_early(trace: Trace, root: Frame, stop: Stop) -> int:
    """At the latest of the root's instructions before which everything can be made real. Gives its pc."""
    root.frames[:] = stop.frames
    points, position, stride = list(root.points), len(root.points) - 1, 1
    while True:
        trace.roll_back(points[position].checkpoint)
        try:
            made = exits.snapshot_at(trace, [root], points[position], stop.cause)
            break
        except GraphBreak:
            if position == 0:
                raise
            position, stride = max(position - stride // 16 - 1, 0), stride + stride // 4 + 1
    trace.builder.append(Node(p.Exit(), (), snapshot=made))
    return points[position].pc


def _finish(tracer: Tracer, program: DecodedProgram, recipe: Recipe | None) -> Capture:
    trace = tracer.trace
    builder, inputs = trace.builder, trace.inputs
    body = builder.region
    foreign.settle_exposed(trace)
    escapes.settle_aliases(trace, [body, *(each.body for each in tracer.definitions)])
    ending: Any = recipe
    if recipe is not None:
        body.results = recipe.operands
    elif (last := _last_exit(body)) is not None:
        body.nodes.pop()
        ending, body.results = last.state, last.values
    body.params = tuple(inputs.params)
    unrollable: dict[object, set[LoopKey]] = {}
    for node in body.walk() if tracer.loop_of else ():
        if (
            isinstance(node.op, p.Check)
            and node.snapshot
            and (loops := tracer.loops_behind(values_in(node.operands[0])))
        ):
            unrollable.setdefault(node.snapshot.state, set()).update(loops)
    for region in [body, *(each.body for each in tracer.definitions)] if builder.renamed else ():
        replace_uses(region, builder.renamed)
    subroutines.close(body, tracer.definitions)
    graph = Graph(program.code.co_name, body, tuple(builder.guarded))
    if trace.has_markers:
        if trace.restart is not None:
            restart_on_surprises(graph, trace, unrollable)
        _differentiate(graph, trace)
    guards = [*trace.guards, *_distinctness(trace), *inputs.array_guards()]
    if trace.effects.uses_numpy:
        guards.append(_errstate_guard())
    return Capture(
        graph,
        tuple(inputs.params.values()),
        tuple(guards),
        ending,
        builder.precise,
        tracer.has_handlers,
        unrollable,
    )


def _differentiate(graph: Graph, trace: Trace) -> None:
    from sot.autodiff.expand import expand_derivatives  # Loads the rules and the passes.

    try:
        expand_derivatives(graph, trace.builder)
    except GradientError as error:
        raise Refused(error.with_traceback(None)) from None


def _last_exit(body: Region) -> Snapshot | None:
    """The exit that ends the graph, if the translation itself can take it."""
    last = body.nodes[-1].snapshot if isinstance(body.nodes[-1].op, p.Exit) else None
    return last if last and isinstance(last.state, ExitState) and not last.state.is_in_generator else None


def _distinctness(trace: Trace) -> list[Guard]:
    """A change to one object was not seen through any other, so those must stay different objects."""

    def family(owner: Mutable) -> Any:
        layout = getattr(owner, "layout", object)
        return dict if issubclass(layout, dict) else owner.cls if layout is object else layout

    written = {id(family(owner)) for owner in trace.heap.written if not isinstance(owner, ClassVariable)}
    families: dict[int, list[Tracker]] = {}
    for owner in trace.heap.tracked.values():
        if owner.tracker and id(family(owner)) in written:
            families.setdefault(id(family(owner)), []).append(owner.tracker)
    groups = list(families.values())
    for real in (
        each for same in trace.objects.inputs.values() for each in same if sampling.is_container_class(each.cls)
    ):
        is_changed = id(real.cls) in trace.objects.changed
        alike = (owner for owner in trace.heap.tracked.values() if owner.cls is real.cls)
        others = [owner.tracker for owner in alike if owner.tracker and (is_changed or owner in trace.heap.written)]
        groups += [[real.tracker, other] for other in others if real.tracker]
    return [
        Guard.distinct(trackers)
        for trackers in groups
        if len(trackers) > 1 and not all(isinstance(tracker, ConstTracker) for tracker in trackers)
    ]
