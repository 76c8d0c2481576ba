import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sot
from tests.production.test_background import wait_until_compiled

THREADS = 8


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(work):
    barrier = threading.Barrier(THREADS)

    def start(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


def blend(x, k):
    y = x * k + 1
    return y - y.max(axis=1, keepdims=True), sot.psdb.in_sot()


def test_a_first_call_from_many_threads_translates_once():
    function = sot.symbolic_translate(blend)

    def work(number):
        x = np.random.default_rng(number).random((1024, 256))  # Enough for the thread pool.
        for _ in range(5):
            np.testing.assert_equal(function(x, number + 0.5), (blend(x, number + 0.5)[0], True))

    together(work)
    assert (sot.stats(function).translations, sot.stats(function).calls) == (1, 5 * THREADS)


@pytest.mark.parametrize("background", [False, True])
def test_threads_that_differ_in_shape_and_dtype(background):
    function = sot.symbolic_translate(blend, background=background)

    def work(number):
        for size in range(2, 30):
            x = np.arange(size * (number + 2), dtype="fd"[number % 2]).reshape(size, -1)
            np.testing.assert_array_equal(function(x, 2.0)[0], blend(x, 2.0)[0], strict=True)

    together(work)
    wait_until_compiled()
    assert sot.stats(function).fallbacks == 0


def test_breaks_and_side_exits_keep_each_threads_own_state():
    def inner(x, log):
        x += 1
        sot.psdb.breakgraph()
        log.append(x[0])

    def outer(x, index, log):
        inner(x, log)
        try:
            return x[index[0]] * 2
        except IndexError:
            return -1.0

    function = sot.symbolic_translate(outer)

    def work(number):
        x, log = np.full(3, 100.0 * number), []
        results = [function(x, np.array([trip % 4]), log) for trip in range(40)]
        assert log == [100 * number + trip + 1 for trip in range(40)]
        assert results == [-1 if trip % 4 == 3 else 2 * value for trip, value in enumerate(log)]

    together(work)


def test_reset_and_disable_beside_running_calls():
    function, x = sot.symbolic_translate(blend, backend="numpy"), np.ones((2, 2))

    def work(number):
        for _ in range(20):
            if number == 0:
                sot.reset()
            elif number == 1:
                with sot.disable():
                    assert not function(x, 1.0)[1]
            else:
                np.testing.assert_equal(function(x, 1.0), (np.zeros((2, 2)), True))

    together(work)


@pytest.mark.parametrize("verify", [False, True])
def test_re_entry_from_a_call_out(verify):
    def deeper(x):
        return function(x) if x[0] < 1000 else x.copy()

    sot.register_op(deeper, infer=np.empty_like)

    def recurse(x):
        held = x * 2 + 1  # A buffer of this call's, which the inner calls must leave alone.
        return deeper(held) + held

    function = recurse
    expected = recurse(np.arange(5000.0))
    function = sot.symbolic_translate(recurse, fullgraph=True, verify=verify)
    for result in together(lambda _: function(np.arange(5000.0))):
        np.testing.assert_array_equal(result, expected)
    assert sot.stats(function).translations == 1


def test_re_entry_while_translating():
    other = sot.symbolic_translate(blend, backend="numpy")

    def backend(graph):
        assert other(np.ones((1, 1)), 1.0)[1]
        return graph

    assert sot.symbolic_translate(blend, backend=backend)(np.ones((2, 2)), 1.0)[1]


def test_an_interrupted_translation_is_made_again():
    interruptions = [KeyboardInterrupt()]

    def backend(graph):
        if interruptions:
            raise interruptions.pop()
        return graph

    function = sot.symbolic_translate(blend, backend=backend)
    with pytest.raises(KeyboardInterrupt):
        function(np.ones((2, 2)), 1.0)
    assert all(together(lambda _: function(np.ones((2, 2)), 1.0)[1]))
