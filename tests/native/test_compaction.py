"""Selections by one mask that the threads share give NumPy's elements, in its order."""

import numpy as np
import pytest

import sot


def assert_agrees(function, calls):
    translated = sot.symbolic_translate(function, fullgraph=True)
    for args in calls:
        for found, expected in zip(translated(*args), function(*args), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert sot.stats(translated).side_exits == 0


def shrink(values, labels, limits):
    dropped = 0
    for limit in limits:
        keep = values.real < limit
        dropped = dropped + labels[~keep][::2].sum()
        values, labels = values[keep], labels[keep]
    return values, labels, dropped


def select(x, mask):
    return x[mask], (x.T.copy().T + 1)[mask], np.nonzero(mask)[0]


def test_a_mask_that_shrinks_to_nothing():
    limits = np.array([2, 0.999, 0.5, 0.49, 0.05, 0.001, 0, 0])
    calls = [(np.random.default_rng(0).random(size) + 1j, np.arange(size), limits) for size in (200_001, 4096, 63)]
    assert_agrees(shrink, calls)


@pytest.mark.parametrize("shape", [(3, 70_001), (300_000,)])
def test_every_share_of_chosen_elements(shape):
    x = np.random.default_rng(0).random(shape)
    masks = [x < 2, x < 0.7, x < 0.001, x < 0, np.arange(x.size).reshape(shape) > x.size // 2]
    assert_agrees(select, [(x, mask) for mask in masks])
