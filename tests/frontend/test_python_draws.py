"""Draws from `random` give its own stream, and leave the generator as it does."""

import random

import numpy as np
import pytest

import sot
from tests.frontend.differential import BACKENDS, observe
from tests.ops.native_calls import calls_python

DRAWS = [
    *("random()", "uniform(-1, n)", "triangular(0.0, 2.0, 0.5)", "gauss(0.5, 2)", "normalvariate(0, 1.5)"),
    *("lognormvariate(0, 0.5)", "expovariate(2.0)", "paretovariate(3)", "weibullvariate(1, 2)"),
    *("randrange(n + 1)", "randrange(-n, 50, 3)", "randint(0, n << 40)", "choice(items)", "choice((1, 2.5, 4))"),
    *("choice(range(n + 3))", "shuffle(items) or items[0]", "randrange(n - 700)", "randint(0, 2**70) % 7"),
    *("sample(items, n % 4)", "choices(items, k=2)", "choices(items, items, k=n % 3)"),
]


def sampler(receiver, draw):
    namespace = {"random": random}
    body = f"for n in range(count, 0, -1):\n        drawn.append({receiver}.{draw})"
    exec(f"def sample(own, items, count, drawn):\n    {body}", namespace)
    return namespace["sample"]


def outcome(function, count):
    def run():
        random.seed(3)
        own, items, drawn = random.Random(5), list(range(30)), []
        try:
            function(own, items, count, drawn)
        except ValueError as error:
            drawn.append(str(error))
        return drawn, items, own.getstate(), random.getstate()

    return observe(run, ())


@BACKENDS
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("receiver", ["random", "own"])
def test_the_stream_is_pythons(receiver, draw, backend):
    plain = sampler(receiver, draw)
    captured = sot.symbolic_translate(plain, backend=backend, fullgraph=True, dynamic=True)
    assert outcome(captured, 901) == outcome(plain, 901)
    assert sot.stats(captured).translations


def test_a_method_that_an_instance_hides_is_not_used():
    def total(own):
        return sum(own.uniform(0, 2) for _ in range(100))

    captured, own = sot.symbolic_translate(total), random.Random(1)
    assert captured(random.Random(1)) == total(own)
    own.random = lambda: 0.25
    assert captured(own) == 50


def test_common_draws_call_no_python():
    def walk(x):
        for i in range(len(x)):
            x[i] = random.random() + random.randint(1, 6) + random.gauss(0, 1)

    assert not calls_python(walk, np.zeros(100))
