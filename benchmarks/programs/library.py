"""Loops whose every trip calls into a library: a sparse product, transforms, or searches of short arrays."""

import importlib
from typing import Any

import numpy as np

from benchmarks.program import Array, Program, program


def chebyshev_filter(matrix: Any, x: Array, degree: int) -> Array:
    before, term = x, matrix @ x
    total = before + term
    for k in range(2, degree):
        before, term = term, 2 * (matrix @ term) - before
        total += term / k
    filtered: Array = total
    return filtered


@program("sparse_filter", "library", scalable=False)
def build_sparse_filter() -> Program:
    sparse = importlib.import_module("scipy.sparse")
    line = sparse.diags_array([0.2, 0.05, 0.2], offsets=[-1, 0, 1], shape=(150, 150))
    return Program(chebyshev_filter, (sparse.kronsum(line, line).tocsr(), np.random.default_rng(0).random(150**2), 200))


def phase_separation(field: Array, steps: int) -> Array:
    """The Allen-Cahn equation, with its diffusion taken implicitly."""
    rows, columns = field.shape
    damping = 1 + 4 * (np.fft.fftfreq(rows)[:, None] ** 2 + np.fft.rfftfreq(columns) ** 2)
    for _ in range(steps):
        field = np.fft.irfft2(np.fft.rfft2(field + 0.1 * field * (1 - field * field)) / damping)
    return field


@program("spectral_steps", "library", scalable=False)
def build_spectral_steps() -> Program:
    return Program(phase_separation, (np.random.default_rng(0).normal(0, 0.1, (128, 128)), 100))


def rolling_ranks(series: Array, width: int) -> Array:
    """Where each value lies among those just before it, and the lower decile of those."""
    found, levels = np.empty((len(series) - width, 2)), np.linspace(0, 1, width)
    for i in range(len(found)):
        window = np.sort(series[i : i + width])
        found[i, 0] = np.searchsorted(window, series[i + width])
        found[i, 1] = np.interp(0.1, levels, window)
    return found


@program("rolling_ranks", "library", scalable=False)
def build_rolling_ranks() -> Program:
    return Program(rolling_ranks, (np.random.default_rng(0).normal(size=5000), 32))
