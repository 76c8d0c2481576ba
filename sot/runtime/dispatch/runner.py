"""Calls a decorated function through its driver, and installs the entry by which its warm calls skip that."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, Protocol

from opcodes import UNKNOWN_PYTHON, intercept_calls
from sot import settings
from sot.deferred import Deferred
from sot.report.events import BreakGraphError
from sot.report.journal import Journal
from sot.runtime import switches
from sot.runtime.cache.codes import CodeCache
from sot.runtime.cache.translation import Outcomes, Translation
from sot.runtime.checks import check_call
from sot.runtime.declarations import Declaration
from sot.runtime.dispatch.ahead import Subject, compile_ahead, traced_form
from sot.runtime.dispatch.driver import Driver, call_plain
from sot.runtime.dispatch.entries import LONGEST_LEASE, Lease, PlainEntry
from sot.runtime.eligibility import SUSPENDS
from sot.runtime.options import Options
from sot.runtime.tracebacks import hide_own_frames
from sot.variables import libraries


class Owner(Protocol):
    def _enter_by(self, entry: Callable[..., Any]) -> None: ...


class Runner:
    """Calls one callable through a driver. It knows its owner only weakly, so that no cycle holds either."""

    def __init__(self, target: Any, options: Options, journal: Journal) -> None:
        self.target, self.journal, self.driver = target, journal, Driver(options, journal)
        self.function, self.leading = traced_form(target)
        self.declaration = None if options.input_spec is None else Declaration.of_specs(target, options.input_spec)
        self.owner: Callable[[], Owner | None] = lambda: None
        self._installed: Translation | None = None
        self._plain_entry: PlainEntry | None = None
        self._lease: Lease | None = None
        self._intercepting: tuple[CodeType, FunctionType] | None = None

    def forget(self) -> None:
        self.driver.forget()
        self._installed = self._plain_entry = self._lease = None
        self.journal.clear()

    def compile(self, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
        declaration = self.declaration or Declaration.of_signature(self.target)
        if self.declaration:
            check_call(declaration, args, kwargs)
        is_plain = settings.disabled() or libraries.is_disabled(self.function)
        if UNKNOWN_PYTHON:
            self._refuse_python()
        elif not is_plain and not self.function.__code__.co_flags & SUSPENDS:
            compile_ahead(self.driver, Subject(self.function, self.leading, declaration), args, kwargs)

    def call(self, /, *args: Any, **kwargs: object) -> Any:
        try:
            return self.slow(args, kwargs, 1)
        except BaseException as error:
            hide_own_frames(error)
            raise

    def slow(self, args: tuple[Any, ...], kwargs: dict[str, Any], uncounted: int, *, is_review: bool = False) -> Any:
        """A call that no entry could take, or, in a review, one that only lacked a lease."""
        function, driver, lease, self._lease = self.function, self.driver, self._lease, None
        if lease is not None:
            lease.end(driver.account)
        self.journal.calls += uncounted
        for value in (*args, *kwargs.values()) if kwargs else args:
            if issubclass(type(value), Deferred):
                return value.defer(self.target, args, kwargs, self.target)
        if switches.wants_plain() or libraries.is_disabled(function):
            if switches.is_watched():
                self.journal.add_note(
                    f"`{function.__qualname__}` ran plain, because a debugger or coverage tool is active"
                )
            return self.target(*args, **kwargs)
        if UNKNOWN_PYTHON:
            self._refuse_python()
            if (owner := self.owner()) is not None:
                self.journal.review_at = sys.maxsize
                self._enter_plain(owner, args, kwargs)
            return self.target(*args, **kwargs)
        if not driver.on_call and driver.policy.interception.has_rested():
            driver.on_call.append(None)
        if function.__code__.co_flags & SUSPENDS:
            return self._suspending(function, args, kwargs)(*self.leading, *args, **kwargs)
        if self.declaration and id(function.__code__) not in self.driver.codes:
            Subject(function, self.leading, self.declaration).declare(self.driver.code(function.__code__).start.profile)
        driver.latest = entry = None
        if is_review and (installed := self._installed) is not None:
            entry = functools.partial(installed.timed_entry or self._make_timed_entry(installed), *args, **kwargs)
        try:
            return driver.judged(function, (*self.leading, *args), kwargs, entry)
        finally:
            if (code := driver.codes.get(id(function.__code__))) is not None:
                self._renew(code, args, kwargs)

    def _refuse_python(self) -> None:
        notice = f"everything runs plain, because {UNKNOWN_PYTHON}"
        if self.driver.options.fullgraph:
            raise BreakGraphError(notice)
        settings.say_once(notice)
        self.journal.add_note(notice)

    def _renew(self, code: CodeCache, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
        """Let the next such calls skip the driver, for as long as the policy allows."""
        owner, driver, latest = self.owner(), self.driver, self.driver.latest
        if owner is None:
            return
        if latest is not None and latest.was_reused and latest in code.start.translations:
            self._installed = latest
        elif self._installed not in code.start.translations:
            self._installed = None
        is_plain, judged = code.is_refused, code.calls.latest
        if code.is_refused or not driver.judges_calls:
            self.journal.review_at = sys.maxsize
        elif judged is not None and not judged[0].is_due and judged[0].is_plain == judged[1].is_plain:
            is_plain, self._lease = judged[0].is_plain, Lease(*judged, self.journal)
        if is_plain:
            self._enter_plain(owner, args, kwargs)
        elif (installed := self._installed) is not None:
            installed.entry = installed.entry or self._make_entry(installed, self._names())
            owner._enter_by(installed.entry)
        else:
            owner._enter_by(self.call)
        if driver.codes.get(id(self.function.__code__)) is not code:  # Another thread has called `sot.reset` meanwhile.
            self._installed = None
            owner._enter_by(self.call)

    def _enter_plain(self, owner: Owner, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
        entry = self._plain_entry = self._plain_entry or PlainEntry(self._names() | {"plain": self._plain()})
        owner._enter_by(entry.admitting(args, kwargs))

    def _names(self) -> dict[str, Any]:
        """What generated entries call. They hold this runner only weakly."""
        runner: Any = weakref.ref(self)
        real_code, key = self.function.__code__, id(self.function.__code__)

        def slow(args: tuple[Any, ...], kwargs: dict[str, Any], uncounted: int) -> Any:
            return runner().slow(args, kwargs, uncounted)

        def review(args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
            return runner().slow(args, kwargs, 1, is_review=True)

        def go_on(outcome: Outcomes) -> Any:
            driver = runner().driver
            return driver.go_on(driver.codes.get(key) or driver.code(real_code), outcome)

        return {"journal": self.journal, "slow": slow, "review": review, "go_on": go_on, "leading": self.leading}

    def _plain(self) -> Callable[..., Any]:
        plain, function = self.driver.plain, self.function
        if plain is call_plain:
            return self.target  # type: ignore[no-any-return]
        return lambda *args, **kwargs: plain(function, args, kwargs)

    def _make_entry(self, translation: Translation, names: dict[str, Any]) -> Callable[..., Any]:
        function = self.function
        padding = (*self.driver.code(function.__code__).blanks, *function.__closure__) if function.__closure__ else ()
        return translation.make_entry(function, padding, names)

    def _make_timed_entry(self, translation: Translation) -> Callable[..., Any]:
        """An entry that counts nothing and needs no lease, so that a sample costs what a warm call does."""
        runner: Any = weakref.ref(self)
        function, leading, uncounted = self.function, self.leading, Journal()
        uncounted.review_at = sys.maxsize

        def slow(args: tuple[Any, ...], kwargs: dict[str, Any], _: int) -> Any:
            return runner().driver.run(function, (*leading, *args), kwargs)

        translation.timed_entry = self._make_entry(translation, self._names() | {"journal": uncounted, "slow": slow})
        return translation.timed_entry

    def _suspending(
        self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Callable[..., Any]:
        """A generator or coroutine runs in CPython, and what it calls runs translated, where that pays."""
        if settings.disabled():
            return function
        if not self.driver.on_call and (owner := self.owner()) is not None:
            self.journal.review_at = self.journal.calls + LONGEST_LEASE
            self._enter_plain(owner, args, kwargs)
            return function
        if not self.driver.may_intercept():
            self.driver.on_call.clear()
        if self._intercepting is None or self._intercepting[0] is not function.__code__:
            self._intercepting = function.__code__, intercept_calls(function, self.driver.on_call)
            self.journal.add_note(
                f"`{function.__qualname__}` suspends, so CPython runs it; what it calls is translated"
            )
        made = self._intercepting[1]
        made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return made
