"""Products warn exactly where NumPy's BLAS does."""

import functools

import numpy as np
import pytest

from tests.frontend.differential import agree
from tests.native.test_kernels import calls_of, compiled
from tests.ops.harness import Sizes, assert_same, observe, run_plain


def sprinkled(shapes, dtype, seed):
    """Small whole numbers, so that no order of adding overflows by itself, with a few special values among them."""
    rng, arrays = np.random.default_rng(seed), {}
    for name, shape in shapes.items():
        x = arrays[name] = rng.integers(-1, 2, shape).astype(dtype)
        count = rng.integers(3)
        x.flat[rng.integers(x.size, size=count)] = rng.choice([np.nan, np.inf, -np.inf], count)
    return arrays


def assert_warns_as_numpy(source, shapes, dtype, sizes):
    case, outcomes = compiled(source, sprinkled(shapes, dtype, 0), sizes), set()
    assert not calls_of(case.run)
    for seed in range(150):
        have = observe(case.call, sprinkled(shapes, dtype, seed))
        want = observe(functools.partial(run_plain, source), sprinkled(shapes, dtype, seed))
        assert (have.error, have.warned) == (None, want.warned), seed
        assert_same(have.result, want.result, exact=False, layout=None)
        outcomes.add(bool(want.warned))
    assert outcomes == {False, True}


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("sizes", [Sizes.CONSTANT, Sizes.GUARDED])
@pytest.mark.parametrize(("left", "right"), [((2,), (2,)), ((37,), (37,)), ((5, 7), (7,)), ((6,), (6, 11))])
def test_products_with_a_vector(left, right, sizes, dtype):
    assert_warns_as_numpy("x @ y", {"x": left, "y": right}, dtype, sizes)


@pytest.mark.parametrize(
    ("source", "left", "right"),
    [
        ("x @ y", (3, 3), (3, 3)),
        ("x @ y", (2, 1, 3, 4), (3, 4, 2)),
        ("x.astype('f2') @ y.astype('f2')", (2,), (2,)),
        ("x.T @ y[::2]", (4, 5), (8,)),
        ("(x - y) @ y, (x - y).sum(1)", (4, 6), (6,)),
        ("x @ y, x * y", (9,), (9,)),
        ("x -= y; x @ y", (9,), (9,)),
        ("s = x[0] - y[0]; x[1:] @ y[1:], s", (3,), (3,)),
    ],
)
def test_other_products_and_what_is_fused_with_them(source, left, right):
    assert_warns_as_numpy(source, {"x": left, "y": right}, "f8", Sizes.CONSTANT)


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_a_product_of_matrices_never_warns_falsely(dtype):
    shapes = {"x": (2, 13, 9), "y": (9, 17)}
    case, count = compiled("x @ y", sprinkled(shapes, dtype, 0)), 0
    for seed in range(150):
        inputs = sprinkled(shapes, dtype, seed)
        warned = observe(case.call, inputs).warned
        assert warned <= observe(functools.partial(run_plain, "x @ y"), inputs).warned, seed
        count += bool(warned)
    assert count


def test_a_product_in_a_loop_takes_back_only_its_own_flags():
    def run(x, y, weights):
        out = np.empty(len(x))
        for n in range(len(x)):
            out[n] = 1 / weights[n] + x[n] @ y
        return out

    x, y = np.tile([np.nan, np.inf], (3000, 20)), np.zeros(40)
    agree(
        run, (x, y, np.ones(3000)), (x, y, np.arange(3000.0)), (x[:, ::-1].copy(), y, np.ones(3000)), backend="native"
    )
