"""Hands a frame to CPython for one instruction, one loop, or the rest of the call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from opcodes import DecodedProgram, Opcode, resume
from sot.executor import ExitKind, ExitState
from sot.ir.graph import Outcome
from sot.runtime import clock
from sot.variables.exceptions import BreakKind

State = list[Any]  # A frame's slots, and then its stack.
Stop = tuple[int, Any]  # A pc and the state there, or RETURNED and the result.
Step = Callable[[State], Stop]
_MOST_STOPS, _MOST_SEARCHES = 8, 64
_LIBRARY_CALLS = (BreakKind.OPAQUE_CALL, BreakKind.UNSUPPORTED, BreakKind.LIMIT)


class Resumer:
    """The code for one hand-over is built once. Functions that share the code may differ in their globals."""

    __slots__ = ("_build", "_ready")

    def __init__(
        self,
        program: DecodedProgram,
        pc: int,
        stops: frozenset[int],
        *,
        ticks: tuple[int, ...] = (),
        throws: bool = False,
        on_call: Callable[[Any], Any] | None = None,
    ) -> None:
        self._build = functools.partial(resume, program, pc, stops=stops, ticks=ticks, throws=throws, on_call=on_call)
        self._ready: Any = None

    def within(self, namespace: dict[str, Any]) -> Step:
        ready = self._ready
        if ready is None:
            with clock.pausing():
                ready = self._ready = self._build(namespace)
        elif ready.__globals__ is not namespace:
            ready = FunctionType(ready.__code__, namespace, closure=ready.__closure__)
        return ready  # type: ignore[no-any-return]


def headers(program: DecodedProgram) -> frozenset[int]:
    """The tops of all the loops at which capture can start again."""
    return frozenset(
        at for at in range(len(program.instructions)) if program.flow.loop_at(at) and program.resumable(at)
    )


def after_handlers(program: DecodedProgram, pc: int) -> frozenset[int]:
    """Where capture can start again if the instruction raises and the frame catches that."""
    if not program.catches(pc):
        return frozenset()
    inside = (at for at in range(len(program.instructions)) if not program.resumable(at))
    stops = {following for at in inside for following in program.successors(at) if program.resumable(following)}
    return frozenset(sorted(stops, key=lambda stop: (stop < pc, stop))[:_MOST_STOPS])


class Departure:
    """An exit that has been taken, or will be, with what it takes to go on from there."""

    def __init__(self, exit: ExitState, outcome: Outcome = Outcome.NOT_RUN) -> None:
        self.exit, self.outcome = exit, outcome
        self.is_side_exit = exit.kind is ExitKind.SIDE and outcome is not Outcome.PAUSED
        self.is_reported = False
        program, pc = exit.frames[-1]
        stops = headers(program) if exit.is_shared else program.successors(pc) | after_handlers(program, pc)
        self.step = Resumer(program, pc, frozenset() if exit.kind is ExitKind.FALLBACK else stops)
        self.callee_index = None if exit.is_exact else _callee_index(program, pc)
        if self.is_side_exit:
            self.callee_index = None  # It is about to raise, and the traceback should be the plain one.
        is_library_call = exit.cause is not None and exit.cause.kind in _LIBRARY_CALLS
        self.library_index = _callee_index(program, pc) if is_library_call else None
        self._searches_left = _MOST_SEARCHES
        self._is_one_step = len(exit.frames) == 1 and outcome is Outcome.NOT_RUN
        self.is_simple = self._is_one_step and self.library_index is None

    def note_search(self, *, has_callbacks: bool) -> None:
        """A library's call that keeps being given no function is in the end no longer searched for one."""
        self._searches_left = _MOST_SEARCHES if has_callbacks else self._searches_left - 1
        if self._searches_left <= 0:
            self.library_index, self.is_simple = None, self._is_one_step

    @functools.cached_property
    def throwers(self) -> list[Resumer]:
        return [Resumer(program, pc, after_handlers(program, pc), throws=True) for program, pc in self.exit.frames]


def _callee_index(program: DecodedProgram, pc: int) -> int | None:
    instruction = program.instructions[pc]
    if instruction.opcode is Opcode.CALL:
        return int(-instruction.arg[0] - 1)
    return -2 - bool(instruction.arg) if instruction.opcode is Opcode.CALL_UNPACKED else None
