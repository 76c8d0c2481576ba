"""Dynamic programming and other table-filling code."""

import numpy as np

from benchmarks.program import Array, Program, program


def edit_distance(a: Array, b: Array) -> int:
    table = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    table[:, 0] = np.arange(len(a) + 1)
    table[0, :] = np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost = 0 if a[i - 1] == b[j - 1] else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return int(table[-1, -1])


@program("edit_distance", "varied")
def build_edit_distance(scale: int) -> Program:
    rng = np.random.default_rng(0)
    return Program(edit_distance, (rng.integers(0, 4, 150 * scale), rng.integers(0, 4, 150)))


def viterbi(observations: Array, log_transition: Array, log_emission: Array) -> Array:
    score = log_emission[:, observations[0]]
    previous = np.zeros((len(observations), len(score)), dtype=np.int64)
    for t in range(1, len(observations)):
        candidates = score[:, None] + log_transition
        previous[t] = candidates.argmax(axis=0)
        score = candidates.max(axis=0) + log_emission[:, observations[t]]
    path = [score.argmax()]
    for t in range(len(observations) - 1, 0, -1):
        path.append(previous[t, path[-1]])
    return np.array(path[::-1])


@program("viterbi", "varied")
def build_viterbi(scale: int) -> Program:
    rng = np.random.default_rng(0)
    transition, emission = rng.dirichlet(np.ones(24), 24), rng.dirichlet(np.ones(50), 24)
    return Program(viterbi, (rng.integers(0, 50, 2000 * scale), np.log(transition), np.log(emission)))


def american_put(spot: float, strike: float, rate: float, volatility: float, steps: int) -> float:
    """The price of a one-year option, on a binomial tree."""
    up = np.exp(volatility / np.sqrt(steps))
    growth = np.exp(rate / steps)
    chance = (growth - 1 / up) / (up - 1 / up)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strike - prices, 0)
    for _ in range(steps):
        prices = prices[:-1] * up
        values = np.maximum((chance * values[1:] + (1 - chance) * values[:-1]) / growth, strike - prices)
    return float(values[0])


@program("binomial_tree", "varied", scalable=False)
def build_binomial_tree() -> Program:
    return Program(american_put, (100.0, 105.0, 0.03, 0.25, 1000))
