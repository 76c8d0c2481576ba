"""Runs a frame as a chain of translations, with CPython performing whatever lies between them."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
from typing import Any, Literal

from opcodes import RETURNED
from sot import settings
from sot.executor import ExitKind
from sot.executor.exits import kept_depth, pushes_result
from sot.executor.tracer import too_big
from sot.ir.graph import Location, Outcome
from sot.report.events import Break, BreakGraphError
from sot.report.journal import Journal
from sot.runtime import switches
from sot.runtime.cache.codes import CodeCache
from sot.runtime.cache.sites import Obtained, Site, break_at
from sot.runtime.cache.translation import Outcomes, Translation
from sot.runtime.deopt.cursors import close_cursors, iterator_positions
from sot.runtime.deopt.resuming import Departure, State, Stop
from sot.runtime.dispatch.callbacks import call_diverting
from sot.runtime.dispatch.callees import handed_functions, initialiser_of
from sot.runtime.dispatch.interceptor import Interceptor
from sot.runtime.eligibility import is_worth_translating
from sot.runtime.options import Options
from sot.runtime.policy.account import CompileAccount
from sot.runtime.policy.loops import LoopJudge
from sot.runtime.policy.state import Policy
from sot.runtime.policy.ticks import ticker_while
from sot.runtime.tracebacks import hide_own_frames
from sot.variables import libraries

_ATTEMPTS = 3  # Another thread may change a guarded object between tracing and running.
_DEEPEST = 24  # Each level costs several Python frames, and the recursion limit is the user's.
_MOST_OVERDRAWN = 0.25  # Seconds. Past this, even the code that lets a waiting loop come back is not built.


_NoOutcome = Literal[Obtained.LATER] | None  # The code is not ready yet, or there will be none.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.depth = [0]  # In a list, since each use of a thread-local attribute is slow.


_thread = _Thread()


def call_plain(function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def _heir(options: Options) -> Driver:
    return Driver(options, Journal())


class Driver:
    """One decorated function's translations, and those of the functions that it calls across a break.

    Threads share it with no lock, and `sot.reset` may empty it at any time: read an attribute once, then use that.
    """

    def __init__(self, options: Options, journal: Journal) -> None:
        self.options, self.journal = options, journal
        self.codes: dict[int, CodeCache] = {}
        self.on_call = Interceptor(self, functools.partial(_heir, options))
        self.plain: Callable[[FunctionType, tuple[Any, ...], dict[str, Any]], Any] = call_plain
        self.policy = Policy(options)
        self.latest: Translation | None = None  # The one that the last call started with.
        self._too_big: dict[int, CodeType] = {}
        self._may_judge = not options.insists
        self._waits = 0  # Counts the calls that ran plain because their code was not ready.

    @property
    def account(self) -> CompileAccount:
        return self.policy.account

    @property
    def judges_calls(self) -> bool:
        return self._may_judge and self.account.is_adaptive

    @property
    def is_too_deep(self) -> bool:
        return _thread.depth[0] >= _DEEPEST

    def may_intercept(self) -> bool:
        """Counts one more interception, and gives whether they still pay."""
        if self.judges_calls and not self.policy.interception.count():
            self.journal.add_note("a generator's calls are too brief to gain, so they run plain")
            return False
        return True

    def forget(self) -> None:
        self.policy, self.codes, self.latest, self._too_big = Policy(self.options), {}, None, {}
        self.on_call[:] = [None]

    def code(self, code: CodeType) -> CodeCache:
        known = self.codes.get(id(code))
        return known or self.codes.setdefault(id(code), CodeCache(code, self.options, self.policy, self.on_call))

    def call(self, function: FunctionType, /, *args: Any, **kwargs: object) -> Any:
        try:
            return self.judged(function, args, kwargs, None)
        except BaseException as error:
            hide_own_frames(error)
            raise

    def judged(
        self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any], entry: Callable[[], Any] | None
    ) -> Any:
        """Make the call the way that the policy wants, and time it. `entry` makes it as a warm call would be made."""
        code = self.codes.get(id(function.__code__)) or self._first_sight(function.__code__)
        if code is None or code.is_refused:
            return self.plain(function, args, kwargs)
        account, judge, waits = code.account, code.calls, self._waits
        if not (self._may_judge and account.is_adaptive):
            return self.run(function, args, kwargs)
        contest = judge.contest_for((*args, *kwargs.values()) if kwargs else args, is_nested=_thread.depth[0] > 0)
        is_plain = contest.wants_plain
        account.enter()
        start = account.read()
        try:
            if is_plain:
                return self.plain(function, args, kwargs)
            return self.run(function, args, kwargs) if entry is None else entry()
        finally:
            end = account.read()
            account.leave()
            has_waited = self._waits != waits and not code.start.translations
            saved = judge.record(contest, None if has_waited else is_plain, start, end, self.journal)
            code.policy.interception.saved += saved

    def _first_sight(self, code: CodeType) -> CodeCache | None:
        """None for a function that is too big to trace."""
        if self._too_big.get(id(code)) is code:
            return None
        with self.account.paying():
            if (excess := too_big(code)) is None:
                return self.code(code)
        self._report(
            break_at(Location(code.co_filename, code.co_firstlineno, code.co_name), excess, is_fallback=True), False
        )
        self._too_big[id(code)] = code
        return None

    def run(self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any]) -> Any:
        """Make the call with translations, as far as there are any."""
        code = self.codes.get(id(function.__code__)) or self.code(function.__code__)
        state = code.state(function, args, kwargs) if _thread.depth[0] < _DEEPEST else None
        outcome = None if state is None else self._segment(code.start, function, state, False)
        if outcome is Obtained.LATER:
            self._waits += 1
            if state is not None and code.calls.may_be_long and self._may_come_back(code.start):
                return self._wait_then_finish(code, function, state)
        elif outcome is not None:
            return outcome[1] if outcome[0] is None else self.go_on(code, outcome)
        code.is_refused = code.start.refusal is not None and not code.start.translations and outcome is None
        return self.plain(function, args, kwargs)

    def _segment(self, site: Site, function: FunctionType, state: State, is_lenient: bool) -> Outcomes | _NoOutcome:
        """Run the translation that fits, making it if need be. With none, CPython has to take over."""
        tried = site.translations
        for translation in tried:
            outcome = translation.run(function, state)
            if outcome is not None:
                translation.was_reused = True
                break
        else:
            found = self._after_miss(site, function, state, tried, is_lenient)
            if found is None or found is Obtained.LATER:
                return found
            translation, outcome = found
        if not site.pc and not _thread.depth[0]:
            self.latest = translation
        state.clear()
        return outcome

    def _after_miss(
        self, site: Site, function: FunctionType, state: State, tried: tuple[Translation, ...], is_lenient: bool
    ) -> tuple[Translation, Outcomes] | _NoOutcome:
        attempts = _ATTEMPTS
        while attempts:
            if settings.disabled():
                return None
            is_strict = self.options.fullgraph and not is_lenient
            obtained = site.obtain(function, state, tried, self.journal, is_strict=is_strict)
            if obtained is Obtained.LATER:
                return obtained
            attempts -= obtained is Obtained.OWN  # Another thread's translation may well be for other arguments.
            now = site.translations
            fresh, tried = [each for each in now if each not in tried], now
            for translation in fresh:
                if (outcome := translation.run(function, state)) is not None:
                    return translation, outcome
            if site.refusal is not None:
                self._report(site.refusal, is_lenient)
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

    def _announce(self, code: CodeCache, departure: Departure, is_lenient: bool) -> None:
        cause = departure.exit.cause
        if cause is not None and not cause.is_quiet:
            self._report(code.start.event(cause, is_fallback=departure.exit.kind is ExitKind.FALLBACK), is_lenient)
        departure.is_reported = cause is None or not is_lenient

    def go_on(self, code: CodeCache, outcome: Outcomes) -> Any:
        """From a frame's first exit to its end."""
        (departure, frames), depth = outcome, _thread.depth
        assert departure is not None
        depth[0] += 1
        try:
            pc, state = self._depart(code, departure, frames, False)
            if departure.is_side_exit:
                self._learn_from(code.start, departure)
            return self._advance(code, frames[0], pc, state, departure.is_side_exit)[1]
        finally:
            depth[0] -= 1

    def _depart(self, code: CodeCache, departure: Departure, frames: tuple[Any, ...], is_lenient: bool) -> Stop:
        """Has CPython do what the graph left for it."""
        if not departure.is_reported:
            self._announce(code, departure, is_lenient)
        if departure.is_side_exit:
            self.journal.side_exits += 1
        if departure.is_simple and departure.callee_index is None:
            return departure.step.within(frames[0].__globals__)(frames[1])
        return self._perform(departure, frames, 0, is_lenient or departure.is_side_exit)

    def run_loops(self, function: FunctionType, pc: int, state: State) -> Stop:
        """Takes over a frame that CPython has run to the top of a loop, until it is outside every loop."""
        code, depth = self.code(function.__code__), _thread.depth
        if libraries.is_disabled(function):
            return code.site(pc).plain.run_past_loops(function, state)
        code.ends_with_loops = True
        close_cursors(state, iterator_positions(code.program, code.program.flow.loops_around(pc)), with_lists=True)
        depth[0] += 1
        try:
            return self._advance(code, function, pc, state, False, only_loops=True)
        finally:
            depth[0] -= 1

    def _advance(
        self, code: CodeCache, function: FunctionType, pc: int, state: Any, is_lenient: bool, only_loops: bool = False
    ) -> Stop:
        """From anywhere in a frame to its end, or with `only_loops` to the first site that is in no loop."""
        account, judge = code.account, None
        try:
            while pc != RETURNED and (not only_loops or code.program.flow.loops_around(pc)):
                site = code.sites.get(pc) or code.site(pc)
                if site.loops and account.is_adaptive:
                    if judge is None:
                        judge = LoopJudge(code.loop_contests, account, self.journal)
                        account.enter()  # A call that skipped the driver may turn out to be a long one.
                    if stop := judge.arrive(site, function, state):
                        pc, state = stop
                        continue
                outcome: Outcomes | _NoOutcome = None
                if len(site.translations) > 1 and site.check_restless(self.journal):
                    pc, state = site.plain.run_statement(function, state)
                    continue
                if not ((switches.open_blocks or sys.gettrace()) and switches.wants_plain()):
                    outcome = self._segment(site, function, state, is_lenient)
                if outcome is Obtained.LATER and self._may_come_back(site):
                    if judge is not None:
                        judge.interrupt()
                    pc, state = self._wait(site, function, state)
                elif outcome is None or outcome is Obtained.LATER:
                    pc, state = (site.plain.run_past_loops if only_loops else site.plain.run_to_end)(function, state)
                elif outcome[0] is None:
                    return RETURNED, outcome[1]
                else:
                    pc, state = self._depart(code, outcome[0], outcome[1], is_lenient)
                    is_lenient = is_lenient or outcome[0].is_side_exit
            return pc, state
        finally:
            if judge is not None:
                account.leave()

    def _may_come_back(self, site: Site) -> bool:
        return site.account.is_adaptive and site.account.balance + _MOST_OVERDRAWN > site.plain.price_of_ticks

    def _wait(self, site: Site, function: FunctionType, state: State) -> Stop:
        """Runs plain, up to the top of a loop at which there is new code or the time to make some."""
        account, journal, made = site.account, self.journal, self.journal.translations
        ticker = ticker_while(lambda: journal.translations == made and not account.allowance(site.price))
        return site.plain.run_while(ticker, function, state, self.on_call)

    def _wait_then_finish(self, code: CodeCache, function: FunctionType, state: State) -> Any:
        depth = _thread.depth
        depth[0] += 1
        try:
            return self._advance(code, function, *self._wait(code.start, function, state), False)[1]
        finally:
            depth[0] -= 1

    def _learn_from(self, site: Site, departure: Departure) -> None:
        """A check on sizes has failed with no error, so it will again. Constant sizes need no such check."""
        for translation in site.translations:
            loops = translation.captured.unrollable.get(departure.exit)
            if loops and not translation.was_reused and not loops <= site.profile.unrolled:
                site.profile.unrolled |= loops
                site.translations = tuple(each for each in site.translations if each is not translation)

    def _perform(self, departure: Departure, frames: tuple[Any, ...], level: int, is_lenient: bool) -> Stop:
        """Finish the instruction of the frame at that level, and so all the frames inside it."""
        (program, pc), function, state = departure.exit.frames[level], frames[2 * level], frames[2 * level + 1]
        if level + 1 < len(departure.exit.frames):
            try:
                inner = self.code(departure.exit.frames[level + 1][0].code)
                stop = self._perform(departure, frames, level + 1, is_lenient)
                result, has_raised = [self._advance(inner, frames[2 * level + 2], *stop, is_lenient)[1]], False
            except BreakGraphError:
                raise
            except BaseException as error:
                hide_own_frames(error)
                result, has_raised = [error], True
        elif departure.outcome is Outcome.NOT_RUN:
            if handed := handed_functions(departure, state):
                return call_diverting(self, handed, departure.step.within(function.__globals__), state)
            if departure.callee_index is not None:
                state[departure.callee_index] = self.translated(state[departure.callee_index])
            return departure.step.within(function.__globals__)(state)
        elif departure.outcome is Outcome.PAUSED:
            self.code(program.code).site(pc).paused = frames[-1].pop()
            return pc, state
        else:
            result, has_raised = frames[-1], departure.outcome is Outcome.RAISED
        if has_raised:
            state.append(result.pop())
            return departure.throwers[level].within(function.__globals__)(state)
        state[len(program.slot_names) + kept_depth(program, pc) :] = result if pushes_result(program, pc) else []
        if departure.exit.is_shared:  # What made the graph leave may lie anywhere before the next loop.
            return self.code(program.code).site(pc + 1).plain.run_to_header(function, state)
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
        if initialise := initialiser_of(callee):
            return functools.partial(self._construct, callee, initialise)
        method: Callable[..., Any] | None = next(
            (vars(b)["__call__"] for b in cls.__mro__ if "__call__" in vars(b)), None
        )
        if type(method) is FunctionType and is_worth_translating(method):
            return functools.partial(self.call, method, callee)
        return callee

    def _construct(self, cls: type, initialise: FunctionType, /, *args: object, **kwargs: object) -> object:
        try:
            instance: object = object.__new__(cls)
            if (result := self.call(initialise, instance, *args, **kwargs)) is not None:
                raise TypeError(f"__init__() should return None, not '{type(result).__name__}'")
            return instance
        except BaseException as error:
            hide_own_frames(error)
            raise
