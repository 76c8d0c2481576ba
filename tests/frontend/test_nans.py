"""Containers find a NaN by its identity alone, so it has to stay the object that it is."""

import collections
import math

import numpy as np
import pytest

import sot
from sot import psdb
from tests.frontend.differential import BACKENDS

MISSING = [np.nan, np.float64("nan"), complex(math.nan, 1)]


def tally(values, missing):
    counts = {}
    for value in values:
        counts[value] = counts.get(value, 0) + 1
    return list(counts.values())


def counted(values, missing):
    return list(collections.Counter(values).values())


def distinct(values, missing):
    return len(set(values))


def distinct_pairs(values, missing):
    return len({(value, 1) for value in values})


def in_order(values, missing):
    kept = []
    for value in values:
        if value not in kept:
            kept.append(value)
    return len(kept)


def repeats(values, missing):
    return values.count(values[2])


def equals_its_copy(values, missing):
    return [value for value in values if value is not None] == values


def filled_with_an_argument(values, missing):
    return [missing if value == 7 else value * 2 for value in values].count(missing)


def filled_with_a_constant(values, missing):
    return [np.nan if value == 7 else 1.0 for value in values].count(np.nan)


def carried(values, missing):
    last, found = missing, 0
    for value in values:
        found += last in values
        if value == 7:
            last = missing
        elif value == 3:
            last = value * 2
    return found


def depth_of(value, values, depth):
    return values.count(value) if depth == len(values) else depth_of(value, values, depth + 1)


def passed_down(values, missing):
    return depth_of(values[2], values, 0) + depth_of(missing, values, 1)


def last_of(values, position):
    if position == len(values):
        return np.nan if values[0] == 1 else 0.0
    return last_of(values, position + (values[position] in values))


def passed_up(values, missing):
    return [np.nan].count(last_of(values, 0))


def across_a_break(values, missing):
    seen = set()
    for position in range(len(values)):
        value = values[position]
        psdb.breakgraph()
        seen.add(value)
    return len(seen)


def with_gaps(missing, repeats):
    cls = type(missing)
    return [cls(1), cls(7), missing, missing, cls(3)] * repeats


@BACKENDS
@pytest.mark.parametrize(
    "program",
    [
        *(tally, counted, distinct, distinct_pairs, in_order, repeats, equals_its_copy, filled_with_an_argument),
        *(filled_with_a_constant, carried, passed_down, passed_up, across_a_break),
    ],
)
def test_a_nan_is_found_as_python_finds_it(program, backend):
    translated = sot.symbolic_translate(program, backend=backend)
    for missing in [2.0, *MISSING[: 1 if backend == "native" else None]]:
        values = with_gaps(missing, 12)
        assert translated(values, missing) == program(values, missing)
    stats = sot.stats(translated)
    assert stats.translations and not stats.fallbacks


@BACKENDS
@pytest.mark.parametrize("missing", MISSING[:2])
def test_a_nan_that_is_only_copied_stays_itself(missing, backend):
    def not_positive(values):
        kept = [np.nan]
        for value in values:
            if not value > 0:
                kept.append(value)
        return kept, values[len(kept) % 2 + 2]

    translated = sot.symbolic_translate(not_positive, backend=backend, fullgraph=True)
    for values in with_gaps(type(missing)(0), 12), with_gaps(missing, 12):
        assert translated(values) == not_positive(values)
    assert not sot.stats(translated).side_exits


def test_a_search_among_ordinary_floats_stays_in_the_graph():
    def ranks(values):
        return [values.index(value) for value in values]

    translated, values = sot.symbolic_translate(ranks, fullgraph=True), with_gaps(2.0, 12)
    assert translated(values) == ranks(values)
    assert not sot.stats(translated).side_exits
