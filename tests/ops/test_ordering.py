import itertools

import numpy as np
import pytest

import sot
from sot.ops.numpy.ordering import network


@pytest.mark.parametrize("count", range(2, 17))
def test_a_network_sorts_every_row_of_bits_and_so_any_row(count):
    rows = np.array(list(itertools.product([False, True], repeat=count)))
    items = list(rows.T)
    for (low, high), _ in network(count, range(count)):
        items[low], items[high] = items[low] & items[high], items[low] | items[high]
    np.testing.assert_array_equal(np.stack(items, 1), np.sort(rows, 1))


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(("count", "dtype"), [(2, "f4"), (5, "i8"), (8, "f8"), (9, "u1"), (25, "f4"), (26, "i2")])
def test_against_numpy_with_ties_and_nans(count, dtype, backend):
    def in_order(rows):
        few = rows[:, :9].copy()
        few[0].sort()
        return np.median(rows, axis=1), np.median(rows[1]), np.sort(few, axis=1), few

    rng = np.random.default_rng(count)
    rows = rng.integers(0, 20, (300, count)).astype(dtype)
    if dtype[0] == "f":
        rows[rng.random(rows.shape) < 0.03] = np.nan
    function = sot.symbolic_translate(in_order, backend=backend, fullgraph=True)
    for have, want in zip(function(rows), in_order(rows), strict=True):
        assert type(have) is type(want)
        np.testing.assert_array_equal(have, want, strict=True)
    assert "call" not in [node.op for node in sot.explain(function, rows).graphs[0].nodes]
