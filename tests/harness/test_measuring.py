import importlib
import io
import json
import sys

import numpy as np
import pytest

from benchmarks import memory, summary, timing, worker
from benchmarks.processes import Job, run_job


def test_each_timed_call_gets_fresh_copies_of_what_it_changes():
    seen = []

    def increment(x, alias, constant):
        seen.append((x[0], x is alias, constant is table))
        x += 1

    counter, table = np.zeros(1), np.ones(1)
    call = timing.Call(increment, (counter, counter, table), frozenset({0, 1}))
    timing.time_side_by_side({"plain": call}, timing.Effort(2, 2, block_seconds=0, pause_seconds=0))
    assert len(seen) > 2
    assert set(seen) == {(0.0, True, True)}


@pytest.mark.parametrize(("slow_block", "blocks"), [(None, 6), (0, 14), (3, 14)])
def test_a_disturbed_block_of_either_side_adds_rounds_for_both(monkeypatch, slow_block, blocks):
    timed = []

    def block(call, seconds):
        timed.append(call)
        return [2.0 if len(timed) - 1 == slow_block else 1.0]

    monkeypatch.setattr(timing, "_time_block", block)
    monkeypatch.setattr(timing.gc, "collect", lambda: 0)
    timings = timing.time_side_by_side({"plain": 0, "captured": 1}, timing.Effort(3, 7, 0, 0))
    assert timed == [0, 1] * (blocks // 2)
    assert [each.median for each in timings.values()] == [1.0, 1.0]


def test_nested_imports_count_once(tmp_path, monkeypatch):
    (tmp_path / "timed_outer.py").write_text("import timed_inner")
    (tmp_path / "timed_inner.py").touch()
    (tmp_path / "timed_other.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with timing.timing_imports() as durations:
        __import__("timed_outer")
        importlib.import_module("timed_other")
    for name in ("timed_outer", "timed_inner", "timed_other"):
        del sys.modules[name]
    assert len(durations) == 2


def forgets_the_write(alpha, x):
    return x * alpha + 1


def forgets_the_sum(alpha, x):
    x *= alpha
    return x.copy()


@pytest.mark.parametrize(("faulty", "place"), [(forgets_the_write, "arguments[1]"), (forgets_the_sum, "result")])
def test_a_miscompiled_program_is_never_timed(tmp_path, add_program, monkeypatch, faulty, place):
    add_program("scale")
    monkeypatch.setattr(worker.Trial, "stage", lambda *args: None)  # Its alarm would end the test run.
    monkeypatch.setattr(worker.Trial, "translate", lambda trial: faulty)
    findings = io.StringIO()
    with pytest.raises(worker.WrongAnswer):
        worker.speed(worker.Trial(Job("scale", npbench=str(tmp_path)), findings))
    assert place in json.loads(findings.getvalue().splitlines()[-1])["problem"]
    assert "seconds" not in findings.getvalue()


@pytest.mark.skipif(not memory.available(), reason="needs Linux")
def test_memory_sees_a_temporary_that_is_freed_before_the_call_ends(tmp_path, add_program):
    add_program("temporary", "import numpy as np\ndef kernel(alpha, x): return np.ones(2**23).sum()")
    row = run_job(Job("temporary", task="memory", side="plain", npbench=str(tmp_path)))
    assert row["peak"] == pytest.approx(2**26, rel=0.1)
    assert row["kept"] < 2**23


def test_a_peers_refusal_counts_as_1x_and_a_skipped_program_not_at_all():
    def row(name, speedup, peer):
        timed = {"status": "ok", "whole": True, "first_call": 1.0}
        return timed | {"name": name, "group": "all", "speedup": speedup, "peers": {"numba": peer}}

    rows = [
        row("a", 32.0, {"status": "ok", "speedup": 9.0, "first_call": 2.0}),
        row("b", 0.5, {"status": "refused"}),
        {"name": "c", "group": "all", "status": "skipped"},
    ]
    totals = summary.summarise("speed", rows)
    ours, numba = totals["groups"]["all"].values()
    assert (totals["programs"], totals["skipped"]) == (2, 1)
    assert (ours["geometric_mean"], ours["slowest"], ours["slower"]) == (pytest.approx(4), "b", 1)
    assert (numba["geometric_mean"], numba["counted_as_1x"]) == (pytest.approx(3), 1)
