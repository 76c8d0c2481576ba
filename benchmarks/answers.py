"""Decides whether two calls gave the same answer.

Types, dtypes, shapes, integers, and the places of NaNs and infinities must be equal. Floats may differ a
little: a compiled sum adds in another order, `exp` may differ by a few ULP, and a program feeds those
differences through thousands of later operations. An element may be off by the tolerance times its own size
plus the array's mean size. The second term is for elements that are small because large terms cancelled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.program import Array

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-9}
PEER_TOLERANCE = 1e-3
GRADES = ("exact", "close", "loose", "wrong")
EXPLANATION = (
    "Answers (results and arguments, on the first and on a warm call) are checked before timing. exact: equal. "
    f"close: each float is within {TOLERANCES['float32']:g} (float32) or {TOLERANCES['float64']:g} (float64) of "
    "its size plus its array's mean size, as sums may be reordered; all else is equal. loose: within the error "
    "in norm that NPBench itself declares for a program that amplifies rounding."
)

_NUMERIC = (np.ndarray, np.number, np.bool_, int, float, complex)


@dataclass(frozen=True)
class Verdict:
    grade: str
    error: float = 0.0  # Relative, as the tolerance is.
    detail: str = ""

    @property
    def right(self) -> bool:
        return self.grade != "wrong"


def _badness(verdict: Verdict) -> tuple[int, float]:
    return GRADES.index(verdict.grade), verdict.error


def worst(*verdicts: Verdict) -> Verdict:
    return max(verdicts, key=_badness, default=Verdict("exact"))


def compare(expected: Any, actual: Any, *, norm_tolerance: float = 0.0, same_types: bool = True) -> Verdict:
    """Compare two values through containers and attributes. The verdict names the worst place."""
    return worst(*_Comparison(norm_tolerance, same_types).walk(expected, actual, ""))


def compare_returned(result: Any, written: list[Any], returned: Any, norm_tolerance: float) -> Verdict:
    """For a peer that returns, in an order of its own, what plain code returns or writes in place.

    It has to give all of the result, or if there is none, at least one of the written arrays.
    """

    def best(expected: Any) -> Verdict:
        found = (compare(expected, x, norm_tolerance=norm_tolerance, same_types=False) for x in _items(returned))
        return min(found, key=_badness, default=_wrong("result", "nothing was returned"))

    if result is not None:
        return worst(*map(best, _items(result)))
    return min(map(best, written), key=_badness, default=Verdict("exact"))


def _items(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, tuple | list) else [value]


class _Comparison:
    def __init__(self, norm_tolerance: float, same_types: bool) -> None:
        self._norm_tolerance = norm_tolerance
        self._same_types = same_types

    def walk(self, expected: Any, actual: Any, where: str) -> Iterator[Verdict]:
        if self._same_types and type(expected) is not type(actual):
            yield _wrong(where, f"{type(actual).__name__} in place of {type(expected).__name__}")
        elif isinstance(expected, _NUMERIC):
            yield self._numbers(np.asarray(expected), np.asarray(actual), where)
        elif (wanted := _parts(expected)) is None:
            if not np.array_equal(expected, actual):
                yield _wrong(where, f"{actual!r:.60} in place of {expected!r:.60}")
        elif (found := _parts(actual)) is None or found.keys() != wanted.keys():
            yield _wrong(where, "different length, keys or attributes")
        else:
            for key, part in wanted.items():
                yield from self.walk(part, found[key], f"{where}[{key!r}]" if where else str(key))

    def _numbers(self, expected: Array, actual: Array, where: str) -> Verdict:
        if expected.shape != actual.shape:
            return _wrong(where, f"shape {actual.shape} in place of {expected.shape}")
        if self._same_types and expected.dtype != actual.dtype:
            return _wrong(where, f"dtype {actual.dtype} in place of {expected.dtype}")
        if np.array_equal(expected, actual):
            return Verdict("exact")
        if not {expected.dtype.kind, actual.dtype.kind} <= set("biufc"):
            return _wrong(where, "different values")
        finite = np.isfinite(expected) & np.isfinite(actual)
        if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
            return _wrong(where, "NaNs or infinities differ")
        return self._finite_numbers(expected[finite], actual[finite], where)

    def _finite_numbers(self, expected: Array, actual: Array, where: str) -> Verdict:
        differing = np.count_nonzero(expected != actual)
        if not differing:
            return Verdict("exact")
        wide = np.result_type(expected, actual, np.float64)
        size = np.abs(expected.astype(wide))
        gap = np.abs(expected.astype(wide) - actual)
        unit = max(size.max(), gap.max()) or 1.0  # Dividing by it keeps the sums below from overflowing.
        size, gap = size / unit, gap / unit
        tiny = np.finfo(np.float64).tiny
        error = float((gap / (size + size.mean() + tiny)).max())
        if expected.dtype.kind in "fc" and error <= TOLERANCES.get(expected.real.dtype.name, TOLERANCES["float64"]):
            return Verdict("close", error)
        norm_error = float(np.linalg.norm(gap) / (np.linalg.norm(size) + tiny))
        if norm_error < self._norm_tolerance:
            return Verdict("loose", norm_error, f"{where}: error {norm_error:.1e} in norm")
        return _wrong(where, f"{differing} of {expected.size} differ, by up to {error:.1e} (relative)", error)


def _parts(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, np.random.Generator):
        return dict(value.bit_generator.state)
    return getattr(value, "__dict__", None)


def _wrong(where: str, problem: str, error: float = 0.0) -> Verdict:
    return Verdict("wrong", error, f"{where or 'value'}: {problem}")
