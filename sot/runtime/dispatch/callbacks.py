"""Runs the user's functions translated while a library, which has been given them, calls them.

The library gets the functions themselves. Only their calls are diverted, in this thread and until the library returns.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from sot.backends import native
from sot.report.journal import Journal
from sot.runtime import clock, switches
from sot.runtime.cache.codes import CodeCache
from sot.runtime.cache.translation import Outcomes
from sot.runtime.deopt.resuming import State, Step, Stop
from sot.runtime.policy.callbacks import FRAME_COST, HANDOVER_COST
from sot.runtime.policy.state import Policy
from sot.runtime.tracebacks import hide_own_frames

if TYPE_CHECKING:
    from sot.backends.native.diversions import Diverter

_ALL_FRAMES = 1 << 60


class Caller(Protocol):
    """What a callback needs of the driver."""

    codes: dict[int, CodeCache]
    journal: Journal
    policy: Policy

    @property
    def judges_calls(self) -> bool: ...

    @property
    def is_too_deep(self) -> bool: ...

    def judged(
        self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any], entry: Callable[[], Any] | None
    ) -> Any: ...

    def run(self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any: ...

    def go_on(self, code: CodeCache, outcome: Outcomes) -> Any: ...


class _Process:
    diverter: Diverter | None = None
    has_tried = False
    charged_frames = 0  # The slowed frames that some callback has paid for.


def _load_diverter(journal: Journal) -> None:
    try:
        _Process.diverter = _Process.diverter or native.make_diverter()
    except native.Unavailable as error:
        journal.add_note(f"callbacks run plain, because there is no native code on this machine: {error}")
    _Process.has_tried = True


def call_diverting(driver: Caller, functions: Sequence[FunctionType], step: Step, state: State) -> Stop:
    """Takes the step, in which a library is called with those functions."""
    policy = driver.policy
    if driver.is_too_deep:
        return step(state)
    if driver.judges_calls:
        functions = [each for each in functions if not policy.callbacks[id(each.__code__)].is_resting()]
    if functions and not _Process.has_tried:
        policy.account.compile_version(functools.partial(_load_diverter, driver.journal))
    if not functions or (diverter := _Process.diverter) is None:
        return step(state)
    routes, was_slowing = diverter.routes(), diverter.is_slowing
    callbacks = [Callback(driver, diverter, routes, each) for each in functions if each not in routes]
    try:
        for callback in callbacks:
            callback.start()
        return step(state)
    finally:
        for callback in callbacks:
            callback.stop()
        if not was_slowing:
            diverter.stop_slowing()


class Callback:
    """One function, for the length of one call of a library. What is learnt about it stays with its code."""

    def __init__(
        self, driver: Caller, diverter: Diverter, routes: dict[FunctionType, Any], function: FunctionType
    ) -> None:
        self._driver, self._diverter, self._routes, self._function = driver, diverter, routes, function
        self._judge = driver.policy.callbacks[id(function.__code__)]
        self._is_diverted = self._has_attached = False
        self._code: CodeCache | None = None
        self._padding: tuple[object, ...] = ()
        self._find_code()

    def start(self) -> None:
        self._is_diverted, self._routes[self._function] = True, self._enter
        self._has_attached = self._diverter.attach(self._function)
        self._judge.credit -= HANDOVER_COST
        self._pay_for_frames()

    def stop(self) -> None:
        if self._is_diverted:
            self._is_diverted = False
            self._routes.pop(self._function, None)
            if self._has_attached:
                self._diverter.detach(self._function)
            self._pay_for_frames()

    def _find_code(self) -> None:
        function = self._function
        code = self._code = self._driver.codes.get(id(function.__code__))
        self._padding = () if code is None else (*code.blanks, *(function.__closure__ or ()))

    def _pay_for_frames(self) -> None:
        judge, frames = self._judge, self._diverter.slowed_frames
        judge.credit -= (frames - _Process.charged_frames) * FRAME_COST
        _Process.charged_frames = frames
        if self._is_diverted:
            self._diverter.allow(int(max(judge.credit, 0) / FRAME_COST) if self._driver.judges_calls else _ALL_FRAMES)

    def _enter(self, /, *args: object, **kwargs: object) -> Any:
        """What the library calls. With a lease, it goes straight to a translation."""
        judge, code = self._judge, self._code
        try:
            if judge.lease > 0 and code is not None and not (switches.open_blocks or sys.gettrace()):
                judge.lease -= 1
                if judge.is_plain:
                    return self._undiverted(self._function, *args, **kwargs)
                if (outcome := self._attempt(code, args, kwargs)) is not None:
                    return outcome[1] if outcome[0] is None else self._undiverted(self._driver.go_on, code, outcome)
            if switches.wants_plain():
                return self._undiverted(self._function, *args, **kwargs)
            return self._review(args, kwargs)
        except BaseException as error:
            hide_own_frames(error)
            raise

    def _attempt(self, code: CodeCache, args: tuple[object, ...], kwargs: dict[str, Any]) -> Outcomes | None:
        """Runs the translation that fits, if there is one."""
        function = self._function
        state = [*args, *self._padding] if len(args) == code.arity and not kwargs else self._bind(code, args, kwargs)
        if state is not None and function.__code__ is code.program.code:
            for translation in code.start.translations:
                if (outcome := translation.run(function, state)) is not None:
                    translation.was_reused = True
                    return outcome
        return None

    def _sample(self, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        """The compiled side of a timed call, which should cost what a warm one does."""
        if (code := self._code) is None or (outcome := self._attempt(code, args, kwargs)) is None:
            return self._driver.run(self._function, args, kwargs)
        return outcome[1] if outcome[0] is None else self._driver.go_on(code, outcome)

    def _bind(self, code: CodeCache, args: tuple[object, ...], kwargs: dict[str, Any]) -> State | None:
        """Defaults are a common way to give a callback its data, so they have a short cut."""
        defaults, missing = self._function.__defaults__ or (), code.arity - len(args)
        if 0 < missing <= len(defaults) and not kwargs:
            return [*args, *defaults[-missing:], *self._padding]
        return code.state(self._function, args, kwargs)

    def _undiverted(self, call: Callable[..., Any], /, *args: object, **kwargs: object) -> Any:
        """Makes a call during which the function itself runs plain."""
        route = self._routes.pop(self._function, None)
        try:
            return call(*args, **kwargs)
        finally:
            if route is not None and self._is_diverted:
                self._routes[self._function] = route

    def _review(self, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        """A call through the driver, which translates and times it."""
        self._judge.end_lease()
        start, paused = clock.now(), clock.paused
        try:
            sample = functools.partial(self._sample, args, kwargs)
            return self._undiverted(self._driver.judged, self._function, args, kwargs, sample)
        finally:
            self._renew(clock.now() - start - (clock.paused - paused))

    def _renew(self, seconds: float) -> None:
        self._find_code()
        judge, code = self._judge, self._code
        if code is None or code.is_refused:
            judge.give_up()
            self.stop()
            return
        if not self._driver.judges_calls:
            judge.lease = sys.maxsize
            return
        if code.calls.latest is not None:
            judge.record(code.calls.latest)
        elif not code.start.translations:
            judge.record_wait(seconds)
        self._pay_for_frames()
        if judge.is_resting():
            name = self._function.__qualname__
            self._driver.journal.add_note(f"the callback `{name}` gains too little, so it runs plain for now")
            self.stop()
