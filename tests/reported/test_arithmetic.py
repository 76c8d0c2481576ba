"""Python's ints never wrap, NumPy's do, and a long sum of narrow floats is as accurate as NumPy's."""

import math

import numpy as np
import pytest

import sot
from tests.reported.stories import outcome, share, source_of, story

EDGES = [3, -7, 2**31, 2**32 + 1, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), -1, 0]

ON_INTS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b // 3,
    lambda a, b: a * b % 1_000_003,
    lambda a, b: (a * b) & 0xFFFF_FFFF,
    lambda a, b: divmod(a, b),
    lambda a, b: a / b,
    lambda a, b: (-a, abs(b), ~a),
    lambda a, b: a << b % 70,
    lambda a, b: a >> b % 70,
    lambda a, b: a ** (b % 4),
    lambda a, b: pow(a, 5, b),
    lambda a, b: (a + 1 > a, a * 2 > b, a == float(a), a < b + 0.5),
    lambda a, b: (int(a * 4.0), round(b * 2.0), math.floor(a * 1.5)),
    lambda a, b: (sum([a, b, a]), math.prod([a, b])),
    lambda a, b: (math.gcd(a, b), math.lcm(a, b)),
    lambda a, b: np.arange(2) + a * b,
    lambda a, b: np.int32(a) + b,
]
AS_SIZES = [
    lambda a, b: len(range(a, b)),
    lambda a, b: [i + 0 for i in range(a, b, 2**62)],
    lambda a, b: sum(1 for _ in reversed(range(a, b, -(2**62)))),
    lambda a, b: np.tri(3, k=a),
    lambda a, b: np.broadcast_to(0.0, (a, b)).size,
]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("compute", share(ON_INTS) + AS_SIZES, ids=source_of)
@story()
def test_ints_from_data_at_the_edges_of_64_bits(decorate, compute):
    run = decorate(lambda pair: compute(int(pair[0]), int(pair[1])))
    return [outcome(run, np.array([a, b])) for a in EDGES for b in EDGES]


def fibonacci(out, count):
    a, b = 0, 1
    for i in range(count):
        out[i % 4] += 1
        a, b = b, a + b
    return a


def outgrows_and_comes_back(out, count):
    state = 1
    for i in range(count):
        state = state * 6364136223846793005 + 1 >> 40
        state %= 1 << 30
        out[i % 4] = state
    return state


def stored_in_an_array(out, count):
    power = 1
    for i in range(count):
        power *= 2
        out[i % 4] = power


def kept_in_a_list(out, count):
    ways = [1] * 20
    for _ in range(count):
        for i in range(1, 20):
            ways[i] += ways[i - 1]
    return ways


def wraps_as_numpy_does(out, count):
    value = out[0] + 1
    for _ in range(count):
        value = value * 3 + 1
    return value


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "loop",
    share([fibonacci, outgrows_and_comes_back, stored_in_an_array, kept_in_a_list, wraps_as_numpy_does]),
)
@story()
def test_an_int_outgrows_a_loop(decorate, loop):
    loop, out = decorate(loop), np.zeros(4, np.int64)
    return [(outcome(loop, out, count), out.copy()) for count in (20, 30, 62, 63, 100, 25)]


@story()
def test_an_unsigned_item_keeps_its_top_bit(decorate):
    run = decorate(lambda x: (int(x[0]) + 1, x[0].item() // 2, x.tolist()))
    return [outcome(run, np.array([value], np.uint64)) for value in (5, 2**63, 2**64 - 1, 6)]


LONG_SUMS = [
    lambda x: (x + 1).mean(),
    lambda x: x[::-2].sum(),
    lambda x: x.reshape(2, -1).sum(axis=1),
    lambda x: x.reshape(-1, 2).T.sum(),
    lambda x: x.reshape(-1, 4)[:, :3].sum(),
    lambda x: x.reshape(-1, 8, 8).sum(axis=(0, 1, 2)),
    lambda x: x[x > 0.105].sum(),
    lambda x: np.where(x > 0.105, x, 0).sum(),
    lambda x: np.nanmean(x),
    lambda x: (x + 100).var(),
    lambda x: np.average(x, weights=x),
    lambda x: np.trapezoid(x),
    lambda x: (x * (1 + 2j)).sum(),
    lambda x: (x / 8).astype(np.float16).sum(),
    lambda x: x.astype(np.float16).mean(),
    lambda x: np.linalg.norm(x),
    lambda x: x @ x,
    lambda x: x.reshape(2, -1) @ x.reshape(2, -1)[0],
    lambda x: x.reshape(2, -1) @ x.reshape(2, -1).T,
    lambda x: np.einsum("i,i", x, x),
]


@pytest.mark.parametrize("total", share(LONG_SUMS), ids=source_of)
def test_a_long_sum_is_no_worse_than_numpys(total):
    x = np.resize(np.array([0.1, 0.11, 0.13], np.float32), 2**21)
    truth, plain, captured = total(x.astype(np.float64)), total(x), sot.symbolic_translate(total, fullgraph=True)(x)
    assert (type(captured), captured.dtype) == (type(plain), plain.dtype)
    rounding = 16 * np.finfo(plain.dtype).eps * abs(truth)
    assert np.all(abs(captured - truth) <= np.maximum(2 * abs(plain - truth), rounding))


@story()
def test_a_sum_in_the_users_order_keeps_its_error(decorate):
    @decorate
    def running(x):
        total = lost = careful = np.float32(0)
        for value in x:
            total += value
            corrected = value - lost
            added = careful + corrected
            lost, careful = (added - careful) - corrected, added
        return total, careful, x.cumsum()[-1], sum(x)

    return running(np.full(20_000, 0.1, np.float32))
