"""Finishes the calls that were under way in a graph's subroutines when it was left. CPython does all of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from opcodes import DecodedProgram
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
        self._resumers: dict[tuple[int, int, bool], Resumer] = {}

    def within(self, namespace: dict[str, Any]) -> Step:
        def finish_call(state: State) -> Stop:
            (program, pc), callees = self.exit.frames[-1], state.pop()
            steps = [self._steps(each, callees, each is callees.activations[-1]) for each in callees.activations]
            try:
                result = [_finish(callees, steps, 0)]
            except BaseException as error:
                hide_own_frames(error)
                state.append(error)
            else:
                _give(program, pc, state, result)
                return pc + 1, state
            return self.throwers[-1].within(namespace)(state)

        return finish_call

    def _steps(self, frame: Activation, callees: Callees, is_innermost: bool) -> tuple[Step, Step]:
        """For going on, and for an error. They are built here, since the deepest frames have no room for that."""
        program, namespace = frame.program, frame.namespace
        open_cursors(frame.state, iterator_positions(program, program.flow.loops_around(frame.pc)))
        is_before = is_innermost and callees.outcome is Outcome.NOT_RUN
        steps = []
        for pc, throws in ((frame.pc + (not is_before), False), (frame.pc, not is_before)):
            key = id(program), pc, throws
            if key not in self._resumers:
                self._resumers[key] = Resumer(program, pc, frozenset(), throws=throws)
            steps.append(self._resumers[key].within(namespace))
        return steps[0], steps[1]


def _finish(callees: Callees, steps: Sequence[tuple[Step, Step]], level: int) -> object:
    """It takes one frame for each, as the plain calls would, so that the recursion limit is met at the same depth."""
    (program, pc, _, state), (go_on, throw) = callees.activations[level], steps[level]
    if level + 1 < len(steps):
        try:
            result, has_raised = [_finish(callees, steps, level + 1)], False
        except BaseException as error:
            entry = error.__traceback__  # This frame's own, and then that of the call above.
            error.__traceback__ = entry and entry.tb_next and entry.tb_next.tb_next
            result, has_raised = [error], True
    elif callees.outcome is Outcome.NOT_RUN:
        return go_on(state)[1]
    else:
        result, has_raised = callees.payload, callees.outcome is Outcome.RAISED
    if has_raised:
        state.append(result.pop())
        return throw(state)[1]
    _give(program, pc, state, result)
    return go_on(state)[1]
