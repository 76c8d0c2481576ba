"""Machine learning as people write it from scratch."""

import numpy as np

from benchmarks.program import Array, Program, program
from examples import train_mlp


def sigmoid(x: Array) -> Array:
    squashed: Array = 1 / (1 + np.exp(-x))
    return squashed


def lstm(inputs: Array, weight: Array, bias: Array) -> Array:
    size = len(bias) // 4
    hidden, cell = np.zeros(size, inputs.dtype), np.zeros(size, inputs.dtype)
    outputs = []
    for x in inputs:
        gates = weight @ np.concatenate((x, hidden)) + bias
        keep, write, show, candidate = np.split(gates, 4)
        cell = sigmoid(keep) * cell + sigmoid(write) * np.tanh(candidate)
        hidden = sigmoid(show) * np.tanh(cell)
        outputs.append(hidden)
    return np.stack(outputs)


@program("lstm", "varied")
def build_lstm(scale: int) -> Program:
    rng = np.random.default_rng(0)
    arrays = rng.normal(0, 1, (400 * scale, 32)), rng.normal(0, 0.1, (256, 96)), rng.normal(0, 0.1, 256)
    return Program(lstm, tuple(array.astype(np.float32) for array in arrays))


def k_means(points: Array, clusters: int, rounds: int) -> tuple[Array, Array]:
    centres = points[:clusters].copy()
    for _ in range(rounds):
        distances = np.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2)
        labels = distances.argmin(axis=1)
        for cluster in range(clusters):
            members = points[labels == cluster]
            if len(members) > 0:
                centres[cluster] = members.mean(axis=0)
    return centres, labels


@program("k_means", "varied")
def build_k_means(scale: int) -> Program:
    rng = np.random.default_rng(0)
    points = rng.normal(0, 3, (8, 6))[rng.integers(0, 8, 5000 * scale)] + rng.normal(0, 1, (5000 * scale, 6))
    return Program(k_means, (points, 8, 10))


class LogisticRegression:
    def __init__(self, rate: float, penalty: float, epochs: int) -> None:
        self.rate, self.penalty, self.epochs = rate, penalty, epochs
        self.losses: list[float] = []

    def probabilities(self, x: Array) -> Array:
        return sigmoid(x @ self.weights + self.bias)

    def fit(self, x: Array, y: Array) -> None:
        self.weights: Array = np.zeros(x.shape[1])
        self.bias: float = 0.0
        for _ in range(self.epochs):
            p = np.clip(self.probabilities(x), 1e-12, 1 - 1e-12)
            self.losses.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
            self.weights -= self.rate * (x.T @ (p - y) / len(y) + self.penalty * self.weights)
            self.bias -= self.rate * np.mean(p - y)


@program("logistic_regression", "varied")
def build_logistic_regression(scale: int) -> Program:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000 * scale, 20))
    y = (x @ rng.normal(size=20) + rng.normal(size=len(x)) > 0).astype(float)
    return Program(LogisticRegression.fit, (LogisticRegression(0.5, 1e-3, 200), x, y))


@program("train_mlp", "varied", scalable=False)
def build_train_mlp() -> Program:
    return Program(train_mlp.Network.fit, (train_mlp.Network([2, 32, 32, 3]), *train_mlp.make_spirals(1500), 200))
