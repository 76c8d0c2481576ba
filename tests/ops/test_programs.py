"""Realistic programs are captured whole, and do what plain NumPy does at each of several sizes."""

import numpy as np
import pytest

import sot
from tests.ops.harness import EXHAUSTIVE, assert_same
from tests.ops.programs import PROGRAMS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # None of them warns when it runs plain.
NATIVE_SAMPLE = list(PROGRAMS)[:: 1 if EXHAUSTIVE else 7]


def check(name, backend, sizes):
    function, make_arguments = PROGRAMS[name]
    captured = sot.symbolic_translate(function, backend=backend, fullgraph=True)
    for n in sizes:
        plain, given = (make_arguments(np.random.default_rng(n), n) for _ in range(2))
        assert_same((captured(*given), given), (function(*plain), plain), exact=False, layout=False)
    counts = sot.stats(captured)
    assert (counts.breaks, counts.fallbacks) == (0, 0)
    assert counts.translations > 0


@pytest.mark.parametrize("name", PROGRAMS)
def test_on_the_numpy_back_end(name):
    check(name, "numpy", (10, 13, 16) if EXHAUSTIVE else (10, 13))


@pytest.mark.parametrize("name", NATIVE_SAMPLE)
def test_on_the_native_back_end(name):
    check(name, "native", (10, 13))
