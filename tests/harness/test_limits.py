import numpy as np
import pytest

from benchmarks import machine, modes, tables, work
from benchmarks.processes import Job

MACHINE = {"threads": 2, "arithmetic": 1e9, "bandwidth": [[1000, 8e9], [2000, 4e9], [4000, 1e9]]}


def test_the_machine_has_a_rate_for_each_footprint():
    found = machine.measure([1 << 15, 1 << 17])
    assert [footprint for footprint, _ in found["bandwidth"]] == [1 << 15, 1 << 17]
    assert all(0 < rate < 1e15 for rate in (found["arithmetic"], *dict(found["bandwidth"]).values()))


@pytest.mark.parametrize(("touched", "rate"), [(0, 8e9), (1999, 8e9), (2000, 4e9), (10**9, 1e9)])
def test_a_footprint_gets_the_rate_of_its_level_of_memory(touched, rate):
    least = machine.least_seconds(MACHINE, {"arithmetic": 5e8, "memory": touched})
    assert least == {"arithmetic": 0.5, "memory": touched / rate}


def test_work_follows_the_trips_and_the_part_of_an_array_that_is_read():
    def substitute(lower, x, unused):
        for i in range(len(x)):
            x[i] -= lower[i, :i] @ x[:i]

    below = 40 * 39 // 2
    counted = work.count(substitute, (np.eye(40), np.ones(40), np.ones(1000)))
    assert counted == {"arithmetic": 8 * (below + 40), "memory": 8 * (below + 40), "uncounted": []}


def test_work_counts_results_and_names_call_outs():
    x = np.ones((30, 30), np.float32)
    counted = work.count(lambda x: np.sort(x @ x + 1), (x,))
    assert counted == {"arithmetic": 4 * (30**3 + 30**2), "memory": 2 * x.nbytes, "uncounted": ["numpy.sort"]}


def test_a_row_has_its_share_of_the_limit(tmp_path, add_program):
    add_program("scale")
    row = modes.speed(Job("scale", npbench=str(tmp_path), quick=True), [], MACHINE) | {"name": "scale"}
    assert (row["limit"]["bound"], row["limit"]["seconds"]) == ("arithmetic", 2 * 8 * 8 / 1e9)
    assert row["limit"]["share"] == row["limit"]["seconds"] / row["seconds"]["captured"]
    run = {"mode": "speed", "environment": {}, "machine": MACHINE, "programs": [row]}
    assert "128 ns  arithmetic" in tables.render(run | {"summary": {"right": 1, "programs": 1, "skipped": 0}})
    assert "0.125 billion float64 operations" in tables.preamble(run)
