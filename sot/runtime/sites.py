"""The translations for one place in one code object, and the making of new ones."""

from __future__ import annotations

import functools
import os
import threading
import time
import traceback
import warnings
from types import FunctionType
from typing import Any

from guards import FunctionTracker, Guard, GuardKind, StringifyExpression
from opcodes import Instruction, Program
from sot import settings
from sot.executor import Capture, Exit, ExitKind, capture
from sot.executor.frame import Frame
from sot.ir.graph import Location
from sot.ir.verifier import verify
from sot.report import log
from sot.report.events import Break, BreakGraphError
from sot.report.journal import Captured, Journal
from sot.runtime.compiling import UsersError, compile_capture
from sot.runtime.departures import Resumer
from sot.runtime.options import Options
from sot.runtime.translation import Translation
from sot.variables import limits
from sot.variables.inputs import Profile
from sot.variables.signals import Abandon, BreakKind, GraphBreak

_WASTED_TRANSLATIONS = 128  # How many may be dropped without ever having been used twice.
_LONGEST_REST = 1024

translating = threading.RLock()


def _renew_lock() -> None:
    translating._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Site:
    """`rest` is how many of the coming visits go straight to CPython, because the last one gained nothing."""

    def __init__(self, program: Program, pc: int, options: Options) -> None:
        self.program, self.pc, self.options = program, pc, options
        self.translations: tuple[Translation, ...] = ()
        self.profile = Profile(options.dynamic)
        self.refusal: Break | None = None  # Why no more translations are made.
        self.rest = self._idle_runs = self._wasted = 0

    @functools.cached_property
    def to_end(self) -> Resumer:
        return Resumer(self.program, self.pc, frozenset())

    @functools.cached_property
    def out_of_loop(self) -> Resumer | None:
        loops = self.program.flow.loops_around(self.pc)
        return (
            Resumer(self.program, self.pc, frozenset(filter(self.program.resumable, loops[0].exits))) if loops else None
        )

    def gained_nothing(self, patience: int = 0) -> None:
        self._idle_runs += 1
        if self._idle_runs > patience:
            self.rest = min(8 << min(self._idle_runs - patience, 16), _LONGEST_REST)

    def gained(self) -> None:
        self._idle_runs = 0

    @property
    def location(self) -> Location:
        code = self.program.code
        line = self.program.instructions[self.pc].line if self.pc else code.co_firstlineno
        return Location(code.co_filename, line, code.co_name)

    def event(self, cause: GraphBreak, *, is_fallback: bool) -> Break:
        where = cause.where or self.location
        return Break(
            str(cause.kind), cause.reason, cause.remedy, where.filename, where.line, where.function, is_fallback
        )

    def translate(self, function: FunctionType, state: list[Any], journal: Journal, *, is_strict: bool) -> None:
        """Add a translation that fits the state, or set `refusal`. `is_strict`: a certain break is an error."""
        started = time.perf_counter()
        try:
            why = self._learn_from_miss(function, state)
            if len(self.translations) >= limits.TRANSLATIONS and not self._evict(function, state):
                raise Abandon(self._too_many(why))
            captured = capture(function, self.program, self.pc, state, self.profile, _observer())
            if is_strict and isinstance(ending := captured.ending, Exit) and ending.cause and not ending.cause.is_quiet:
                event = self.event(ending.cause, is_fallback=ending.kind is ExitKind.FALLBACK)
                raise UsersError(BreakGraphError(str(event)))
            self._add(captured, journal, why)
            return
        except Abandon as abandoned:
            self.refusal = self.event(abandoned.cause, is_fallback=True)
            return
        except UsersError as wrapped:
            error = wrapped.error
        except Exception as fault:
            if settings.strict():
                raise
            self.refusal = self.fault(fault)
            return
        finally:
            journal.compile_seconds += time.perf_counter() - started
        raise error

    def fault(self, error: BaseException) -> Break:
        log.write(log.GRAPHS, lambda: "".join(traceback.format_exception(error)))
        reason = f"a fault inside sot: {traceback.format_exception_only(error)[-1].strip()[:300]}"
        remedy = "please report it; SOT_STRICT=1 shows the traceback"
        where = self.location
        return Break("internal fault", reason, remedy, where.filename, where.line, where.function, is_fallback=True)

    def _add(self, captured: Capture, journal: Journal, why: str | None) -> None:
        if settings.strict():
            verify(captured.graph)
        compiled = compile_capture(captured, self.options)
        self.translations = (Translation(captured, compiled), *self.translations)
        where = self.location
        journal.add_translation(
            Captured(captured.graph, captured.guards, compiled.backend, compiled.run, where.filename, where.line, why)
        )

    def _learn_from_miss(self, function: FunctionType, state: list[Any]) -> str | None:
        guard = self.translations[0].failed_guard(function, state) if self.translations else None
        if guard is None:
            return None
        if guard.kind is GuardKind.SIZE and not guard.template.startswith("{0} == {"):
            self.profile.optimistic = False
        if guard.kind is GuardKind.ARRAY and self.profile.dynamic is None:
            self.profile.shapes_keep_changing = self.profile.has_seen_shapes_change
        return f"translated again, because this no longer holds: {guard}"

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


class TranslationLimitWarning(Warning):
    pass


def _was_redefined(guard: Guard | None) -> bool:
    """Whether a global function or class, not an argument, is another one now."""
    if guard is None or guard.kind not in (GuardKind.IDENTITY, GuardKind.TYPE) or not guard.inputs:
        return False
    root: StringifyExpression = guard.inputs[0]
    while root.inputs:
        root = root.inputs[0]
    return isinstance(root, FunctionTracker) or guard.inputs[0].template.endswith(".__code__")


def _observer() -> Any:
    def show(frame: Frame, instruction: Instruction) -> None:
        where = f"{frame.program.code.co_name}:{instruction.line}"
        log.write(log.INSTRUCTIONS, lambda: f"{where} {frame.pc:4} {instruction.opcode.name} {instruction.arg!r:.60}")

    return show if log.is_on(log.INSTRUCTIONS) else None
