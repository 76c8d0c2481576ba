"""Sorts, searches, interpolation and counting give NumPy's results and errors, with no Python on the usual inputs."""

import numpy as np
import pytest

from tests.frontend.differential import agree
from tests.ops.native_calls import calls_python, cases, function_of, python_calls

AWKWARD = [np.nan, np.inf, -np.inf, 0.0, 3.0, 9.0, 4.5, 1e308, -1e308]


def ties(*shape, dtype="f8"):
    x = np.random.default_rng(len(shape)).integers(0, 9, shape).astype(dtype)
    if x.dtype.kind == "f":
        x.flat[3::11] = np.nan
    return x


@pytest.mark.parametrize(
    ("source", "x"),
    [
        ("np.sort(x), x.argsort(), np.argsort(x, kind='stable')", ties(300)),
        ("np.argsort(x), np.sort(x, axis=0, stable=True), np.argsort(x[::-1].T)", ties(40, 33, dtype="i4")),
        ("x[:, ::2].sort(axis=1); x.sort()", ties(3, 50, 20, dtype="u1")),
        ("np.sort(x), np.argsort(x, 0)", ties(200, 50, dtype="f4")),
        ("np.unique(x), np.unique(x, return_counts=True)", ties(60)),
        ("np.unique(x.T, True, True, True)", ties(5, 8, dtype="i2")),
        ("np.bincount(x), np.bincount(x[::2], 0.1 * x[1::2], minlength=12)", ties(60, dtype="u1")),
    ],
)
def test_agrees_with_numpy_and_calls_no_python(source, x):
    function = function_of(source, "x")
    agree(function, (x,), backend="native")
    assert not calls_python(function, x)


@pytest.mark.parametrize(
    "source",
    cases("""
    np.sort(x), np.argsort(x)  ##  np.unique(x, return_inverse=True, return_counts=True)
    np.bincount(x[x > 6], minlength=n)  ##  np.bincount(x - n, x / 3)
    """),
)
def test_sizes_that_vary_and_errors(source):
    calls = [(ties(size, dtype="i8"), n) for size, n in ((20, 0), (31, 0), (12, 3), (2, 0), (1, 0), (0, 0), (15, -1))]
    agree(function_of(source, "x, n"), *calls, backend="native")


@pytest.mark.parametrize(
    "source",
    cases("""
    np.searchsorted(table, keys), table.searchsorted(keys[::-1], side="right"), np.searchsorted(table, keys[4])
    np.interp(keys, table, values), np.interp(keys[6], table, values[::-1], left=-1, right=keys[0])
    """),
)
def test_tables_in_order_need_no_python_and_others_get_numpys_answer(source):
    function, keys = function_of(source, "table, keys, values"), np.r_[AWKWARD, np.linspace(-1, 10, 2100)]
    table, values = np.sort(ties(30, dtype="i8")).astype(float), np.sqrt(np.arange(30.0))
    rising = np.arange(30.0) / 3
    usual = [(table, keys, values), (rising, keys, np.resize([np.inf, np.inf, 1, -np.inf, np.nan], 30))]
    unusual = [(ties(30), keys, values), (table[::-1].copy(), keys, values), (np.r_[table[1:], np.nan], keys, values)]
    short = [(rising[:size], keys[:9], values[:count]) for size, count in ((5, 5), (2, 2), (1, 1), (0, 0), (5, 4))]
    agree(function, *usual, *unusual, *short, backend="native")
    assert [python_calls(function, *args) > 0 for args in (usual[0], unusual[0])] == [False, True]


@pytest.mark.parametrize(("table", "keys"), [("u1", "i8"), ("i8", "f4"), ("u8", "i2")])
def test_keys_of_another_dtype(table, keys):
    function = function_of("np.searchsorted(a, v), np.searchsorted(a, 300), np.interp(v, a, a[::-1])", "a, v")
    agree(function, (np.arange(0, 200, 3).astype(table), 30 * ties(4, 5, dtype=keys) - 9), backend="native")


def test_a_loop_of_short_calls():
    def resample(weights, draws):
        picks = np.zeros(len(draws), np.int64)
        for i in range(len(draws)):
            picks[i] = np.searchsorted(np.cumsum(np.sort(weights)), draws[i]) + len(np.unique(picks[: i + 1]))
            weights = weights[np.argsort(-weights)] + np.bincount(picks % 16, minlength=16) / 64
        return picks, weights

    given = np.linspace(0, 1, 16), np.linspace(0, 9, 60)
    agree(resample, given, backend="native")
    assert python_calls(resample, *given) == 0
