import json
import os

import numpy as np
import pytest

import sot
from sot.report import profile
from tests.production.processes import run


def model(x):
    y = np.tanh(x * 2) + 1
    return np.linalg.tensorinv(y @ y + x, 1)


@pytest.fixture
def events(monkeypatch, tmp_path):
    monkeypatch.setenv("SOT_PROFILE", str(tmp_path / "trace.json"))
    monkeypatch.setattr(profile, "_trace", profile._Trace(is_forked=False))

    def read():
        profile.write()
        (path,) = tmp_path.glob("trace*.json")
        return sorted(json.loads(path.read_text())["traceEvents"], key=lambda event: event["ts"])

    return read


def test_each_phase_and_kernel_of_each_call_is_timed(events):
    function, x = sot.symbolic_translate(model), np.eye(40)
    for _ in range(4):
        np.testing.assert_allclose(function(x), model(x))
    found = events()
    steps = ["kernel multiply, tanh, add", "kernel matmul", "kernel add", "call-out numpy.linalg.tensorinv"]
    call = [event["name"] for event in found[2:]][: (len(found) - 2) // 4]
    assert [event["name"] for event in found] == ["trace model", "compile model", *call * 4]
    assert call[:3] == ["guards model", "graph model", steps[0]] and call[-1] == steps[-1] and "matmul" in call[3]
    graph, first, last = found[3], found[4], found[1 + len(call)]
    assert graph["ts"] <= first["ts"] and last["ts"] + last["dur"] <= graph["ts"] + graph["dur"]
    assert first["args"] == {"file": __file__, "line": model.__code__.co_firstlineno + 1}
    assert {(event["ph"], event["pid"]) for event in found} == {("X", os.getpid())}


def test_a_miss_and_an_error_are_in_the_trace(events):
    function = sot.symbolic_translate(model)
    function(np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        function(np.zeros((2, 2), np.float32))
    found = events()
    assert [event["args"]["passed"] for event in found if event["cat"] == "guards"] == [True, False, True]
    assert "float32" in [event["args"]["reason"] for event in found if event["cat"] == "trace"][1]
    assert found[-1]["name"] == "call-out numpy.linalg.tensorinv"


def test_the_trace_is_bounded(events, monkeypatch):
    monkeypatch.setattr(profile, "MOST_EVENTS", 10)
    function = sot.symbolic_translate(model, backend="numpy")
    for _ in range(20):
        function(np.eye(2))
    assert len(events()) == 10 and "limit" in [event["cat"] for event in events()]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_file_is_finished_at_exit_and_a_child_has_its_own(tmp_path):
    script = """
    function = sot.symbolic_translate(lambda x: x * 2, backend="numpy")
    for _ in range(3):
        function(np.ones(2))
    if (child := os.fork()) == 0:
        function(np.ones(2))
        os._exit(0)
    os.wait()
    print(child)
    """
    child = int(run(tmp_path, script, SOT_PROFILE="trace.json")[0])
    for name, calls in (("trace.json", 3), (f"trace.{child}.json", 1)):
        assert [each["cat"] for each in json.loads((tmp_path / name).read_text())["traceEvents"]].count(
            "graph"
        ) == calls
