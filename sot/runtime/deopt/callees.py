"""Finishes what was under way in a graph's subroutines and generators when it was left. CPython does all of that."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from opcodes import RETURNED, DecodedProgram, Opcode, revive_before, yields_of
from sot.executor.exits import ExitState, kept_depth, pushes_result
from sot.ir.graph import Outcome
from sot.runtime.deopt.cursors import iterator_positions, open_cursors
from sot.runtime.deopt.resuming import Departure, Resumer, State, Step, Stop
from sot.runtime.tracebacks import hide_own_frames


class Activation(NamedTuple):
    """A frame in the middle of the instruction at `pc`, or before it if it is the innermost and that has not run."""

    program: DecodedProgram
    pc: int
    namespace: dict[str, Any]
    state: State


class Callees(NamedTuple):
    """Outermost first. `outcome` and `payload` say what became of the innermost one's instruction."""

    activations: Sequence[Activation]
    outcome: Outcome
    payload: list[object]


def _give(program: DecodedProgram, pc: int, state: State, result: list[object]) -> None:
    state[len(program.slot_names) + kept_depth(program, pc) :] = result if pushes_result(program, pc) else []


class CallingDeparture(Departure):
    """An exit from the call of a subroutine. The last frame's state ends with the `Callees`."""

    def __init__(self, exit: ExitState, innermost: ExitState) -> None:
        super().__init__(replace(exit, cause=innermost.cause, kind=innermost.kind))
        self.step, self.callee_index = self, None  # type: ignore[assignment]
        self._steps = Steps()

    def within(self, namespace: dict[str, Any]) -> Step:
        def finish_call(state: State) -> Stop:
            (program, pc), callees = self.exit.frames[-1], state.pop()
            steps = self._steps.of(callees)
            try:
                result = [_finish(callees, steps, 0)[1]]
            except BaseException as error:
                hide_own_frames(error)
                state.append(error)
            else:
                _give(program, pc, state, result)
                return pc + 1, state
            return self.throwers[-1].within(namespace)(state)

        return finish_call


class Steps:
    """Builds and keeps the code that takes frames to their ends, or generators to their next `yield`."""

    def __init__(self) -> None:
        self._resumers: dict[tuple[int, int, bool], Resumer] = {}

    def of(self, callees: Callees) -> list[tuple[Step, Step]]:
        """For going on, and for an error. They are built first, since the deepest frames have no room for that."""
        steps = []
        for frame in callees.activations:
            open_cursors(frame.state, iterator_positions(frame.program, frame.program.flow.loops_around(frame.pc)))
            is_before = frame is callees.activations[-1] and callees.outcome is Outcome.NOT_RUN
            steps.append(
                (self._step(frame, frame.pc + (not is_before), False), self._step(frame, frame.pc, not is_before))
            )
        return steps

    def _step(self, frame: Activation, pc: int, throws: bool) -> Step:
        if frame.program.instructions[pc].opcode is Opcode.YIELD and not throws:
            return lambda state: (pc, state)
        if (key := (id(frame.program), pc, throws)) not in self._resumers:
            self._resumers[key] = Resumer(frame.program, pc, yields_of(frame.program), throws=throws)
        return self._resumers[key].within(frame.namespace)


def without_generators(callees: Callees, steps: Steps) -> Callees:
    """Hands each generator the rest of its step. The loop that was waiting for its item then asks again."""
    for depth in reversed(range(len(callees.activations))):
        if (frame := callees.activations[depth]).program.code.co_flags & inspect.CO_GENERATOR:
            generator, inside = frame.state.pop(), callees._replace(activations=callees.activations[depth:])
            generator.send(_rest_of_generator([inside], steps.of(inside)))
            callees = Callees(callees.activations[:depth], Outcome.NOT_RUN, [])
    return callees


def _rest_of_generator(held: list[Callees], steps: Sequence[tuple[Step, Step]]) -> Generator[Any, Any, Any]:
    program, _, namespace, _ = held[0].activations[0]
    pc, state = _finish(held.pop(), steps, 0)
    return state if pc == RETURNED else (yield from revive_before(program, pc, namespace, state))


def _finish(callees: Callees, steps: Sequence[tuple[Step, Step]], level: int) -> Stop:
    """It takes one frame for each, as the plain calls would, so that the recursion limit is met at the same depth."""
    (program, pc, _, state), (go_on, throw) = callees.activations[level], steps[level]
    if level + 1 < len(steps):
        try:
            result, has_raised = [_finish(callees, steps, level + 1)[1]], False
        except BaseException as error:
            entry = error.__traceback__  # This frame's own, and then that of the call above.
            error.__traceback__ = entry and entry.tb_next and entry.tb_next.tb_next
            result, has_raised = [error], True
    elif callees.outcome is Outcome.NOT_RUN:
        return go_on(state)
    else:
        result, has_raised = callees.payload, callees.outcome is Outcome.RAISED
    if has_raised:
        state.append(result.pop())
        return throw(state)
    _give(program, pc, state, result)
    return go_on(state)
