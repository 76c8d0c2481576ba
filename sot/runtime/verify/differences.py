"""Compares what two runs showed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.ir.graph import Location
from sot.runtime.verify.tapes import Sight

_PLAINLY_ROUNDING = 16  # Units in the last place.
_MARGIN = 8  # Over the spread of the rounding trials.
_NOTHING = Sight("the path taken", None, "nothing more")


@dataclass(frozen=True)
class Difference:
    expected: Sight
    found: Sight
    ulps: int  # How far an element may be off without being counted.

    @property
    def where(self) -> Location | None:
        return self.expected.where or self.found.where

    def __str__(self) -> str:
        expected, found, at = self.expected.value, self.found.value, ""
        if _form(self.expected) != _form(self.found):
            expected, found = _described(expected), _described(found)
        elif isinstance(expected, np.ndarray) and expected.ndim:
            gaps = _gaps_beyond(expected, found, self.ulps)
            index = np.unravel_index(np.argmax(gaps), gaps.shape)
            at = f" at {list(map(int, index))} ({np.count_nonzero(gaps)} of {gaps.size} elements differ)"
            expected, found = expected[index], found[index]
        return f"{self.expected.what} differs{at}: NumPy gives {expected!s}, and the compiled code gives {found!s}"


def _described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    return value if isinstance(value, str) else f"the {type(value).__name__} {value}"


def _form(sight: Sight) -> object:
    value = sight.value
    detail = value if isinstance(value, str) else (value.dtype, value.shape) if isinstance(value, np.ndarray) else None
    return sight.what, sight.where, type(value), detail


def _gaps(expected: object, found: object) -> Any:
    """Each element's distance. NaN equals NaN, and is infinitely far from anything else."""
    expected, found = np.asarray(expected), np.asarray(found)
    is_same = (expected == found) | ((expected != expected) & (found != found))
    wide = complex if expected.dtype.kind == "c" else float
    gaps = abs(expected.astype(wide) - found.astype(wide))
    gaps = gaps if expected.dtype.kind in "fc" else np.maximum(gaps, 1)
    return np.where(is_same, 0, np.where(np.isnan(gaps), math.inf, gaps))


def _distance(expected: Sight, found: Sight, ulps: int) -> float:
    """The widest gap, leaving out those in an element's last places, so that a huge element hides no small one."""
    if _form(expected) != _form(found):
        return math.inf
    if isinstance(expected.value, str) or np.array_equal(expected.value, found.value):
        return 0.0
    return float(np.max(_gaps_beyond(expected.value, found.value, ulps)))


def _gaps_beyond(expected: object, found: object, ulps: int) -> Any:
    gaps, array = _gaps(expected, found), np.asarray(expected)
    if array.dtype.kind not in "fc":
        return gaps
    return np.where(np.isfinite(gaps) & (gaps <= ulps * np.finfo(array.dtype).eps * abs(array)), 0, gaps)


def first_difference(
    expected: Sequence[Sight], found: Sequence[Sight], trials: Iterable[Sequence[Sight]] | None
) -> Difference | None:
    """The first that rounding does not explain. `trials` are rounding trials, or None where all must be exact."""
    ulps = 0 if trials is None else _PLAINLY_ROUNDING
    suspects: dict[int, tuple[float, Difference]] = {}
    for position, (ours, theirs) in enumerate(itertools.zip_longest(expected, found, fillvalue=_NOTHING)):
        if distance := _distance(ours, theirs, ulps):
            suspects[position] = distance, Difference(ours, theirs, ulps)
        if _form(ours) != _form(theirs):  # What follows does not line up.
            break
    for trial in trials if trials is not None and suspects else ():
        pairs = enumerate(itertools.zip_longest(expected, trial, fillvalue=_NOTHING))
        parting = next((position for position, (ours, theirs) in pairs if _form(ours) != _form(theirs)), math.inf)
        suspects = {
            position: (distance, difference)
            for position, (distance, difference) in suspects.items()
            if position < parting
            and (
                position >= len(expected)
                or distance > _MARGIN * _distance(expected[position], trial[position], ulps // 2)
            )
        }
        if not suspects:
            break
    return next((difference for _, difference in suspects.values()), None)
