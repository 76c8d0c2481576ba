"""The optimisers, plain and captured, against PyTorch's."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import sot
from sot import nn, optim
from tests.nn.checks import MODES, assert_matches, in_mode, noise, to_torch

CASES = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    ("AdamW", {"lr": 0.1}),
]


def weights(seed=0):
    return [noise(3, 4, seed=seed), noise(4, dtype=np.float64, seed=seed)]


class Peer:
    def __init__(self, name, arrays, **options):
        torch = pytest.importorskip("torch")
        self.weights = to_torch(arrays)
        self.optimiser = getattr(torch.optim, name)(self.weights, **options)

    def step(self, gradients):
        for weight, gradient in zip(self.weights, to_torch(gradients), strict=True):
            weight.grad = gradient
        self.optimiser.step()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_steps_agree_with_pytorch(name, options, mode):
    model, peer = weights(), Peer(name, weights(), **options)
    optimiser = getattr(optim, name)(model, **options)
    step = in_mode(mode, optimiser.step)
    for seed in range(1, 7):
        gradients = weights(seed)
        step(gradients)
        peer.step(weights(seed))
        assert_matches(model, peer.weights)
        np.testing.assert_equal(gradients, weights(seed))
    assert mode == "plain" or sot.stats(step).translations == 1


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_checkpoints_go_to_and_from_pytorch(name, options):
    peer = Peer(name, weights(), **options)
    peer.step([weights(1)[0], None])
    model = [tensor.numpy().copy() for tensor in peer.weights]
    optimiser = getattr(optim, name)(model)
    optimiser.load_state_dict(peer.optimiser.state_dict())
    for gradients in (weights(2), [None, weights(3)[1]]):
        optimiser.step(gradients)
        peer.step(gradients)
    assert_matches(model, peer.weights)

    peer = Peer(name, model)
    peer.optimiser.load_state_dict(to_torch(optimiser.state_dict()))
    optimiser.step(weights(4))
    peer.step(weights(4))
    assert_matches(model, peer.weights)


def test_a_checkpoint_is_a_snapshot_and_a_pickle_keeps_the_link_to_the_model():
    model = weights()
    optimiser = optim.Adam(model, lr=0.1)
    optimiser.step(weights(1))
    saved, restarted = optimiser.state_dict(), copy.deepcopy(model)
    twin, twins_optimiser = pickle.loads(pickle.dumps((model, optimiser)))
    optimiser.step(weights(2))
    twins_optimiser.step(weights(2))
    resumed = optim.Adam(restarted)
    resumed.load_state_dict(saved)
    resumed.step(weights(2))
    np.testing.assert_equal([restarted, twin], [model, model])


@dataclass
class Fit:
    scale: object
    parts: dict


@pytest.mark.parametrize("mode", MODES)
def test_any_structure(mode):
    layer, scale = nn.Linear(2, 1), np.array(2.0)
    before, model = layer.weight.copy(), Fit(scale, {"head": (layer,), "note": "kept"})
    gradients = Fit(1.0, {"head": ({"weight": np.ones((1, 2)), "bias": None},), "note": None})
    in_mode(mode, optim.SGD(model, lr=0.5).step)(gradients)
    assert scale == 1.5
    np.testing.assert_array_equal(layer.weight, before - 0.5)


def test_the_parameters_of_a_layer_take_its_gradients():
    layer = nn.LayerNorm(1)
    optim.SGD(layer.parameters(), lr=1).step({"weight": np.array([3.0]), "bias": np.array([5.0])})
    assert (layer.weight, layer.bias) == (-2, -5)


def test_float16_weights_have_float32_state():
    weight = np.ones(3, np.float16)
    optim.Adam(weight, lr=0.25).step(np.array([0, 1e-4, -300], np.float16))
    assert weight.tolist() == [1, 0.75, 1.25]


def descend(layer, optimiser, steps):
    optimiser = optimiser or optim.AdamW(layer, lr=0.1)
    for _ in range(steps):
        optimiser.step({"weight": layer.weight - 3, "bias": layer.bias + 1})
        optimiser.lr *= 0.99


@pytest.mark.parametrize("make", [lambda layer: optim.SGD(layer, 0.1, 0.9, 0.5), optim.Adam, lambda layer: None])
def test_a_loop_with_a_schedule_is_one_graph(make):
    ours = nn.Linear(3, 2)
    plain, run = copy.deepcopy(ours), in_mode("native", descend)
    optimiser, plain_optimiser = make(ours), make(plain)
    for _ in range(4):
        run(ours, optimiser, 50)
        descend(plain, plain_optimiser, 50)
    assert_matches(list(ours.parameters()), list(plain.parameters()))
    assert sot.stats(run).translations <= 2


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda o: o.step({"a": np.ones(2)}), ValueError, r"missing keys \['b'\]"),
        (lambda o: o.step({"a": np.ones(2), "b": None, "c": 1}), ValueError, r"unexpected keys \['c'\]"),
        (lambda o: o.step({"a": np.ones(2), "b": np.ones(1)}), ValueError, r"\['b'\] has the shape \(1,\)"),
        (lambda o: o.step({"a": np.ones(2), "b": np.ones(3) * 1j}), TypeError, "real numbers"),
        (lambda o: o.step(np.ones(2)), TypeError, "the model's structure"),
        (lambda o: o.load_state_dict({}), nn.CheckpointError, "needs `state`"),
        (lambda o: o.load_state_dict(optim.Adam(np.ones(2)).state_dict()), nn.CheckpointError, "1 parameters"),
        (lambda o: o.load_state_dict(optim.SGD(weights()).state_dict()), nn.CheckpointError, "lacks the options betas"),
        (lambda o: o.load_state_dict(stepped().state_dict()), nn.CheckpointError, "misshapen keys: exp_avg of"),
        (lambda _: optim.Adam({"rate": 0.5}), TypeError, r"model\['rate'\] is a float"),
        (lambda _: optim.Adam(np.arange(3)), TypeError, "floating-point"),
        (lambda _: optim.Adam([np.frombuffer(bytes(8))]), ValueError, r"model\[0\] is read-only"),
        (lambda _: optim.Adam(nn.ReLU()), ValueError, "no arrays"),
        (lambda _: optim.Adam([np.ones(2)] * 2), ValueError, "appears twice"),
        (lambda _: optim.Adam(weights(), betas=(0.9, 1)), ValueError, "below 1"),
        (lambda _: optim.SGD(weights(), lr=-1), ValueError, "lr must be at least 0"),
        (lambda _: optim.SGD(weights(), nesterov=True), ValueError, "needs a momentum"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(attempt, error, message):
    model = {"a": np.zeros(2), "b": np.zeros(3)}
    optimiser = optim.Adam(model)
    before = optimiser.state_dict()
    with pytest.raises(error, match=message):
        attempt(optimiser)
    assert not model["a"].any() and optimiser.state_dict() == before


def stepped():
    optimiser = optim.Adam(weights(), lr=0.5)
    optimiser.step(weights(1))
    return optimiser
