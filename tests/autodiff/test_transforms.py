"""The public functions: their conventions, their structures, how they compose, and their errors."""

import collections
import dataclasses
import json
import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose

import sot
from sot import nn
from tests.autodiff.checks import data

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Parameters:
    rate: float
    weights: np.ndarray


def test_a_gradient_has_its_arguments_structure_and_dtypes():
    def loss(parameters, count, nest):
        return parameters.rate * parameters.weights.sum() * nest["pair"].second * count + nest["list"][0] ** 2

    nest = {"pair": Pair(np.zeros((2, 0)), np.float32(3)), "list": [np.array(2.0), None]}
    value, (first, third) = sot.value_and_grad(loss, (0, -1))(Parameters(2.0, np.ones(2, "f")), 5, nest)
    assert (value, type(first.rate), first.rate, first.weights.dtype) == (64, float, 30, np.float32)
    assert (type(third["pair"].second), third["pair"].first.shape) == (np.float32, (2, 0))
    assert (type(third["list"][0]), third["list"]) == (np.ndarray, [4, None])


def test_a_long_list_of_floats():
    assert sot.grad(lambda items: np.sum(np.array(items) ** 2))([*map(float, range(40))]) == [*range(0, 80, 2)]


def test_other_names_for_an_argument_are_constants():
    x = data(3)
    assert_allclose(sot.grad(lambda a, b: np.sum(a[0] * b[0] * x))(*[[x]] * 2)[0], x * x)


def test_writes_to_arguments_happen_once():
    def loss(state):
        state["x"] *= state["x"]
        state["scale"] = state["scale"] * 2
        return state["x"].sum() * state["scale"]

    state = {"x": (x := np.array([2.0, 3.0])), "scale": 1.0}
    gradient = sot.grad(loss)(state)
    assert (gradient["x"].tolist(), gradient["scale"]) == ([8, 12], 26)
    assert (state["x"] is x, x.tolist(), state["scale"]) == (True, [4, 9], 2)


def test_a_layer_with_shared_weights():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2))
    model[1].weight = w = model[0].weight
    x = np.ones((1, 2), "f")
    gradient = sot.grad(lambda model: model(x).sum())(model)
    assert list(gradient) == [key for key, _ in model.named_parameters()]
    assert_allclose(gradient["0.weight"], sot.grad(lambda w: (x @ w.T @ w.T).sum())(w), rtol=1e-5)
    assert model[0].weight is w and model[1].weight is w


def test_translations_are_shared_and_guarded():
    scale = 2.0

    def loss(x):
        return np.sum(x**2) * scale

    for size in (2, 2, 3, 4, 5):
        scale += 1
        assert_allclose(sot.grad(loss)(np.ones(size)), np.full(size, 2 * scale))
    assert sot.stats(sot.grad(loss)).translations == 2
    with sot.disable():
        assert pickle.loads(pickle.dumps(sot.grad(math.sin)))(0.0) == 1


def test_a_training_loop_is_one_graph():
    @sot.symbolic_translate(fullgraph=True)
    def descend(x, target):
        for _ in range(200):
            x = x - 0.1 * sot.grad(lambda x: np.sum((x - target) ** 2))(x)
        return x

    assert_allclose(descend(np.zeros(3), data(3)), data(3))
    assert sot.stats(descend).translations == 1
    assert_allclose(sot.grad(lambda target: descend(np.zeros(3), target).sum())(data(3)), np.ones(3))


@pytest.mark.parametrize("rows", [2, 7])
def test_a_jacobian_in_either_direction(rows):
    matrix, calls = data(rows, 3), np.zeros(1)

    def function(x, s):
        calls[0] += 1
        return {"y": np.sin(matrix @ x) * s}

    by_x, by_s = sot.jacobian(function, (0, 1))(x := data(3), 2.0)["y"]
    assert_allclose(by_x, 2 * np.cos(matrix @ x)[:, None] * matrix)
    assert_allclose(by_s, np.sin(matrix @ x))
    assert calls[0] == 1


def test_a_pullback_keeps_what_it_needs():
    x, rng = data(3), np.random.default_rng(0)
    before = x.copy()
    y, pullback = sot.vjp(lambda x, s: x * x * s * rng.normal(), x, 2.0)
    expected, x[:], total = 2 * y / before, 0, y.sum()
    for factor in (1, 3):
        by_x, by_s = pullback(np.full(3, factor))
        assert_allclose(by_x, factor * expected)
        assert (type(by_s), by_s) == (float, pytest.approx(factor * total / 2))


def test_they_compose():
    assert sot.grad(sot.grad(sot.grad(math.sin)))(1.0) == pytest.approx(-math.cos(1))
    assert sot.grad(lambda x: x * sot.grad(lambda y: x + y)(x))(3.0) == 1  # The two must not be confused.
    x = data(3)
    assert_allclose(sot.jvp(sot.grad(lambda x: np.sum(x**3)), (x,), (x,))[1], 6 * x * x)
    assert_allclose(sot.grad(lambda x: sot.vjp(np.sin, x)[1](x)[0].sum())(x), np.cos(x) - x * np.sin(x))


def test_results_go_straight_into_scipy():
    def rosenbrock(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def rates(t, y):
        return [-1000 * y[0] + y[1] ** 2, y[0] - y[1]]

    assert_allclose(sot.hessian(rosenbrock)(np.ones(4)), scipy.optimize.rosen_hess(np.ones(4)))
    options = {"jac": sot.grad(rosenbrock), "hess": sot.hessian(rosenbrock), "method": "trust-exact"}
    assert_allclose(scipy.optimize.minimize(rosenbrock, np.zeros(4), **options).x, 1, atol=1e-4)
    jacobian = sot.jacobian(lambda t, y: np.array(rates(t, y)), 1)
    assert scipy.integrate.solve_ivp(rates, (0, 1), [1.0, 1.0], "BDF", jac=jacobian).njev > 0


def test_the_arm_that_is_not_chosen_adds_nothing():
    def loss(x, y):
        with np.errstate(all="ignore"):
            return np.sum(np.where(x > 0, np.sqrt(x) * np.log(x), 0) + np.where(np.isnan(y), 0, x * y))

    assert sot.grad(loss)(np.array([-1.0, 0.0, 1.0]), np.array([np.nan, 2, 3])).tolist() == [0, 2, 4]


def test_custom_vjp():
    @sot.custom_vjp
    def clipped(x, limit=1.0):
        return x

    clipped.defvjp(lambda x, limit: (clipped(x, limit), limit), lambda limit, g: (np.clip(g, -limit, limit), None))

    def loss(x):
        for _ in range(20):
            x = clipped(x, limit=0.5) * 2
        return x.sum() + (x * sot.stop_gradient(x)).sum()

    assert clipped(3.0) == 3
    assert sot.grad(loss)(data(2)).tolist() == [0.5, 0.5]
    with pytest.raises(sot.GradientError, match="forward mode"):
        sot.jvp(clipped, (1.0,), (1.0,))


def test_a_custom_vjp_whose_functions_are_not_captured():
    seen = []

    @sot.custom_vjp
    def root(a, unused):
        return scipy.optimize.brentq(lambda y: y**3 - a.sum(), 0, 10)

    def backward(y, g):
        seen.append(g)
        return np.full(2, json.loads(str(g / (3 * y * y)))), None

    root.defvjp(lambda a, unused: (root(a, unused),) * 2, backward)
    assert_allclose(sot.grad(lambda a: 6 * root(a, a[0]))(np.array([3.0, 5.0])), [0.5, 0.5])
    assert seen == [6]


def test_a_registered_op():
    def cube(x, scale):
        return np.array([scale * each**3 for each in json.loads(json.dumps(x.tolist()))])

    x = data(3)
    sot.register_op(cube, infer=lambda x, scale: np.empty_like(x), vjp=lambda g, y, x, scale: (g * 3 * y / x, None))
    assert_allclose(sot.grad(lambda x: cube(x, scale=2).sum())(x), 6 * x * x)
    assert_allclose(sot.hessian(lambda x: cube(x, 2).sum())(x), np.diag(12 * x))


def test_an_input_spec_can_stop_a_gradient():
    specs = [sot.InputSpec([None], "float64"), [sot.InputSpec([None], "float64", stop_gradient=True)]]
    product = sot.symbolic_translate(lambda a, b: np.sum(a * b[0]), input_spec=specs)
    assert_allclose(sot.grad(lambda x: product(x, [x]))(data(3)), data(3))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: sot.grad(np.sum)(np.arange(3)), r"astype\(float\)"),
        (lambda: sot.grad(lambda p: p[0])([1.0, 2]), r"float\(x\)"),
        (lambda: sot.grad(np.sin)(data(3)), "sot.jacobian"),
        (lambda: sot.grad(lambda x: (x, 1))(1.0), "has_aux=True"),
        (lambda: sot.grad(lambda x: x * 1j)(1.0), r"\.real"),
        (lambda: sot.grad(lambda x: int(x))(1.5), "return a float"),
        (lambda: sot.grad(lambda x: x, has_aux=True)(1.0), "a pair"),
        (lambda: sot.grad(lambda x: x, 1)(1.0), "argnums"),
        (lambda: sot.jvp(np.sin, 1.0, 1.0), "as tuples"),
    ],
)
def test_misuse_says_what_to_use(call, advice):
    with pytest.raises(TypeError, match=advice):
        call()
