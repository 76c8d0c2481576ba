"""Debuggers and coverage tools see the user's lines. Profilers see the compiled function."""

import cProfile
import io
import pdb
import pstats
import sys

import numpy as np
import pytest

import sot


def helper(x):
    return x + 1


def model(x):
    doubled = x * 2
    return helper(doubled), sot.psdb.in_sot()


FIRST = model.__code__.co_firstlineno
LINES = [FIRST + 1, FIRST + 2, helper.__code__.co_firstlineno + 1]
CODES = (model.__code__, helper.__code__)
X = np.ones(2)


@pytest.fixture
def warm():
    function = sot.symbolic_translate(model)
    assert all(function(X)[1] for _ in range(4))
    yield function
    assert function(X)[1] and sot.stats(function).translations == 1


def test_settrace(warm):
    seen = []

    def tracer(frame, event, _):
        if event == "line" and frame.f_code in CODES:
            seen.append(frame.f_lineno)
        return tracer

    sys.settrace(tracer)
    try:
        _, was_captured = warm(X)
        report = sot.explain(warm, X)
    finally:
        sys.settrace(None)
    assert not was_captured and seen == LINES * 2
    assert report.notes == ["`model` ran plain, because a debugger or coverage tool is active"]
    assert "plain    |     doubled = x * 2" in str(report) and report.graphs == []


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sys.monitoring came with Python 3.12")
@pytest.mark.parametrize("tool", [0, 1, 3, 4])
def test_monitoring(warm, tool):
    seen, monitoring = [], sys.monitoring
    monitoring.use_tool_id(tool, "test")
    monitoring.register_callback(tool, monitoring.events.LINE, lambda code, line: code in CODES and seen.append(line))
    monitoring.set_events(tool, monitoring.events.LINE)
    try:
        report = sot.explain(warm, X)
        warm(X)
    finally:
        monitoring.set_events(tool, 0)
        monitoring.register_callback(tool, monitoring.events.LINE, None)
        monitoring.free_tool_id(tool)
    assert seen == LINES * 2 and "ran plain" in report.notes[0]


def test_pdb_stops_at_a_breakpoint_and_sees_the_locals(warm):
    commands = io.StringIO(f"tbreak {__file__}:{FIRST + 2}\ncontinue\np doubled.tolist()\ncontinue\n")
    debugger = pdb.Pdb(stdin=commands, stdout=io.StringIO(), nosigint=True, readrc=False)
    debugger.runcall(lambda: warm(X))
    assert "[2.0, 2.0]" in debugger.stdout.getvalue()


def test_coverage(warm):
    measure = pytest.importorskip("coverage").Coverage(data_file=None, config_file=False, include=[__file__])
    with measure.collect():
        warm(X)
    assert set(LINES) <= set(measure.get_data().lines(__file__))


def test_cprofile_sees_the_compiled_function_by_its_name(warm):
    with cProfile.Profile() as profiler:
        assert all([warm(X)[1] for _ in range(5)])  # noqa: C419
    calls = {name: counts[0] for (_, _, name), counts in pstats.Stats(profiler).stats.items()}
    assert calls["<built-in method model>"] == 5 and "helper" not in calls


def test_a_debugger_that_starts_in_the_middle_of_a_call_sees_the_rest():
    seen = []

    def tracer(frame, event, _):
        seen.append(frame.f_code)

    def attaches(x):
        y = x * 2
        sys.settrace(tracer)
        return helper(y)

    try:
        result = sot.symbolic_translate(attaches, backend="numpy")(X)
    finally:
        sys.settrace(None)
    assert result.tolist() == [3, 3] and helper.__code__ in seen
