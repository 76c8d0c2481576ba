"""A training step with Adam, beside the same step in PyTorch eager where that is installed.

The plain side is the undecorated step, whose gradient is still compiled.
"""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import sot
from benchmarks.program import Array, Program, Reference, program
from benchmarks.programs.models import noise
from examples import train_cnn
from sot import nn


def perceptron(layers: Any) -> Any:
    hidden = layers.Linear(64, 128), layers.ReLU(), layers.Linear(128, 128), layers.ReLU()
    return layers.Sequential(*hidden, layers.Linear(128, 10))


def torch_reference(make: Callable[[Any], Any], model: nn.Layer, inputs: Array, labels: Array) -> Reference:
    torch = importlib.import_module("torch")
    twin = make(torch.nn)
    twin.load_state_dict({key: torch.from_numpy(array) for key, array in model.state_dict().items()})
    optimiser = torch.optim.Adam(twin.parameters())

    def step(inputs: Any, labels: Any) -> float:
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(twin(inputs), labels)
        loss.backward()
        optimiser.step()
        return float(loss.item())

    return Reference(step, (torch.from_numpy(inputs), torch.from_numpy(labels)))


def training(make: Callable[[Any], Any], inputs: Array, labels: Array) -> Program:
    np.random.seed(0)
    model, has_torch = make(nn), importlib.util.find_spec("torch")
    references = {"torch eager": torch_reference(make, model, inputs, labels)} if has_torch else {}
    return Program(train_cnn.step, (model, sot.optim.Adam(model), inputs, labels), references)


@program("perceptron_step", "models", scalable=False)
def build_perceptron_step() -> Program:
    return training(perceptron, noise(32, 64), np.arange(32) % 10)


@program("cnn_step", "models", scalable=False)
def build_cnn_step() -> Program:
    return training(train_cnn.make_network, *train_cnn.make_digits(64))
