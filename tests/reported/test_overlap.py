"""Where a write overlaps what is read, the result is NumPy's, and a scalar loop sees its own earlier writes."""

import numpy as np
import pytest

from tests.reported.stories import exact, outcome, retell, share, story

STATEMENTS = [
    "a[2:] = a[:-2] + 1",
    "a[:-1] = a[1:] * 2",
    "a[1:-1] = a[:-2] + a[2:]",
    "a[:, 1:] -= a[:, :-1]",
    "a[...] = a[::-1, ::-1]",
    "a += a.T",
    "a -= a[1]",
    "a *= a[:, 2:3]",
    "a -= a[1, 1, ...]",
    "a -= a.max(axis=0)",
    "a[::2] = a[: len(a) // 2]",
    "a[0] = a[:, 1]",
    "a[0], a[1] = a[1], a[0]",
    "a[[0, 1]] = a[[1, 0]]",
    "a[np.arange(len(a))[::-1]] = a",
    "a[a.T > 5] = -1",
    "a[1:][a[:-1] > 5] = 0",
    "a.ravel()[3:] = a.ravel()[:-3]",
    "a[:] = np.roll(a, 1, 1)",
    "a[:] = a @ a",
    "np.matmul(a, a, out=a)",
    "np.add(a[:-1], a[1:], out=a[1:])",
    "np.cumsum(a[::-1], axis=0, out=a)",
    "np.sum(a, axis=0, out=a[1])",
    "np.copyto(a[1:], a[:-1], where=a[1:] > 3)",
    "np.add.at(a[0], [1, 2, 3], a[0, :3])",
    "np.fill_diagonal(a, a[0, ::-1].copy())",
    "a.view(np.int64)[1:] = a[:-1]",
    "old = a[:-1] + 0; a[0] = 0; a[1:] = old",
    "for i in range(1, len(a)): a[i] = a[i - 1] + 1",
    "for i in range(len(a)): a[i] += a[:, i]",
    "for i in range(len(a)): a[i, 1:] = a[-1 - i, :-1]",
]


@pytest.mark.parametrize("statement", share(STATEMENTS))
def test_within_one_array(statement):
    def tell(decorate):
        names, seen = {"np": np}, []
        exec(f"def update(a):\n {statement}", names)
        update = decorate(names["update"])
        for side in (6, 300):  # The larger is divided into blocks, for threads.
            a = np.arange(side * side * 1.0).reshape(side, side) * 7 % 11
            seen.append((outcome(update, a), a.tobytes()))
        return seen

    retell(tell)


# In these NumPy makes no copy, and so reads what it has just written.
UNGUARDED = [
    "v = a.ravel(); v[::2] = v[:18]",
    "v = a.ravel(); v[v > 3] = v[: (v > 3).sum()]",
    "m = a > 3; m[m.T] = False; a[:] = m",
    "a[:2] = [a[1], a[0]]",
    "a[0, :2] = a[0, 1, ...], a[0, 0, ...]",
]


@pytest.mark.parametrize("statement", UNGUARDED)
@story()
def test_where_numpy_does_not_guard_against_it(decorate, statement):
    names, a = {}, np.arange(36.0).reshape(6, 6) * 7 % 11
    exec(f"def update(a):\n {statement}", names)
    return outcome(decorate(names["update"]), a), a


def pairs():
    """Alike in shape and strides, so one translation gets them all."""
    for offset in (40, 1, -1, 0, 39, 40):
        memory = np.arange(130.0)
        yield memory, memory[45:85], memory[45 + offset : 85 + offset]


def whole(target, source):
    target[:] = source * 2
    return source.sum()


def by_item(target, source):
    for i in range(len(target)):
        target[i] = source[i] + source[0]


def read_around_a_write(target, source):
    before = source + 1
    target += 100
    return before, source + 1


@pytest.mark.parametrize("update", [whole, by_item, read_around_a_write])
@story(translations=1)
def test_arguments_that_overlap_on_some_calls(decorate, update):
    update = decorate(update)
    return [(outcome(update, target, source), exact(memory)) for memory, target, source in pairs()]


@story()
def test_an_argument_overlaps_an_array_that_is_not_one(decorate):
    state = np.arange(12.0)

    @decorate
    def feed(source):
        state[2:10] = source + 1

    return [(feed(source), state.copy()) for source in (np.ones(8), np.ones(8), state[:8], state[4:], np.ones(8))]


@story()
def test_indices_are_read_before_they_are_overwritten(decorate):
    @decorate
    def jump(parent):
        parent[:] = parent[parent]
        parent[parent] = np.arange(len(parent))
        return parent

    return [jump(np.roll(np.arange(9), shift)) for shift in (1, 2, 4)]
