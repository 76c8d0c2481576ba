"""Each line's share of the time, and the policy's decisions. The clock and the samples are the tests' own."""

import contextlib
import os
import re
import sys
import threading
import weakref
import zlib

import numpy as np
import pytest

import sot
from sot.ir.graph import Location
from sot.report.decisions import Decision
from sot.report.journal import Journal
from sot.report.times import Activity
from sot.runtime.timing import sampling
from sot.runtime.timing import timer as timing
from sot.runtime.timing.timer import running_timer
from tests.report.test_explain import marks

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


class Clock:
    """Stands still, except in `spend`. A sample is taken only in `spend`, and as if from the line that called it."""

    nanoseconds = 0

    def __call__(self):
        return self.nanoseconds


CLOCK = Clock()


@sot.disable
def spend(milliseconds, sampled=True):
    CLOCK.nanoseconds += milliseconds * 10**6
    if sampled:
        stack = sampling.stack_of(threading.get_ident())[2:]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sampling, "stack_of", lambda thread: stack)
            running_timer().sample(0, milliseconds / 1000)


@pytest.fixture
def no_samples(monkeypatch):
    monkeypatch.setattr(sampling, "sampling", lambda take: contextlib.nullcontext())


@pytest.fixture
def clock(monkeypatch, no_samples):
    monkeypatch.setattr(timing, "now", CLOCK)


def explain(function, *args):
    """Native code reads the real clock, so these graphs go to NumPy."""
    return sot.explain(sot.symbolic_translate(function, backend="numpy"), *args)


def shares(report):
    return {text: int(share) for share, text in re.findall(r"^ +\d+ [a-z-]* +(\d+)% \| +(.*)$", str(report), re.M)}


def activities(report, function):
    """By the line's distance from the `def`."""
    first = function.__code__.co_firstlineno
    return {line - first: set(split) for (_, line), split in report._findings.times.lines.items()}


def two_breaks(x):
    y = x * 2
    spend(30, False)
    y = y + 1
    spend(10, False)
    return y


def test_the_time_after_a_break_is_its_lines(clock):
    report = explain(two_breaks, np.ones(3))
    assert shares(report) == {"spend(30, False)": 75, "spend(10, False)": 25}
    assert "the call took 40.0 ms: 100% CPython" in str(report)
    page = report._repr_html_()
    assert '<span class="share">75%</span><span class="bar" title="75% CPython">' in page and "width: 75.0%" in page


def test_samples_divide_plain_code_among_its_lines_and_find_callbacks(clock):
    def callback(item):
        spend(60)

    def plain(x):
        sot.psdb.fallback()
        spend(15)
        list(map(callback, [x]))
        spend(25)

    report = explain(plain, np.ones(3))
    assert shares(report) == {"spend(15)": 15, "spend(60)": 60, "spend(25)": 25}
    assert marks(report)["spend(60)"] == "plain"


def test_compiling_is_apart_and_guards_are_crossing(clock, monkeypatch):
    from sot.runtime.cache.translation import Translation

    build = Translation.__init__

    def slow_to_enter(self, *args):
        build(self, *args)
        run = self.run
        self.run = lambda *args: (spend(20, False), run(*args))[1]

    def backend(graph):
        spend(500, False)
        return graph

    monkeypatch.setattr(Translation, "__init__", slow_to_enter)
    report = sot.explain(sot.symbolic_translate(lambda x: (x * 2, spend(10, False)), backend=backend), np.ones(3))
    assert "the call took 50.0 ms, besides 500 ms of compiling: 80% crossing, 20% CPython" in str(report)


def test_a_short_call_is_not_divided(clock):
    report = explain(lambda: spend(1))
    assert "the call took 1.0 ms: too short to divide among lines" in str(report) and not shares(report)


def stages(x, n):
    y = np.tanh(x) + 1
    for _ in range(n):
        y = np.linalg.pinv(y + np.eye(len(y)))
    if n < 0:
        y = np.linalg.pinv(y)
    total = 0.0
    for i in range(len(y)):
        total += y[i, i]
    return total, zlib.crc32(y)


def test_native_code_times_each_step_that_runs(no_samples):
    x = np.random.default_rng(0).random((40, 40))
    report = sot.explain(stages, x, 20)
    assert report.result[0] == pytest.approx(stages(x, 20)[0])
    found = activities(report, stages)
    assert found[1] == {Activity.NATIVE} and found[3] == {Activity.NATIVE, Activity.CALL_OUT}
    assert Activity.NATIVE in found[7] and Activity.CPYTHON in found[9] and Activity.CROSSING in found[0]
    assert 5 not in found


def test_timing_leaves_nothing_behind():
    interval, threads, seen = sys.getswitchinterval(), threading.active_count(), []
    inner = sot.symbolic_translate(lambda x: x * 2)

    @sot.disable
    def fail(x):
        seen.extend([threading.active_count(), inner(x)])
        raise KeyError

    with pytest.raises(KeyError):
        sot.explain(lambda x: fail(x + 1), np.ones(3))
    assert (sys.getswitchinterval(), seen[0], running_timer()) == (interval, threads, None)
    for _ in range(3):
        np.testing.assert_array_equal(inner(np.ones(3)), [2, 2, 2])
    assert type(inner._runner.driver.code(inner.__wrapped__.__code__).start.translations[0]).__name__ == "Translation"


def test_the_sampler_sees_the_line_that_is_running_and_holds_no_frame():
    class Thing:
        pass

    taken, arrived = [], threading.Event()

    def take(thread, seconds):
        stack = sampling.stack_of(thread)
        if sampling.classify(stack).code is wait.__code__ and stack[0].code.co_name == "wait":
            taken.append(stack)
            arrived.set()

    def wait(thing):
        assert arrived.wait(60)
        return weakref.ref(thing)

    with sampling.sampling(take):
        reference = wait(Thing())
        assert reference() is None
    assert sampling.classify(taken[0]) == (Activity.CPYTHON, wait.__code__, wait.__code__.co_firstlineno + 1)


def looping(x):
    y = x * 2
    for i in range(len(y)):
        y[i] = np.linalg.det(np.eye(2) * y[i])
        zlib.crc32(y)
    return y + 1


def decision(*lines, is_plain=True):
    first = looping.__code__.co_firstlineno
    where = Location(__file__, first + min(lines, default=0), "looping")
    return Decision(where, is_plain, 12e-6, 3e-6, frozenset(first + line for line in lines))


def explained_with(made, monkeypatch):
    """The report of a call in which the policy comes to that decision, and to no other."""
    add_decision, add_translation = Journal.add_decision, Journal.add_translation
    monkeypatch.setattr(Journal, "add_decision", lambda *_: None)
    monkeypatch.setattr(Journal, "add_translation", lambda j, c: (add_translation(j, c), add_decision(j, made)))
    return sot.explain(looping, np.ones(20))


def test_a_loop_that_was_given_back_is_plain(monkeypatch, capsys):
    monkeypatch.setenv("SOT_LOG", "1")
    report = explained_with(decision(2, 3, 4), monkeypatch)
    assert list(marks(report).values()) == ["", "native", "plain", "plain", "break", "native"]
    said = "in looping: this loop runs in CPython: a trip took 12.0 µs compiled and 3.0 µs plain"
    assert said in str(report) and said in report._repr_html_() and any(said in note for note in report.notes)
    assert capsys.readouterr().err.count(said) == 1 and "<- numpy.linalg.det" not in str(report)


def test_what_stays_compiled_keeps_its_marks(monkeypatch):
    report = explained_with(decision(2, 3, 4, is_plain=False), monkeypatch)
    assert "plain" not in marks(report).values() and "this loop stays compiled" in str(report)


def test_a_function_that_an_earlier_call_gave_back_is_plain():
    translated = sot.symbolic_translate(looping)
    translated._runner.journal.add_decision(decision())
    report = sot.explain(translated, np.ones(3))
    assert list(marks(report).values()) == ["", "plain", "plain", "plain", "break", "plain"]
    assert "this function runs in CPython: a call took 12.0 µs compiled and 3.0 µs plain (on an earlier call)" in str(
        report
    )


def test_the_sampler_knows_the_compiler_by_files_that_exist():
    assert [prefix for prefix in sampling._COMPILER if not os.path.exists(prefix + ".py")] == []
