"""Output and breaks just work, once, unless a differentiated value goes through them. Then the error has its line."""

import dataclasses
import json
import logging
import math
import time

import numpy as np
import pytest
import scipy.integrate
from tqdm import tqdm

import sot

X = np.array([0.5, 1.0, 2.0])
LOG = logging.getLogger("fit")
draws = 0


@sot.disable
def hidden(x):
    return x * 2


@sot.disable
def next_factor():
    global draws
    draws += 1
    return float(draws)


def test_output_happens_once(capsys, caplog):
    def loss(x):
        for step in range(3):
            x = x * x
            print(step, f"{x[0]:.3f}", x[2:])
        LOG.warning("last %s", x[1])
        sot.psdb.breakgraph()
        return x.sum()

    for gradient in (sot.grad(loss), sot.symbolic_translate(lambda x: sot.grad(loss)(x))):
        np.testing.assert_allclose(gradient(X), 8 * X**7)
        assert capsys.readouterr().out == "0 0.250 [4.]\n1 0.062 [16.]\n2 0.004 [256.]\n"
    assert caplog.messages == ["last 1.0"] * 2


def test_results_of_foreign_calls_are_constants_and_effects_happen_once(capsys):
    def loss(x, counts, rng):
        print("start")
        counts += 1
        noise, started = rng.normal(), time.time()
        options = json.loads('{"weights": [1, 2.5, 3]}')
        total = next_factor() * np.sum(x * hidden(np.ones(3)) * options["weights"][1]) * noise
        print("took", time.time() - started >= 0)
        return total

    counts, rng, first = np.zeros(2), np.random.default_rng(0), draws
    gradients = sot.grad(loss), sot.grad(loss), sot.symbolic_translate(lambda *args: sot.grad(loss)(*args))
    for call, noise in enumerate(np.random.default_rng(0).normal(size=3), 1):
        np.testing.assert_allclose(gradients[call - 1](X, counts, rng), np.full(3, (first + call) * 5 * noise))
        assert (capsys.readouterr().out, counts[0], draws) == ("start\ntook True\n", call, first + call)


def test_sizes_that_only_unrolling_can_tell(capsys):
    def loss(x):
        print("once")
        return sum([np.sum(x[: 1 + 2 * (step % 2)] * x) for step in range(20)])

    np.testing.assert_allclose(sot.grad(loss)(X), 10 * (2 * X + X[0] + [X.sum(), 0, 0]))
    assert capsys.readouterr().out == "once\n"


def test_a_progress_bar():
    def loss(x):
        for _ in tqdm(range(30), disable=True):
            x = x * 1.5
        return x.sum()

    np.testing.assert_allclose(sot.grad(loss)(X), 1.5**30)


def test_a_helper_that_cannot_be_traced_runs_whole(tmp_path):
    def note(value):
        with open(tmp_path / "notes", "a") as file:
            file.write(f"{value}\n")

    def loss(x):
        note(x[0])
        return x @ x

    np.testing.assert_allclose(sot.grad(loss)(X), 2 * X)
    assert (tmp_path / "notes").read_text() == "0.5\n"


def test_a_foreign_call_and_the_graph_see_each_others_changes():
    seen = []

    @sot.disable
    def add():
        seen.append(len(seen) + 2.0)
        return len(seen)

    def loss(x):
        seen.append(0.0)
        return x * add() * seen[-1]

    assert [sot.grad(loss)(1.0), sot.grad(loss)(1.0), seen] == [6, 20, [0, 3, 0, 5]]


@dataclasses.dataclass
class Box:
    value: object = 0.0


BOX = Box()


@sot.disable
def peek():
    return BOX.value


@sot.disable
def double_in_place(x):
    x *= 2


def through_a_disabled_function(x):
    return hidden(x).sum() + x[0]


def through_a_closure(x):
    return scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0] + x[0]


def through_text(x):
    return float(f"{x[0]}") + x[0]


def through_a_call_out(x):
    return np.linalg.eigvals(np.diag(x) + 0j).real.sum() + np.unwrap(x).sum()


def through_bits(x):
    return (x.view(np.int64) + 1).view(float).sum() + x[0]


def through_an_object(x):
    BOX.value = x[0]
    return peek() + x[0]


KEPT = [1.0]


@sot.disable
def keep(x):
    KEPT.append(x * 2)


def through_a_list(x):
    keep(x[0])
    return KEPT[-1] + x[0]


def through_a_write(x):
    y = x + 1
    double_in_place(y)
    return y.sum()


@pytest.mark.parametrize("function", [f for name, f in globals().items() if name.startswith("through_")])
def test_there_is_never_a_silent_zero(function):
    with pytest.raises(sot.GradientError, match=rf"test_breaks.py:\d+ in {function.__name__}(.|\n)*remedy: ") as caught:
        sot.grad(function)(X)
    assert any(text in str(caught.value) for text in ("    return ", "double_in_place(y)", "keep(x[0])"))


def test_what_does_not_reach_the_result_needs_no_derivative():
    def loss(x):
        return np.sum(x * hidden(sot.stop_gradient(x))), (np.unwrap(x), hidden(x))

    gradient, aux = sot.grad(loss, has_aux=True)(X)
    np.testing.assert_allclose([gradient, *aux], [2 * X, X, 2 * X])


def test_overlapping_arguments_that_are_written():
    def loss(x, y):
        x *= 3
        return np.sum(y * y)

    shared = X.copy()
    with pytest.raises(sot.GradientError, match="shares its memory"):
        sot.grad(loss)(shared, shared[::-1])


def test_the_functions_exceptions_are_its_own():
    def loss(x, log):
        log.append("called")
        if x > 2:
            raise KeyError("too large")
        return math.sqrt(x) + math.exp(-800 * x) + math.sin(1e22 * 0 + x) * 0

    log = []
    assert sot.grad(loss)(1.0, log) == 0.5
    for x, error in ((3.0, KeyError), (-1.0, ValueError)):
        with pytest.raises(error):
            sot.grad(loss)(x, log)
    assert log == ["called"] * 3
