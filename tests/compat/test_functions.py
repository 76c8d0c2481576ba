"""Each compat function, plain and captured, against PyTorch's."""

import numpy as np
import pytest

import sot
from sot import compat
from tests.nn.checks import MODES, assert_matches, in_mode, noise, to_torch

torch = pytest.importorskip("torch")

PLAIN = noise(3, 6)
TIED = np.array([[2, 1, 2, 1, 2, 1], [0, 0, 5, 5, 3, 3], [2, 1, 2, 1, 2, 1]], np.uint8)
HOLED = np.where([[0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [1, 0, 0, 1, 0, 0]], np.float32("nan"), PLAIN)
ARRAYS = {"plain": PLAIN, "tied": TIED, "holed": HOLED}

CALLS = {
    "max": lambda t, x: (t.max(x), t.max(x, 1), t.max(x, dim=-2, keepdim=True), t.max(x, x[0]), t.max(x, other=x[1])),
    "min": lambda t, x: (t.min(x), t.min(x, 1).indices, t.min(x, dim=0, keepdim=True).values, t.min(x, x[0])),
    "sort": lambda t, x: (t.sort(x, stable=True), t.sort(x, dim=0, descending=True, stable=True), t.sort(x, 0).values),
    "split": lambda t, x: (t.split(x, 2), t.split(x, 4, dim=-1), t.split(x, [1, 0, 5], 1), t.split(x[:0], 2)),
    "median": lambda t, x: (t.median(x), t.median(x, 1), t.median(x, dim=0, keepdim=True)),
    "nanmedian": lambda t, x: (t.nanmedian(x), t.nanmedian(x, -1), t.nanmedian(x, dim=0, keepdim=True)),
    "equal": lambda t, x: (t.equal(x, x), t.equal(x[0], x[2]), t.equal(x, x[0]), t.equal(x[:0], x[:0])),
    "0-d": lambda t, x: [f(x[0, 0, ...], 0) for f in (t.max, t.min, t.sort, t.median, t.nanmedian)],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("array", ARRAYS)
@pytest.mark.parametrize("call", CALLS)
def test_against_torch(call, array, mode):
    x = ARRAYS[array]
    assert_matches(in_mode(mode, CALLS[call])(compat, x), CALLS[call](torch, to_torch(x)), tolerance=0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("x", [PLAIN, TIED], ids=["plain", "tied"])
def test_unique(x, mode):
    def forms(t, x):
        return (
            t.unique(x),
            t.unique(x, return_counts=True),
            t.unique(x, True, True),
            t.unique(x, return_inverse=True, return_counts=True, dim=0),
            t.unique(x, dim=-1),
        )

    assert_matches(in_mode(mode, forms)(compat, x), forms(torch, to_torch(x)), tolerance=0)


@pytest.mark.parametrize("mode", MODES)
def test_nan_and_emptiness(mode):
    def forms(t, x):
        return t.unique(x), t.nanmedian(x[:, 0][2:], 0).values, t.median(x[:0]), t.nanmedian(x[:0])

    assert_matches(in_mode(mode, forms)(compat, HOLED), forms(torch, to_torch(HOLED)), tolerance=0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "x", [noise(4, 4), noise(3, 4, 4, dtype=float), np.zeros((2, 2))], ids=["one", "batch", "zero"]
)
def test_slogdet(x, mode):
    ours, theirs = in_mode(mode, compat.slogdet)(x), torch.slogdet(to_torch(x))
    assert_matches((ours.sign, ours.logabsdet), (theirs.sign, theirs.logabsdet))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda t, x: t.max(x, 2), IndexError),
        (lambda t, x: t.min(x[:0], 0), IndexError),
        (lambda t, x: t.max(x, keepdim=True), TypeError),
        (lambda t, x: t.median(x, dim=(0, 1)), TypeError),
        (lambda t, x: t.split(x, [1, 1]), ValueError),
        (lambda t, x: t.split(x, 0), ValueError),
        (lambda t, x: t.slogdet(x[:, :3] > 0), TypeError),
    ],
)
def test_what_torch_refuses_is_refused(call, error):
    with pytest.raises((error, RuntimeError)):
        call(torch, to_torch(PLAIN))
    for run in (call, sot.symbolic_translate(call)):
        with pytest.raises(error):
            run(compat, PLAIN)
