"""Runs a frame as a chain of translations, with CPython performing whatever lies between them."""

from __future__ import annotations

import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any

from opcodes import RETURNED
from sot import settings
from sot.executor import ExitKind
from sot.executor.exits import kept_depth, pushes_result
from sot.ir.graph import Outcome
from sot.report.events import Break, BreakGraphError
from sot.report.journal import Journal
from sot.runtime import pacing, switches
from sot.runtime.callees import is_worth_translating
from sot.runtime.codes import Code
from sot.runtime.departures import Departure, open_cursors
from sot.runtime.options import Options
from sot.runtime.racing import Race
from sot.runtime.sites import Obtained, Site
from sot.runtime.tracebacks import hide_own_frames
from sot.runtime.translation import Outcomes, Translation
from sot.variables import libraries

_ATTEMPTS = 3  # Another thread may change a guarded object between tracing and running.
_DEEPEST = 24  # Each level costs several Python frames, and the recursion limit is the user's.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.depth = [0]  # In a list, since each use of a thread-local attribute is slow.


_thread = _Thread()


def call_plain(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


class Interceptor:
    """Gives the translated form of a callee. Cached code objects hold it, so it must not keep the driver alive."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._options = weakref.ref(driver), driver.options
        self._heir: Driver | None = None

    def __call__(self, callee: Any) -> Any:
        driver = self._driver() or self._heir
        if driver is None:  # The generator has outlived its decorated function.
            driver = self._heir = Driver(self._options, Journal())
        return driver.translated(callee)


class Driver:
    """One decorated function's translations, and those of the functions that it calls across a break.

    Threads share it with no lock, and `sot.reset` may empty it at any time: read an attribute once, then use that.
    """

    def __init__(self, options: Options, journal: Journal) -> None:
        self.options, self.journal = options, journal
        self.codes: dict[int, Code] = {}
        self.on_call = Interceptor(self)
        self.plain: Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any] = call_plain
        self.work = 0  # Counts the runs of graphs that did real work.
        self.segments = self.call_bound_runs = 0
        self.latest: Translation | None = None  # The one that the last call started with.

    def code(self, code: CodeType) -> Code:
        return self.codes.get(id(code)) or self.codes.setdefault(id(code), Code(code, self.options, self.on_call))

    def call(self, function: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(function, args, kwargs)
        except BaseException as error:
            hide_own_frames(error)
            raise

    def _call(self, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        code = self.codes.get(id(function.__code__)) or self.code(function.__code__)
        site = code.start
        if site.rest > 0:
            site.rest -= 1
            return self.plain(function, args, kwargs)
        if (race := code.race) is not None and not _thread.depth[0]:
            return self._race(code, race, function, args, kwargs)
        return self._run(code, function, args, kwargs)

    def _run(self, code: Code, function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        site, work = code.start, self.work
        state = code.state(function, args, kwargs) if _thread.depth[0] < _DEEPEST else None
        outcome = None if state is None else self._segment(site, function, state, False)
        if outcome is None:
            return self.plain(function, args, kwargs)
        if outcome[0] is None:
            if code.may_race and (latest := self.latest) and latest.is_call_bound:
                code.start_race()
            return outcome[1]
        if code.may_race:
            code.start_race()
        result = self.go_on(code, outcome)
        pacing.judge_call(site, did_work=self.work != work)
        return result

    def _race(self, code: Code, race: Race, function: FunctionType, args: tuple[Any, ...], kwargs: Any) -> Any:
        segments, bound = self.segments, self.call_bound_runs
        translating, started = self.journal.compile_seconds, time.perf_counter()
        result = self.plain(function, args, kwargs) if race.wants_plain else self._run(code, function, args, kwargs)
        seconds = time.perf_counter() - started
        if self.journal.compile_seconds != translating:
            race.void()
        elif rest := race.record(seconds, self.segments - segments, is_call_bound=self.call_bound_runs != bound):
            code.start.rest = rest
            self.journal.add_note(f"`{function.__qualname__}` was measured to be quicker plain, so it runs plain")
        if race.is_settled:
            code.race = None
        self.latest = None  # The next call must come here too.
        return result

    def _segment(self, site: Site, function: FunctionType, state: list[Any], is_lenient: bool) -> Outcomes | None:
        """Run the translation that fits, making it if need be. None means that CPython has to take over."""
        tried = site.translations
        for translation in tried:
            outcome = translation.run(function, state)
            if outcome is not None:
                translation.was_reused = True
                break
        else:
            found = self._after_miss(site, function, state, tried, is_lenient)
            if found is None:
                return None
            translation, outcome = found
        self.segments += 1
        if not translation.is_light:
            self.work += 1
            self.call_bound_runs += translation.is_call_bound
        if not site.pc:
            self.latest = translation
        state.clear()
        return outcome

    def _after_miss(
        self, site: Site, function: FunctionType, state: list[Any], tried: tuple[Translation, ...], is_lenient: bool
    ) -> tuple[Translation, Outcomes] | None:
        attempts = _ATTEMPTS
        while attempts:
            if settings.disabled():
                return None
            is_strict = self.options.fullgraph and not is_lenient
            obtained = site.obtain(function, state, tried, self.journal, is_strict=is_strict)
            if obtained is Obtained.LATER:
                return None
            attempts -= obtained is Obtained.OWN  # Another thread's translation may well be for other arguments.
            now = site.translations
            fresh, tried = [each for each in now if each not in tried], now
            for translation in fresh:
                if (outcome := translation.run(function, state)) is not None:
                    return translation, outcome
            if site.refusal is not None:
                self._report(site.refusal, is_lenient)
                if not site.pc and not site.translations:
                    site.rest = sys.maxsize
                return None
        failed = [translation.failed_guard(function, state) for translation in tried[:1]]
        fault = AssertionError(f"a new translation fails its own guard: {', '.join(map(str, failed))}")
        if settings.strict() and threading.active_count() == 1:
            raise fault
        self._report(site.fault(fault), is_lenient)
        return None

    def _report(self, event: Break, is_lenient: bool) -> None:
        """What follows a side exit is a rare path, which is allowed to be slow."""
        if is_lenient:
            self.journal.add_note(
                f"{event.filename}:{event.lineno}: after a side exit, CPython runs this: {event.reason}"
            )
        elif self.options.fullgraph:
            raise BreakGraphError(str(event))
        else:
            self.journal.add_break(event)

    def _announce(self, code: Code, departure: Departure, is_lenient: bool) -> None:
        cause = departure.exit.cause
        if cause is not None and not cause.is_quiet:
            self._report(code.start.event(cause, is_fallback=departure.exit.kind is ExitKind.FALLBACK), is_lenient)
        departure.is_reported = cause is None or not is_lenient

    def go_on(self, code: Code, outcome: Outcomes, is_lenient: bool = False) -> Any:
        """From a frame's first exit to its end."""
        departure, frames = outcome
        segments, work, clock, depth = 0, self.work, 0.0, _thread.depth
        depth[0] += 1
        try:
            while departure is not None:
                if not departure.is_reported:
                    self._announce(code, departure, is_lenient)
                if departure.is_side_exit:
                    self.journal.side_exits += 1
                    is_lenient = True
                function = frames[0]
                if departure.is_simple and departure.callee_index is None:
                    pc, state = departure.step.within(function.__globals__)(frames[1])
                else:
                    pc, state = self._perform(departure, frames, 0, is_lenient)
                if departure.is_side_exit and not segments:
                    self._learn_from(code.start, departure)
                segments += 1
                if not segments % pacing.CHECK_EVERY and pc != RETURNED:
                    did_work, by_side_exit = self.work != work, departure.is_side_exit
                    pacing.judge_loop(code.site(pc), clock, self.journal, did_work=did_work, by_side_exit=by_side_exit)
                    work, clock = self.work, time.perf_counter()
                departure, frames = self._from(code, function, pc, state, is_lenient)
            return frames
        finally:
            depth[0] -= 1

    def _learn_from(self, site: Site, departure: Departure) -> None:
        """A check on sizes has failed with no error, so it will again. Constant sizes need no such check."""
        for translation in site.translations:
            loops = translation.captured.unrollable.get(departure.exit)
            if loops and not translation.was_reused and not loops <= site.profile.unrolled:
                site.profile.unrolled |= loops
                site.translations = tuple(each for each in site.translations if each is not translation)

    def _from(self, code: Code, function: FunctionType, pc: int, state: Any, is_lenient: bool) -> Outcomes:
        while pc != RETURNED:
            site = code.sites.get(pc) or code.site(pc)
            if site.rest > 0 and site.out_of_loop:
                site.rest -= 1
                resumer = site.out_of_loop
                open_cursors(code.program, pc, state, innermost_only=True)
            elif len(site.translations) >= pacing.RESTLESS and (detour := pacing.detour(site, self.journal)):
                resumer = detour
            else:
                is_off = (switches.open_blocks or sys.gettrace()) and switches.wants_plain()
                outcome = None if is_off else self._segment(site, function, state, is_lenient)
                if outcome is not None:
                    return outcome
                resumer = site.to_end
                open_cursors(code.program, pc, state, innermost_only=False)
            pc, state = resumer.within(function.__globals__)(state)
        return None, state

    def _perform(self, departure: Departure, frames: tuple[Any, ...], level: int, is_lenient: bool) -> tuple[int, Any]:
        """Finish the instruction of the frame at that level, and so all the frames inside it."""
        (program, pc), function, state = departure.exit.frames[level], frames[2 * level], frames[2 * level + 1]
        if level + 1 < len(departure.exit.frames):
            try:
                inner = self.code(departure.exit.frames[level + 1][0].code)
                stop = self._perform(departure, frames, level + 1, is_lenient)
                outcome = self._from(inner, frames[2 * level + 2], *stop, is_lenient)
                result, has_raised = [self.go_on(inner, outcome, is_lenient)], False
            except BreakGraphError:
                raise
            except BaseException as error:
                hide_own_frames(error)
                result, has_raised = [error], True
        elif departure.outcome is Outcome.NOT_RUN:
            if departure.callee_index is not None:
                state[departure.callee_index] = self.translated(state[departure.callee_index])
            return departure.step.within(function.__globals__)(state)
        else:
            result, has_raised = frames[-1], departure.outcome is Outcome.RAISED
        if has_raised:
            state.append(result.pop())
            return departure.throwers[level].within(function.__globals__)(state)
        state[len(program.slot_names) + kept_depth(program, pc) :] = result if pushes_result(program, pc) else []
        return pc + 1, state

    def translated(self, callee: Any) -> Any:
        """What to call in place of a callee, so that it is compiled too."""
        cls = type(callee)
        if cls is FunctionType:
            return functools.partial(self.call, callee) if is_worth_translating(callee) else callee
        if cls is MethodType and type(callee.__func__) is FunctionType:
            function = callee.__func__
            return functools.partial(self.call, function, callee.__self__) if is_worth_translating(function) else callee
        if cls is functools.partial:
            return functools.partial(self.translated(callee.func), *callee.args, **callee.keywords)
        if issubclass(cls, libraries.Decorated):
            return callee if self.journal.captured is None else self.translated(callee._inlined)
        method: Callable[..., Any] | None = next(
            (vars(b)["__call__"] for b in cls.__mro__ if "__call__" in vars(b)), None
        )
        if type(method) is FunctionType and is_worth_translating(method):
            return functools.partial(self.call, method, callee)
        return callee
