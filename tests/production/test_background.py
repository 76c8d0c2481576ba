import sys
import threading
import time

import numpy as np
import pytest

import sot
from sot.backends.native.locks import llvm_lock
from sot.runtime import background


def wait_until_compiled():
    deadline = time.monotonic() + 120
    while background._State.jobs:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def scale(x):
    return x * 2 + 1, sot.psdb.in_sot()


@pytest.fixture
def gate():
    """A back end that compiles only once it is told to."""
    opened = threading.Event()

    def backend(graph):
        assert opened.wait(120)
        return graph

    backend.open = opened.set
    yield backend
    opened.set()
    wait_until_compiled()


def test_calls_run_plain_until_the_code_is_ready(gate):
    function, x, interval = (
        sot.symbolic_translate(scale, backend=gate, background=True),
        np.arange(4.0),
        sys.getswitchinterval(),
    )
    for _ in range(50):
        np.testing.assert_equal(function(x), (x * 2 + 1, False))
    assert sot.stats(function).translations == 0
    gate.open()
    wait_until_compiled()
    np.testing.assert_equal(function(x), (x * 2 + 1, True))
    counts = sot.stats(function)
    assert (counts.calls, counts.translations, counts.fallbacks) == (51, 1, 0)
    assert sys.getswitchinterval() == pytest.approx(interval, abs=2e-6)


def test_a_new_shape_runs_plain_while_the_old_one_stays_compiled():
    function = sot.symbolic_translate(scale, background=True, fullgraph=True)
    assert not function(np.ones(3))[1]
    wait_until_compiled()
    with llvm_lock:  # Keeps the job from finishing.
        assert [function(np.ones(size))[1] for size in (3, 5, 3, 6)] == [True, False, True, False]
    wait_until_compiled()
    np.testing.assert_equal(function(np.ones(9)), (np.full(9, 3.0), True))
    assert sot.stats(function).translations == 2


def test_a_call_does_not_wait_for_another_threads_translation():
    function, results = sot.symbolic_translate(scale, background=True), []
    with background.translating:
        caller = threading.Thread(target=lambda: results.append(function(np.ones(1))[1]))
        caller.start()
        caller.join(120)
        assert results == [False]


def test_effects_around_a_break_happen_once_at_every_stage():
    def step(x, seen):
        x += 1
        sot.psdb.breakgraph()
        seen.append(sot.psdb.in_sot())
        x *= 2

    function, x, seen = sot.symbolic_translate(step, background=True), np.zeros(2), []
    for _ in range(3):
        function(x, seen)
        wait_until_compiled()
    assert (x.tolist(), seen) == ([14, 14], [False, False, True])


def test_the_back_ends_error_reaches_a_later_caller():
    function = sot.symbolic_translate(scale, backend=lambda graph: 3, background=True)
    assert not function(np.ones(1))[1]
    wait_until_compiled()
    with pytest.raises(TypeError, match="must give a callable"):
        function(np.ones(1))


def test_a_fault_is_a_fallback(monkeypatch):
    monkeypatch.setenv("SOT_STRICT", "0")
    function = sot.symbolic_translate(scale, backend=lambda graph: 1 / 0, background=True)
    for _ in range(2):
        assert not function(np.ones(1))[1]
        wait_until_compiled()
    assert sot.stats(function).fallbacks == 1


def test_reset_drops_what_is_being_compiled(gate):
    function = sot.symbolic_translate(scale, backend=gate, background=True)
    function(np.ones(1))
    sot.reset()
    gate.open()
    wait_until_compiled()
    assert sot.stats(function).translations == 0
    assert not function(np.ones(1))[1]
