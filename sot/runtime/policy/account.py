"""The compile account: how long a decorated function's calls may wait for the compiler.

It opens with `budget`, earns a share of the time that the calls run, and pays for all tracing and compiling. So the
calls never take much more than twice as long as plain ones, and the budget.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator

from sot import settings, tuning
from sot.backends.native.client import PLAIN_TIME, new_meter
from sot.runtime import background, clock
from sot.runtime.options import Options

EARNING = 0.8  # Less than 1, which leaves room for trials and for a wait that overruns.
FIRST_RESERVE = 0.05  # Seconds that an emptied account has to hold before it pays again. It doubles each time.

Reading = tuple[float, float, float]
"""The clock, the seconds paused, and the least time that plain code would have taken for all native work so far."""


class CompileAccount:
    """`meter` is where native code adds up, in nanoseconds, the least that its work takes in plain Python."""

    def __init__(self, options: Options) -> None:
        self.balance = float(options.budget)
        self.meter = new_meter()
        self.is_adaptive = settings.adaptive()
        self._options = options
        self._job: background.Job | None = None
        self._running = 0  # Calls under way.
        self._settled = self.read()
        self._reserve, self._is_frozen = FIRST_RESERVE / 2, False

    def read(self) -> Reading:
        return clock.now(), clock.paused, self.meter.item(PLAIN_TIME) * 1e-9

    def enter(self) -> None:
        if not self._running:
            self._settle()
        self._running += 1

    def leave(self) -> None:
        if self._running == 1:
            self._settle()
        self._running -= 1

    def earn(self, seconds: float) -> None:
        """A compilation in the background slows the calls, and so spends what they would earn."""
        if not self.is_compiling:
            self.balance += EARNING * seconds

    def _settle(self) -> None:
        (then, paused_then, metered_then), self._settled = self._settled, self.read()
        now, paused, metered = self._settled
        waited, elapsed = (paused - paused_then, now - then) if self._running else (0.0, 0.0)
        self.earn(max(elapsed - waited, metered - metered_then, 0.0))
        self.balance -= waited

    @property
    def is_compiling(self) -> bool:
        return self._job is not None and self._job.is_pending

    def allowance(self, price: float = 0.0) -> float:
        """The seconds that the compiler may take now. They are 0 unless the account holds more than the price."""
        if self.is_compiling:
            return 0.0
        if self._options.asks_to_compile or not self.is_adaptive:
            return math.inf
        self._settle()
        if self.balance <= 0 and not self._is_frozen:
            self._reserve, self._is_frozen = 2 * self._reserve, True
        self._is_frozen = self._is_frozen and self.balance < self._reserve
        return 0.0 if self._is_frozen or self.balance <= price else self.balance

    def spend(self, work: Callable[[float], object], price: float = 0.0) -> None:
        """If it can be afforded, call `work(deadline)` as the one thread that translates."""
        self.is_adaptive = settings.adaptive()
        if self._job is not None:
            self._job.raise_error()
        if not (seconds := self.allowance(price)):
            return
        with self.paying():
            deadline = clock.now() + seconds
            with background.turn(0.0 if self._options.background else seconds) as is_ours:
                if is_ours and not self.is_compiling:
                    work(deadline)

    @contextlib.contextmanager
    def paying(self) -> Iterator[None]:
        self.enter()
        try:
            with clock.pausing(), tuning.rare_collections.held():
                yield
        finally:
            self._settle()
            self.leave()

    def compile_by(self, deadline: float, work: Callable[[], None]) -> bool:
        """Whether the work was done by the deadline. The rest of it is left to the background."""
        if (deadline == math.inf and not self._options.background) or background.is_exiting():
            work()
            return True
        self._job = job = background.Job(work, is_ours=not callable(self._options.backend))
        try:
            is_done = not self._options.background and job.wait(deadline - clock.now())
        finally:
            job.detach()
        if is_done:
            job.raise_error()
        return is_done

    def compile_version(self, work: Callable[[], None]) -> None:
        """For native code that meets inputs which need another version of it. The work may be done later, or never."""
        self.spend(lambda deadline: self.compile_by(deadline, work))
