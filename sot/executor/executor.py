"""The frames that are simulated: the one in which tracing starts, and those that are inlined into it."""

from __future__ import annotations

from opcodes import NaturalLoop
from sot.executor.paths import Flow
from sot.executor.stepping import Action, Stepper, everywhere
from sot.executor.unrolling import UnrollingPolicy
from sot.variables.base import Variable
from sot.variables.exceptions import Exited


class OpcodeExecutor(Stepper):
    def _run_loop(self, loop: NaturalLoop) -> Flow:
        return UnrollingPolicy(self, loop).run()


class OpcodeInlineExecutor(OpcodeExecutor):
    """The frame of a function that is called, or a generator that is resumed, inside the trace."""

    is_inlined = True

    def result(self, first: Action | None = None) -> Variable:
        self.frames.append(self)
        try:
            flow = self.advance(everywhere, first)
        finally:
            self.frames.pop()
        if flow is not None:
            raise Exited
        return self.stack[0]
