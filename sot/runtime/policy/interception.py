"""Judges whether it pays to translate what generators call. Their own code runs in CPython, and cannot be timed."""

from __future__ import annotations

from sot.runtime import clock

_WINDOW = 512  # Interceptions between two judgements.
_COST = 3e-6  # Seconds for one, the driver's call included.
_NEGLIGIBLE = 0.05  # A share of the time.
_FIRST_REST, _BACK_OFF = 0.1, 4


class InterceptionJudge:
    """`saved` is what compiled callees are known to have gained, in seconds."""

    def __init__(self) -> None:
        self.saved = 0.0
        self._count, self._start, self._paused = 0, clock.now(), clock.paused
        self._rest, self._resume_at = _FIRST_REST, 0.0

    def count(self) -> bool:
        """Whether interception should go on."""
        self._count += 1
        if self._count < _WINDOW:
            return True
        now, cost = clock.now(), _WINDOW * _COST
        pays = self._paused != clock.paused or cost < self.saved + _NEGLIGIBLE * (now - self._start)
        self._count, self._start, self._paused, self.saved = 0, now, clock.paused, 0.0
        if not pays:
            self._resume_at, self._rest = now + self._rest, _BACK_OFF * self._rest
        return pays

    def has_rested(self) -> bool:
        self._start = clock.now()
        return self._start >= self._resume_at
