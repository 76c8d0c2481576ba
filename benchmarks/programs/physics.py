"""Simulations: stencils, pairwise forces, small-vector integrators and lattice models."""

import math

import numpy as np

from benchmarks.program import Array, Program, program
from examples import simulation


@program("heat_plate", "varied", scalable=False)
def build_heat_plate() -> Program:
    return Program(simulation.settle, (*simulation.make_plate(96), 0.02))


def laplacian(field: Array) -> Array:
    curvature: Array = (
        np.roll(field, 1, 0) + np.roll(field, -1, 0) + np.roll(field, 1, 1) + np.roll(field, -1, 1) - 4 * field
    )
    return curvature


def gray_scott(u: Array, v: Array, feed: float, kill: float, steps: int) -> None:
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v


@program("reaction_diffusion", "varied")
def build_reaction_diffusion(scale: int) -> Program:
    seeds = np.random.default_rng(0).random((200 * scale, 200))
    return Program(gray_scott, (1 - 0.5 * seeds, 0.25 * seeds, 0.035, 0.065, 40))


def lennard_jones(positions: Array, box: float, cutoff: float) -> tuple[Array, float]:
    offsets = positions[:, None, :] - positions[None, :, :]
    offsets -= box * np.round(offsets / box)
    squared = (offsets**2).sum(axis=-1)
    np.fill_diagonal(squared, np.inf)
    inverse6 = np.where(squared < cutoff**2, 1 / squared**3, 0.0)
    strength = 24 * (2 * inverse6**2 - inverse6) / squared
    return (strength[:, :, None] * offsets).sum(axis=1), 2 * np.sum(inverse6**2 - inverse6)


@program("lennard_jones", "varied", scalable=False)
def build_lennard_jones() -> Program:
    lattice = 1.2 * np.indices((8, 8, 8)).reshape(3, -1).T.copy()
    return Program(lennard_jones, (lattice + np.random.default_rng(0).normal(0, 0.05, lattice.shape), 9.6, 2.5))


def pendulum_slope(state: Array, damping: float) -> Array:
    angle, speed = state
    return np.array([speed, -damping * speed - 9.81 * np.sin(angle)])


def runge_kutta(state: Array, damping: float, dt: float, steps: int) -> Array:
    path = np.zeros((steps, len(state)))
    for i in range(steps):
        k1 = pendulum_slope(state, damping)
        k2 = pendulum_slope(state + 0.5 * dt * k1, damping)
        k3 = pendulum_slope(state + 0.5 * dt * k2, damping)
        k4 = pendulum_slope(state + dt * k3, damping)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[i] = state
    return path


@program("runge_kutta", "varied")
def build_runge_kutta(scale: int) -> Program:
    return Program(runge_kutta, (np.array([2.0, 0.0]), 0.1, 0.005, 1000 * scale))


def metropolis_sweep(spins: Array, beta: float, rng: np.random.Generator) -> float:
    rows, columns = spins.shape
    chances = rng.random((rows, columns))
    for i in range(rows):
        for j in range(columns):
            field = spins[i - 1, j] + spins[(i + 1) % rows, j] + spins[i, j - 1] + spins[i, (j + 1) % columns]
            cost = 2 * spins[i, j] * field
            if cost <= 0 or chances[i, j] < math.exp(-beta * cost):
                spins[i, j] *= -1
    return float(spins.mean())


@program("ising", "varied")
def build_ising(scale: int) -> Program:
    rng = np.random.default_rng(0)
    return Program(metropolis_sweep, (rng.choice([-1, 1], (100 * scale, 100)), 0.4, rng))
