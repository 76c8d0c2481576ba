"""Holds derivatives to central differences, and the two modes to each other."""

import os

import numpy as np
import pytest

import sot


def sampled(cases, every):
    """All the cases with SOT_TEST_ALL=1, and otherwise a share of them."""
    return list(cases) if os.environ.get("SOT_TEST_ALL") else list(cases)[::every]


def by_name(cases, every=1):
    return pytest.mark.parametrize("function", [pytest.param(f, id=name) for name, f in sampled(cases.items(), every)])


def data(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.9, shape)


def weighted(function):
    """A real scalar to which each element of the result adds with a weight of its own."""

    def loss(*args):
        result, total = function(*args), 0.0
        for part in result if isinstance(result, tuple) else (result,):
            flat = np.ravel(part)
            total += np.sum((flat * np.exp(1j * np.arange(1, flat.size + 1))).real)
        return total

    return loss


def slope(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def check(loss, x, *, backend="native", order=1, may_be_chaotic=False):
    """The gradient against central differences and against forward mode, in random directions."""

    def derivatives(x, direction):
        return sot.value_and_grad(loss)(x.copy()), sot.jvp(loss, (x.copy(),), (direction,))[1]

    compiled = sot.symbolic_translate(derivatives, backend=backend, fullgraph=True)
    for seed in (1, 2):
        direction = np.random.default_rng(seed).normal(size=x.shape)
        (value, gradient), tangent = compiled(x, direction)
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        assert value == pytest.approx(loss(x.copy()), rel=1e-10)
        assert np.vdot(gradient, direction) == pytest.approx(tangent, rel=1e-9, abs=1e-11)
        expected = pytest.approx(slope(loss, x, direction), rel=2e-5, abs=1e-7)
        assert tangent == expected or (may_be_chaotic and slope(loss, x, direction, 3e-6) != expected)
    assert sot.stats(compiled).side_exits == 0
    if order > 1:
        hessian = sot.symbolic_translate(sot.hessian(loss), backend=backend, fullgraph=True)(x.copy())
        expected = slope(lambda at: compiled(at, direction)[0][1], x, direction)
        np.testing.assert_allclose(np.tensordot(hessian, direction, x.ndim), expected, rtol=2e-4, atol=1e-5)
