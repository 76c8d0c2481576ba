"""Judges whole calls of one function, apart for each size of input."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from sot.ir.graph import Location
from sot.report.decisions import Decision
from sot.report.journal import Journal
from sot.runtime.policy.account import Reading
from sot.runtime.policy.contest import Contest, Sample

_MOST_CONTESTS = 32
_LONG_CALL = 0.25  # Seconds. A shorter call is not worth entering compiled code in the middle of.

# By `id`, since hashing a class may run the user's code.
_SIZES: dict[int, Callable[..., int]] = {
    id(np.ndarray): operator.attrgetter("size"),
    id(int): abs,
    **dict.fromkeys(map(id, (list, tuple, dict, set, str, bytes, bytearray)), len),
}


def size_class(value: object) -> int | None:
    """An argument of class `k` has a size below `4**k`. None if it has no size that can be seen cheaply."""
    size = _SIZES.get(id(type(value)))
    return None if size is None else (size(value).bit_length() + 1) // 2


class CallJudge:
    """`latest` is the contest and the sample of the last call that ended, if that call was a fair one."""

    def __init__(self, where: Location) -> None:
        self.latest: tuple[Contest, Sample] | None = None
        self._where = where
        self._contests: dict[Hashable, Contest] = {}
        self._seconds = math.inf
        self._translations = 0

    @property
    def may_be_long(self) -> bool:
        return self._seconds >= _LONG_CALL

    def contest_for(self, arguments: Iterable[object], *, is_nested: bool) -> Contest:
        key = is_nested, *map(size_class, arguments)
        found = self._contests.get(key)
        if found is None:
            found = self._contests.setdefault(key if len(self._contests) < _MOST_CONTESTS else is_nested, Contest())
        return found

    def record(self, contest: Contest, is_plain: bool | None, start: Reading, end: Reading, journal: Journal) -> float:
        """Gives the seconds that the call saved. `is_plain` is None if it ran plain only for want of code."""
        paused = end[1] - start[1]
        self._seconds, self.latest = end[0] - start[0] - paused, None
        if journal.translations != self._translations:
            self._translations = journal.translations
            for each in list(self._contests.values()):
                each.reopen()
        if paused or is_plain is None:
            contest.void(paused)
            return 0.0
        sample = Sample(is_plain, self._seconds, 0.0 if is_plain else end[2] - start[2])
        if verdict := contest.record(sample):
            journal.add_decision(Decision(self._where, *verdict))
        self.latest = contest, sample
        return contest.saving(sample)
