"""The translations for one place in one code object, and the making of new ones."""

from __future__ import annotations

import enum
import functools
import math
import time
import traceback
import warnings
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from guards import FunctionTracker, GetAttrTracker, Guard, GuardKind, is_interruption, predicates
from opcodes import DecodedProgram, Instruction
from sot import preemption, settings
from sot.executor import Capture, ExitKind, ExitState, capture
from sot.executor.frame import Frame
from sot.ir.graph import Location
from sot.ir.verifier import verify
from sot.report import log, profile
from sot.report.events import Break, BreakGraphError, printable
from sot.report.journal import Captured, Journal, Traced, place
from sot.report.misses import why_retranslated
from sot.runtime import clock
from sot.runtime.cache.compiling import UsersError, compile_capture, takes_time
from sot.runtime.cache.profiling import ProfiledTranslation
from sot.runtime.cache.translation import Translation
from sot.runtime.deopt.handovers import Handovers
from sot.runtime.options import Options
from sot.runtime.policy.contest import Sample
from sot.runtime.policy.state import Policy
from sot.variables import libraries, limits
from sot.variables.exceptions import Abandon, BreakKind, GraphBreak, Refused
from sot.variables.state.speculation import Profile

_WASTED_TRANSLATIONS = 128  # How many may be dropped without ever having been used twice.
_RESTLESS = 3  # How many translations of one site in a loop may go unused.

T = TypeVar("T")
_Trace = tuple[Capture, str | None, Traced]  # With why an earlier translation did not fit, and what was simulated.


class Obtained(enum.Enum):
    OWN = enum.auto()  # This thread has added a translation, or set `refusal`.
    OTHERS = enum.auto()  # Another had done so meanwhile.
    LATER = enum.auto()  # Nothing is ready, so this call runs plain.


class Site:
    """`price` is what the account must hold before a trace that ran out of time is tried again."""

    def __init__(self, program: DecodedProgram, pc: int, options: Options, policy: Policy) -> None:
        self.program, self.pc, self.options = program, pc, options
        self.account, self._client = policy.account, policy.client
        self.translations: tuple[Translation, ...] = ()
        self.profile = Profile(options.dynamic, may_break=not options.fullgraph, may_choose_real=not options.verify)
        self.refusal: Break | None = None  # Why no more translations are made.
        self.loops = program.flow.loops_around(pc) if pc else ()  # Innermost first.
        self.plain = Handovers(program, pc, self.loops)
        self.price = 0.0
        self.paused: Sample | None = None  # The last trips of the native loop that has just paused here.
        self.is_restless = False  # Whether its statement needs another translation on each trip of a loop.
        self._wasted = 0

    @property
    def location(self) -> Location:
        code = self.program.code
        line = self.program.instructions[self.pc].line if self.pc else code.co_firstlineno
        return Location(code.co_filename, line, code.co_name)

    def event(self, cause: GraphBreak, *, is_fallback: bool) -> Break:
        return break_at(cause.where or self.location, cause, is_fallback=is_fallback)

    def obtain(
        self, function: FunctionType, state: list[Any], tried: object, journal: Journal, *, is_strict: bool
    ) -> Obtained:
        """Translate if the account allows, unless another thread has changed `translations` from `tried`."""
        if self.refusal is not None:
            return Obtained.OTHERS
        obtained = Obtained.LATER

        def work(deadline: float) -> None:
            nonlocal obtained
            if self.refusal is not None or self.translations is not tried:
                obtained = Obtained.OTHERS
            elif self._translate_by(deadline, function, state, journal, is_strict=is_strict):
                obtained = Obtained.OWN

        self.account.spend(work, self.price)
        return obtained

    def translate(self, function: FunctionType, state: list[Any], journal: Journal, *, is_strict: bool) -> None:
        """Add a translation that fits the state, or set `refusal`, however long that takes.

        `is_strict`: a certain break is an error.
        """
        if trace := self._attempt(journal, lambda: self._trace(function, state, journal, is_strict=is_strict)):
            self._finish(trace, journal, journal.epoch)

    def _translate_by(
        self, deadline: float, function: FunctionType, state: list[Any], journal: Journal, *, is_strict: bool
    ) -> bool:
        """Whether it has added a translation or set `refusal` in time."""

        def stop_if_late() -> None:
            if clock.now() > deadline:
                raise preemption.Preempted

        started = clock.now()
        try:
            with preemption.by(stop_if_late if deadline < math.inf else None):
                trace = self._attempt(journal, lambda: self._trace(function, state, journal, is_strict=is_strict))
        except preemption.Preempted:
            self.price = 2 * max(clock.now() - started, self.price)
            journal.add_note(f"{place(self.location)}: tracing ran out of budget, so CPython goes on for now")
            return False
        self.price, before = 0.0, self.translations
        if trace is not None:
            finish = functools.partial(self._finish, trace, journal, journal.epoch)
            if not takes_time(trace[0], self.options):
                finish()
            elif not self.account.compile_by(deadline, finish):
                if not self.options.background:
                    journal.add_note(f"{place(self.location)}: compiling ran out of budget, and goes on meanwhile")
                return False
        return self.refusal is not None or self.translations is not before

    def _trace(self, function: FunctionType, state: list[Any], journal: Journal, *, is_strict: bool) -> _Trace:
        settings.check_all()
        why = self._learn_from_miss(function, state)
        if len(self.translations) >= limits.TRANSLATIONS and not self._evict(function, state):
            raise Abandon(self._too_many(why))
        traced: Traced | None = None if journal.captured is None else {}
        with profile.span("trace", self.location, reason=why or "first call"):
            captured = capture(function, self.program, self.pc, state, self.profile, _observer(traced))
        if (
            is_strict
            and isinstance(ending := captured.ending, ExitState)
            and ending.cause
            and not ending.cause.is_quiet
        ):
            event = self.event(ending.cause, is_fallback=ending.kind is ExitKind.FALLBACK)
            raise UsersError(BreakGraphError(str(event)))
        return captured, why, traced or {}

    def _attempt(self, journal: Journal, work: Callable[[], T]) -> T | None:
        """Keeps the time, and turns what goes wrong into `refusal`, unless it is the user's to see.

        No frame may be left holding an error: that would be a cycle, and would keep the user's arguments alive.
        """
        started, epoch, errors = time.perf_counter(), journal.epoch, []
        try:
            return work()
        except Abandon as abandoned:
            self.refusal = self.event(abandoned.cause, is_fallback=True)
        except (UsersError, Refused) as wrapped:
            errors.append(wrapped.error)
        except Exception as fault:
            if settings.strict() or is_interruption(fault):
                raise
            self.refusal = self.fault(fault)
        finally:
            if journal.epoch == epoch:
                journal.compile_seconds += time.perf_counter() - started
        if self.refusal is not None:
            journal.add_plain(self.program, self.pc)
        if errors:
            cause = errors[0].__cause__
            raise errors.pop() from cause
        return None

    def _finish(self, trace: _Trace, journal: Journal, epoch: int) -> None:
        """It may run on another thread, and so after `sot.reset` has dropped this site."""
        made = self._attempt(journal, lambda: self._compile(*trace)) if journal.epoch == epoch else None
        if made is not None and journal.epoch == epoch:
            self._add(*made, journal)

    def fault(self, error: BaseException) -> Break:
        log.write(log.GRAPHS, lambda: "".join(traceback.format_exception(error)))
        reason = f"a fault inside sot: {traceback.format_exception_only(error)[-1].strip()[:300]}"
        remedy = "please report it; SOT_STRICT=1 shows the traceback"
        where = self.location
        return Break("internal fault", reason, remedy, where.filename, where.line, where.function, is_fallback=True)

    def _compile(self, captured: Capture, why: str | None, traced: Traced) -> tuple[Translation, Captured]:
        if settings.strict():
            verify(captured.graph)
        where = self.location
        with profile.span("compile", where):
            compiled = compile_capture(captured, self.options, self._client)
            translation = (
                ProfiledTranslation(captured, compiled, where) if profile.is_on() else Translation(captured, compiled)
            )
        ending = captured.ending
        return translation, Captured(
            captured.graph,
            captured.guards,
            compiled.backend,
            compiled.native,
            compiled.remark,
            where,
            why,
            traced,
            ending.frames[-1] if isinstance(ending, ExitState) and ending.kind is ExitKind.FALLBACK else None,
        )

    def _add(self, translation: Translation, record: Captured, journal: Journal) -> None:
        self.translations = (translation, *self.translations)
        journal.add_translation(record)

    def check_restless(self, journal: Journal) -> bool:
        """Whether the time would all go on compiling, so that CPython had better run this statement from now on."""
        if len(self.translations) >= _RESTLESS and self.loops and not self.options.fullgraph and not self.is_restless:
            wasted = sum(not translation.was_reused for translation in self.translations)
            if wasted >= _RESTLESS or len(self.translations) >= 2 * _RESTLESS:
                self.is_restless = True
                journal.add_note(
                    f"{place(self.location)}: what this statement reads keeps changing, so CPython runs it"
                )
        return self.is_restless

    def _learn_from_miss(self, function: FunctionType, state: list[Any]) -> str | None:
        guard = self.translations[0].failed_guard(function, state) if self.translations else None
        if guard is None:
            return None
        if guard.kind is GuardKind.SIZE and guard.predicate is not predicates.SIZE_IS:
            self.profile.optimistic = False
        if guard.kind is GuardKind.ARRAY and self.profile.dynamic is None:
            self.profile.shapes_keep_changing = self.profile.has_seen_shapes_change
        return why_retranslated(guard, function, state)

    def _evict(self, function: FunctionType, state: list[Any]) -> bool:
        """Drop the translations that nothing is likely to need again."""

        def is_stale(translation: Translation) -> bool:
            return translation.is_dead or _was_redefined(translation.failed_guard(function, state))

        stale = [translation for translation in self.translations if is_stale(translation)]
        self._wasted += sum(not translation.was_reused for translation in stale)
        if self._wasted <= _WASTED_TRANSLATIONS:
            self.translations = tuple(translation for translation in self.translations if translation not in stale)
        return len(self.translations) < limits.TRANSLATIONS

    def _too_many(self, why: str | None) -> GraphBreak:
        reason = f"it has been translated {limits.TRANSLATIONS} times, so calls that fit none of those run plain"
        remedy = "pass what keeps changing as a number or an array, or move it out of the function"
        cause = GraphBreak(BreakKind.LIMIT, f"{reason} (the last time it was {why})" if why else reason, remedy)
        if self.pc == 0 and not self.options.fullgraph:
            where = self.location
            message = f"sot: `{where.function}`: {cause.reason}"
            try:
                warnings.warn_explicit(message, TranslationLimitWarning, where.filename, where.line)
            except TranslationLimitWarning as error:  # A filter must not make the call fail where plain code would not.
                log.write(log.EVENTS, lambda text=str(error): text)  # type: ignore[misc]
        return cause


def break_at(where: Location, cause: GraphBreak, *, is_fallback: bool) -> Break:
    return Break(str(cause.kind), cause.reason, cause.remedy, where.filename, where.line, where.function, is_fallback)


class TranslationLimitWarning(Warning):
    pass


def _was_redefined(guard: Guard | None) -> bool:
    """Whether a global function or class, not an argument, is another one now."""
    if guard is None or guard.kind not in (GuardKind.IDENTITY, GuardKind.TYPE) or not guard.inputs:
        return False
    root = subject = guard.inputs[0]
    while root.inputs:
        root = root.inputs[0]
    return isinstance(root, FunctionTracker) or (isinstance(subject, GetAttrTracker) and subject.name == "__code__")


def _observer(traced: Traced | None) -> Any:
    """Logs each simulated instruction, and collects those of the user's code, where either is wanted."""
    is_logged = log.is_on(log.INSTRUCTIONS)

    def see(frame: Frame, instruction: Instruction) -> None:
        code = frame.program.code
        if traced is not None and libraries.is_users(frame.function.real_globals):
            traced.setdefault(frame.program, set()).add(frame.pc)
        if is_logged:
            text = f"{code.co_name}:{instruction.line} {frame.pc:4} {instruction.opcode.name} {instruction.arg!r:.60}"
            log.write(log.INSTRUCTIONS, lambda: printable(text))

    return see if is_logged or traced is not None else None
