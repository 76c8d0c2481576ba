"""Times one call for `sot.explain`, line by line.

At every moment the time runs on one *meter*: that of a translation's guards, of a step of a native graph, of whatever
follows a break, or of compiling. So the meters are exact, and add up to the call. Where one covers several lines, as
that of plain code does, samples of the stack divide it among them.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType

import numpy as np

from sot import system
from sot.ir.graph import Location
from sot.report import profile
from sot.report.times import Activity, Position, Times
from sot.runtime.timing import sampling
from sot.runtime.timing.sampling import StackSample

_LAST, _RUNNING, _IDLE = range(3)  # As `sot.primitives.lowered.Tick` describes. The idle meter runs outside the call.
_MOST_METERS = 1 << 18

now = system.nanoseconds  # Native code reads the same clock.


@dataclass
class _Meter:
    """Its time goes to `activity`, equally at each of `places`, unless it `is_sampled` and has samples."""

    activity: Activity | None
    places: Sequence[Location]
    is_sampled: bool
    samples: defaultdict[StackSample, float] = field(default_factory=lambda: defaultdict(float))

    def portions(self) -> dict[StackSample, float]:
        """Fractions of its time. Any meter may have been running while something was compiled on first use."""
        portions: defaultdict[StackSample, float] = defaultdict(float)
        samples = dict(self.samples) or {StackSample(self.activity): 1.0}
        total = sum(samples.values())
        for sample, seconds in samples.items():
            portions[sample if self.is_sampled or sample.activity is None else StackSample(self.activity)] += (
                seconds / total
            )
        return portions


class Timer:
    """`cells` holds the meters' readings in nanoseconds, where native code can reach them too."""

    def __init__(self) -> None:
        self.cells = np.zeros(_MOST_METERS, np.int64)
        self.is_running = False
        self._cells = self.cells.data
        self._meters: dict[int, _Meter] = {}
        self._cells[_RUNNING] = _IDLE
        self._compiling = self.meter(None, ())

    def meter(self, activity: Activity | None, places: Sequence[Location], *, is_sampled: bool = False) -> int:
        """A new meter's number. Once there is no room for more, the last is shared."""
        number = min(_IDLE + 1 + len(self._meters), _MOST_METERS - 1)
        self._meters.setdefault(number, _Meter(activity, places, is_sampled))
        return number

    def switch(self, meter: int) -> int:
        """Start that meter. Gives the one that was running."""
        cells, moment = self._cells, now()
        earlier: int = cells[_RUNNING]
        cells[earlier] += moment - cells[_LAST]
        cells[_LAST], cells[_RUNNING] = moment, meter
        return earlier

    @contextlib.contextmanager
    def _on(self, meter: int) -> Iterator[None]:
        earlier = self.switch(meter)
        try:
            yield
        finally:
            self.switch(earlier)

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        return self._on(self._compiling)

    @contextlib.contextmanager
    def timing(self, code: CodeType) -> Iterator[None]:
        """For the whole of a call of that code."""
        start = Location(code.co_filename, code.co_firstlineno, code.co_name)
        token, self.is_running = profile.timer.set(self), True
        try:
            with sampling.sampling(self.sample), self._on(self.meter(Activity.CPYTHON, [start], is_sampled=True)):
                yield
        finally:
            self.is_running = False
            profile.timer.reset(token)

    def sample(self, thread: int, seconds: float) -> None:
        number = self._cells[_RUNNING]
        stack = sampling.stack_of(thread)
        if number in self._meters and seconds > 0:
            self._meters[number].samples[sampling.classify(stack)] += seconds

    def stop(self) -> Times:
        self.switch(_IDLE)
        lines: defaultdict[Position, defaultdict[Activity, float]] = defaultdict(lambda: defaultdict(float))
        codes: dict[Position, CodeType] = {}
        compiling = 0.0
        for number, meter in list(self._meters.items()):
            reading = self._cells[number] / 1e9
            for (activity, code, line), portion in meter.portions().items() if reading > 0 else ():
                if activity is None:
                    compiling += reading * portion
                    continue
                if code is None:
                    places = Counter((where.filename, where.line) for where in meter.places)
                else:
                    places, codes[code.co_filename, line] = Counter([(code.co_filename, line)]), code
                for position, count in places.items():
                    lines[position][activity] += reading * portion * count / places.total()
        return Times(lines, compiling, codes)


def running_timer() -> Timer | None:
    timer = profile.timer.get()
    return timer if isinstance(timer, Timer) and timer.is_running else None
