"""A function that is given to a library runs translated, and the library still gets the function itself."""

import contextlib
import functools
import gc
import inspect
import pickle
import sys
import threading
import traceback
import weakref

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, agree, vector

in_sot = sot.psdb.in_sot

LIBRARY = """
def each(function, items):
    return [function(item) for item in items]

def by_keyword(function, items):
    return [function(x=item) for item in items]

def nested(items, *, options):
    return each(options["rules"][0]["function"], items)

def looking(function, look):
    function(1.0), function(2.0)
    return look(function)

def in_thread(function, threading):
    results = []
    thread = threading.Thread(target=lambda: results.append(function(1.0)))
    thread.start(), thread.join()
    return results[0], function(1.0)

class Solver:
    def __init__(self, function):
        self.function = function

    def run(self, items):
        return each(self.function, items)
"""


class library:
    """Stands for a package whose code is never traced."""

    namespace = {"__name__": "sympy.mock"}  # noqa: RUF012
    exec(LIBRARY, namespace)
    each, by_keyword, nested = map(staticmethod, map(namespace.get, ("each", "by_keyword", "nested")))
    looking, in_thread = staticmethod(namespace["looking"]), staticmethod(namespace["in_thread"])
    Solver = namespace["Solver"]


def probe(x, scale=2.0):
    return x * scale, in_sot()


class Model:
    def method(self, x):
        return x * 2.0, in_sot()

    def __call__(self, x):
        return x * 2.0, in_sot()


ITEMS = (1.0, 2.0, 3.0)
HANDOVERS = {
    "function": lambda: library.each(probe, ITEMS),
    "lambda": lambda: library.each(lambda x: (x * 2.0, in_sot()), ITEMS),
    "method": lambda: library.each(Model().method, ITEMS),
    "object": lambda: library.each(Model(), ITEMS),
    "partial": lambda: library.each(functools.partial(probe, scale=2.0), ITEMS),
    "keyword": lambda: library.by_keyword(probe, ITEMS),
    "starred": lambda: library.nested(*[ITEMS], **{"options": {"rules": [{"function": probe}]}}),
    "stored": lambda: library.Solver(probe).run(ITEMS),
    "in a helper": lambda: (lambda f: library.each(f, ITEMS))(probe),
}


@BACKENDS
@pytest.mark.parametrize("name", HANDOVERS)
def test_a_callback_runs_translated(name, backend):
    fast = sot.symbolic_translate(HANDOVERS[name], backend=backend)
    for _ in range(3):
        assert fast() == [(2 * x, True) for x in ITEMS]
    assert HANDOVERS[name]() == [(2 * x, False) for x in ITEMS]


@pytest.mark.parametrize(
    "look",
    [lambda f: f, type, id, hash, repr, inspect.signature, inspect.getsource, pickle.dumps, lambda f: f.__code__],
)
def test_the_library_sees_the_function_itself(look):
    assert sot.symbolic_translate(lambda: library.looking(probe, look))() == look(probe)


def test_a_stored_function_is_the_same_one_and_runs_plain_afterwards():
    solver = sot.symbolic_translate(lambda: library.Solver(probe))()
    assert solver.function is probe and solver.run([1.0]) == [(2.0, False)]


def test_other_threads_run_it_plain():
    assert sot.symbolic_translate(lambda: library.in_thread(probe, threading))() == ((2.0, False), (2.0, True))


def test_a_closure_that_is_made_anew_is_not_translated_again_or_kept():
    def program(x, k):
        return library.each(lambda item, shift=k + 1: x * k * item + shift, ITEMS)

    fast = sot.symbolic_translate(program)
    fast(vector(), 0.5)
    made = sot.stats(fast).translations
    gc.disable()
    try:
        for k in (1.5, 2.5, 3.5):
            x = vector()
            np.testing.assert_array_equal(fast(x, k), program(x, k))
            alive = weakref.ref(x)
            del x
            assert alive() is None
    finally:
        gc.enable()
    assert sot.stats(fast).translations == made


@pytest.mark.parametrize("items", [(1.0, 2.0, 0.0), (0.0,), ("text",)])
def test_a_traceback_is_the_plain_one(items):
    def inverse(x):
        return 1 / x

    def program():
        return library.each(inverse, items)

    def frames(function):
        with pytest.raises((ZeroDivisionError, TypeError)) as raised:
            function()
        return str(raised.value), [(each.name, each.lineno) for each in traceback.extract_tb(raised.tb)[1:]]

    fast = sot.symbolic_translate(program)
    assert frames(fast) == frames(fast) == frames(program)
    assert library.each(inverse, [2.0]) == [0.5]


@BACKENDS
def test_effects_breaks_and_wrong_arguments(backend):
    def program(x):
        calls, log = 0, []

        def step(item):
            nonlocal calls
            calls += 1
            x[0] += item
            if item > 1:
                print(calls)
            log.append(x[0])

        library.each(step, ITEMS)
        try:
            library.by_keyword(step, ITEMS)
        except TypeError as error:
            log.append(str(error))
        return calls, log

    agree(program, (vector(),), backend=backend, breaks=None)


def test_changes_to_the_function_in_mid_call_are_seen():
    def changing(x, scale=2.0):
        return x * scale

    def items():
        yield from (1.0, 1.0)
        changing.__defaults__ = (3.0,)
        yield 1.0
        changing.__code__ = (lambda x, scale: x - scale).__code__
        yield 1.0

    assert sot.symbolic_translate(lambda given: library.each(changing, given))(items()) == [2.0, 2.0, 3.0, -2.0]


def test_recursion_through_a_library_goes_as_deep_as_plain():
    def depth(n):
        return library.each(depth, [n - 1])[0] + 1 if n else 0

    levels = sys.getrecursionlimit() // 6
    assert sot.symbolic_translate(lambda: library.each(depth, [levels, levels]))() == [levels, levels]


def test_disabling_is_respected():
    marked = sot.disable(lambda x: in_sot())

    def items():
        yield from (1.0, 1.0)
        with sot.disable():
            yield 1.0

    assert sot.symbolic_translate(lambda: library.each(marked, ITEMS))() == [False] * 3
    with contextlib.closing(items()) as given:
        results = sot.symbolic_translate(lambda: library.each(probe, given))()
    assert [is_translated for _, is_translated in results] == [True, True, False]


@BACKENDS
def test_scipy(backend):
    integrate, optimize = pytest.importorskip("scipy.integrate"), pytest.importorskip("scipy.optimize")

    def program(y0, k):
        ways = [0, 0, 0]

        def slope(t, y):
            ways[0] = in_sot()
            return np.array([y[1], -k * y[0]])

        def density(x):
            ways[1] = in_sot()
            return x * x * k

        def residuals(p):
            ways[2] = in_sot()
            return p * p - y0

        path, area = integrate.solve_ivp(slope, (0, 2), y0).y, integrate.quad(density, 0, 1)
        return path, area, optimize.least_squares(residuals, np.ones(2)).x, ways

    *found, ways = sot.symbolic_translate(program, backend=backend)(np.array([1.0, 2.0]), 3.0)
    np.testing.assert_equal(found, list(program(np.array([1.0, 2.0]), 3.0)[:3]))
    assert ways == [True] * 3
