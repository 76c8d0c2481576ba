"""Arrays and scalars of `datetime64` and `timedelta64`."""

import itertools
import operator

import numpy as np
import pytest

from tests.frontend.differential import BACKENDS, agree, programs

DAYS = np.array(["2020-02-29", "1969-12-31", "2021-01-01", "1600-03-01", "2020-02-29", "2024-12-31"], "M8[D]")
SECONDS = np.array(["2020-02-29T12:00:01", "NaT", "1950-06-30T23:59:59", "1970-01-01", "NaT", "2030-01-31"], "M8[s]")
HOURS, MINUTES = np.array([5, -7, 0, 48, -1, 3], "m8[h]"), np.array([90, "NaT", -61, 7, 1, -600], "m8[m]")
DATES, SPANS = [(DAYS,), (SECONDS,), (SECONDS[:4],)], [(HOURS,), (MINUTES,)]
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


@programs((DAYS, SECONDS), (HOURS, MINUTES), (SECONDS[1], SECONDS), (SECONDS[1], SECONDS[1]), (DAYS[0], SECONDS[0]))
def test_comparisons_and_extremes(a, b):
    return [f(a, b) for f in (*COMPARISONS, operator.sub, np.minimum, np.maximum, np.fmin, np.fmax)]


@programs(
    (DAYS, MINUTES), (SECONDS, HOURS[1]), (DAYS[2], MINUTES[1]), (DAYS[2], HOURS[0]), (np.array(DAYS[0]), HOURS[0])
)
def test_dates_and_durations(date, span):
    return date + span, span + date, date - span, np.isnat(date + span), np.isfinite(span)


@programs(*SPANS, (HOURS[1],), (MINUTES[1],))
def test_arithmetic_of_durations(a):
    unit = np.timedelta64(25, "m")
    return -a, abs(a), a * 3, 2.5 * a, a / 4, a / -4, a / 0.3, a / unit, a % unit, a + a, a > unit, a * np.arange(6)


@programs((HOURS,))
def test_floor_division(a):
    return a // np.timedelta64(25, "m"), a[1] // a[0], bool(a[2]), bool(a[0])


@BACKENDS
@pytest.mark.parametrize("unit", ["Y", "M", "W", "D", "6h", "s", "ns"])
def test_units(unit, backend):
    def program(a):
        b = a.astype(f"datetime64[{unit}]")
        return b, b.astype("M8[D]"), b.astype("M8[M]"), a[0].astype(b.dtype), b.astype(np.int64), b.view("i8")

    many = np.datetime64("1899-01-01") + np.arange(0, 80_000, 29).view("m8[D]")
    agree(program, (many,), (SECONDS,), backend=backend, breaks=0 if unit != "6h" else None)


@programs(*DATES, *SPANS, (SECONDS.reshape(2, 3),))
def test_reductions_and_order(a):
    extremes = a.min(), np.max(a), a.argmin(), a.argmax(), a.max(axis=0)
    return extremes, np.diff(a), np.sort(a), np.argsort(a, kind="stable"), a.shape, len(a), a.dtype


@programs(*SPANS)
def test_totals(a):
    return a.sum(), a.cumsum(), a.mean(), a.astype(float), max(a), a.astype("m8[D]")


@programs(*DATES)
def test_a_loop(a):
    gap, last, sessions = np.timedelta64(30, "D"), a[0], 0
    longest = a[0] - a[0]
    for date in a[1:]:
        if not np.isnat(date):
            sessions += date - last > gap
            longest, last = max(longest, date - last), date
    return sessions, longest, last


@programs(*DATES)
def test_writing_and_making(a):
    out = np.full(len(a), np.datetime64("NaT", "D"), a.dtype)
    for i in range(1, len(a)):
        out[i] = a[i - 1] + np.timedelta64(i, "D")
    a[0], a[1] = np.datetime64("2001-02-03"), "NaT"
    a[2:] += np.timedelta64(1, "W")
    made = np.zeros(2, "m8[ms]"), np.arange(3).astype("M8[D]"), np.arange(3).view("m8[s]")
    return a, out, a[::-1], a[a > out], np.where(np.isnat(a), out, a), np.concatenate([a, DAYS]), made


@programs((np.sort(DAYS), DAYS[2]), (np.sort(DAYS), DAYS))
def test_searching(a, sought):
    return np.searchsorted(a, sought), a.searchsorted(sought, "right"), np.unique(a)


@BACKENDS
@pytest.mark.parametrize(
    "program",
    [
        lambda a, s: a + a,
        lambda a, s: a * 2,
        lambda a, s: (
            a + 3,
            s > 0,
            np.datetime64("NaT"),
            np.timedelta64(2) + s,
            bool(a[0]),
            np.full(2, "NaT", a.dtype),
        ),
        lambda a, s: s * 2**62,
        lambda a, s: s + np.timedelta64(2**63 - 5, "m"),
        lambda a, s: (s - s + np.timedelta64(2**62, "m")).sum(),
        lambda a, s: a.astype("M8[ns]"),
        lambda a, s: s / 0,
        lambda a, s: s / (s - s),
        lambda a, s: s // s,
        lambda a, s: s % (s - s),
        lambda a, s: s * np.inf,
        lambda a, s: s * 1e300,
        lambda a, s: s // 7,
        lambda a, s: a == s,
        lambda a, s: a[0] == "2020-02-29",
        lambda a, s: a[0] == None,  # noqa: E711
        lambda a, s: s + np.timedelta64(1, "M"),
        lambda a, s: a + np.timedelta64(1, "M"),
        lambda a, s: a.astype("M8[M]") + np.timedelta64(1, "Y"),
        lambda a, s: (a[0].item(), str(a[0]), int(s[0].astype(int)), a.tolist()),
        lambda a, s: a[:0].max(),
        lambda a, s: a.sum(),
        lambda a, s: np.searchsorted(np.sort(a), a),
        lambda a, s: np.datetime64("never"),
        lambda a, s: np.datetime64(3),
        lambda a, s: operator.iadd(s, a),
        lambda a, s: operator.iadd(np.arange(6), s),
        lambda a, s: operator.setitem(a, 0, s[0]),
        lambda a, s: operator.setitem(np.zeros(6), 0, s[0]),
        lambda a, s: [*a[0]],
        lambda a, s: {a[0]: 1},
    ],
)
def test_errors_warnings_and_what_is_left_to_numpy(program, backend):
    agree(program, *itertools.product([DAYS, SECONDS], [MINUTES]), (DAYS, HOURS), backend=backend, breaks=None)
