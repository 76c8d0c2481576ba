"""Compares what two runs showed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.ir.graph import Location
from sot.runtime.verifying.tapes import Sight

_PLAINLY_ROUNDING = 16  # In units in the last place of the largest element.
_MARGIN = 8  # Over the spread of the rounding trials.
_NOTHING = Sight("the path taken", None, "nothing more")


@dataclass(frozen=True)
class Difference:
    expected: Sight
    found: Sight

    @property
    def where(self) -> Location | None:
        return self.expected.where or self.found.where

    def __str__(self) -> str:
        expected, found, at = self.expected.value, self.found.value, ""
        if _form(self.expected) != _form(self.found):
            expected, found = _described(expected), _described(found)
        elif isinstance(expected, np.ndarray) and expected.ndim:
            gaps = _gaps(expected, found)
            index = np.unravel_index(np.argmax(gaps), gaps.shape)
            at = f" at {list(map(int, index))} ({np.count_nonzero(gaps)} of {gaps.size} elements differ)"
            expected, found = expected[index], found[index]
        return f"{self.expected.what} differs{at}: NumPy gives {expected!s}, and the compiled code gives {found!s}"


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"a {value.dtype} array of shape {value.shape}"
    return value if isinstance(value, str) else f"the {type(value).__name__} {value}"


def _form(sight: Sight) -> object:
    value = sight.value
    detail = value if isinstance(value, str) else (value.dtype, value.shape) if isinstance(value, np.ndarray) else None
    return sight.what, sight.where, type(value), detail


def _gaps(expected: Any, found: Any) -> Any:
    """Each element's distance. NaN equals NaN, and is infinitely far from anything else."""
    expected, found = np.asarray(expected), np.asarray(found)
    is_same = (expected == found) | ((expected != expected) & (found != found))
    wide = complex if expected.dtype.kind == "c" else float
    gaps = abs(expected.astype(wide) - found.astype(wide))
    gaps = gaps if expected.dtype.kind in "fc" else np.maximum(gaps, 1)
    return np.where(is_same, 0, np.where(np.isnan(gaps), math.inf, gaps))


def _distance(expected: Sight, found: Sight) -> float:
    if _form(expected) != _form(found):
        return math.inf
    if isinstance(expected.value, str) or np.array_equal(expected.value, found.value):
        return 0.0
    return float(np.max(_gaps(expected.value, found.value)))


def _last_places(value: Any) -> float:
    array = np.asarray(value)
    if array.dtype.kind not in "fc":
        return 0.0
    return float(np.finfo(array.dtype).eps) * float(np.max(abs(array), where=np.isfinite(array), initial=0))


def first_difference(
    expected: Sequence[Sight], found: Sequence[Sight], trials: Iterable[Sequence[Sight]] | None
) -> Difference | None:
    """The first that rounding does not explain. `trials` are rounding trials, or None where all must be exact."""
    suspects: dict[int, tuple[float, Difference]] = {}
    for position, (ours, theirs) in enumerate(itertools.zip_longest(expected, found, fillvalue=_NOTHING)):
        distance = _distance(ours, theirs)
        if distance and (trials is None or distance > _PLAINLY_ROUNDING * _last_places(ours.value)):
            suspects[position] = distance, Difference(ours, theirs)
        if _form(ours) != _form(theirs):  # What follows does not line up.
            break
    for trial in trials if trials is not None and suspects else ():
        pairs = enumerate(itertools.zip_longest(expected, trial, fillvalue=_NOTHING))
        parting = next((position for position, (ours, theirs) in pairs if _form(ours) != _form(theirs)), math.inf)
        suspects = {
            position: (distance, difference)
            for position, (distance, difference) in suspects.items()
            if position < parting
            and (position >= len(trial) or distance > _MARGIN * _distance(difference.expected, trial[position]))
        }
        if not suspects:
            break
    return next((difference for _, difference in suspects.values()), None)
