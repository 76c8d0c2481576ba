"""Scans in vectors, and the values that leave a body's usual path, against NumPy."""

import numpy as np
import pytest

from sot.ops.registry import numpy_is_at_least
from tests.native.test_copies_and_divisors import telling_numbers
from tests.native.test_kernels import compiled
from tests.ops.harness import Fate, Sizes

INTEGERS = [np.int8, np.uint8, np.int16, np.uint32, np.int64, np.uint64]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_scans(dtype):
    def numbers(count):
        info = np.iinfo(dtype)
        rising = np.sort(np.random.default_rng(count).integers(info.min, info.max, (2, count), dtype))
        rising[:, 1::3] = rising[:, ::-1][:, 1::3] // 64
        return lambda: {"x": rising[0].copy(), "y": rising.copy()}

    source = (
        "np.maximum.accumulate(x), np.minimum.accumulate(~x), x.cumsum(dtype=x.dtype), (y > 5).cumsum(axis=1),"
        "np.bitwise_and.accumulate(x | 77), np.bitwise_xor.accumulate(y, 1), np.subtract.accumulate(x),"
        "np.cumsum(y, axis=1, dtype=y.dtype, out=y)"
    )
    case = compiled(source, numbers(300)(), Sizes.GUARDED)
    for count in (300, 2, 9, 64, 65, 66, 129, 1001):
        assert case.compare(numbers(count), exact=True) is Fate.PRIMITIVES
    assert compiled(source, numbers(71)()).compare(numbers(71), exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize("dtype", INTEGERS)
def test_common_divisors_and_multiples(dtype):
    def make():
        x = telling_numbers(dtype, 99)
        return {"x": np.concatenate([x, np.zeros(130, dtype)]), "y": x[::5, None].copy()}

    assert compiled("np.gcd(x, y), np.lcm(y, x), np.lcm(x, x)", make()).compare(make, exact=True) is Fate.PRIMITIVES


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("rare", [np.nan, np.inf, 0, -2])
def test_rare_values_among_usual_ones(dtype, rare):
    if dtype is np.float16 and not np.isnan(rare) and not numpy_is_at_least("2.4"):
        pytest.skip("NumPy's own loops for AVX512-FP16 give no warnings before 2.4")

    def make():
        x = np.linspace(0.1, 9, 203).astype(dtype)
        x[::7], x[3::31] = rare, np.nan
        return {"x": x, "y": (np.arange(203) % 5).astype(dtype)}

    source = "np.log(x), np.log2(x), np.log10(x), x ** y, np.tan(x)"
    assert compiled(source, make()).compare(make) is Fate.PRIMITIVES


def test_decimal_logarithms_of_powers_of_ten_are_whole_in_float16():
    def make():
        return {"x": np.tile(np.array([1, 10, 100, 1000, 10_000], np.float16), 9)}

    assert compiled("np.log10(x)", make()).compare(make, exact=True) is Fate.PRIMITIVES


def test_tangents_of_huge_angles():
    def make():
        return {"x": (-3.0) ** np.arange(600), "i": telling_numbers(np.int64, 99)}

    assert compiled("np.tan(x), np.tan(i), np.tan(x[99])", make()).compare(make) is Fate.PRIMITIVES


@pytest.mark.parametrize("k", ["0", "2", "-5", "999", "-999", "len(x) - 8"])
def test_an_oblong_eye(k):
    def of_shape(*shape):
        return lambda: {"x": np.ones(shape)}

    source = f"np.eye(len(x), x.shape[1], k={k}), x - np.eye(len(x), x.shape[1], {k}, bool)"
    source += f", np.eye(400, 3, {k}, np.complex64)"
    case = compiled(source, of_shape(9, 7)(), Sizes.GUARDED)
    for shape in ((9, 7), (500, 3), (3, 500), (6, 6)):
        assert case.compare(of_shape(*shape), exact=True) is Fate.PRIMITIVES
