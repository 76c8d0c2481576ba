"""NumPy's operations on dates and durations, written on their int64 counts so that they can be traced. See `polyfills`.

Counts are arrays or NumPy's scalars. Arithmetic goes through ufuncs, since operators on scalars warn when they wrap.
Whether an overflow is an error depends on NumPy's release, so the graph is left at one that may be.
"""

from __future__ import annotations

from typing import Any

import numpy as np

NAT = -(2**63)
_SAFE = 9.2e18  # A float that is clearly less than the largest count.
_DAYS_IN_ERA, _DAYS_BEFORE_EPOCH = 146097, 719468  # An era has 400 years. They are counted from 1 March of the year 0.


def _sums_wrap() -> bool:
    large = np.timedelta64(2**62 + 1, "s")
    try:
        with np.errstate(all="raise"):
            np.add(large, large), np.subtract(-large, large)
    except ArithmeticError:
        return False
    return True


_SUMS_WRAP = _sums_wrap()  # If so, a loop that adds needs no exit, and can be vectorised.


def expect(condition: object) -> None:
    """In a trace it leaves the graph unless the condition holds, so that NumPy itself gives its warning or error."""


def _pick(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if isinstance(condition, np.ndarray) or isinstance(otherwise, np.ndarray):
        return np.where(condition, chosen, otherwise)
    return chosen if condition else otherwise


def _nat_where(condition: Any, otherwise: Any) -> Any:
    return _pick(condition, np.int64(NAT), otherwise)


def is_nat(a: Any) -> Any:
    return a == NAT


def is_known(a: Any) -> Any:
    return a != NAT


def _either_nat(a: Any, b: Any) -> Any:
    return (a == NAT) | (b == NAT)


def sort_key(a: Any) -> Any:
    """NaT, the least count, wraps round to the greatest."""
    return np.subtract(a, 1)


def from_sort_key(key: Any) -> Any:
    return np.add(key, 1)


# Arithmetic and comparisons.


def added(ufunc: Any, a: Any, b: Any) -> Any:
    """Or subtracted."""
    result, missing = ufunc(a, b), _either_nat(a, b)
    if not _SUMS_WRAP:
        signs = (a ^ result) & ((b ^ result) if ufunc is np.add else (a ^ b))
        expect(np.all(missing | ((signs >= 0) & (result != NAT))))
    return _nat_where(missing, result)


def compared(ufunc: Any, a: Any, b: Any) -> Any:
    if ufunc is np.not_equal:
        return ufunc(a, b) | _either_nat(a, b)
    return ufunc(a, b) & ~_either_nat(a, b)


def extreme(ufunc: Any, a: Any, b: Any) -> Any:
    if ufunc is np.minimum or ufunc is np.fmax:
        return ufunc(a, b)
    return from_sort_key(ufunc(sort_key(a), sort_key(b)))


def scaled(ufunc: Any, a: Any, factor: Any) -> Any:
    """A duration times or over a number."""
    missing = a == NAT
    if ufunc is not np.multiply:
        expect(np.all(factor != 0))
    if factor.dtype.kind == "f":
        result = ufunc(_pick(missing, np.int64(1), a), factor)
        expect(np.all(np.abs(result) < _SAFE))
        return _nat_where(missing, result.astype(np.int64))
    if ufunc is np.multiply:
        expect(np.all(missing | (np.abs(a.astype(np.float64) * factor) < _SAFE)))
        return _nat_where(missing, np.multiply(a, factor))
    quotient = np.floor_divide(np.abs(_pick(missing, np.int64(0), a)), np.abs(factor))
    expect(np.all(factor != NAT))
    return _nat_where(missing, _pick((a < 0) != (factor < 0), np.negative(quotient), quotient))


def ratio(ufunc: Any, a: Any, b: Any) -> Any:
    return np.divide(_pick(_either_nat(a, b), np.float64(np.nan), a.astype(np.float64)), b)


def quotient(ufunc: Any, a: Any, b: Any) -> Any:
    expect(not np.any(_either_nat(a, b) | (b == 0)))
    return np.floor_divide(a, b)


def remainder(ufunc: Any, a: Any, b: Any) -> Any:
    expect(np.all(b != 0))
    return _nat_where(_either_nat(a, b), np.remainder(a, b))


def _expect_small_total(a: Any) -> None:
    expect(np.sum(np.where(a == NAT, 0.0, np.abs(a.astype(np.float64)))) < _SAFE)


def total(a: Any, /, **options: Any) -> Any:
    _expect_small_total(a)
    return _nat_where(np.any(a == NAT, **options), np.sum(a, **options))


def running_total(a: Any, /, **options: Any) -> Any:
    _expect_small_total(a)
    return np.where(np.cumsum(a == NAT, **options) > 0, NAT, np.cumsum(a, **options))


def differences(a: Any, axis: int) -> Any:
    before = (slice(None),) * axis
    return added(np.subtract, a[(*before, slice(1, None))], a[(*before, slice(None, -1))])


# Units.


def rescaled(a: Any, numerator: int, denominator: int) -> Any:
    expect(np.all(np.abs(a) < (-NAT - 1 - denominator) // numerator))  # NaT wraps round to itself, and passes.
    return _nat_where(a == NAT, np.floor_divide(np.multiply(a, numerator), denominator))


def _ordinary(a: Any) -> Any:
    """With 0 for NaT. Past this bound the calendar's arithmetic could overflow."""
    a = _pick(a == NAT, np.int64(0), a)
    expect(np.all(np.abs(a) < 2**40))
    return a


def months_of_days(days: Any) -> Any:
    shifted = _ordinary(days) + _DAYS_BEFORE_EPOCH
    era, day = shifted // _DAYS_IN_ERA, shifted % _DAYS_IN_ERA
    year = (day - day // 1460 + day // 36524 - day // (_DAYS_IN_ERA - 1)) // 365
    month = (5 * (day - (365 * year + year // 4 - year // 100)) + 2) // 153
    return _nat_where(days == NAT, (era * 400 + year - 1970) * 12 + month + 2)


def days_of_months(months: Any) -> Any:
    shifted = _ordinary(months) + (1970 * 12 - 2)
    era, year, month = shifted // 4800, shifted % 4800 // 12, shifted % 12
    day = 365 * year + year // 4 - year // 100 + (153 * month + 2) // 5
    return _nat_where(months == NAT, era * _DAYS_IN_ERA + day - _DAYS_BEFORE_EPOCH)
