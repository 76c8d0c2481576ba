"""Watches native loops that keep calling Python, which can be slower than plain without ever leaving the graph."""

from __future__ import annotations

import operator
import threading

from sot.backends.native.client import CALL_OUTS, TRIPS, Pause
from sot.executor import ExitState
from sot.runtime.policy.account import CompileAccount, Reading
from sot.runtime.policy.contest import PATIENCE, Contest, Sample

_CHEAP_CALL_OUT = 2e-6  # Seconds. What calling out adds to a slower function does not matter.
_PATIENCE = 0.3  # Longer than for other loops, since coming back takes another translation.


class LoopWatch:
    """It holds the contests of all loops, by the `id` of their code and then by header."""

    def __init__(self, account: CompileAccount, *, may_pause: bool) -> None:
        self.contests: dict[int, dict[int, Contest]] = {}
        self._account, self._may_pause = account, may_pause
        self._last: tuple[tuple[int, int], Reading] | None = None

    def __call__(self, exit: object) -> None:
        """Raises `Pause(sample)` when it is time to try the loop plain."""
        account = self._account
        if not (self._may_pause and account.is_adaptive and isinstance(exit, ExitState)):
            return
        trips, call_outs = account.meter.item(TRIPS), account.meter.item(CALL_OUTS)
        loop, reading = (threading.get_ident(), id(exit)), account.read()
        last, self._last = self._last, (loop, reading)
        program, pc = exit.frames[-1]
        if not trips or last is None or last[0] != loop or program.flow.loop_at(pc) is None:
            return
        seconds, paused, floor = map(operator.sub, reading, last[1])
        if paused or not floor < seconds < call_outs * _CHEAP_CALL_OUT:
            return
        contest = self.contests.setdefault(id(program.code), {}).setdefault(pc, Contest())
        contest.run_for((seconds - floor) * PATIENCE / _PATIENCE)
        if contest.is_due or contest.is_plain:
            raise Pause(Sample(False, seconds, floor, trips))
