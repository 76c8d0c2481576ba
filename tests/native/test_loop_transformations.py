"""What the loop transformations must keep besides values: warnings, errors, and the bits of a division."""

import numpy as np
import pytest

from sot.backends.native.jit.machine import Target
from tests.frontend.differential import agree

GENERATOR = np.random.default_rng(0)


def whole_numbers(*shape):
    return GENERATOR.integers(-3, 4, shape).astype(float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_division_by_one_number_has_the_bits_and_warnings_of_numpys(dtype, monkeypatch):
    monkeypatch.setattr(Target, "divides_slowly", Target.has_fma)
    limits, word = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    anything = GENERATOR.integers(0, np.iinfo(word).max, 4096, word).view(dtype)
    usual = np.append(GENERATOR.normal(size=60_000) * 10.0 ** GENERATOR.integers(-9, 9, 60_000), [0.0, -0.0] * 8)
    usual = usual.astype(dtype)
    awkward = [3, -7, 0.1, 2 - limits.eps, 1 + limits.eps, -1e-5, 0, -0.0, np.inf, np.nan, limits.tiny, limits.max]
    divisors = [dtype(each) for each in (*awkward, *GENERATOR.normal(size=4))]
    numbers = [usual, np.resize(anything[~np.isnan(anything)], usual.shape)]
    agree(lambda x, by: x / by, *[(x, by) for x in numbers for by in divisors], backend="native")


@pytest.mark.parametrize("steps", [0, 30])
def test_arithmetic_that_has_left_a_loop_fails_after_the_effects_before_it(steps):
    def heat(u, steps, dt, dx):
        for _ in range(steps):
            u[0] += 1
            for _ in range(steps):
                u[1] += 1
                u[2:] += abs(dt / dx**1.5)
        return u

    agree(
        heat, *[(np.zeros(50), steps, 0.5, dx) for dx in (4.0, 0.0, 1e300, -4.0, 16.0)], backend="native", breaks=None
    )


@pytest.mark.parametrize("size", [1.0, 1e300])
def test_an_epilogue_warns_as_the_steps_alone_would(size):
    given = whole_numbers(300, 40), whole_numbers(40, 200), whole_numbers(200) * size
    agree(lambda x, w, bias: np.maximum(x @ w * bias * bias, 0), given, backend="native")


def test_a_product_that_overflows_is_done_again_with_its_epilogue():
    x = whole_numbers(300, 40)
    x[7] = 1e308
    agree(lambda x, w: np.minimum(x @ w, 5), (x, np.full((40, 200), 2.0)), backend="native")


@pytest.mark.parametrize("last", [60, 99])
def test_products_that_are_computed_ahead_warn_only_if_they_are_reached(last):
    def recurrence(x, w, stop):
        state = np.zeros(w.shape[1])
        for i in range(len(x)):
            state = x[i] @ w - state
            if i == stop[0]:
                break
        return state

    x = whole_numbers(100, 128)
    x[70] = 1e308
    agree(recurrence, (x, np.full((128, 128), 2.0), np.array([last])), backend="native")


def test_an_arm_warns_only_where_it_runs():
    def roots(x, y):
        for i in range(len(x)):
            if x[i] > 0:
                y[i] = np.log(x[i]) * 0 + 1 / x[i] if x[i] > 1 else np.sqrt(x[i])
            elif i > 0:
                y[i] = 1 / (x[i] - x[i - 1] + 0.5)

    agree(roots, (whole_numbers(203), np.zeros(203)), backend="native")


def scale_some(u, counts, a, b):
    for i in range(counts[0]):
        u[i] = u[i] * (a / b) + i * a


def test_a_versioned_loop_fails_on_the_trip_that_plain_python_does():
    calls = [(200, 1.0, 3.0), (201, 1.0, 3.0), (200, 1.0, 0.0), (0, 1.0, 0.0), (200, 1e308, 1e300)]
    agree(scale_some, *[(np.ones(200), np.array([n]), a, b) for n, a, b in calls], backend="native", breaks=None)


def test_integer_totals_on_threads():
    def pairs(points):
        near, far, gap = 3, 0, np.empty(2)
        for i in range(len(points)):
            for j in range(len(points)):
                gap[0], gap[1] = points[i] - points[j], points[i] + points[j]
                if gap[0] * gap[1] < 1:
                    near += 2
                else:
                    far -= 1
        return near, far

    agree(pairs, (whole_numbers(300),), (whole_numbers(301),), (whole_numbers(0),), backend="native")
