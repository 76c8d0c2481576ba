"""Judges the loops that keep leaving the graph, in the middle of a call, and hands the losers to CPython.

Trips cannot be counted from outside a graph. So both ways are timed by arrivals at an *anchor*: a site directly in the
loop, to which the driver keeps coming back. An outer loop is judged apart from those inside it, which it takes with
it to CPython only if that is measured to be quicker too.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import Protocol

from opcodes import DecodedProgram, NaturalLoop
from sot.ir.graph import Location
from sot.report.decisions import Decision
from sot.report.journal import Journal
from sot.runtime import clock
from sot.runtime.deopt.handovers import Handovers
from sot.runtime.deopt.resuming import State, Stop
from sot.runtime.policy.account import CompileAccount, Reading
from sot.runtime.policy.contest import Contest, Sample
from sot.runtime.policy.ticks import ticker_while

_REVIEW = 0.002  # Seconds between two reviews, and the least that a sample takes.
_LEAST_ARRIVALS = 8
# After so many arrivals in a row elsewhere, the anchor is taken to be a rare one. Inner loops make many more.
_MOST_STRAYS, _STRAY_IN_SAME_LOOP = 1000, 50
_PLAIN_OVERRUN = 10  # A plain sample is cut short at this many times the compiled one's time.
_LEAST_TICKED_TRIP = 1e-6  # A tick would be a noticeable part of a shorter trip.


class LoopSite(Protocol):
    """A site inside `loops`, innermost first. `paused` is the sample with which native code last left one of them."""

    program: DecodedProgram
    pc: int
    loops: tuple[NaturalLoop, ...]
    paused: Sample | None
    plain: Handovers


@dataclass(slots=True)
class _Trial:
    """One sample in the making. A plain one has a `countdown` of the arrivals still to come, and a deadline."""

    anchor: LoopSite
    contest: Contest
    start: Reading
    arrivals: int = 0
    strays: int = 0
    countdown: Iterator[bool] | None = None
    deadline: float = math.inf


def _unpaused() -> float:
    return clock.now() - clock.paused


class LoopJudge:
    """Follows one running frame. The contests, by loop header, outlast it."""

    def __init__(self, contests: dict[int, Contest], account: CompileAccount, journal: Journal) -> None:
        self._contests, self._account, self._journal = contests, account, journal
        self._reviewed = account.read()
        self._trial: _Trial | None = None
        self._tickers: dict[Contest, tuple[Iterator[bool], list[float]]] = {}

    def arrive(self, site: LoopSite, function: FunctionType, state: State) -> Stop | None:
        """At a site in a loop. If CPython should run that loop, has it do so, and gives where it stopped."""
        if (sample := site.paused) is not None:
            site.paused = None
            self._after_pause(site, sample)
        elif self._trial is not None:
            self._follow(self._trial, site)
        elif clock.now() >= self._reviewed[0] + _REVIEW:
            self._review(site)
        trial = self._trial
        for loop in reversed(site.loops):
            contest = self._contests.get(loop.header)
            if contest is None:
                continue
            if trial is not None and trial.contest is contest and trial.countdown is not None:
                return self._run_trial(trial, trial.countdown, loop, site, function, state)
            if contest.is_plain and not contest.is_due:
                return self._run_given_back(contest, loop, site, function, state)
        return None

    def interrupt(self) -> None:
        """The frame is about to run in a way that says nothing about its loops."""
        self._trial = None

    def _review(self, site: LoopSite) -> None:
        """Like a sampling profiler, charges the time since the last review to the loop that is running now."""
        (then, paused_then, metered_then), self._reviewed = self._reviewed, self._account.read()
        now, paused, metered = self._reviewed
        header = site.loops[0].header
        contest = self._contests.get(header) or self._contests.setdefault(header, Contest())
        if not contest.is_plain:
            contest.run_for(now - then - (paused - paused_then), metered - metered_then)
        if contest.is_due:
            self._trial = _Trial(site, contest, self._reviewed)

    def _follow(self, trial: _Trial, site: LoopSite) -> None:
        anchor = trial.anchor
        stray = _STRAY_IN_SAME_LOOP if site.loops[0] is anchor.loops[0] else 1
        trial.strays = 0 if site is anchor else trial.strays + stray
        if trial.strays > _MOST_STRAYS or site.loops[-1] is not anchor.loops[-1]:
            self._trial = None
        elif trial.countdown is not None:
            if (site is anchor and not next(trial.countdown, False)) or _unpaused() >= trial.deadline:
                self._record(trial, True, trial.arrivals - operator.length_hint(trial.countdown))
        elif site is anchor:
            trial.arrivals += 1
            if trial.arrivals >= _LEAST_ARRIVALS and clock.now() >= trial.start[0] + _REVIEW:
                self._end_captured(trial)

    def _end_captured(self, trial: _Trial) -> None:
        if (sample := self._record(trial, False, trial.arrivals)) and trial.contest.is_due:
            self._begin_plain(trial.anchor, trial.contest, sample)

    def _after_pause(self, header: LoopSite, sample: Sample) -> None:
        """Native code has counted the trips itself, so the header can be the anchor."""
        contest = self._contests.setdefault(header.pc, Contest())
        if contest.is_due:
            contest.record(sample)
            self._begin_plain(header, contest, sample)

    def _begin_plain(self, anchor: LoopSite, contest: Contest, captured: Sample) -> None:
        start, countdown = self._account.read(), itertools.repeat(True, captured.units - 1)
        deadline = _unpaused() + _PLAIN_OVERRUN * captured.seconds
        self._trial = _Trial(anchor, contest, start, captured.units, 0, countdown, deadline)

    def _record(self, trial: _Trial, is_plain: bool, arrivals: int) -> Sample | None:
        self._trial, self._reviewed = None, self._account.read()
        seconds, paused, floor = map(operator.sub, self._reviewed, trial.start)
        if paused and not is_plain:  # New code runs cold. A plain sample has at most waited for its ticks to be built.
            trial.contest.void(paused)
            return None
        sample = Sample(is_plain, seconds - paused, 0.0 if is_plain else floor, arrivals)
        if verdict := trial.contest.record(sample):
            program, loop = trial.anchor.program, trial.anchor.loops[0]
            lines = frozenset(program.instructions[pc].line for pc in loop.body)
            where = Location(program.code.co_filename, program.instructions[loop.header].line, program.code.co_name)
            self._journal.add_decision(Decision(where, *verdict, lines))
        return sample

    def _run_trial(
        self,
        trial: _Trial,
        countdown: Iterator[bool],
        loop: NaturalLoop,
        site: LoopSite,
        function: FunctionType,
        state: State,
    ) -> Stop:
        """The deadline is for an anchor that is never reached again."""
        deadline = trial.deadline
        tickers = {loop.header: ticker_while(lambda: _unpaused() < deadline), trial.anchor.pc: countdown}
        return site.plain.run_loop(loop, function, state, tickers)

    def _run_given_back(
        self, contest: Contest, loop: NaturalLoop, site: LoopSite, function: FunctionType, state: State
    ) -> Stop:
        start, tickers = clock.now(), {}
        if contest.verdict is not None and contest.verdict.plain >= _LEAST_TICKED_TRIP:
            tickers[loop.header] = self._ticker(contest, start + contest.rest)
        stop = site.plain.run_loop(loop, function, state, tickers)
        contest.run_for(clock.now() - start)
        if contest.is_due:
            self._tickers.pop(contest, None)
        return stop

    def _ticker(self, contest: Contest, deadline: float) -> Iterator[bool]:
        """A short loop is entered too often to make a ticker each time."""
        if contest not in self._tickers:
            due = [deadline]
            self._tickers[contest] = ticker_while(lambda: clock.now() < due[0]), due
        ticker, due = self._tickers[contest]
        due[0] = deadline
        return ticker
