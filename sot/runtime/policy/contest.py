"""The gain account of one function or loop: whether it is quicker compiled or plain, by timing both now and then.

Each call or trip is made once, one way or the other. A *bout* is a few pairs of samples, compiled and then plain. Its
winner runs alone for a *rest*, which grows each time that the verdict stands.
"""

from __future__ import annotations

import statistics
from typing import NamedTuple

PATIENCE = 0.02  # Seconds that compiled code may run, beyond what it is known to save, before the first bout.
_BACK_OFF = 4
_REST_PER_LOSS = 40  # A rest is this many times as long as the time that its bout lost.
_CLEAR = 1.5  # A ratio that noise seldom makes.
_TIE = 0.97  # Compiled code has to take less than this share of the plain time.
_WIN = 0.9  # Two such ratios in a row end a bout.
_SHORTEST_BOUT, _MOST_SHORT_PAIRS = 1e-3, 25  # The first few runs of brief code are cold.
_MOST_PAIRS = 7
_LONG_SAMPLE = 0.25  # Seconds. So long a sample is trusted, and costly to repeat.
# BLAS's threads spin for a while after a plain sample, and would slow the next compiled one.
_THREADED_SAMPLE, _SETTLING = 1e-3, 0.15
_SURPRISE = 2  # A winner that takes this many times the loser's time has met other data.


class Sample(NamedTuple):
    """The time of `units` calls or trips. `floor` is the least that plain code would take, as native code counted."""

    is_plain: bool
    seconds: float
    floor: float = 0.0
    units: int = 1

    @property
    def each(self) -> float:
        return max(self.seconds, 1e-9) / self.units


class Verdict(NamedTuple):
    """Seconds for each call or trip."""

    is_plain: bool
    captured: float
    plain: float


def _is_sure_win(captured: Sample, plain: Sample) -> bool:
    return _THREADED_SAMPLE < captured.each < _WIN * plain.each


class Contest:
    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.is_plain = False
        self.rest = self._period = PATIENCE
        self._captured: Sample | None = None  # The first half of a pair.
        self._pairs: list[tuple[Sample, Sample]] = []
        self._lost = 0.0

    @property
    def is_due(self) -> bool:
        return self.rest <= 0

    @property
    def wants_plain(self) -> bool:
        """Which way the next call should run."""
        return self.is_plain if self.rest > 0 else self._captured is not None

    def run_for(self, seconds: float, floor: float = 0.0) -> None:
        """Count time towards the next bout. Compiled code that is known to be ahead never comes to one."""
        if seconds > floor:
            self.rest -= seconds - floor

    def saving(self, sample: Sample) -> float:
        """The seconds that one call is known to have saved by running compiled."""
        plain = max(sample.floor, self.verdict.plain if self.verdict else 0.0)
        return 0.0 if sample.is_plain else max(plain - sample.seconds, 0.0)

    def reopen(self) -> None:
        """The last verdict was about code that has changed."""
        self.rest, self._period = min(self.rest, PATIENCE), PATIENCE

    def void(self, paused: float) -> None:
        """In place of a sample that waited for the compiler."""
        self._captured = None
        if self.is_plain:
            self._lost += paused

    def record(self, sample: Sample) -> Verdict | None:
        """Gives the verdict, if the sample ends a bout."""
        if self.rest > 0:
            self._rest_with(sample)
            if self.rest > 0 or sample.is_plain:
                return None
        if not sample.is_plain:
            if sample.seconds <= sample.floor:
                return self._end(Verdict(False, sample.each, sample.floor / sample.units))
            self._captured = sample
        elif (captured := self._captured) is not None:
            self._captured, self._pairs = None, [*self._pairs, (captured, sample)]
            return self._judge(self._pairs)
        return None

    def _rest_with(self, sample: Sample) -> None:
        self.run_for(sample.seconds, sample.floor)
        if self.verdict is not None and not sample.is_plain and sample.each > _SURPRISE * self.verdict.plain:
            self.run_for(_REST_PER_LOSS * sample.seconds, _REST_PER_LOSS * sample.floor)

    def _judge(self, pairs: list[tuple[Sample, Sample]]) -> Verdict | None:
        """By the ratios of neighbouring samples, since the machine's speed drifts. The last winner has the doubt."""
        median = statistics.median_high if self.is_plain else statistics.median_low
        ratio = median(captured.each / plain.each for captured, plain in pairs)
        is_plain, total = ratio > _TIE, sum(sample.seconds for pair in pairs for sample in pair)
        is_long = total > _LONG_SAMPLE * len(pairs)
        if total < _SHORTEST_BOUT:
            needed = _MOST_SHORT_PAIRS
        elif not self.is_plain and len(pairs) > 1 and all(_is_sure_win(*pair) for pair in pairs):
            needed = 2
        elif 1 / _CLEAR < ratio < _CLEAR:
            needed = _MOST_PAIRS // 2 if is_long else _MOST_PAIRS
        else:
            needed = 1 if is_plain == self.is_plain or is_long else 2
        if len(pairs) < needed:
            first, second = pairs[0]
            if not self.is_plain and first.each < _CLEAR * second.each and second.each > _THREADED_SAMPLE:
                self.rest = _SETTLING
            return None
        captured, plain = (statistics.median(pair[side].each for pair in pairs) for side in (0, 1))
        self._lost += abs(captured - plain) * sum(pair[not is_plain].units for pair in pairs)
        return self._end(Verdict(is_plain, captured, plain))

    def _end(self, verdict: Verdict) -> Verdict:
        self._period = _BACK_OFF * (self._period if verdict.is_plain == self.is_plain else PATIENCE)
        self.rest = max(self._period, _REST_PER_LOSS * self._lost)
        self.verdict, self.is_plain = verdict, verdict.is_plain
        self._captured, self._pairs, self._lost = None, [], 0.0
        return verdict
