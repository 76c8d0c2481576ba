"""Decorate a NumPy function, get the same answer sooner, and see what was captured.

python examples/quickstart.py
"""

import timeit
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sot

Array = NDArray[Any]


def softmax(x: Array) -> Array:
    weights: Array = np.exp(x - x.max(axis=-1, keepdims=True))
    total: Array = weights.sum(axis=-1, keepdims=True)
    return weights / total


def main() -> None:
    fast_softmax = sot.symbolic_translate(softmax)  # Or write @sot.symbolic_translate above the def.
    x = np.random.default_rng(0).standard_normal((32768, 128), dtype=np.float32)

    same = np.allclose(fast_softmax(x), softmax(x), rtol=1e-5, atol=0)  # The first call compiles.
    print(f"same answer: {same}")

    plain = min(timeit.repeat(lambda: softmax(x), number=1, repeat=10))
    captured = min(timeit.repeat(lambda: fast_softmax(x), number=1, repeat=10))
    print(f"plain {plain * 1e3:.1f} ms, captured {captured * 1e3:.1f} ms, speed-up {plain / captured:.1f}x\n")

    print(sot.explain(softmax, x))


if __name__ == "__main__":
    main()
