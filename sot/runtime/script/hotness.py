"""Decides when a script's loop or function has run for long enough to be worth compiling.

A script should lose next to nothing where there is nothing to gain. Many trips and calls a second show that the time
goes on the interpreter, so that compiling will repay a wait. Few may mean array operations, which gain, or a library or
a sleep, which do not. That code has to run for longer, and is then compiled in the background.
"""

from __future__ import annotations

import enum
import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from sot import settings
from sot.runtime import clock
from sot.runtime.policy.ticks import strides_while

_BUSY_RATE = 20_000  # Trips and calls a second.
_BUSY_PATIENCE, _SLOW_PATIENCE = 0.08, 2.5  # Seconds.
_PATIENCE_PER_LEVEL = 0.5  # An inner loop waits a little longer, as it is better entered with the whole nest.
_PATIENCE_FOR_CALLS = 3  # And a function longer still, as a loop that calls it would inline it.


class Heat(enum.Enum):
    BUSY = enum.auto()
    SLOW = enum.auto()


Reading = tuple[float, int]  # The clock, without the waits for the compiler, and the count of trips and calls.


class Counters:
    """Counts the trips and calls of all the code in the baseline."""

    def __init__(self) -> None:
        self.trips = self.calls = 0
        self.handovers = 0  # The nests that have gone to the compiler.
        self._is_adaptive = settings.adaptive()

    def read(self) -> Reading:
        return clock.now() - clock.paused, self.trips + self.calls

    def heat(self, seconds: float, events: int, patience: float) -> Heat | None:
        """With SOT_ADAPTIVE=0 there is no clock to ask, so whatever repeats is hot."""
        if not self._is_adaptive:
            return Heat.BUSY if events else None
        if seconds >= patience * _BUSY_PATIENCE and events >= seconds * _BUSY_RATE:
            return Heat.BUSY
        return Heat.SLOW if seconds >= _SLOW_PATIENCE + (patience - 1) * _BUSY_PATIENCE else None


class NestCounter:
    """Follows an outermost loop and those inside it, in one frame. It stays hot for that code's later frames."""

    def __init__(self, counters: Counters, heat: Heat | None) -> None:
        self.heat = heat
        self._counters = counters
        self._start: Reading | None = None
        self._own_trips = self._earlier_trips = self._handovers = 0

    @property
    def is_self_contained(self) -> bool:
        """Whether it has just become hot by short trips, with no loop in any function that it called."""
        is_measured = self.heat is Heat.BUSY and self._start is not None and settings.adaptive()
        return is_measured and self._counters.trips == self._earlier_trips + self._own_trips

    def ticker(self, depth: int) -> Iterator[bool]:
        """It runs out once the loop at that depth, from 0, is hot."""
        return chain.from_iterable(self._strides(1 + depth * _PATIENCE_PER_LEVEL))

    def _strides(self, patience: float) -> Iterator[Iterator[bool]]:
        for stride in strides_while(lambda: self._is_cold(patience)):
            trips = operator.length_hint(stride)
            yield stride
            self._counters.trips += trips
            self._own_trips += trips

    def _is_cold(self, patience: float) -> bool:
        if self.heat is None:
            seconds, events = now = self._counters.read()
            # Once a loop in a callee is compiled, the time that it took before says nothing about this one.
            if self._start is None or self._handovers != self._counters.handovers:
                self._start, self._handovers = now, self._counters.handovers
                self._own_trips, self._earlier_trips = 0, self._counters.trips
            self.heat = self._counters.heat(seconds - self._start[0], events - self._start[1], patience)
        return self.heat is None


@dataclass
class CallCounter:
    """Adds up the calls of one function that have returned."""

    counters: Counters
    calls: int = 0
    seconds: float = 0.0
    events: int = 0
    is_deep: bool = False  # Whether it recurses past where calls are counted. It is then taken to make many.

    def record(self, start: Reading) -> None:
        seconds, events = self.counters.read()
        self.calls += 1
        self.seconds += seconds - start[0]
        self.events += events - start[1]

    @property
    def heat(self) -> Heat | None:
        events = sys.maxsize if self.is_deep else self.events
        return self.counters.heat(self.seconds, events, _PATIENCE_FOR_CALLS) if self.calls > 1 else None
