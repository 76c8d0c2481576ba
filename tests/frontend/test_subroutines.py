"""Functions in the graph: recursion, and helpers that are compiled once."""

import sys
import traceback

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, programs, vector


class Tree:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def insert(tree, key):
    if tree is None:
        return Tree(key)
    if key < tree.key:
        tree.left = insert(tree.left, key)
    else:
        tree.right = insert(tree.right, key)
    return tree


def height(tree):
    return 0 if tree is None else 1 + max(height(tree.left), height(tree.right))


@programs((vector(50),), (vector(80, 1),))
def test_a_tree(keys):
    root = None
    for key in keys:
        root = insert(root, float(key))
    return root, height(root)


def quicksort(x, low, high):
    if low < high:
        split = low
        for n in range(low, high):
            if x[n] < x[high]:
                x[n], x[split] = x[split], x[n]
                split += 1
        x[split], x[high] = x[high], x[split]
        quicksort(x, low, split - 1)
        quicksort(x, split + 1, high)


@programs((vector(200),))
def test_recursion_that_writes_an_array(x):
    quicksort(x, 0, len(x) - 1)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@programs((np.arange(70),))
def test_mutual_recursion(x):
    return sum(is_even(int(n)) for n in x)


def descend(x, n, log):
    log.append(n)
    if n == 0:
        return 1 // int(x[0])
    below = descend(x, n - 1, log)
    log.append(below)
    return below * int(x[1])


@BACKENDS
@pytest.mark.parametrize("x", [[1, 1], [0, 1], [1, 1000]], ids=["returns", "raises", "outgrows 64 bits"])
def test_what_happens_deep_in_recursion(x, backend):
    agree(lambda x, log: descend(x, int(x[2]), log), (np.array([*x, 60]), []), backend=backend)


@BACKENDS
def test_a_traceback_has_every_level(backend):
    def lines(function):
        with pytest.raises(ZeroDivisionError) as caught:
            function(np.array([0, 1, 30]), [])
        return [each.lineno for each in traceback.extract_tb(caught.tb) if each.name == "descend"]

    def start(x, log):
        return descend(x, int(x[2]), log)

    assert lines(sot.symbolic_translate(start, backend=backend, fullgraph=True)) == lines(start)


@BACKENDS
def test_the_recursion_limit_holds(backend):
    captured = sot.symbolic_translate(lambda x: is_even(int(x[0])), backend=backend, fullgraph=True)
    assert captured(np.array([300])) is True
    with pytest.raises(RecursionError):
        captured(np.array([sys.getrecursionlimit() + 10]))
    assert captured(np.array([301])) is False


def polynomial(t, scale):
    total = 0.0
    for power in range(8):
        total = total * t + (scale if t > power else -scale) / (power + 1.5) + abs(t - power) * min(t, scale)
    for power in range(8):
        total = total * 0.5 + (t if scale > power else -t) / (power + 2.5) + abs(scale - power) * max(t, scale)
    return total


def large(t, scale):
    return sum(polynomial(t, x) - polynomial(x, t) * polynomial(x, x) for x in (t, scale, 0.5))


def calls_from_many_places(t):
    a, b, c = large(t, 1.0), large(t + 1, 2.0), large(t * 2, t)
    return large(a % 3, b % 2) + large(b % 3, c % 2) + large(c % 3, a % 2) + large(t, -t) + large(-t, t)


@BACKENDS
def test_a_large_helper_is_compiled_once(backend):
    agree(calls_from_many_places, (0.25,), (1.5,), backend=backend, translations=1)
    once, often = (sot.explain(*each).graphs[0] for each in [(large, 0.5, 1.0), (calls_from_many_places, 0.5)])
    assert len(often.nodes) < 2 * len(once.nodes)
