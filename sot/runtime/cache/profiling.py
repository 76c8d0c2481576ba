"""A translation that tells `SOT_PROFILE`, or the timer of `sot.explain`, how long its guards and its graph take."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from sot.executor import Capture
from sot.ir.graph import Location
from sot.report import profile
from sot.report.times import Activity
from sot.runtime.cache.compiling import Compiled
from sot.runtime.cache.translation import Outcomes, Translation
from sot.runtime.deopt.resuming import Departure
from sot.runtime.timing.timer import Timer, running_timer


class _Clock(threading.local):
    guards_began: int | None = None  # None once the graph has been reached.


_clock = _Clock()


class ProfiledTranslation(Translation):
    def __init__(self, captured: Capture, compiled: Compiled, where: Location) -> None:
        self._timer = timer = running_timer()
        hooks = _Meters(timer, captured, compiled, where) if timer else _Spans(where, compiled.backend)
        super().__init__(captured, dataclasses.replace(compiled, run=compiled.run and hooks.graph(compiled.run)))
        self.run = hooks.guarded(self.run)

    @property
    def is_dead(self) -> bool:
        return super().is_dead or (self._timer is not None and not self._timer.is_running)

    def make_entry(
        self, function: FunctionType, padding: Sequence[object], names: dict[str, Any]
    ) -> Callable[..., Any]:
        """Every call goes through `run`, where the clock is."""
        slow = names["slow"]
        return lambda *args, **kwargs: slow(args, kwargs, 1)


class _Meters:
    """Switches a timer's meters round a translation, which fits no call once the timer has stopped.

    So a decorated callback that was first translated during `sot.explain` does not go on paying for the timing.
    """

    def __init__(self, timer: Timer, captured: Capture, compiled: Compiled, where: Location) -> None:
        self._timer, self._where = timer, where
        self._crossing = timer.meter(Activity.CROSSING, [where])
        lines = [node.location for node in captured.graph.body.walk() if node.location] or [where]
        # A native graph starts its steps' meters itself.
        self._graph = self._crossing if compiled.native else timer.meter(Activity.CPYTHON, lines, is_sampled=True)
        self._exits: dict[Departure, int] = {}

    def _after(self, departure: Departure) -> int:
        """The meter for what follows an exit, until the next translation."""
        program, pc = departure.exit.frames[-1]
        cause, code = departure.exit.cause, program.code
        where = (cause and cause.where) or Location(code.co_filename, program.instructions[pc].line, code.co_name)
        return self._exits.setdefault(departure, self._timer.meter(Activity.CPYTHON, [where], is_sampled=True))

    def guarded(self, run: Callable[..., Outcomes | None]) -> Callable[..., Outcomes | None]:
        timer, switch, crossing, exits = self._timer, self._timer.switch, self._crossing, self._exits

        def timed(function: FunctionType, state: list[Any]) -> Outcomes | None:
            if not timer.is_running:
                return None
            following = switch(crossing)
            try:
                outcome = run(function, state)
                if outcome is not None and (departure := outcome[0]) is not None:
                    following = exits.get(departure) or self._after(departure)
                return outcome
            finally:
                switch(following)

        return timed

    def graph(self, run: Callable[..., Any]) -> Callable[..., Any]:
        switch, crossing, graph = self._timer.switch, self._crossing, self._graph

        def timed(*inputs: object) -> Any:
            if graph != crossing:
                switch(graph)
            try:
                return run(*inputs)
            finally:
                switch(crossing)

        return timed


class _Spans:
    """Records a translation's spans in the trace."""

    def __init__(self, where: Location, backend: str) -> None:
        self._function, self._details, self._backend = where.function, profile.details_of(where), backend

    def _end_guards(self, end: int, *, passed: bool) -> None:
        start, _clock.guards_began = _clock.guards_began, None
        if start is not None:
            profile.record("guards", f"guards {self._function}", start, end, self._details | {"passed": passed})

    def guarded(self, run: Callable[..., Outcomes | None]) -> Callable[..., Outcomes | None]:
        def timed(function: FunctionType, state: list[Any]) -> Outcomes | None:
            _clock.guards_began = profile.now()
            outcome = run(function, state)
            self._end_guards(profile.now(), passed=outcome is not None)
            profile.write_if_due()
            return outcome

        return timed

    def graph(self, run: Callable[..., Any]) -> Callable[..., Any]:
        details = self._details | {"backend": self._backend}

        def timed(*inputs: object) -> Any:
            began, outer_step = _clock.guards_began, profile.running.step  # A call-out may have re-entered.
            profile.running.step, results, start = None, None, profile.now()
            try:
                results = run(*inputs)
                return results
            finally:
                profile.end_step()  # A side exit leaves one open.
                end, fits = profile.now(), results is not NotImplemented
                _clock.guards_began, profile.running.step = began, outer_step
                self._end_guards(start if fits else end, passed=fits)
                if fits:
                    profile.record("graph", f"graph {self._function}", start, end, details)

        return timed
