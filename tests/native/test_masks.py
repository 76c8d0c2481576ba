"""Kernels under masks, against NumPy: rows chosen by index, false stretches skipped, and `where=`."""

import re

import numpy as np
import pytest

from tests.native.test_kernels import compiled
from tests.ops.harness import Fate, Sizes

SHARES_OF_TRUTHS = (0.0, 0.02, 0.5, 1.0)


def inputs_for(source, rows, columns, share, dtype=np.float64):
    """Where a mask is false, `x` is negative, so that a logarithm of an element that is not chosen would warn."""

    def make():
        rng = np.random.default_rng(0)
        m = rng.random((rows, columns)) < share
        every = {
            "x": np.where(m, rng.integers(1, 99, m.shape), -1).astype(dtype),
            "z": rng.integers(0, 99, m.shape).astype(dtype),
            "t": rng.integers(0, 99, (rows, columns, 3)).astype(dtype),
            "m": m,
            "r": rng.random(rows) < share,
            "c": rng.random(columns) < share,
        }
        return {name: array for name, array in every.items() if re.search(rf"\b{name}\b", source)}

    return make


def assert_agrees(source, sizes, dtype=np.float64, fate=Fate.PRIMITIVES):
    shapes = [(70, 131)] if sizes is Sizes.CONSTANT else [(7, 9), (70, 131), (128, 64), (5, 9001)]
    case = compiled(source, inputs_for(source, *shapes[0], 0.5, dtype)(), sizes)
    for shape in shapes:
        for share in SHARES_OF_TRUTHS:
            assert case.compare(inputs_for(source, *shape, share, dtype)) is fate, (shape, share)


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("x[r], x[:, c], x[r].sum(axis=0), x[:, c].sum(axis=1)", Sizes.GUARDED),
        ("z[r] = 0; x[:, c] = 7", Sizes.GUARDED),
        ("z[r] = z[r] * x[r]; z[:, c] += 1", Sizes.CONSTANT),
        ("z[r] = z[::-1][r]; z[r] = z[0]", Sizes.CONSTANT),
        ("u = t[m].sum(axis=0); t[m] = t[m][:, ::-1]; t[~m] = 5; u", Sizes.CONSTANT),
        ("u = z[r]; r[:] = ~r; z[r] = -1; u, z[r]", Sizes.CONSTANT),
    ],
)
def test_masks_over_rows(source, sizes):
    assert_agrees(source, sizes)


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("np.log(x, out=z, where=m); np.log(x[m]).sum(), x.sum(axis=1, where=m)", Sizes.GUARDED),
        ("np.log(x, out=x, where=m); np.add(z[::-1], 2, out=z, where=m)", Sizes.CONSTANT),
        ("np.sqrt(z[0], out=z, where=r[:, None]); z.prod(axis=0, where=m & (z < 2))", Sizes.CONSTANT),
        ("z[m] += 1; z[m] = z[m][::-1]; (x[m] > 97).any()", Sizes.GUARDED),
        ("np.arccosh(x, out=z, where=m)", Sizes.CONSTANT),
    ],
)
def test_masks_over_elements(source, sizes):
    assert_agrees(source, sizes)


@pytest.mark.parametrize(
    "source", ["np.copyto(z, np.log(x), where=m)", "np.copyto(z, np.log(np.where(m, x, 0)), where=m)"]
)
def test_what_numpy_computes_outside_the_mask_still_warns(source):
    assert_agrees(source, Sizes.CONSTANT)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float32])
def test_narrow_elements_are_packed(dtype):
    assert_agrees("z[m], z[:, 1:][m[:, 1:]]", Sizes.CONSTANT, dtype)


@pytest.mark.parametrize("sizes", [Sizes.CONSTANT, Sizes.GUARDED])
def test_coordinates_that_come_from_one_vector(sizes, monkeypatch):
    monkeypatch.setattr("sot.ir.footprint.SLACK_BYTES", 0)
    assert_agrees("np.nonzero(t * m[..., None]), np.argwhere(m.T)", sizes)


@pytest.mark.parametrize("source", ["(x > z)[m]", "x.astype('i1')[m]", "m[x > z]"])
def test_bytes_are_packed_beside_wide_elements(source):
    assert_agrees(source, Sizes.CONSTANT)
