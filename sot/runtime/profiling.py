"""A translation that tells `SOT_PROFILE` how long its guards and its graph take."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from sot.executor import Capture
from sot.ir.graph import Location
from sot.report import profile
from sot.runtime.compiling import Compiled
from sot.runtime.translation import Outcomes, Translation


class _Clock(threading.local):
    guards_began: int | None = None  # None once the graph has been reached.
    step: tuple[str, str, dict[str, Any], int] | None = None  # The kernel or call that is running.


_clock = _Clock()


def begin_step(category: str, name: str, details: dict[str, Any]) -> None:
    _clock.step = category, name, details, profile.now()


def end_step() -> None:
    end = profile.now()
    if _clock.step is not None:
        (category, name, details, start), _clock.step = _clock.step, None
        profile.record(category, name, start, end, details)


class ProfiledTranslation(Translation):
    def __init__(self, captured: Capture, compiled: Compiled, where: Location) -> None:
        timer = _Timer(where, compiled.backend)
        super().__init__(captured, dataclasses.replace(compiled, run=compiled.run and timer.graph(compiled.run)))
        self.run = timer.guarded(self.run)

    def make_entry(self, function: FunctionType, padding: Sequence[Any], names: dict[str, Any]) -> Callable[..., Any]:
        """Every call goes through `run`, where the clock is."""
        slow = names["slow"]
        return lambda *args, **kwargs: slow(args, kwargs, 1)


class _Timer:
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

        def timed(*inputs: Any) -> Any:
            began, outer_step = _clock.guards_began, _clock.step  # A call-out may have re-entered.
            _clock.step, results, start = None, None, profile.now()
            try:
                results = run(*inputs)
                return results
            finally:
                end_step()  # A side exit leaves one open.
                end, fits = profile.now(), results is not NotImplemented
                _clock.guards_began, _clock.step = began, outer_step
                self._end_guards(start if fits else end, passed=fits)
                if fits:
                    profile.record("graph", f"graph {self._function}", start, end, details)

        return timed
