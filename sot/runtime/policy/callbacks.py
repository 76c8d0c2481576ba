"""Judges whether it pays to divert a library's calls of one of the user's functions.

The function's own contest chooses between compiled and plain. This adds what a contest cannot see: that diverting costs
time whichever wins, and even if the library never makes a call.
"""

from __future__ import annotations

import math

from sot.runtime import clock
from sot.runtime.policy.contest import PATIENCE, Contest, Sample

# In seconds.
HANDOVER_COST = 1e-5
FRAME_COST = 4e-8  # For each Python call that is not inlined meanwhile.
_CALL_COST, _TIMED_CALL_COST = 3e-7, 1e-5
_MOST_CREDIT = 0.25  # What a function gained long ago says little about today's data.
_LOSERS_CREDIT = 0.002  # For one that has lost a bout and has no gains to show. Larger inputs may yet come.
_LEASE_SECONDS, _LONGEST_LEASE = 0.005, 4096
_FIRST_REST, _BACK_OFF = 1.0, 4


class CallbackJudge:
    """`credit` is the time that diverting may yet lose. `lease` is how many more calls may go untimed."""

    def __init__(self) -> None:
        self.credit, self.lease, self.is_plain = PATIENCE, 0, False
        self._granted = 0
        self._latest: tuple[Contest, Sample] | None = None
        self._rest, self._resume_at = _FIRST_REST, -math.inf

    def is_resting(self) -> bool:
        """A rest starts when the credit has run out, and ends with new credit."""
        if self.credit < 0:
            self.credit, self._resume_at, self._rest = PATIENCE, clock.now() + self._rest, _BACK_OFF * self._rest
        return clock.now() < self._resume_at

    def give_up(self) -> None:
        self.credit, self.lease, self._granted = -math.inf, 0, 0

    def end_lease(self) -> None:
        """The untimed calls are taken to have been like the one that was timed last."""
        latest, calls, self.lease, self._granted = self._latest, max(self._granted - self.lease, 0), 0, 0
        self.credit -= calls * _CALL_COST
        if latest is not None and calls > 0:
            contest, sample = latest
            contest.run_for(calls * sample.seconds, calls * sample.floor)
            self._earn(calls * contest.saving(sample))

    def record(self, latest: tuple[Contest, Sample]) -> None:
        """After a timed call. The next ones go the same way, unless a bout is due."""
        contest, sample = self._latest = latest
        self._earn(contest.saving(sample) - _TIMED_CALL_COST)
        if contest.verdict is None and self.credit < PATIENCE / 2:  # Only a bout can show what it gains.
            contest.run_for(PATIENCE)
        if not contest.is_due and contest.is_plain == sample.is_plain:
            self._grant(sample.each, is_plain=contest.is_plain)
            if contest.is_plain and self.credit < PATIENCE:
                self.credit = min(self.credit, _LOSERS_CREDIT)

    def record_wait(self, seconds: float) -> None:
        """After a call that ran plain, because its code was not ready."""
        self._latest = None
        self._grant(max(seconds, 1e-9), is_plain=True)

    def _grant(self, each: float, *, is_plain: bool) -> None:
        self.is_plain, self.lease = is_plain, min(int(_LEASE_SECONDS / each), _LONGEST_LEASE)
        self._granted = self.lease

    def _earn(self, seconds: float) -> None:
        self.credit = min(self.credit + seconds, _MOST_CREDIT)
