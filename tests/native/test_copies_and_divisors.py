"""Copies that go to the C library, reversed axes, and division by an integer that does not change."""

import numpy as np
import pytest

from tests.native.test_kernels import compiled, inputs_for
from tests.ops.harness import Fate, Sizes


@pytest.mark.parametrize(
    "source",
    [
        "y[1:] = y[:-1]; x[k] = v; x.T[1:] = x.T[:-1]; np.ascontiguousarray(s.T), i[k]",
        "b = x > 0; b[2:] = True; b[:, 3:] = b[0, 0]; b",
        "x[:, ::-1] += y[:, ::-1]; i[::-1, ::-1] = np.arange(i.shape[1]) % 9; x[:, ::-1].max(axis=1)",
        "np.roll(x, 3), np.roll(i, -2, 0), np.roll(np.dstack([i, i + 1, i]), 5, 1) * 2",
        "x[k, ::-1] = v[::-1]; np.concatenate([x, np.asfortranarray(y)]), y[:, ::-1].cumsum(axis=0)",
    ],
)
def test_copies(source):
    # The last shape has rows of bools that are long enough for the C library.
    case = compiled(source, inputs_for(source, 9, 7)(), Sizes.GUARDED)
    assert [case.compare(inputs_for(source, *shape)) for shape in ((9, 7), (67, 45), (9, 17_001))] == [
        Fate.PRIMITIVES
    ] * 3


@pytest.mark.parametrize("index", ["k[::-1]", "k[:, ::-1]", "k.T.copy().T", "k"])
def test_the_last_write_to_a_repeated_index_is_numpys(index):
    def make():
        return {"x": np.zeros(5), "k": np.random.default_rng(0).integers(0, 5, (6, 7))}

    source = f"j = {index}; x[j] = {index.replace('k', '(k + np.arange(42.).reshape(6, 7))')}"
    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES


def telling_numbers(dtype, count):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    powers = [sign * (1 << bit) + near for bit in range(info.bits) for near in (-1, 0, 1) for sign in (1, -1)]
    fixed = [n for n in (info.min, info.max, 3, 7, 10, 641, *powers) if info.min <= n <= info.max]
    random = rng.integers(info.min, info.max, count, dtype) >> rng.integers(0, info.bits, count).astype(dtype)
    return np.concatenate([np.array(fixed, dtype), random])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64])
def test_each_row_is_divided_by_its_own_integer(dtype):
    def make():
        return {"x": telling_numbers(dtype, 501), "d": telling_numbers(dtype, 50)[:, None]}

    assert compiled("x // d, x % d", make()).compare(make) is Fate.PRIMITIVES


def test_wide_integers_are_divided_by_constants():
    def make():
        return {"x": telling_numbers(np.int64, 501), "u": telling_numbers(np.uint64, 501)}

    source = "x // 7, x % 10000000019, x // -3, u // 18446744073709551557, u % 3"
    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES
