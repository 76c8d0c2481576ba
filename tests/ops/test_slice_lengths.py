"""The length that the graph declares for a slice. NumPy clamps for itself, so a replay would hide a wrong one."""

import itertools

import numpy as np
import pytest

import sot

BOUNDS = (None, -3, -1, 0, 1, 3)
SLICES = [slice(*parts) for parts in itertools.product(BOUNDS, BOUNDS, (1, -1, 2, -2))]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("size", [0, 1, 2, 4])
def test_declared_length_is_pythons(size, dynamic):
    def lengths(x):
        return [len(x[key]) for key in SLICES]

    translated = sot.symbolic_translate(lengths, backend="numpy", dynamic=dynamic, fullgraph=True)
    assert translated(np.ones(size)) == lengths(np.ones(size))
