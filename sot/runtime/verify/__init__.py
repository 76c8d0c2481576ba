"""`verify=True`. NumPy runs the graph for real. The compiled code then runs on copies, and must agree with it."""

from __future__ import annotations

import functools
import linecache
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from guards import is_interruption, pass_on_interruption
from sot import primitives as p
from sot.backends import numpy as numpy_backend
from sot.ir.graph import Graph, Location, Node, Operand, Outcome, SideExit, Value
from sot.ir.operands import base_of
from sot.report.events import VerificationError, printable
from sot.report.journal import place
from sot.runtime.verify import rounding, tapes
from sot.runtime.verify.copies import copy_of
from sot.runtime.verify.differences import Difference, first_difference
from sot.runtime.verify.tapes import Answer, Sight, Tape

Run = Callable[..., Any]
_TRIAL_SECONDS, _TRIAL_SLOWDOWN = 1.0, 200  # Shaken, a loop that waits for an exact fixed point never ends.


class Verified:
    """Called as a compiled graph is. `build` is the back end under test."""

    def __init__(self, graph: Graph, build: Callable[[Graph], Run]) -> None:
        self._build = build
        self._whole = _Check(tapes.taped(graph), build)
        self.candidate = self._whole.candidate

    def __call__(self, *inputs: Any) -> Any:
        whole, tape, started = self._whole, Tape(is_real=True), time.thread_time()
        before = whole.private(inputs)
        try:
            with tapes.playing(tape):
                results = whole.oracle(*inputs)
        except SideExit as leaving:
            if _is_interrupted(leaving):
                raise  # Ctrl-C does not wait for a second run.
            whole.see_ending(tape, inputs, leaving)
            self._check(before, tape, time.thread_time() - started)
            raise
        whole.see_ending(tape, inputs, results)
        self._check(before, tape, time.thread_time() - started)
        return results

    def _check(self, inputs: Sequence[Any], real: Tape, seconds: float) -> None:
        with np.errstate(all="ignore"):
            difference = self._whole.compare(inputs, real.sights, real.answers, seconds)
            if difference is None:
                return
            stepwise = _Check(tapes.probed(self._whole.graph), self._build)
            expected = stepwise.rerun(stepwise.oracle, inputs, Tape(real.answers))
            first = stepwise.compare(inputs, expected or [], real.answers, seconds) or difference
            raise VerificationError(_message(first, difference, self._whole.last_line))


def _is_interrupted(leaving: SideExit) -> bool:
    return leaving.outcome is Outcome.RAISED and is_interruption(cast(BaseException, leaving.payload))


def _message(first: Difference, outcome: Difference, last_line: Location | None) -> str:
    where = first.where or last_line
    lines = [f"{place(where) if where else 'a graph'}: the compiled code disagrees with NumPy"]
    if where and (source := linecache.getline(where.filename, where.line).strip()):
        lines.append(f"    {source}")
    lines += dict.fromkeys([f"  {first}", f"  {outcome}"])
    return "\n".join(map(printable, lines))


class _Check:
    """One graph on both back ends."""

    def __init__(self, graph: Graph, build: Callable[[Graph], Run]) -> None:
        self.graph, self.oracle, self.candidate = graph, numpy_backend.compile_graph(graph), build(graph)
        nodes = graph.body.walk()
        self._has_effects = any(node.has_effect for node in nodes)
        self._is_exact = not any(map(rounding.is_inexact, nodes))
        self.last_line = next((node.location for node in reversed(nodes) if node.location), None)
        self._exits: dict[int, Node] = {id(node.snapshot.state): node for node in nodes if node.snapshot}
        self._writers = {base_of(target): node for node in nodes for target in node.written}

    def private(self, inputs: Sequence[object]) -> Sequence[Any]:
        if not self._has_effects:
            return inputs
        pairs = list(zip(inputs, map(tapes.is_object, self.graph.body.params), strict=True))
        copies = copy_of(tuple(None if is_object else value for value, is_object in pairs))
        return [value if is_object else copy for (value, is_object), copy in zip(pairs, copies, strict=True)]

    def compare(
        self, inputs: Sequence[object], expected: list[Sight], answers: list[Answer], seconds: float
    ) -> Difference | None:
        def trials() -> Iterator[list[Sight]]:
            for signs in rounding.trials():
                deadline = time.thread_time() + _TRIAL_SECONDS + _TRIAL_SLOWDOWN * seconds
                yield self.rerun(self._shaken, inputs, Tape(answers, deadline=deadline, signs=signs)) or []

        found = self.rerun(self.candidate, inputs, Tape(answers), expected)
        return None if found is None else first_difference(expected, found, None if self._is_exact else trials())

    @functools.cached_property
    def _shaken(self) -> Run:
        return numpy_backend.compile_graph(rounding.shaken(self.graph))

    def rerun(
        self, run: Run, inputs: Sequence[object], tape: Tape, expected: list[Sight] | None = None
    ) -> list[Sight] | None:
        """None if it hands CPython an instruction that NumPy's run did not, as it is always free to."""
        inputs = self.private(inputs)
        try:
            with tapes.playing(tape):
                ending = run(*inputs)
        except SideExit as leaving:
            if _is_interrupted(leaving):
                raise cast(BaseException, leaving.payload) from None
            ending = leaving.with_traceback(None)
        except MemoryError:
            raise
        except Exception as error:
            pass_on_interruption(error)
            tape.stop(None if tape.has_stopped else f"{type(error).__name__}: {error}")
        if tape.has_stopped:
            return tape.sights
        position = len(tape.sights)
        self.see_ending(tape, inputs, ending)
        if expected is not None and isinstance(ending, SideExit) and ending.outcome is Outcome.NOT_RUN:
            is_shared = any(sight.value is tape.sights[position].value for sight in expected)
            if not is_shared and not isinstance(self._exits[id(ending.state)].op, p.Exit):
                return None
        return tape.sights

    def see_ending(self, tape: Tape, inputs: Sequence[object], ending: Any) -> None:
        if isinstance(ending, SideExit):
            node = self._exits[id(ending.state)]
            tape.sights.append(Sight("the path taken", node.location, self._names_of_exits[id(ending.state)]))
            values, operands = ending.values, node.snapshot.values if node.snapshot else ()
        else:
            values, operands = ending, self.graph.body.results or ()
            is_whole = isinstance(values, tuple | list) and len(values) == len(operands)
            tape.see("the path taken", None, None if is_whole else values)
            values = values if is_whole else ()
        for value, operand in zip(values, operands, strict=False):
            if not tapes.is_object(operand):
                tape.see("a result", self._last_change(operand), value, is_final=True)
        for value, param in zip(inputs, self.graph.body.params, strict=True) if self._has_effects else ():
            if not tapes.is_object(param):
                tape.see("an argument that is written", self._last_change(param), value, is_final=True)

    @functools.cached_property
    def _names_of_exits(self) -> dict[int, str]:
        return {key: f"side exit {number}" for number, key in enumerate(self._exits)}

    def _last_change(self, operand: Operand) -> Location | None:
        node = (self._writers.get(base_of(operand)) or operand.node) if isinstance(operand, Value) else None
        return node.location if node else None
