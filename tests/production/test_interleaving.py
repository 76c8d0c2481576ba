"""Another thread acts at each point of a call where CPython could switch to it, so that no race depends on luck."""

import itertools
import os
import sys
import threading

import numpy as np
import pytest

import sot
from sot.runtime.background import translating
from sot.runtime.translated import all_alive


def whole(x, log):
    return x * 2 + 1


def inner(x, log, scale=2):
    sot.psdb.breakgraph()
    log.append(x[0])
    return x * scale


def with_breaks(x, log):
    return inner(x + 1, log, scale=3) - 1


def with_side_exit(x, log):
    return x[0] + (2**62 + int(x[0])) * 4


def interrupted(call, intrude, point):
    """Whether the call has that many points. Only one thread translates at a time, so none lie within that."""
    points = itertools.count()

    def at_each_point(frame, event, argument):
        if event in ("call", "c_return") and not translating._is_owned() and next(points) == point:
            sys.setprofile(None)
            other = threading.Thread(target=intrude)
            other.start()
            other.join(0.05)  # It may be waiting for a lock that this thread holds.
            others.append(other)

    others = []
    sys.setprofile(at_each_point)
    try:
        call()
    finally:
        sys.setprofile(None)
    for other in others:
        other.join()
    return bool(others)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("intruder", ["reset", "call"])
@pytest.mark.parametrize(
    ("plain", "earlier_calls"), [(whole, 0), (whole, 1), (whole, 2), (with_breaks, 1), (with_side_exit, 1)]
)
def test_a_call_survives_what_another_thread_does_in_its_midst(plain, earlier_calls, intruder):
    def call(size=3):
        x, log, expected_log = np.ones(size), [], []
        np.testing.assert_equal((function(x, log), log), (plain(x, expected_log), expected_log))

    def only_the_call():
        results.append(function(np.ones(3), []))

    # A call that leaves its graph has hundreds of points, and each costs a translation.
    step = 1 if plain is whole or os.environ.get("SOT_TEST_ALL") == "1" else 3
    for point in itertools.count(0, step):
        function, results = sot.symbolic_translate(plain, backend="numpy"), []
        for _ in range(earlier_calls):
            call()
        was_reached = interrupted(only_the_call, sot.reset if intruder == "reset" else lambda: call(4), point)
        np.testing.assert_array_equal(results[0], plain(np.ones(3), []))
        call()
        assert sot.stats(function).translations > 0
        assert sot.stats(function).fallbacks == 0
        if not was_reached:
            break
    assert point > 2


def test_listing_what_to_reset_survives_a_function_decorated_in_its_midst():
    kept = [sot.symbolic_translate(whole) for _ in range(3)]
    for point in itertools.count():
        if not interrupted(all_alive, lambda: kept.append(sot.symbolic_translate(whole)), point):
            break
    assert point >= 2
    assert set(kept) <= set(all_alive())
