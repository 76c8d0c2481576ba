"""Subclasses of `np.ndarray`, arrays that are only carried, and bools as indices."""

import operator

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, described, programs, vector

LOG = []


class Tagged(np.ndarray):
    def __new__(cls, values, tag="none"):
        made = np.asarray(values).view(cls)
        made.tag = tag
        return made

    def __array_finalize__(self, source):
        LOG.append(("finalize", self.shape, type(source).__name__))
        self.tag, self.depth = getattr(source, "tag", None), getattr(source, "depth", 0) + 1

    def energy(self):
        return (self * self).max()

    @property
    def first(self):
        return self[0]


class Wrapping(Tagged):
    __array_priority__ = 2.0

    def __array_wrap__(self, array, context=None, return_scalar=False):
        LOG.append(("wrap", type(array).__name__, context and (context[0].__name__, len(context[1])), return_scalar))
        return array[()] if return_scalar else super().__array_wrap__(array, context, return_scalar)


class Periodic(Tagged):
    def __getitem__(self, key):
        return super().__getitem__(key % len(self) if isinstance(key, int) and key < 8 else key)

    def __radd__(self, other):
        return "reflected"


class Overriding(Tagged):
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        LOG.append((ufunc.__name__, method, len(kwargs)))
        if "out" in kwargs:
            kwargs["out"] = (np.asarray(kwargs["out"][0]),)
        plain = [each.view(np.ndarray) if isinstance(each, Overriding) else each for each in inputs]
        return super().__array_ufunc__(ufunc, method, *plain, **kwargs)


def outcome(function, cls):
    x, plain = cls(vector(6).reshape(2, 3), "volts"), vector(6, 1).reshape(2, 3)
    LOG.clear()
    try:
        result = function(x, plain)
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        result = error
    hooks, results = list(LOG), result if type(result) is tuple else (result,)
    forms = [(type(r), vars(r), r is x) if isinstance(r, Tagged) else None for r in results]
    values = [np.asarray(r) if isinstance(r, Tagged) else r for r in (*results, x, plain)]
    return hooks, forms, described(tuple(values), {}), vars(x)


def check(program, cls, backend, *, fullgraph):
    fast = sot.symbolic_translate(program, backend=backend, fullgraph=fullgraph)
    assert outcome(fast, cls) == outcome(fast, cls) == outcome(program, cls)
    assert sot.stats(fast).translations and not sot.stats(fast).fallbacks


def in_a_loop(x, p):
    total = 0.0
    for row in x:
        for i in range(len(row)):
            row[i] += total
            total += row[i]
    return total


def writing(x, p):
    x[0], x[1, 1], x[x > 0.3], x[...], p[0] = 1, 2, 3, x + p, x[1]
    x *= 2
    p += x
    x.tag = "amps"
    return x, np.add(p, 1, out=x)


CAPTURED = [
    lambda x, p: (x + 1, 2 * x, p - x, x / p, -x, abs(x), np.sqrt(abs(x)), p[0, 0] * x, x < p, p <= x),
    lambda x, p: (x.max(), np.min(x, axis=0), (x > 0).any(), x.energy(), x.first, x.tag, x.shape, len(x), x.dtype),
    lambda x, p: (x[0], x[0, 1], x[:, ::2], x[p > 0], x[:, [0]], p[x > 0], x.T, x.copy(), x.reshape(6), x.ravel()),
    lambda x, p: (x.astype(int), x.view(), np.asarray(x), np.asanyarray(x), np.zeros_like(x), np.where(x > 0, x, p)),
    lambda x, p: (Tagged(p, "ohms") + x, x + Tagged(p), p.view(type(x)), isinstance(x, np.ndarray), float(x.max())),
    lambda x, p: x + 1 if p[0, 0] > 0 else x * 2,
    in_a_loop,
    writing,
]


@BACKENDS
@pytest.mark.parametrize("cls", [Tagged, Wrapping])
@pytest.mark.parametrize("program", CAPTURED)
def test_results_and_hooks_are_numpys(program, cls, backend):
    check(program, cls, backend, fullgraph=True)


@BACKENDS
def test_methods_of_its_own(backend):
    check(lambda x, p: (x[5], x[1][7], p + x, 1 + x, operator.setitem(x, 3, 0)), Periodic, backend, fullgraph=True)
    check(lambda x, p: (x + p, p * x, np.abs(x), operator.iadd(x, 1)), Overriding, backend, fullgraph=True)


@pytest.mark.parametrize("cls", [Tagged, Wrapping, Periodic, Overriding])
@pytest.mark.parametrize(
    "program",
    [
        *CAPTURED,
        lambda x, p: (x**2, x.mean(), x.std(), x.cumsum(), x.T.reshape(6), x @ p.T, np.concatenate([x, p]), x.real),
        lambda x, p: (
            operator.lt(0, x),
            p[0, 0] < x,
            p[0, 0] + x,
            operator.eq(x, None),
            divmod(x, 2),
            np.add.reduce(x),
            x.tolist(),
        ),
        lambda x, p: (x + [1, 2, 3], [1, 2, 3] * x, sum(x), np.array([x, x]), np.maximum(p, x, where=True, out=p)),  # noqa: RUF005
        lambda x, p: x + p.T,
        lambda x, p: x[0, 9],
        lambda x, p: x.missing,
        lambda x, p: bool(x),
    ],
)
def test_everything_else_agrees(program, cls):
    check(program, cls, "numpy", fullgraph=False)


WORDS, THINGS = np.array(["a", "bc", "def"]), np.array([[None, 1], ["x", 2.5]], object)


@programs((WORDS, vector()), (THINGS, vector()), (WORDS[:2], -vector()), (np.ones(3, ">f8"), vector()))
def test_an_array_that_is_only_carried(a, x):
    kept = np.asarray(a) if x[0] > 0 else None
    return x * len(a) + a.size, a.shape, a.ndim, np.shape(a), a.dtype, a.dtype.kind, a.nbytes, kept, a


@programs((np.array("word"),), breaks=None)
def test_a_carried_array_with_no_axes(a):
    return a.shape, len(a)


GRID = vector(12).reshape(3, 4)


@programs((GRID, True), (GRID, False), (GRID, np.True_), (GRID, np.array(False)))
def test_a_bool_as_an_index(x, flag):
    return x[flag], x[1, flag], x[..., flag], x[:, flag, 1:], x[0, 0][flag], x[x[0, 0] > 0], x[flag, [1]], x[flag, flag]


@programs((GRID, True), (GRID, False), (GRID, np.False_))
def test_writing_with_a_bool_as_an_index(x, flag):
    x[flag] = x * 2
    x[1, flag] = 5
    x[x[0, 0] > 0, 2] += 1
    zero = np.array(x[2, 2])
    zero[zero < 0] = 0
    return zero


@BACKENDS
def test_a_bool_index_that_does_not_broadcast(backend):
    agree(lambda x, flag: x[flag, [0, 1]], (GRID, True), (GRID, False), backend=backend, breaks=None)
