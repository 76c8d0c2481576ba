"""The native back end against the numpy one, on seeded random graphs. SOT_TEST_ALL=1 runs many more."""

import os

import numpy as np
import pytest

from sot.backends import native
from sot.backends import numpy as numpy_backend
from sot.ir import footprint
from sot.ir.graph import SideExit
from sot.loopir import costs, parallel_tiles, strip_mining, tiling, unroll_and_jam
from sot.passes import buffer_reuse, concurrency, materialisation, parallel_loops, safepoints, zeros
from tests.native.random_graphs import RandomGraph

SEEDS = range(2000 if os.environ.get("SOT_TEST_ALL") == "1" else 28)


def behaviour(run, inputs):
    """How it ended, and every value that can be seen afterwards."""
    try:
        ending, values = None, run(*inputs)
    except SideExit as exit:
        ending, values = (exit.state, exit.outcome), exit.values
    return ending, [*values, *inputs[:-1], *(array for pair in inputs[-1] for array in pair)]


def relations(values):
    arrays = [value for value in values if isinstance(value, np.ndarray) and value.size]
    return [(x is y, np.shares_memory(x, y)) for x in arrays for y in arrays]


def compare(seed):
    case = RandomGraph(seed)
    oracle, run = numpy_backend.compile_graph(case.graph), native.compile_graph(case.graph, may_abandon=True)
    for variant in range(3):
        (ending, wanted), (native_ending, values) = (behaviour(each, case.inputs(variant)) for each in (oracle, run))
        assert native_ending == ending
        for have, want in zip(values, wanted, strict=True):
            assert type(have) is type(want)
            np.testing.assert_array_equal(have, want, strict=True)
        assert relations(values) == relations(wanted)


def divide_everything(patch):
    """Make small arrays go the way of large ones."""
    patch.setitem(costs.LEAST_PARALLEL_WORK, True, 2000)
    patch.setitem(costs.LEAST_PARALLEL_WORK, False, 0)
    patch.setattr(parallel_tiles, "_LEAST_POINTS", 8)
    patch.setattr(parallel_tiles, "_MOST_POINTS", 8)
    patch.setattr(unroll_and_jam, "_LONG_ROW_BYTES", 8)
    patch.setattr(unroll_and_jam, "_SHORT_ROW_BYTES", 8)
    patch.setattr(tiling, "_LEAST_TASKS", 2)
    patch.setattr(parallel_tiles, "_FEW_BLOCKS", 4)
    patch.setattr(tiling, "_FEW_ROWS", 4)
    patch.setattr(parallel_tiles, "_ROWS_PER_PASS", 2)
    patch.setattr(parallel_tiles, "_LEAST_SEGMENTS", 3)
    patch.setattr(parallel_tiles, "_PARTIAL_ELEMENTS", 3)
    patch.setattr(costs, "_LEAST_TILE", 2)
    patch.setattr(costs, "_LEAST_TILED_POINTS", 4)
    patch.setattr(strip_mining, "_WIDE_ROW", 7)
    patch.setattr(strip_mining, "_STRIP_POINTS", 3)
    patch.setattr(strip_mining, "_ROWS_PER_PASS", 2)
    patch.setattr(buffer_reuse, "_LEAST_BYTES", 0)
    patch.setattr(zeros, "_LEAST_BYTES", 0)
    patch.setattr(safepoints, "BATCH_WORK", 0)
    patch.setattr(safepoints, "_LEAST_TASKS", 2)
    patch.setattr(parallel_loops, "BATCH_WORK", 0)


def leave_no_headroom(patch):
    patch.setattr(footprint, "SLACK_BYTES", 0)
    patch.setattr(materialisation, "_TRIFLING_BYTES", 0)
    patch.setattr(concurrency, "_TRIFLING_BYTES", 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, monkeypatch):
    if seed % 2:
        divide_everything(monkeypatch)
    if seed % 3 == 0:
        leave_no_headroom(monkeypatch)
    compare(seed)
