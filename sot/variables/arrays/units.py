"""Converts counts of dates and durations from one unit to another, as NumPy's casts do."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from sot.ir.types import DType
from sot.variables import polyfills_times as formulas
from sot.variables.arrays.requests import apply
from sot.variables.base import Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds.values import ConstantVariable
from sot.variables.state.trace import Trace

_MONTHS = {"Y": Fraction(12), "M": Fraction(1)}
_DAYS = {"W": Fraction(7), "D": Fraction(1), "h": Fraction(1, 24), "m": Fraction(1, 1440)} | {
    name: Fraction(1, 86400 * 1000**power) for power, name in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}
_LARGEST_FACTOR = 2**55  # NumPy refuses larger ones.


def rescaled(trace: Trace, counts: Variable, source: DType, target: DType) -> Variable:
    """The counts themselves, if the units are equal."""
    (old, old_count), (new, new_count) = np.datetime_data(source), np.datetime_data(target)
    if old == "generic":
        return counts
    for lengths in (_MONTHS, _DAYS):
        if old in lengths and new in lengths:
            return _scaled(trace, counts, lengths[old] * old_count / (lengths[new] * new_count))
    if new == "generic" or source.kind != "M" or old_count != 1 or new_count != 1 or _is_finer_than_nano(old, new):
        raise unsupported(f"converting {source} to {target} is not captured")
    if old in _MONTHS:
        days = apply(trace, formulas.days_of_months, _scaled(trace, counts, _MONTHS[old]))
        return _scaled(trace, days, 1 / _DAYS[new])
    months = apply(trace, formulas.months_of_days, _scaled(trace, counts, _DAYS[old]))
    return _scaled(trace, months, 1 / _MONTHS[new])


def _is_finer_than_nano(*units: str) -> bool:
    return any(unit in _DAYS and _DAYS[unit] < _DAYS["ns"] for unit in units)


def _scaled(trace: Trace, counts: Variable, factor: Fraction) -> Variable:
    if factor == 1:
        return counts
    if max(factor.numerator, factor.denominator) > _LARGEST_FACTOR:
        raise unsupported("converting between units that are so far apart is not captured")
    parts = map(ConstantVariable, (factor.numerator, factor.denominator))
    return apply(trace, formulas.rescaled, counts, *parts)
