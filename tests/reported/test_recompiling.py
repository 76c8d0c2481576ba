"""A value that is new on every call must not cost a translation on every call."""

import collections
import types

import numpy as np
import pytest

from tests.reported.stories import outcome, share, source_of, story

Window = collections.namedtuple("Window", "start width")

USES_OF_AN_INT = [
    lambda x, n: x[n : 2 * n + 1].sum(),
    lambda x, n: x[::n].max(),
    lambda x, n: x[-n:] - x[:n],
    lambda x, n: np.zeros((n, 2)) + n,
    lambda x, n: x[: 2 * n].reshape(n, 2)[:, 1],
    lambda x, n: np.roll(x, n),
    lambda x, n: np.pad(x, (n, 0)),
    lambda x, n: np.repeat(x[:3], n),
    lambda x, n: np.tile(x[:3], n),
    lambda x, n: np.eye(4, 50, n),
    lambda x, n: np.linspace(0, 1, n),
    lambda x, n: np.partition(x, n)[n],
    lambda x, n: np.convolve(x, np.ones(n), "valid"),
    lambda x, n: np.lib.stride_tricks.sliding_window_view(x, n).max(axis=1),
    lambda x, n: np.split(x, [n]),
    lambda x, n: np.delete(x, n),
    lambda x, n: x.astype(int) ** (n % 5) << n % 7,
    lambda x, n: x * 0.5**n,
    lambda x, n: x + 1 if n % 3 else x - 1,
    lambda x, n: x[min(n, 20)] + max(n, 9),
    lambda x, n: sum(x[i] for i in range(n)),
    lambda x, n: np.bincount(x.astype(int) % 2, minlength=n),
    lambda x, n: x.clip(n, 2 * n),
    lambda x, n: np.array([n, n + 1]) * x[0],
    lambda x, n: np.triu(x.reshape(10, 10), n - 20),
    lambda x, n: (x[0], f"step {n}"),
]


@pytest.mark.parametrize("use", share(USES_OF_AN_INT), ids=source_of)
@story(translations=4)
def test_an_argument(decorate, use):
    use, x = decorate(use), np.arange(100.0)
    return [outcome(use, x, n) for n in range(2, 40)]


CARRIERS = {
    "an array": (lambda n: np.array([n, 3]), lambda held: int(held[0])),
    "an array's item": (lambda n: np.array(n), lambda held: held.item()),
    "a NumPy int": (np.int32, lambda held: held),
    "a float": (lambda n: n + 0.5, int),
    "a tuple": (lambda n: Window(n, 3), lambda held: held.start),
    "a dict": (lambda n: {"at": [n]}, lambda held: held["at"][0]),
    "an attribute": (lambda n: types.SimpleNamespace(at=n), lambda held: held.at),
    "a closure": (lambda n: lambda: n, lambda held: held()),
    "a slice": (lambda n: slice(n, None), lambda held: held.start),
    "a range": (range, len),
    "a list's length": (lambda n: [0.5] * n, len),
    "a mask": (lambda n: np.arange(50) < n, np.count_nonzero),
}


@pytest.mark.parametrize("carrier", share(list(CARRIERS)))
@story(translations=3)
def test_wherever_the_int_comes_from(decorate, carrier):
    hold, take = CARRIERS[carrier]
    tail, x = decorate(lambda x, held: x[take(held) :] * 2), np.arange(50.0)
    return [outcome(tail, x, hold(n)) for n in range(2, 40)]


@story(translations=3)
def test_a_counter_that_the_function_advances(decorate):
    ring = types.SimpleNamespace(items=np.zeros(8), count=0)

    @decorate
    def push(value):
        ring.items[ring.count % len(ring.items)] = value
        ring.count += 1
        return ring.items[: min(ring.count, 8)].max()

    return [push(float(n * 7 % 13)) for n in range(40)]


@story(translations=3)
def test_a_history_that_the_function_extends(decorate):
    history = []

    @decorate
    def track(x):
        history.append(float(x.max()))
        return history[-1] - history[0], len(history)

    return [track(np.arange(3.0) * n) for n in range(40)]


@story(translations=3)
def test_a_label_that_is_only_passed_on(decorate):
    tag = decorate(lambda x, label: {"label": label, "peak": x.max()})
    return [tag(np.arange(3.0), f"run {n}") for n in range(40)]
