"""Reductions that stop at the element which decides them, against NumPy."""

import warnings

import numpy as np
import pytest

import sot
from tests.native.test_kernels import compiled
from tests.ops.harness import Fate, Sizes

LENGTHS = (5, 64, 67, 1100, 2500)


def planted(dtype, length, background, found):
    """Each row has the value twice: at another place in its first half or more, and last."""
    places = sorted({0, 1, 31, 32, 63, 64, 511, 512, 1023, 1024, 2047, length - 2, length - 1} & set(range(length)))
    rows = np.full((len(places) + 1, length), background, dtype)
    rows[range(len(places)), places] = rows[:-1, -1] = found
    return rows


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int16, np.int64, np.float16, np.float32, np.float64])
def test_the_first_of_equal_extremes_is_found(dtype):
    case = compiled("x.argmax(axis=1), x.argmin(axis=1)", {"x": planted(dtype, 9, 0, 1)}, Sizes.GUARDED)
    pairs = [(0, 1), (1, 0)]
    if np.dtype(dtype).kind == "f":
        pairs += [(1, np.nan), (np.inf, np.nan), (-np.inf, np.inf), (0.0, -0.0)]
    elif dtype is not np.bool_:
        pairs += [(np.iinfo(dtype).min, np.iinfo(dtype).max), (np.iinfo(dtype).max, np.iinfo(dtype).min)]
    for length in LENGTHS:
        for pair in pairs:
            assert case.compare(lambda: {"x": planted(dtype, length, *pair)}) is Fate.PRIMITIVES  # noqa: B023


@pytest.mark.parametrize("dtype", [np.bool_, np.float64])
@pytest.mark.parametrize("order", ["rows", "columns"])
def test_any_and_all_stop_no_sooner_than_they_may(dtype, order):
    def inputs(length, background):
        rows = planted(dtype, length, background, 1 - background)
        return {"x": rows if order == "rows" else np.asfortranarray(rows)}

    source = "x.any(axis=1), (x == 0).all(axis=1), (x > 0).argmax(axis=1), any(x[-1]), all(x[-2]), x[-2, ::-1].any()"
    case = compiled(source, inputs(9, 0), Sizes.GUARDED)
    for length in LENGTHS:
        for background in (0, 1):
            assert case.compare(lambda: inputs(length, background)) is Fate.PRIMITIVES  # noqa: B023


def test_a_search_goes_on_where_the_rest_can_warn():
    def make():
        return {"x": np.array([np.nan, *np.ones(3000), -1.0])}

    assert compiled("np.sqrt(x).argmax()", make()).compare(make) is Fate.PRIMITIVES


def test_a_row_of_only_nan_warns_from_its_line_with_no_side_exit():
    def extremes(x):
        return np.nanmax(x * 2, axis=1), np.nanmin(x[1])

    x, captured = np.array([[1.0, np.nan], [np.nan, np.nan]]), sot.symbolic_translate(extremes, fullgraph=True)
    seen = []
    for function in (extremes, captured):
        with pytest.warns(RuntimeWarning) as caught:
            np.testing.assert_equal(function(x), ([2.0, np.nan], np.nan))
        seen.append([(str(each.message), each.filename, each.lineno) for each in caught])
    assert seen[0] == seen[1]
    assert (sot.stats(captured).translations, sot.stats(captured).side_exits) == (1, 0)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="All-NaN"):
        captured(x)
