"""A quick pass over all that native code assumes of this Python and NumPy."""

import sys

import numpy as np
import pytest

import sot
from sot.backends import native


def captured(function):
    native.check_available()  # NumPy would run the graph otherwise, and agree.
    return sot.symbolic_translate(function, backend="native", fullgraph=True)


def test_a_fused_chain_on_threads():
    def softmax(x):
        weights = np.exp(x - x.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    x = np.random.default_rng(0).normal(size=(2000, 100)).astype(np.float32)
    result = captured(softmax)(x)
    np.testing.assert_allclose(result, softmax(x), rtol=1e-5, strict=True)
    assert result.flags.owndata


def test_a_loop_with_scalars_views_and_a_call():
    def mixed(a, scale):
        total = 0.0
        for i in range(1, len(a)):
            a[i, i] += a[i - 1, :i] @ a[:i, i] * scale
            if a[i, i] > 1:
                total += float(a[i, i])
        return total, a[::2], np.linalg.eigh(a @ a.T)[0], a.argmax(), 1j * scale

    plain, ours = (np.random.default_rng(0).random((30, 30)) for _ in range(2))
    wanted, results = mixed(plain, 0.1), captured(mixed)(ours, 0.1)
    assert list(map(type, results)) == list(map(type, wanted))
    for result, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(result, want, atol=1e-9)
    assert results[1].base is ours


def test_a_side_exit_raises_the_real_error_after_earlier_writes():
    def fill(a, places):
        for place in places:
            a[place] = 1

    a = np.zeros(4)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        captured(fill)(a, np.array([0, 2] * 20 + [9, 3]))
    assert a.tolist() == [1, 0, 1, 0]


def test_a_warning_comes_from_the_users_line():
    def inverse(x):
        return 1 / x + 1

    with pytest.warns(RuntimeWarning, match="divide by zero") as caught:
        captured(inverse)(np.zeros(20))
    assert [(each.filename, each.lineno) for each in caught] == [(__file__, inverse.__code__.co_firstlineno + 1)]


def test_calls_leak_no_reference():
    function, x = captured(lambda x: (x[1:], x * 2 + x, np.sort(x))), np.ones(16)
    function(x)
    before = sys.getrefcount(x)
    for _ in range(100):
        function(x)
    assert sys.getrefcount(x) == before
