"""Train a small network with hand-written backward passes. The whole of `fit` is one graph.

python examples/train_mlp.py
"""

import math
import time
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sot

Array = NDArray[Any]


class Layer:
    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def backward(self, grad: Array) -> Array:
        raise NotImplementedError

    def parameters(self) -> list[tuple[Array, Array]]:
        """Each parameter with its gradient from the last backward pass."""
        return []


class Dense(Layer):
    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator) -> None:
        self.weight = rng.normal(0.0, np.sqrt(2 / inputs), (inputs, outputs))
        self.bias = np.zeros(outputs)

    def forward(self, x: Array) -> Array:
        self.x = x
        return x @ self.weight + self.bias

    def backward(self, grad: Array) -> Array:
        self.weight_grad = self.x.T @ grad
        self.bias_grad = grad.sum(axis=0)
        return grad @ self.weight.T

    def parameters(self) -> list[tuple[Array, Array]]:
        return [(self.weight, self.weight_grad), (self.bias, self.bias_grad)]


class Tanh(Layer):
    def forward(self, x: Array) -> Array:
        self.output: Array = np.tanh(x)
        return self.output

    def backward(self, grad: Array) -> Array:
        slope: Array = 1 - self.output**2
        return grad * slope


class Adam:
    def __init__(self, rate: float = 0.01, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self.rate, self.beta1, self.beta2 = rate, beta1, beta2
        self.steps = 0
        self.moments: list[tuple[Array, Array]] | None = None

    def step(self, parameters: list[tuple[Array, Array]]) -> None:
        if self.moments is None:
            self.moments = [(np.zeros_like(value), np.zeros_like(value)) for value, _ in parameters]
        self.steps += 1
        for (value, grad), (mean, square) in zip(parameters, self.moments, strict=True):
            mean += (1 - self.beta1) * (grad - mean)
            square += (1 - self.beta2) * (grad**2 - square)
            direction = mean / (1 - self.beta1**self.steps)
            spread = np.sqrt(square / (1 - self.beta2**self.steps))
            value -= self.rate * direction / (spread + 1e-8)


def cross_entropy(logits: Array, labels: Array) -> tuple[float, Array]:
    """The mean loss, and its gradient with respect to the logits."""
    rows = np.arange(len(labels))
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    loss = -np.log(probabilities[rows, labels]).mean()
    probabilities[rows, labels] -= 1
    return float(loss), probabilities / len(labels)


class Network:
    def __init__(self, sizes: list[int], seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)
        self.layers: list[Layer] = []
        for inputs, outputs in pairwise(sizes):
            self.layers += [Dense(inputs, outputs, self.rng), Tanh()]
        self.layers.pop()  # The last layer gives logits.
        self.optimiser = Adam()
        self.losses: list[float] = []

    def forward(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def fit(self, x: Array, labels: Array, steps: int, batch_size: int = 32) -> None:
        for _ in range(steps):
            batch = self.rng.integers(0, len(x), size=batch_size)
            loss, grad = cross_entropy(self.forward(x[batch]), labels[batch])
            for layer in reversed(self.layers):
                grad = layer.backward(grad)
            self.optimiser.step([pair for layer in self.layers for pair in layer.parameters()])
            self.losses.append(loss)


def make_spirals(points: int, arms: int = 3) -> tuple[Array, Array]:
    rng = np.random.default_rng(1)
    labels = rng.integers(0, arms, points)
    radius = rng.uniform(0.1, 1.0, points)
    angle = 2 * np.pi * labels / arms + 4 * radius + rng.normal(0, 0.35, points)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), labels


def main() -> None:
    x, labels = make_spirals(1500)
    fast_fit = sot.symbolic_translate(Network.fit, budget=math.inf)  # Wait for the compiler, however long.
    curves = []
    for label, fit in [("plain", Network.fit), ("captured, first call", fast_fit), ("captured", fast_fit)]:
        network = Network([2, 32, 32, 3])
        start = time.perf_counter()
        fit(network, x, labels, steps=500)
        seconds = time.perf_counter() - start
        accuracy = np.mean(network.forward(x).argmax(axis=1) == labels)
        first, last = network.losses[0], network.losses[-1]
        print(f"{label:>20}: loss {first:.4f} -> {last:.4f}, accuracy {accuracy:.1%}, {seconds:.3f} s")
        curves.append(network.losses)
    print(f"same losses: {np.allclose(curves[1:], curves[0], rtol=1e-8, atol=0)}")
    print(sot.stats(fast_fit))


if __name__ == "__main__":
    main()
