from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.answers import compare

X = np.linspace(1, 2, 1000)


def changed(array, value):
    copy = array.copy()
    copy[7] = value
    return copy


def advanced(rng):
    rng.random()
    return rng


@pytest.mark.parametrize(
    ("expected", "actual", "cause"),
    [
        (X, changed(X, X[7] * (1 + 1e-7)), "1 of 1000 differ"),
        (X.astype("f4"), changed(X.astype("f4"), X[7] * 1.001), "1 of 1000 differ"),
        (X * 1e-200, X * 2e-200, "1000 of 1000 differ"),
        (X * 8e307, X * 7e307, "1000 of 1000 differ"),
        (X * 1j, X * -1j, "differ"),
        (np.zeros(10), changed(np.zeros(10), 1e-3), "differ"),
        (X, changed(X, np.nan), "NaNs"),
        (changed(X, np.inf), changed(X, -np.inf), "infinities"),
        (X, X.astype("f4"), "dtype"),
        (X, X[None], "shape"),
        (np.array([2**62]), np.array([2**62 + 1]), "differ"),
        (2**80, 2**80 + 1, "different values"),
        (np.array([True]), np.array([False]), "differ"),
        (np.float64(1), 1.0, "float in place of float64"),
        ((X, X), (X,), "length"),
        ({"a": ["x"]}, {"a": ["y"]}, "a[0]"),
        (SimpleNamespace(losses=[1.0]), SimpleNamespace(losses=[1.1]), "losses[0]"),
        (np.random.default_rng(0), advanced(np.random.default_rng(0)), "state"),
    ],
)
def test_a_wrong_answer_is_caught_and_located(expected, actual, cause):
    verdict = compare(expected, actual)
    assert not verdict.right
    assert cause in verdict.detail


def test_equal_values_are_exact():
    def make():
        return [changed(X, np.nan), None, "text", {1: SimpleNamespace(rng=np.random.default_rng(0))}, np.empty(0)]

    assert compare(make(), make()).grade == "exact"


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_reordered_sum_is_close(dtype):
    x = np.random.default_rng(0).normal(size=(1000, 100)).astype(dtype)
    assert compare(x.sum(axis=0), x[::-1].sum(axis=0)).grade == "close"


def test_a_declared_norm_tolerance_is_reported_and_still_binds():
    assert compare(X, X * 1.0001, norm_tolerance=1e-3).grade == "loose"
    assert compare(X, X * 1.01, norm_tolerance=1e-3).grade == "wrong"


def test_a_peer_may_change_types_but_not_values():
    assert compare(np.float64(2), 2.0, same_types=False).right
    assert not compare(np.float64(2), 3.0, same_types=False).right
    assert not compare(np.float64(2), None, same_types=False).right
