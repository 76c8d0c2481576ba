"""The vector maths against mpmath: within 4 ULP, and exact where people rely on it."""

import mpmath as mp
import numpy as np
import pytest
import scipy.special

from sot.ops import scalar_math
from tests.scalar_math.harness import OLD_CPU, Loop, assert_all, compiled, identical

SAMPLES = 150


def uniform(low, high):
    return lambda random, dtype, size: random.uniform(low, high, size)


def sizes(low, high, signed=True):
    """Magnitudes spread over powers of two. A float bound is a share of the dtype's exponent range."""

    def draw(random, dtype, size):
        bounds = [b * np.finfo(dtype).maxexp if isinstance(b, float) else b for b in (low, high)]
        return np.exp2(random.uniform(*bounds, size)) * (random.choice([-1, 1], size) if signed else 1)

    return draw


def exponents(random, dtype, size):
    """The whole range of exp, denormal results included."""
    info = np.finfo(dtype)
    return random.uniform(np.log(float(info.smallest_subnormal)), np.log(float(info.max)) - 0.001, size)


def near_right_angles(random, dtype, size):
    return np.rint(sizes(0, 24)(random, dtype, size)) * (np.pi / 2)


ANY, POSITIVE, SMALL = sizes(-1.02, 0.999), sizes(-1.02, 0.999, signed=False), sizes(-30, 1)
LOGS = [[POSITIVE], [uniform(0.5, 2)], [uniform(0.99, 1.01)]]
ANGLES = [[ANY], [uniform(-7, 7)], [sizes(0, 42)], [sizes(38, 64)], [near_right_angles]]
SIGMOIDS = [[ANY], [SMALL], [uniform(-1, 1)], [uniform(-7, 7)]]
RATIOS = [[uniform(-1, 1)], [sizes(-30, 0)], [uniform(0.999, 1)]]
PAIRS = [[ANY, ANY], [uniform(-2, 2)] * 2]
# Each function's true value, and the ranges to draw its operands from.
FUNCTIONS = {
    np.exp: (mp.exp, [[exponents], [SMALL]]),
    np.exp2: (lambda x: 2**x, [[exponents], [SMALL]]),
    np.expm1: (mp.expm1, [[exponents], [SMALL], [uniform(-2, 2)]]),
    np.log: (mp.log, LOGS),
    np.log2: (lambda x: mp.log(x, 2), LOGS),
    np.log10: (mp.log10, LOGS),
    np.log1p: (mp.log1p, [[POSITIVE], [sizes(-30, 0)], [uniform(-0.9999, 2)]]),
    np.sin: (mp.sin, ANGLES),
    np.cos: (mp.cos, ANGLES),
    np.tan: (mp.tan, ANGLES),
    np.tanh: (mp.tanh, SIGMOIDS),
    np.sinh: (mp.sinh, [[exponents], [SMALL], [uniform(-2, 2)]]),
    np.cosh: (mp.cosh, [[exponents], [SMALL], [uniform(-2, 2)]]),
    np.arctan: (mp.atan, SIGMOIDS),
    np.arcsin: (mp.asin, RATIOS),
    np.arccos: (mp.acos, RATIOS),
    np.arctan2: (mp.atan2, PAIRS),
    np.hypot: (mp.hypot, PAIRS),
    np.power: (
        mp.power,
        [
            [POSITIVE, uniform(-1, 1)],
            [uniform(0.01, 4), uniform(-20, 20)],
            [uniform(0.7, 1.42), uniform(-2000, 2000)],
            [uniform(0.7, 1.42), uniform(-120, 120)],
            [uniform(0.999, 1.001), sizes(0, 19)],
            [uniform(-3, 3), lambda random, dtype, size: random.integers(-30, 30, size)],
        ],
    ),
    scipy.special.erf: (mp.erf, [[sizes(-0.99, 8)], *SIGMOIDS[1:]]),
    scipy.special.expit: (lambda x: 1 / (1 + mp.exp(-x)), [[uniform(-88, 50)], *SIGMOIDS[1:]]),
}


def drawn(ranges, dtype, size, seed=0):
    random = np.random.default_rng(seed)
    columns = zip(*([draw(random, dtype, size) for draw in row] for row in ranges), strict=True)
    return [np.concatenate(column).astype(dtype) for column in columns]


def ulp_errors(got, true):
    """Out of range, the result must be the infinity or the zero that the true value rounds to."""
    with np.errstate(all="ignore"):
        nearest = np.array([float(value) for value in true]).astype(got.dtype)
        units = np.spacing(abs(nearest)).tolist()
    rows = zip(got.tolist(), true, nearest.tolist(), units, strict=True)
    return np.array([0 if g == n else float(abs(g - t) / unit) for g, t, n, unit in rows])


def loop_of(ufunc, dtype, **options):
    return Loop(lambda *values: scalar_math.apply(ufunc, values), [dtype] * ufunc.nin, watch=False, **options)


@pytest.mark.parametrize("ufunc", FUNCTIONS, ids=lambda ufunc: ufunc.__name__)
def test_within_four_ulp(ufunc):
    truth, ranges = FUNCTIONS[ufunc]
    loops = {t: [loop_of(ufunc, t), loop_of(ufunc, t, cpu=OLD_CPU)] for t in (np.float32, np.float64)}
    compiled(loop for pair in loops.values() for loop in pair)
    for dtype, pair in loops.items():
        operands = drawn(ranges, dtype, SAMPLES)
        with mp.workprec(90):
            true = [truth(*map(mp.mpf, row)) for row in zip(*(x.tolist() for x in operands), strict=True)]
            for loop in pair:
                errors = ulp_errors(loop(*operands)[0][0], true)
                assert_all(errors <= 4, dtype.__name__, operands=operands, errors=errors)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_round_numbers_stay_round(dtype):
    log2, log10, exp2, power, sin, cos, arctan = compiled(
        loop_of(ufunc, dtype) for ufunc in (np.log2, np.log10, np.exp2, np.power, np.sin, np.cos, np.arctan)
    )
    whole = np.arange(-37, 38)
    bases, counts = np.array(
        [(b, n) for b in range(-99, 100) for n in range(54) if abs(b**n) < 2 / float(np.finfo(dtype).eps)]
    ).T
    for loop, operands, want in [
        (log2, [2.0**whole], whole),
        (log10, [[float(f"1e{n}") for n in whole]], whole),
        (exp2, [whole], 2.0**whole),
        (power, [bases, counts], bases**counts),
        (power, [np.arange(1000) ** 2, np.full(1000, 0.5)], np.arange(1000)),
        (sin, [[np.pi / 2, -np.pi / 2]], [1, -1]),
        (cos, [[0, 1e-9, np.pi]], [1, 1, -1]),
        (arctan, [[1]], [np.pi / 4]),
    ]:
        ((got,), _), want = loop(*operands), np.asarray(want, dtype)
        assert_all(identical(got, want), "not exact", operands=operands, got=got, want=want)
