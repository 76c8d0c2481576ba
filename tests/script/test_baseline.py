"""A module's code in the baseline, against `exec`."""

import signal
import textwrap
import threading
import traceback
import types

import numpy as np
import pytest

import sot
from sot.runtime import clock
from sot.runtime.script.baseline import Baseline
from sot.runtime.script.compiler import Compiler
from sot.runtime.script.ownership import Ownership

FILE = "/home/script.py"


def outcome(execute, source, given):
    """The globals that are data, in their order, and the error with its places."""
    namespace, failure = {"__name__": "__main__", "__builtins__": __builtins__, "np": np, **given}, None
    try:
        execute(compile(textwrap.dedent(source), FILE, "exec"), namespace)
    except Exception as error:
        places = traceback.extract_tb(error.__traceback__)[1:]
        failure = repr(error), [(each.filename, each.name, each.lineno) for each in places]
    is_code = (types.FunctionType, types.ModuleType, type)
    data = [(name, repr(value)) for name, value in namespace.items() if not isinstance(value, is_code)]
    return [(name, text) for name, text in data if not name.startswith("__")], failure


def agree(source, **given):
    compiler = Compiler(is_reporting=True)
    assert outcome(Baseline(Ownership(FILE), compiler).execute, source, given) == outcome(exec, source, given)
    return compiler.journal


def compiled(journal):
    """The functions that have native code."""
    return {each.where.function for each in journal.captured if each.native}


PROGRAMS = {
    "break and else": """
        found = []
        for n in range(2, 30):
            for k in range(2, n):
                if n % k == 0:
                    break
            else:
                found.append(n)
        print(n, k)
    """,
    "inside blocks": """
        import contextlib
        x = np.arange(6.0)
        if __name__ == "__main__":
            with contextlib.suppress(IndexError):
                i = 0
                while True:
                    x[i] = x[i - 1] + 2 * x[i]
                    i += 1
        after: int = i
        del i
    """,
    "an error in a callee": """
        def at(x, i):
            return x[i]
        x, total = np.arange(5.0), 0.0
        for i in range(9):
            total += at(x, i)
    """,
    "a long list": """
        values, total = [0.5 * i for i in range(100)], 0.0
        for position, value in enumerate(values):
            total += position * value
        from math import *
        class Later:
            size = floor(total)
        exec("size = Later.size")
        names = sorted(name for name in locals() if name.startswith("v"))
    """,
    "a function that writes a global": """
        def bump():
            global count
            count += 2
        count = 0
        while count < 2001:
            bump()
            last = count
    """,
}


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_top_level_loops_are_compiled(source):
    journal = agree(source)
    assert "<module>" in compiled(journal) and not journal.breaks


def test_functions_and_methods_are_entered_in_their_loops_and_stay_themselves():
    source = """
        class Series:
            def total(self, n, *, step=1):
                s = 0
                for i in range(0, n, step):
                    s += i * i
                return s
        def main(*sizes):
            return Series().total(sizes[0], step=2), type(main).__name__, main.__code__.co_filename
        answer = main(50)
    """
    assert compiled(agree(source)) == {"total"}


def test_recursion_is_compiled():
    source = """
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        answer = fib(15)
    """
    assert compiled(agree(source)) == {"fib"}


def test_what_follows_a_loop_stays_plain():
    journal = agree("x = np.ones(9)\nfor i in range(9):\n x[i] = i\ntotal = np.tanh(x).sum()")
    assert {node.location.line for each in journal.captured for node in each.graph.body.walk() if node.location} <= {
        2,
        3,
    }


def test_what_is_disabled_stays_plain():
    source = """
        @sot.disable
        def count():
            for i in range(9):
                pass
            return i
        last = count()
        with sot.disable():
            for j in range(9):
                last += j
    """
    assert not agree(source, sot=sot).captured


WAITS_FOR_A_FLAG = """
    def stop(*ignored):
        global is_stopped
        is_stopped = True
    is_stopped = False
    {}
    while not is_stopped:
        pass
"""


def test_a_loop_sees_the_flag_that_a_thread_sets():
    assert not agree(WAITS_FOR_A_FLAG.format("threading.Timer(0.2, stop).start()"), threading=threading).captured


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs an interval timer")
def test_a_loop_sees_the_flag_that_a_signal_handler_sets():
    earlier = signal.getsignal(signal.SIGALRM)
    try:
        arming = "signal.signal(signal.SIGALRM, stop); signal.setitimer(signal.ITIMER_REAL, 0.2)"
        assert not agree(WAITS_FOR_A_FLAG.format(arming), signal=signal).captured
    finally:
        signal.signal(signal.SIGALRM, earlier)


@pytest.fixture
def handovers(monkeypatch):
    """Runs a source on a clock that only `-Spending(seconds)` moves. Gives when and how loops were handed over."""
    elapsed, seen = [0.0], []
    monkeypatch.setenv("SOT_ADAPTIVE", "1")
    monkeypatch.setattr(clock, "paused", 0.0)
    monkeypatch.setattr(clock, "now", lambda: elapsed[0])

    class Spending(float):
        def __neg__(self):
            elapsed[0] += self

    class Recorder(Compiler):
        def run_loops(self, function, pc, state, *, waits):
            seen.append((round(elapsed[0], 1), waits))
            with sot.disable():
                return super().run_loops(function, pc, state, waits=waits)

    def run(source):
        Baseline(Ownership(FILE), Recorder()).execute(compile(source, FILE, "exec"), {"Spending": Spending})
        return seen

    return run


@pytest.mark.parametrize(
    ("trips", "seconds", "expected"),
    [(5000, 1e-5, []), (20_000, 1e-5, [(0.1, True)]), (200, 0.01, []), (400, 0.01, [(2.5, False)])],
)
def test_short_trips_are_compiled_soon_and_long_ones_later_in_the_background(handovers, trips, seconds, expected):
    assert handovers(f"trip = Spending({seconds})\nfor i in range({trips}): -trip") == expected


@pytest.mark.parametrize(
    "loop", ["for i in range(20_000): -trip; json.dumps(i)", "for i in map(str, range(20_000)): -trip"]
)
def test_short_trips_that_would_each_break_are_left_alone(handovers, loop):
    assert handovers(f"import json\ntrip = Spending(1e-5)\n{loop}") == []


def test_a_rare_break_or_an_outer_one_does_not_count(handovers):
    loops = "for i in map(int, range(200)):\n json.dumps(i)\n for j in range(100):\n  -trip\n  if j < 0: print(j)"
    assert handovers(f"import json\ntrip = Spending(1e-5)\n{loops}") == [(0.1, True)]
