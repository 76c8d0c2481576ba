"""The derivatives of convolution and pooling, against central differences and the primitives' own meanings."""

import numpy as np
import pytest

import sot
from sot import nn
from sot import primitives as p
from sot.nn import functional
from tests.nn.checks import THOROUGH, assert_matches, in_mode, noise
from tests.nn.test_window_kernels import blocks, compiled


def windows(seed):
    """Convolution and both poolings in a random geometry, for either library, and their arguments."""
    rng = np.random.default_rng(seed)

    def pair(low, high):
        return tuple(rng.integers(low, high, 2, endpoint=True).tolist())

    groups, kernel, stride, dilation, padding = int(rng.integers(1, 3)), pair(1, 4), pair(1, 3), pair(1, 2), pair(0, 4)
    (channels, filters), window = pair(1, 9), (kernel, stride, pair(0, np.array(kernel) // 2))

    def loss(f, x, weight):
        convolved = f.conv2d(x, weight, None, stride, padding, dilation, groups)
        highest = f.max_pool2d(x, *window, dilation, ceil_mode=seed % 2 == 0)
        means = f.avg_pool2d(x, *window, seed % 3 == 0, seed % 4 < 2)
        return (convolved**2).mean() + (highest**3).mean() + (means**2).mean()

    x = np.round(noise(3, groups * channels, *pair(7, 24), dtype=float) * 2)  # Maxima are often equal.
    return loss, x, noise(groups * filters, channels, *kernel, dtype=float)


@pytest.mark.parametrize("seed", range(100 if THOROUGH else 3))
def test_any_geometry_is_native_and_agrees_with_central_differences(seed):
    loss, x, weight = windows(seed)
    x += noise(*x.shape, dtype=float, seed=1)
    run, described = compiled(sot.grad(lambda x, weight: loss(functional, x, weight), (0, 1)))
    slopes = run(x, weight)
    for position, slope in enumerate(slopes):
        step = [noise(*each.shape, dtype=float, seed=2) * 1e-7 * (n == position) for n, each in enumerate(slopes)]
        above, below = (loss(functional, x + sign * step[0], weight + sign * step[1]) for sign in (1, -1))
        assert np.sum(slope * step[position]) == pytest.approx((above - below) / 2, rel=1e-5)
    assert described and not any(isinstance(n.op, p.CallOut) for each in described for n in each.graph.body.walk())


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_window_chooses_its_last_nan_or_else_its_first_maximum(backend):
    x = np.array([[-np.inf, 3, 3, np.nan, 9], [-np.inf, 3, 1, 2, np.nan]], np.float32)[None]
    slopes = in_mode(backend, sot.grad(lambda x: functional.max_pool2d(x, 2, 2, (0, 1)).sum()))(x)
    assert slopes.tolist() == [[[1, 1, 0, 0, 0], [0, 0, 0, 0, 1]]]


def test_a_relu_has_no_slope_at_zero_and_stays_in_the_epilogue():
    layer, x = nn.Conv2d(8, 8, 1, bias=False), np.zeros((16, 8, 40, 40), np.float32)
    run, described = compiled(sot.grad(lambda x: functional.relu(layer(x)).sum()))
    assert_matches(run(x), x)
    assert ["sum", "where"] in [names[:2] for names in blocks(described[0])]
