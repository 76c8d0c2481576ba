"""Hands a frame to CPython for one instruction, one loop, or the rest of the call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from opcodes import Opcode, Program, resume
from sot.executor import Exit, ExitKind
from sot.ir.graph import Outcome
from sot.variables.iterators import Cursor

Step = Callable[[list[Any]], tuple[int, Any]]
_MOST_STOPS = 8


class Resumer:
    """The code for one hand-over is built once. Functions that share the code may differ in their globals."""

    __slots__ = ("_program", "_ready", "_request")

    def __init__(self, program: Program, pc: int, stops: frozenset[int], *, throws: bool = False) -> None:
        self._program, self._request = program, (pc, stops, throws)
        self._ready: Any = None

    def within(self, namespace: dict[str, Any]) -> Step:
        ready = self._ready
        if ready is None:
            pc, stops, throws = self._request
            ready = self._ready = resume(self._program, pc, namespace, stops=stops, throws=throws)
        elif ready.__globals__ is not namespace:
            ready = FunctionType(ready.__code__, namespace, closure=ready.__closure__)
        return ready  # type: ignore[no-any-return]


def after_handlers(program: Program, pc: int) -> frozenset[int]:
    """Where capture can start again if the instruction raises and the frame catches that."""
    if not program.catches(pc):
        return frozenset()
    inside = (at for at in range(len(program.instructions)) if not program.resumable(at))
    stops = {following for at in inside for following in program.successors(at) if program.resumable(following)}
    return frozenset(sorted(stops, key=lambda stop: (stop < pc, stop))[:_MOST_STOPS])


class Departure:
    """An exit that has been taken, or will be, with what it takes to go on from there."""

    def __init__(self, exit: Exit, outcome: Outcome = Outcome.NOT_RUN) -> None:
        self.exit, self.outcome = exit, outcome
        self.is_side_exit = exit.kind is ExitKind.SIDE
        self.is_reported = False
        self.is_simple = len(exit.frames) == 1 and outcome is Outcome.NOT_RUN
        program, pc = exit.frames[-1]
        stops = program.successors(pc) | after_handlers(program, pc)
        self.step = Resumer(program, pc, frozenset() if exit.kind is ExitKind.FALLBACK else stops)
        self.callee_index = None if exit.is_exact else _callee_index(program, pc)
        if self.is_side_exit:
            self.callee_index = None  # It is about to raise, and the traceback should be the plain one.

    @functools.cached_property
    def throwers(self) -> list[Resumer]:
        return [Resumer(program, pc, after_handlers(program, pc), throws=True) for program, pc in self.exit.frames]


def _callee_index(program: Program, pc: int) -> int | None:
    instruction = program.instructions[pc]
    if instruction.opcode is Opcode.CALL:
        return int(-instruction.arg[0] - 1)
    return -2 - bool(instruction.arg) if instruction.opcode is Opcode.CALL_UNPACKED else None


def past_statement(program: Program, pc: int) -> Resumer:
    """For a site in a loop: to the start of the next statement, or else to the end of the trip."""
    instructions, loop = program.instructions, program.flow.loops_around(pc)[0]
    ends = (at for at in range(pc, len(instructions) - 1) if instructions[at].opcode.name.startswith(("POP", "STORE")))
    following = next((at + 1 for at in ends if instructions[at + 1].line != instructions[at].line), loop.header)
    return Resumer(program, pc, frozenset(filter(program.resumable, {following, loop.header, *loop.exits})))


def open_cursors(program: Program, pc: int, state: list[Any], *, innermost_only: bool) -> None:
    """CPython runs a real iterator faster. An outer loop keeps its cursor, so that it can be compiled again."""
    first = 0
    if innermost_only:
        header = program.flow.loops_around(pc)[0].header
        is_for = program.instructions[header].opcode is Opcode.FOR_ITER
        first = len(program.slot_names) + program.depths[header] - is_for
    state[first:] = [each.open() if type(each) is Cursor else each for each in state[first:]]
