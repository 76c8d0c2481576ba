"""Recovers the parameters of a simulation from its output. Run it with `python -m examples.calibration`.

The simulation is ordinary NumPy, with a loop that writes in place. `sot.value_and_grad` gives SciPy its gradient.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

import sot

Array = NDArray[np.float64]
TRUTH = np.array([0.18, 0.03, 1.4])


def simulate(parameters: Array, size: int = 48, steps: int = 200) -> Array:
    """A population that spreads over a plate and grows up to a capacity."""
    spread, growth, capacity = parameters
    density = np.zeros((size, size))
    density[size // 3, size // 2] = 1.0
    for _ in range(steps):
        inner = density[1:-1, 1:-1]
        around = density[2:, 1:-1] + density[:-2, 1:-1] + density[1:-1, 2:] + density[1:-1, :-2]
        inner += spread * (around - 4 * inner) + growth * inner * (1 - inner / capacity)
    return density


def misfit(parameters: Array, observed: Array) -> float:
    return float(np.sum((simulate(parameters) - observed) ** 2))


def recover(observed: Array) -> Array:
    bounds = [(0.01, 0.24), (0.0, 0.1), (0.5, 3.0)]
    found = minimize(sot.value_and_grad(misfit), [0.1, 0.02, 1.0], args=(observed,), jac=True, bounds=bounds)
    return np.asarray(found.x)


def main() -> None:
    observed = simulate(TRUTH) + np.random.default_rng(0).normal(0, 1e-3, (48, 48))
    for name, true, found in zip(("spread", "growth", "capacity"), TRUTH, recover(observed), strict=True):
        print(f"{name:9} true {true:.4f}  recovered {found:.4f}")


if __name__ == "__main__":
    main()
