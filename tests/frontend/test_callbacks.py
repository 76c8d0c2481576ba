"""NumPy's functions that call back into Python are traced with the function that they are given."""

import math

import numpy as np
import pytest

import sot
from tests.frontend.differential import agree, programs, vector

GRIDS = [(vector(12).reshape(3, 4),), (vector(35, 1).reshape(7, 5),), (vector(1).reshape(1, 1),), (np.ones((0, 3)),)]
CUBES = [(vector(24).reshape(2, 3, 4),), (np.asfortranarray(vector(60).reshape(3, 4, 5)),)]


def leaky(x, slope=0.1):
    return x if x > 0 else slope * x


@np.vectorize
def first_decides(x):
    return 0 if x > 0 else x * 3


@programs(*GRIDS)
def test_vectorize(a):
    return np.vectorize(leaky)(a), np.vectorize(leaky)(a, a[0]), np.vectorize(leaky)(a.ravel(), 2)


@programs(*GRIDS, (-np.abs(vector(12)).reshape(3, 4),), (np.arange(6, dtype=np.uint8).reshape(2, 3),))
def test_the_first_result_decides_the_dtype(a):
    return first_decides(a)


@programs((np.float32([1, 4, 9]),), (np.float32([1, -4, 9]),), (np.array([200, 100], np.uint8),))
def test_only_the_trial_call_gets_numpys_scalars(a):
    kinds = []

    def root(x):
        kinds.append(isinstance(x, np.generic))
        return math.sqrt(x) + x * 1

    return np.vectorize(root)(a), np.vectorize(root, otypes=[float])(a), np.vectorize(root, "i")(a), kinds


@programs((np.array([1.0, 2.0, 3.0]), []), (np.array([1.0, np.nan, 3.0]), []))
def test_a_result_that_does_not_fit_raises_after_the_last_call(a, seen):
    return np.vectorize(lambda x: seen.append(x) or x, [int])(a)


@pytest.mark.parametrize(
    "use",
    [
        lambda a, f: np.vectorize(lambda x: (f(x), x))(a),
        lambda a, f: np.vectorize(lambda x: str(f(x)))(a),
        lambda a, f: np.vectorize(f)(a.T),
        lambda a, f: np.vectorize(f, cache=True)(a),
        lambda a, f: np.vectorize(f, excluded=["slope"])(a, slope=2),
        lambda a, f: np.vectorize(lambda row: f(row.sum()), signature="(n)->()")(a),
        lambda a, f: np.apply_along_axis(lambda row: np.ma.masked_less(row, f(row[0])), 1, a).tolist(),
    ],
)
@pytest.mark.parametrize("in_loop", [False, True])
def test_unusual_forms_make_each_call_once(use, in_loop):
    def run(a):
        seen = []

        def noting(x, slope=1):
            seen.append(float(x))
            return x * slope

        for _ in range(int(abs(a[0, 0]) < 9) * 2) if in_loop else [0]:
            result = use(a, noting)
        return result, seen

    agree(run, GRIDS[0], breaks=None)


@programs(*GRIDS)
def test_apply_along_axis(a):
    nearest = np.apply_along_axis(lambda row, to: np.argmin(np.abs(row - to)), 1, a, to=0.5)
    return nearest, np.apply_along_axis(lambda column, k: column[::-1] * k, 0, a, 2)


@programs(*CUBES)
def test_the_functions_axes_take_the_place_of_the_one_applied_along(a):
    results = [np.apply_along_axis(lambda v: np.outer(v, v[:2]), axis, a) for axis in (0, 1, -1)]
    return results, [each.strides for each in results]


@programs(*GRIDS)
def test_the_function_may_write_its_row(a):
    def centre(row):
        row -= row.max()
        return int(row[0] < 0)

    return np.apply_along_axis(centre, 1, a)


def test_the_graph_does_not_grow_with_the_array():
    def size(count):
        return len(sot.explain(np.vectorize(leaky), vector(count)).graphs[0].nodes)

    assert size(100) == size(10_000)
