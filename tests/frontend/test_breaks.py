"""Graph breaks and side exits: the code on both sides still runs as graphs, and everything happens once."""

import gc
import inspect
import sys
import threading
import traceback
import warnings
import weakref
import zlib

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, programs, vector

X = (vector(),)
SIGNS = [(np.abs(vector()),), (-np.abs(vector()),)]


@programs(X, breaks=1)
def test_break_with_values_on_the_stack(x):
    return [x * 2, (x + 1) * len(sorted(dir(x))[:2]), x]


@programs((vector(), 30), (vector(), 45), breaks=1)
def test_break_on_every_trip(x, n):
    for i, row in enumerate(np.outer(np.arange(n), x)):
        x = x + row
        print(i, round(x[0], 3))
    return x


@programs((vector(), 350), (vector(), 420), breaks=1, rounding=4)
def test_break_on_some_trips(x, n):
    def report(step, loss):
        if step % 100 == 0:
            print(step, f"{loss:.4f}")
        return loss

    losses = []
    for step in range(n):
        x = x * 0.99
        losses.append(report(step, (x * x).sum()))
    return x, losses


@programs(*SIGNS, breaks=None)
def test_break_in_try_and_with(x):
    try:
        with np.errstate(all="ignore"):
            x = np.log(x)
            print("inside")
            if np.isnan(x).any():
                raise KeyError("nan")
    except KeyError as error:
        print("caught", error)
        x = np.zeros(2)
    finally:
        print("leaving")
    return x + 1


@programs(X, breaks=None)
def test_frame_is_real(x):
    unused = x * 2 if x[0] > 0 else x * 3
    return sorted(locals()), eval("unused + 1"), sys._getframe().f_code.co_name


@programs(X, breaks=None)
def test_unknown_iterator(x):
    for value in np.nditer(x.copy()):
        x = x + value
    return x


@programs(X, breaks=None)
def test_dropped_generator_is_finalised(x):
    log = []

    def items():
        try:
            yield x
            yield x
        finally:
            log.append("closed")

    for _ in items():
        break
    return [*log, "after"]


@programs(X, breaks=None)
def test_finaliser_runs_in_order(x):
    log = []

    class Noisy:
        def __del__(self):
            log.append("gone")

    thing = Noisy()
    log.append(x * 2)
    del thing
    return [*log, "after"]


@programs((4,), breaks=None)
def test_finaliser_runs_when_the_next_trip_replaces_its_object(count):
    log = []

    class Noisy:
        def __del__(self):
            log.append("gone")

    for trip in range(count):
        thing = Noisy()
        log.append(trip)
    del thing
    return log


@programs((np.ma.masked_less(vector(), 0),), (np.array(["a", "b"], dtype=object),), breaks=None)
def test_other_arrays_keep_their_behaviour(x):
    return (x * 2).tolist()


def test_every_level_stays_compiled():
    def inner(x):
        y = np.sin(x)
        print(end="")
        return np.cos(y)

    def middle(x):
        return np.exp(inner(np.tanh(x)))

    report = sot.explain(lambda x: np.sqrt(middle(np.abs(x))), vector())
    assert [[node.op for node in graph.nodes] for graph in report.graphs] == [
        [name] for name in ("absolute", "tanh", "sin", "cos", "exp", "sqrt")
    ]
    assert [(each.kind, each.lineno) for each in report.breaks] == [("output", inner.__code__.co_firstlineno + 2)]


def test_log_says_where_and_why_once(capsys, monkeypatch):
    monkeypatch.setenv("SOT_LOG", "1")

    def checked(x):
        y = x * 2
        code = zlib.crc32(y)
        return y + code % 7

    assert len(sot.explain(checked, vector()).graphs) == 2
    capsys.readouterr()
    agree(checked, X, breaks=1)
    log = capsys.readouterr().err
    assert log.count(f"{__file__}:{checked.__code__.co_firstlineno + 2} in checked: graph break") == 1
    assert "reason: `crc32`" in log and "remedy: " in log


@BACKENDS
def test_bad_index_two_calls_deep(backend):
    def pick(x, index):
        return x[index]

    def logged(x, index, log):
        log.append("once")
        return pick(x * 2, index)

    translated = sot.symbolic_translate(lambda x, where, log: logged(x, where[0], log) + 1, backend=backend)
    assert translated(np.ones(3), np.array([1]), []) == 3
    log = []
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 3") as caught:
        translated(np.ones(3), np.array([7]), log)
    entries = traceback.extract_tb(caught.value.__traceback__)
    assert [entry.name for entry in entries[1:]] == ["<lambda>", "logged", "pick"]
    assert entries[-1].line == "return x[index]"
    assert log == ["once"]
    assert sot.stats(translated).side_exits == 1


def test_fullgraph_raises_only_for_a_break_that_is_reached():
    @sot.symbolic_translate(fullgraph=True, backend="numpy")
    def complain(x):
        if x.sum() < 0:
            print("negative")
        return x + 1

    assert complain(np.ones(2))[0] == 2
    with pytest.raises(sot.BreakGraphError, match="print"):
        complain(-np.ones(2))


def test_warning_names_the_users_line():
    @sot.symbolic_translate
    def warn(x):
        warnings.warn("careful", stacklevel=1)
        return x

    with pytest.warns(UserWarning) as caught:
        warn(1)
    assert (caught[0].filename, caught[0].lineno) == (__file__, warn.__code__.co_firstlineno + 2)


def test_generator_that_escapes_goes_on_in_cpython():
    def make(x):
        def steps(y):
            for _ in range(3):
                y = y * 2
                yield y

        generator = steps(x)
        return next(generator), generator

    first, rest = sot.symbolic_translate(make, fullgraph=True, backend="numpy")(np.ones(1))
    assert [first, *rest] == [2, 4, 8]


def test_generator_function_calls_translated_code():
    def model(x):
        return x * 2 + sot.psdb.in_sot()

    def tokens(x):
        while True:
            x = model(x)
            yield x

    decorated = sot.symbolic_translate(tokens, backend="numpy")(np.ones(1))
    escaped = sot.symbolic_translate(lambda x: tokens(x), backend="numpy")(np.ones(1))
    assert [next(decorated), next(decorated)] == [next(escaped), next(escaped)] == [3, 7]


def test_threads_break_at_once():
    @sot.symbolic_translate(backend="numpy")
    def work(x, n):
        for _ in range(n):
            x = x + zlib.crc32(b"") + 1
        return x

    results = {}
    threads = [threading.Thread(target=lambda n=n: results.update({n: work(np.zeros(1), n)[0]})) for n in range(20, 26)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: n for n in range(20, 26)}


def test_arguments_are_not_kept_alive():
    @sot.symbolic_translate(backend="numpy")
    def use(x):
        y = x * 2
        zlib.crc32(y)
        return y

    gc.disable()
    try:
        for _ in range(3):
            x = vector()
            watchers = [weakref.ref(x), weakref.ref(use(x))]
            del x
            assert [watcher() for watcher in watchers] == [None, None]
    finally:
        gc.enable()


def test_psdb(capsys):
    @sot.symbolic_translate(backend="numpy")
    def debugged(x):
        sot.psdb.assert_true(x.sum() > 0)
        sot.psdb.print("sum", x.sum())
        before = sot.psdb.in_sot()
        sot.psdb.breakgraph()
        between = sot.psdb.in_sot()
        sot.psdb.fallback()
        return before, between, sot.psdb.in_sot()

    assert debugged(np.ones(2)) == debugged(np.ones(2) * 2) == (True, True, False)
    assert debugged.__wrapped__(np.ones(2)) == (False, False, False)
    assert capsys.readouterr().out == "[SOT] sum 2.0\n[SOT] sum 4.0\n[SOT] sum 2.0\n"
    assert (sot.stats(debugged).breaks, sot.stats(debugged).fallbacks) == (1, 1)
    with pytest.raises(AssertionError):
        debugged(-np.ones(2))


def test_breakpoint_stops_in_the_simulator(monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sorted(sys._getframe(1).f_locals["variables"])))

    @sot.symbolic_translate(backend="numpy", fullgraph=True)
    def paused(x):
        sot.psdb.breakpoint()
        return x + 1

    assert paused(1) == paused(1) == 2
    assert stops == [["x"]]


@programs(X, breaks=None)
def test_recorded_warnings_are_seen_in_order(x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        before = len(caught)
        y = x / 0
        return y, before, len(caught)


def test_a_callee_that_stacks_arrays_is_translated_and_one_that_reads_the_stack_sees_its_caller():
    def stacks(x):
        sot.psdb.breakgraph()
        return np.stack([x, x]).shape, sot.psdb.in_sot()

    def reads_the_stack():
        return inspect.stack()[1].function

    def caller(x):
        return stacks(x), reads_the_stack()

    assert sot.symbolic_translate(caller, backend="numpy")(vector()) == (((2, 6), True), "caller")


class Announced:
    def __init__(self, x, result=None):
        print("made")
        self.total = 0.0
        for item in x:
            self.total += item
        if result is not None:
            return result


def test_a_constructor_that_breaks_is_translated_too():
    def make(x, result):
        return Announced(x, result).total

    agree(make, (vector(40), None), (vector(40), 1), breaks=None)
    assert any("for(" in str(graph) for graph in sot.explain(make, vector(40), None).graphs)
