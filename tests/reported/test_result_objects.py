"""A result has NumPy's type, and shares memory with exactly what NumPy's would."""

import itertools
import math

import numpy as np
import pytest

from tests.reported.stories import outcome, share, source_of, story

SCALARS = [2.5, 7, True, np.float32(2.5), np.int8(7), np.array(2.5), np.float64(2.5)]

ON_SCALARS = [
    lambda s: (np.floor(s), np.abs(s), np.sqrt(s), np.maximum(s, 1), np.sign(s), np.isnan(s)),
    lambda s: (s + 1, s / 2, s // 2, s > 1, abs(s), s * 1.0, s**2, divmod(s, 2)),
    lambda s: (math.floor(s + 0), math.ceil(s + 0), int(s), float(s), bool(s), np.round(s)),
    lambda s: (round(s), round(s, 1), math.trunc(s)),
    lambda s: (np.where(s > 1, s, 0), np.clip(s, 0, 1), np.sum(s), np.mean(s), np.dot(s, s), np.squeeze(s)),
    lambda s: (np.asarray(s), np.asarray(s)[()], np.asarray(s)[...], np.asarray(s) + 0, np.copy(s), np.zeros_like(s)),
    lambda s: (max(s, 3), min(s, 3.0), max(s, s + 0), sum([s, s]), s or 1, s if s > 3 else 0),
    lambda s: [isinstance(np.add(s, s), kind) for kind in (float, int, np.floating, np.generic, np.ndarray)],
    lambda s: (np.isscalar(s * 2), type(s * 2).__name__, hasattr(s * 2, "shape"), hasattr(s * 2, "__len__")),
]


@pytest.mark.parametrize("compute", share(ON_SCALARS), ids=source_of)
@story()
def test_scalars_keep_their_kind(decorate, compute):
    compute = decorate(compute)
    return [outcome(compute, s) for s in SCALARS]


@story()
def test_a_scalar_taken_from_an_array_is_a_copy(decorate):
    @decorate
    def take_then_clear(x):
        item, view, total = x[0], x[0, ...], x.sum()
        kept = total
        total += 1
        x[:] = 0
        return item, view, total, kept

    return [take_then_clear(np.arange(1.0, 4.0)) for _ in range(3)]


LOOK_LIKE_NO_OPS = [
    lambda x: (x + 0, 0 + x, x * 1.0, x / 1, x**1, +x, -(-x), x - 0.0),  # noqa: B002
    lambda x: (x.astype(x.dtype), x.astype(x.dtype, copy=False), np.asarray(x), np.array(x), np.ascontiguousarray(x)),
    lambda x: (x[:], x[...], x.T.T, x.reshape(x.shape), x.view(), x.squeeze(), x.real, x.ravel(), x.flatten()),
    lambda x: (np.concatenate([x]), np.stack([x])[0], np.tile(x, 1), np.repeat(x, 1, 0), np.roll(x, 0), np.pad(x, 0)),
    lambda x: (x.sum(axis=()), x[None].sum(0), x[None].max(0), x[None].mean(0), x[None].cumsum(0), sum([x])),
    lambda x: (np.where(True, x, 0), np.maximum(x, x), x.clip(-np.inf, np.inf), np.nan_to_num(x), x.round(9)),
    lambda x: (x.conj(), np.conj(x), np.diff(x, 0), np.rot90(x, 4), np.einsum("ij->ij", x), np.atleast_2d(x)),
    lambda x: (x[[0, 1]], x[np.ones(2, bool)], x.take([0, 1], 0), np.delete(x, [], 0)),
    lambda x: (x * 2, x * 2, (x * 2)[:], np.zeros(3), np.zeros(3), x.copy(), x.copy()),
    lambda x: ((y := x + 1), y.copy(), y + 0, y, y[:], np.array(y), np.asarray(y), y.astype(y.dtype)),
    lambda x: [np.ones(2) for _ in range(3)] + [np.ones(2)] * 2 + [np.array([1.0, 2.0]), np.arange(2), np.eye(2)],
]


@pytest.mark.parametrize("compute", share(LOOK_LIKE_NO_OPS), ids=source_of)
@story()
def test_results_share_what_numpys_share(decorate, compute):
    compute, seen = decorate(compute), []
    for dtype in ("f8", "i8"):
        x = np.array([[-0.0, 1, 2], [3, 4, 5]]).astype(dtype)
        arrays = [x, *compute(x), *compute(x), *compute(x)]
        pairs = itertools.combinations(enumerate(arrays), 2)
        seen.append((arrays, [(i, j, a is b) for (i, a), (j, b) in pairs if np.shares_memory(a, b)]))
    return seen


@story()
def test_a_write_inside_reaches_only_the_new_array(decorate):
    @decorate
    def mark(x, gain):
        scaled, again, same = x * gain, x * gain, x + 0
        scaled[0] = -1
        same[1] = -2
        x[2] = -3
        return x, scaled, again, same

    return [mark(np.arange(4.0), gain) for gain in (1, 1, 1.0, 1.0)]


@story()
def test_each_trip_makes_its_own_array(decorate):
    @decorate
    def rows(x, count):
        made = []
        for i in range(count):
            row, blank = x * 1, np.zeros(2)
            row[i % 3] = -1
            blank[0] += i
            made.append((row, blank))
        return made

    return [rows(np.arange(3.0), count) for count in (20, 21, 22)]


@story()
def test_a_loop_with_no_trips_gives_its_argument_back(decorate):
    @decorate
    def smooth(x, passes):
        for _ in range(passes):
            x = x * 0.5
        return x

    x = np.ones(3)
    return [smooth(x, passes) is x for passes in (20, 0, 1, 0, 30)]
