"""Train a small convolutional network to read noisy seven-segment digits. An epoch, gradients included, is one graph.

python examples/train_cnn.py
"""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sot
from sot import nn

Array = NDArray[Any]

# Each segment's top, bottom, left and right, and the segments that each digit lights.
SEGMENTS = [(0, 2, 0, 10), (0, 9, 8, 10), (9, 18, 8, 10), (16, 18, 0, 10), (9, 18, 0, 2), (0, 9, 0, 2), (8, 10, 0, 10)]
DIGITS = ["012345", "12", "01346", "01236", "1256", "02356", "023456", "012", "0123456", "012356"]


def make_digits(count: int, seed: int = 0) -> tuple[Array, Array]:
    """Images of 28 by 28 pixels, each with a digit somewhere in it, and their labels."""
    rng = np.random.default_rng(seed)
    images, labels = 0.3 * rng.standard_normal((count, 1, 28, 28), dtype=np.float32), rng.integers(0, 10, count)
    for image, label in zip(images, labels, strict=True):
        corner = image[0, rng.integers(2, 9) :, rng.integers(6, 13) :]
        for top, bottom, left, right in (SEGMENTS[int(segment)] for segment in DIGITS[label]):
            corner[top:bottom, left:right] += 1
    return images, labels


def make_network(layers: Any = nn) -> Any:
    """`torch.nn` gives the same network, with the same names for its weights."""
    return layers.Sequential(
        *(layers.Conv2d(1, 16, 3, padding=1), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Conv2d(16, 32, 3, padding=1), layers.ReLU(), layers.MaxPool2d(2)),
        *(layers.Flatten(), layers.Linear(32 * 7 * 7, 10)),
    )


def loss(model: nn.Layer, images: Array, labels: Array) -> Any:
    return nn.functional.cross_entropy(model(images), labels)


def step(model: nn.Layer, optimiser: sot.optim.Optimizer, images: Array, labels: Array) -> float:
    value, gradients = sot.value_and_grad(loss)(model, images, labels)
    optimiser.step(gradients)
    return float(value)


@sot.symbolic_translate(fullgraph=True)
def epoch(model: nn.Layer, optimiser: sot.optim.Optimizer, images: Array, labels: Array, batches: Array) -> float:
    """Each row of `batches` picks the images of one step. Returns the mean loss."""
    total = 0.0
    for batch in batches:
        total += step(model, optimiser, images[batch], labels[batch])
    return total / len(batches)


def main(count: int = 4096, epochs: int = 4) -> float:
    np.random.seed(0)
    (images, labels), (unseen, answers) = make_digits(count), make_digits(500, seed=1)
    model = make_network()
    optimiser = sot.optim.Adam(model, lr=0.003)
    for number in range(1, epochs + 1):
        start = time.perf_counter()
        mean = epoch(model, optimiser, images, labels, np.random.permutation(count).reshape(-1, 64))
        print(f"epoch {number}: loss {mean:.4f}, {time.perf_counter() - start:.2f} s")
    accuracy = float(np.mean(model(unseen).argmax(axis=1) == answers))
    print(f"accuracy on unseen digits: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
