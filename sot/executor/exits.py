"""The ways out of a graph: which frames CPython gets, and the recipe for their state."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opcodes import UNBOUND, DecodedProgram, Opcode
from sot.executor.frame import Frame, Point
from sot.executor.paths import DEAD
from sot.ir.errors import Unsupported
from sot.ir.graph import Snapshot
from sot.ir.operands import array_type, arrays_of, base_of
from sot.variables import libraries
from sot.variables.base import Variable
from sot.variables.cursors import Cursor
from sot.variables.exceptions import BreakKind, GraphBreak, Restart
from sot.variables.kinds.callables import UserDefinedFunctionVariable
from sot.variables.kinds.generators import UserDefinedGeneratorVariable, check_dropped, interrupted
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.values import NONE
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import ConstantTerm, DisplayTerm, Recipe, Term
from sot.variables.state.heap import Objects
from sot.variables.state.trace import Trace

_LARGE_STATE, _SMALL_ARRAY = 32, 1024
_UNBOUND, _NONE = ConstantTerm(UNBOUND), ConstantTerm(None)
_DISCARDS_RESULT = frozenset(
    {Opcode.STORE_ATTR, Opcode.DELETE_ATTR, Opcode.STORE_ITEM, Opcode.DELETE_ITEM, Opcode.LIST_EXTEND}
)


class ExitKind(enum.Enum):
    SIDE = enum.auto()  # A check failed or the code raises. CPython performs the instruction.
    BREAK = enum.auto()  # The same, for an instruction that cannot be captured.
    FALLBACK = enum.auto()  # The frame finishes in CPython.
    RESTART = enum.auto()  # A derivative's call starts again, with a new translation.


@dataclass(frozen=True, eq=False)
class ExitState:
    """`frames` lists (program, pc), outermost first. The recipe gives each one's function and then its state.

    The last frame is just before its instruction. The others are in the middle of theirs, waiting for its result.
    """

    kind: ExitKind
    frames: tuple[tuple[DecodedProgram, int], ...]
    recipe: Recipe
    cause: GraphBreak | None = None
    is_exact: bool = True  # Whether the last frame's instruction is the very one that was being traced.
    is_repeatable: bool = False  # Whether to redo the instruction even if its call-out has run.
    is_shared: bool = False  # Whether later instructions leave by it too, so that CPython has more than one to redo.

    @property
    def is_in_generator(self) -> bool:
        """If so, the state of each generator's frame ends with the `interrupted` generator."""
        return any(program.code.co_flags & inspect.CO_GENERATOR for program, _ in self.frames[1:])


def is_worth_sharing(made: Snapshot, *, has_many_checks: bool) -> bool:
    """Whether the state is large, and cheap to keep. A state for each of a long formula's terms is quadratic."""
    temporaries = (value for value in arrays_of(made.values) if base_of(value).node is not None)
    sizes = (array_type(value).size for value in temporaries)
    is_large = has_many_checks or len(made.values) >= _LARGE_STATE
    return is_large and all(isinstance(size, int) and size <= _SMALL_ARRAY for size in sizes)


def shared(made: Snapshot) -> Snapshot:
    assert isinstance(made.state, ExitState)
    return Snapshot(made.values, replace(made.state, is_exact=False, is_shared=True))


def pushes_result(program: DecodedProgram, pc: int) -> bool:
    return program.instructions[pc].opcode not in _DISCARDS_RESULT


def kept_depth(program: DecodedProgram, pc: int) -> int:
    """How much of the stack lies under the instruction's operands."""
    return program.depths[pc + 1] - pushes_result(program, pc)


def snapshot(trace: Trace, frames: Sequence[Frame], cause: GraphBreak | None = None) -> Snapshot:
    """For the current instruction, or for an outer or earlier one if redoing that repeats no effect."""
    depth, frames = 1, frames[trace.subroutine.depth if trace.subroutine else 0 :]
    while depth < len(frames) and frames[depth - 1].resumable is frames[depth - 1].current:
        if not frames[depth].is_transparent or frames[depth].resumable is None or (cause and frames[depth].generator):
            break
        depth += 1
    while cause and depth > 1 and not libraries.is_users(frames[depth - 1].function.real_globals):
        outer = frames[depth - 2].resumable  # It is better to leave a library's whole call to CPython.
        if outer is None or trace.effects.any_since(outer.checkpoint):
            break
        depth -= 1
    refusal: GraphBreak | None = None
    while depth:
        point = frames[depth - 1].resumable
        if point is None or trace.effects.any_since(point.checkpoint):
            break
        try:
            made = snapshot_at(trace, frames[:depth], point, cause)
        except GraphBreak as error:
            refusal, depth = refusal or error.detached(), depth - 1
        else:
            trace.effects.rewinds.append(point.checkpoint)
            return made
    if refusal is not None:
        raise refusal.detached()
    raise Unsupported(
        "this can fail inside a generator, an operator or an exception handler, after that has already had an effect"
    )


def snapshot_at(trace: Trace, frames: Sequence[Frame], point: Point, cause: GraphBreak | None) -> Snapshot:
    objects = trace.heap.as_of(point.checkpoint.heap)
    points = [*(frame.current for frame in frames[:-1]), point]
    wants_all = cause is not None and cause.kind is not BreakKind.OUTPUT
    if (
        cause
        and cause.reads_locals
        and not trace.speculation.keeps_dead_locals
        and any(DEAD in each.slots for each in points if each)
    ):
        trace.speculation.keeps_dead_locals = True
        raise Restart
    try:
        recipe = _recipe(trace, objects, frames, points, is_rare=cause is None, all_locals=wants_all)
    except GraphBreak:
        if not wants_all or (cause and cause.reads_locals):
            raise
        recipe = _recipe(trace, objects, frames, points, is_rare=False, all_locals=False)
    is_exact = frames[-1] is frames[-1].frames[-1] and point is frames[-1].current
    kind = ExitKind.SIDE if cause is None else ExitKind.FALLBACK if cause.ends_tracing and is_exact else ExitKind.BREAK
    positions = tuple((frame.program, each.pc) for frame, each in zip(frames, points, strict=True) if each)
    return Snapshot(recipe.operands, ExitState(kind, positions, recipe, cause and cause.detached(), is_exact))


def _recipe(
    trace: Trace,
    objects: Objects,
    frames: Sequence[Frame],
    points: Sequence[Point | None],
    *,
    is_rare: bool,
    all_locals: bool,
) -> Recipe:
    boxes = None if is_rare else trace.boxes  # To keep them for every check would slow the loops down.
    out = Rebuilder(objects, is_rare=is_rare, scope=trace.subroutine, boxes=boxes)
    states: list[list[Term]] = []
    iterators: list[tuple[list[Term], int, IteratorVariable]] = []  # Each with its place in a state.
    running = {
        frame: out.adopt(frame.generator, out.call(interrupted, out.build(frame.function)))
        for frame in frames
        if frame.generator
    }
    for frame, point in zip(frames, points, strict=True):
        assert point is not None
        program = frame.program
        dead = frame.dead_slots(point.pc)
        if all_locals:
            dead = frozenset(slot for slot in dead if not program.slot_names[slot].isidentifier())
        state = [_UNBOUND if n in dead and not x.tracker else out.build(x) for n, x in enumerate(point.slots)]
        kept = len(point.stack) if point is points[-1] else kept_depth(program, point.pc)
        stack = [each if n < kept else NONE for n, each in enumerate(point.stack)]
        own = _loop_iterators(program, point.pc, stack) if any(isinstance(x, IteratorVariable) for x in stack) else ()
        for depth, value in enumerate(stack):
            if depth in own and isinstance(value, IteratorVariable):
                iterators.append((state, len(state), value))
                state.append(_NONE)
            else:
                state.append(out.build(value))
        states.append(state)
        state += [running[frame]] if frame in running else []
    functions = out.items(frame.function for frame in frames)
    for owner in trace.exports:
        out.export(owner)
    out.apply_effects(() if trace.subroutine else trace.heap.written)  # A subroutine's first caller applies them.
    out.complete()
    for state, index, iterator in iterators:  # Last, when it is known whether anything else refers to each.
        state[index] = _iterator(out, iterator)
    pairs = zip(functions, states, strict=True)
    return finish(
        trace, out, DisplayTerm(tuple, [x for function, state in pairs for x in (function, DisplayTerm(list, state))])
    )


def _loop_iterators(program: DecodedProgram, pc: int, stack: Sequence[Variable]) -> set[int]:
    """Where on the stack the iterators of the `for` loops around `pc` are, and that of a comprehension about to run."""
    callee = stack[-2] if len(stack) > 1 and program.instructions[pc].opcode is Opcode.CALL else None
    is_made_here = isinstance(callee, UserDefinedFunctionVariable) and callee.tracker is None
    passed = {len(stack) - 1} if is_made_here and callee.made_from.co_varnames[:1] == (".0",) else set()  # type: ignore[union-attr]
    headers = (loop.header for loop in program.flow.loops_around(pc))
    return passed | {program.depths[at] - 1 for at in headers if program.instructions[at].opcode is Opcode.FOR_ITER}


def _iterator(out: Rebuilder, iterator: IteratorVariable) -> Term:
    """A `Cursor` where only the loop can see it."""
    fields = None if iterator in out.built else iterator.cursor(out, out.objects[iterator])
    return out.build(iterator) if fields is None else out.call(Cursor, fields)


def finish(trace: Trace, out: Rebuilder, result: Term) -> Recipe:
    recipe, since = out.finish(result), trace.subroutine.born if trace.subroutine else -1
    generators = [owner for owner in out.objects if type(owner) is UserDefinedGeneratorVariable and owner.born > since]
    check_dropped(trace, out.objects, (owner for owner in generators if owner not in out.built))
    return recipe


def result_recipe(trace: Trace, result: Variable) -> Recipe:
    out = Rebuilder(trace.heap.objects, boxes=trace.boxes)
    name = out.build(result)
    out.apply_effects(trace.heap.written)
    return finish(trace, out, name)
