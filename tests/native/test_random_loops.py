"""The loop transformations against plain Python, bit for bit. SOT_TEST_ALL=1 runs many more."""

import copy
import os

import numpy as np
import pytest

import sot
from sot.loopir import dots, rolling, time_tiling, unroll_and_jam
from sot.passes import blocked_products, time_loops, transposition, trip_counts, vectorise, versioning
from tests.frontend.differential import observe
from tests.native.random_loops import LoopWriter
from tests.native.test_random_graphs import divide_everything

SEEDS = range(3000 if os.environ.get("SOT_TEST_ALL") == "1" else 40)


def transform_everything(patch):
    """Make small arrays go the way of large ones, in many tiles."""
    divide_everything(patch)
    lowered = {
        vectorise: {"_LEAST_POINTS": 0, "_PRIVATE_BYTES": 4096, "BATCH_WORK": 50_000},
        time_loops: {"_LEAST_SWAPPED_BYTES": 0, "_LEAST_TRIMMED_POINTS": 0},
        transposition: {"_LEAST_READS": 1, "_LEAST_LANES": 2},
        trip_counts: {"_LEAST_WORK": 1, "_MOST_TRIPS": 11},
        versioning: {"_LEAST_TRIPS": 0},
        dots: {"_LEAST_TERMS": {True: 0, False: 0}, "_TRIPS_AHEAD": 5},
        blocked_products: {"_LEAST_SIDE": 2, "_LEAST_TERMS": 0, "_TRIPS_AHEAD": 5},
        unroll_and_jam: {"_MANY_POINTS": 0, "_FEW_ROWS": 3},
        rolling: {"_LEAST_BYTES": 0, "_LEAST_ROW": 1, "_LEAST_ROWS": 4, "_CHUNK_ROWS": 3},
        time_tiling: {"_L1_BYTES": 256, "_L2_BYTES": 2048, "_LEAST_POINTS": 4, "_VECTOR": 1, "_WAVE_ROWS": 2}
        | {"_LEVELS": {1: 8, 2: 4}, "_FEWEST_LEVELS": 3, "BATCH_WORK": 200_000, "_UNPOLLED_TRIPS": 2},
    }
    for module, settings in lowered.items():
        for name, value in settings.items():
            patch.setattr(module, name, value)


def compare(seed):
    writer, namespace = LoopWriter(seed), {"np": np}
    exec(source := writer.source(), namespace)
    captured = sot.symbolic_translate(namespace["f"], fullgraph=True, dynamic=seed % 3 == 0)
    arguments = writer.arguments()
    with np.errstate(all="ignore"):
        for given in arguments, (*copy.deepcopy(arguments[:-1]), 0.75):
            assert observe(captured, given) == observe(namespace["f"], given), source
    assert sot.stats(captured).translations


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops(seed, monkeypatch):
    if seed % 4:
        transform_everything(monkeypatch)
    compare(seed)
