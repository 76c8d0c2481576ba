"""Kernels for particular layouts and searches against NumPy: tiles, strips, scans, masks and overlaps."""

import numpy as np
import pytest

from sot import primitives as p
from sot.backends import native
from sot.backends.native.kernels.tiling import find_tiling
from sot.loopir.kernels import RunKernel
from tests.native.test_kernels import calls_of, compiled
from tests.ops.harness import Fate, Sizes


def whole_numbers(dtype="f8", **shapes):
    def make():
        rng = np.random.default_rng(0)
        return {name: rng.integers(-9, 99, shape).astype(dtype) for name, shape in shapes.items()}

    return make


def agreeing(source, make, sizes=Sizes.CONSTANT):
    case = compiled(source, make(), sizes)
    assert case.compare(make, exact=True) is Fate.PRIMITIVES
    return case


def nodes_of(case):
    return list(native.describe(case.run).graph.body.walk())


def is_tiled(case):
    return any(find_tiling(node.op.kernel) for node in nodes_of(case) if isinstance(node.op, RunKernel))


@pytest.mark.parametrize("dtype", ["?", "i2", "f4", "f8", "c16"])
def test_a_transposed_copy_is_tiled(dtype):
    assert is_tiled(agreeing("a.T.copy()", whole_numbers(dtype, a=(301, 277))))


@pytest.mark.parametrize(
    "source",
    [
        "np.add(a, b.T * np.arange(a.shape[1]))",
        "a[:] = b.T + b[::-1].T",
        "t = a.T; t += b * b[::-1] - b[:, ::-1]",
        "m = b.T > 3; a[m] = 7",
    ],
)
def test_tiles_of_any_size(source):
    case = agreeing(source, whole_numbers(a=(70, 45), b=(45, 70)), Sizes.GUARDED)
    assert is_tiled(case)
    for rows, columns in ((2, 3), (32, 64), (33, 129), (520, 256)):
        assert case.compare(whole_numbers(a=(rows, columns), b=(columns, rows)), exact=True) is Fate.PRIMITIVES


def test_tiles_under_another_axis():
    assert is_tiled(agreeing("a.transpose(2, 1, 0).copy()", whole_numbers(a=(50, 7, 67))))


@pytest.mark.parametrize("source", ["a.sum(axis=0)", "(a * 2).max(axis=0), a.min(axis=0)"])
@pytest.mark.parametrize("shape", [(43, 17001), (35, 130, 131)])
def test_wide_rows_are_reduced_with_no_partial_results(source, shape):
    nodes = nodes_of(agreeing(source, whole_numbers(a=shape)))
    assert any(isinstance(node.op, p.For) for node in nodes)
    assert all(value.type.ndim < len(shape) for node in nodes for value in node.results)


@pytest.mark.parametrize(
    "source", ["np.cumsum(a[0, ::-1] / 7)", "(a / 7).cumsum(axis=1)", "np.maximum.accumulate(a, 1)"]
)
def test_scans_keep_their_order(source):
    case = agreeing(source, whole_numbers(a=(5, 90)), Sizes.GUARDED)
    assert case.compare(whole_numbers(a=(3, 2)), exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize(
    ("source", "is_filled"),
    [
        ("z = np.zeros((200, 300, 3)); z[:, :, 1] = a; z", True),
        ("z = np.zeros((202, 300)); z[1:-1] = z[2:] + a; z", False),
        ("z = np.zeros((9000, 300)); z[:200] = a; z", False),
    ],
)
def test_zeros_are_filled_only_where_they_will_be_written(source, is_filled):
    nodes = nodes_of(agreeing(source, whole_numbers(a=(200, 300))))
    assert all(not isinstance(node.op, p.Zeros) for node in nodes) is is_filled


def marked(size, places, dtype):
    def make():
        x = np.zeros(size, dtype)
        x[places] = 1
        return {"x": x}

    return make


@pytest.mark.parametrize(
    ("source", "dtype"),
    [("x.any(), x.argmax(), x.sum()", "?"), ("(x < 1).all(), (x < 1).argmin(), (x > 0).sum()", "f4")],
)
def test_searches_find_the_first(source, dtype):
    case = compiled(source, marked(9, [], dtype)(), Sizes.GUARDED)
    for size in (70, 1024, 5003):
        for places in ([], [0], [size - 1], [size // 2, size // 2 + 1, size - 2], [65, 64, 3]):
            assert case.compare(marked(size, places, dtype), exact=True) is Fate.PRIMITIVES


def test_a_search_does_not_skip_a_warning():
    inputs = {"x": np.append(np.full(9000, 2.0), 0)}
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert compiled("(1 / x > 0).any()", inputs).call(inputs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_extremes_keep_nan_and_raise_no_flag(dtype):
    def with_special(place, special):
        return lambda: {"x": np.insert(np.sin(np.arange(1500)), place, special).astype(dtype)}

    case = compiled("x.max(), x.min()", with_special(0, 0)(), Sizes.GUARDED)
    for special in (np.nan, -np.nan, np.inf, -np.inf):
        for place in (0, 77, 1499, 1500):
            assert case.compare(with_special(place, special), exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize("source", ["x[m], np.flatnonzero(m)", "x[m] = x[m][::-1]"])
def test_masks_of_any_density(source):
    def masked(size, share):
        return lambda: {"x": np.arange(size) * 1.0, "m": np.random.default_rng(0).random(size) < share}

    case = compiled(source, masked(300, 0.5)(), Sizes.GUARDED)
    for size in (40, 128, 1001):
        for share in (0.1, 0.15, 0.6, 1):
            assert case.compare(masked(size, share), exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize(
    ("source", "is_native"),
    [
        ("v = a.reshape(-1); v[::2] = v[:18]", False),
        ("a[:, 4] = a[1, :]", False),
        ("v = a.reshape(-1); m = v > 3; v[m] = v[: m.sum()]", False),
        ("m = a > 40; m[m.T] = False; m", False),
        ("a[2:, 2] = a[2, 2:]", True),
        ("a[3:, 0] = a[0, :3]", True),
        ("a[0, 1:] = a[0, :-1]", True),
        ("a[:, 1] = a[2, ::-1]", True),
        ("m = a > 40; m[m] = False; m", True),
    ],
)
def test_numpy_performs_the_writes_that_it_does_not_guard(source, is_native):
    assert (not calls_of(agreeing(source, whole_numbers(a=(6, 6))).run)) is is_native
