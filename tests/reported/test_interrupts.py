"""A signal gets into a compiled loop of any shape, and the function then unwinds as Python's would."""

import contextlib
import itertools
import signal
import types

import numpy as np
import pytest

import sot
from tests.reported.stories import outcome

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
ENDLESS = 10**11


@contextlib.contextmanager
def alarm(handler):
    """It counts this process's CPU time, so the load on the machine does not matter."""
    earlier = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def time_out(*_):
    raise TimeoutError


def warmed(loop, *args):
    fast = sot.symbolic_translate(loop, fullgraph=True, dynamic=True)
    for count in (30, 31, 32):
        fast(*args, count)
    return fast


def skips_most_trips(x, count):
    for i in range(count):
        if x[i % 4] < 5:
            continue
        x[0] += 1


def counts_for_ever(x, count):
    for i in itertools.count():
        x[0] = x[0] * 0.5 + i
        if i > count:
            return


def sums_a_generator(x, count):
    return sum(x[i % 4] for i in range(count))


def has_a_short_inner_loop(x, count):
    for _ in range(count):
        for j in range(len(x)):
            x[j] = x[j] * 0.5 + 1


def has_independent_outer_trips(x, count):
    for i in range(len(x)):
        level = 0.0
        for _ in range(count):
            level = level * 0.5 + 1
        x[i] = level


def calls_out(x, count):
    for _ in range(count):
        x = np.sort(-x)
    return x


@pytest.mark.parametrize(
    "loop",
    [
        skips_most_trips,
        counts_for_ever,
        sums_a_generator,
        has_a_short_inner_loop,
        has_independent_outer_trips,
        calls_out,
    ],
)
def test_the_loop_ends_and_the_function_still_works(loop):
    fast = warmed(loop, np.ones(4))
    translations = sot.stats(fast).translations
    with pytest.raises(TimeoutError), alarm(time_out):
        fast(np.ones(4), ENDLESS)
    ours, theirs = np.ones(4), np.ones(4)
    assert (outcome(fast, ours, 40), ours.tolist()) == (outcome(loop, theirs, 40), theirs.tolist())
    assert sot.stats(fast).translations == translations


def test_the_functions_own_handlers_run_and_see_the_trips_so_far():
    def search(progress, trips, count):
        done = 0
        try:
            for _ in range(count):
                trips[0] += 1
                progress.trips += 1
                done += 1
        except TimeoutError:
            return "timed out", done
        finally:
            progress.is_closed = True

    fast = warmed(search, types.SimpleNamespace(trips=0), np.zeros(1))
    progress, trips = types.SimpleNamespace(trips=0), np.zeros(1)
    with alarm(time_out):
        assert fast(progress, trips, ENDLESS) == ("timed out", trips[0])
    assert progress.is_closed and progress.trips == trips[0] > 0


def test_a_handler_that_returns_lets_the_loop_go_on():
    def count_down(left, count):
        for _ in range(count):
            left[0] -= 1.0

    fast, left, rung = warmed(count_down, np.zeros(1)), np.zeros(1), []
    with alarm(lambda *_: rung.append(True)):
        while not rung:
            left[0] = 5 * 10**7
            fast(left, 5 * 10**7)
            assert left[0] == 0


def sums_prefixes(x, out, start):
    for i in range(start, len(x)):
        out[i] = np.exp(x[:i] - x[i]).sum()


def sums_stretches_that_the_data_chooses(x, out, start):
    for i in range(start, len(x)):
        out[i] = np.exp(x[: lengths_in(x)[i]]).sum()


def lengths_in(x):
    return x.view(np.int64)


@pytest.mark.parametrize("loop", [sums_prefixes, sums_stretches_that_the_data_chooses])
def test_threads_stop_soon_however_uneven_their_trips(loop):
    def data(size):
        return np.full(size, size).view(np.float64), np.zeros(size)

    fast = sot.symbolic_translate(loop, fullgraph=True, dynamic=True)
    (x, ours), (_, theirs) = data(3000), data(3000)
    fast(x, ours, 5), loop(x, theirs, 5)
    np.testing.assert_array_equal(ours, theirs)
    x, out = data(1_000_000)
    with pytest.raises(TimeoutError), alarm(time_out):
        fast(x, out, 400_000)
    done = np.flatnonzero(out)
    assert len(done) < 5000
    np.testing.assert_array_equal(done, 400_000 + np.arange(len(done)))
