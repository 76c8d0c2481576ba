"""Runs a little of each kind of native code beside plain Python: `python -m sot.selftest`.

On a platform that sot has never run on, `sot.backends.native.trial` does so in a child process before first use.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np

import sot
from sot.backends import native
from sot.backends.native import platforms, trial
from sot.ir.types import Array


def _kernels_on_threads(x: Array) -> object:
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True), np.cbrt(x[0]), np.sqrt(x[1] * 1j), x[:40, :40] @ x[:40, :40]


def _a_warning(x: Array) -> object:
    return 1 / (x[0] * 0)


def _depth(n: int) -> int:
    return 0 if n <= 0 else _depth(n - 1) + 1


def _objects_calls_and_a_side_exit(x: Array) -> object:
    found = []
    try:
        for i in range(len(x) + 1):
            found.append(math.sin(x[i, 0]) + _depth(i % 50))
    except IndexError:
        return (found,)
    return ()


def _outcome(function: Callable[[Array], object]) -> tuple[Array, list[type]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = function(np.linspace(1, 9, 1 << 17).reshape(-1, 128))
    assert isinstance(results, tuple | np.ndarray)
    return np.concatenate([np.ravel(each) for each in results]), [warning.category for warning in caught]


def _problem() -> str | None:
    try:
        native.make_diverter()
    except native.Unavailable as error:
        return str(error)
    for function in (_kernels_on_threads, _a_warning, _objects_calls_and_a_side_exit):
        translated = sot.symbolic_translate(function, budget=math.inf)
        (wanted, warned), (got, also_warned) = _outcome(function), _outcome(translated)
        is_right = got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-9, atol=0) and warned == also_warned
        if not is_right or not sot.stats(translated).translations:
            return f"its self-test gave a wrong result on this platform, for{function.__name__.replace('_', ' ')}"
    return None


def main() -> bool:
    """Prints the verdict, and gives whether it is in favour."""
    platforms.is_on_trial = True
    try:
        problem = _problem()
    except MemoryError:
        raise
    except Exception as error:
        problem = f"its self-test failed on this platform, with {error!r}"
    print(trial.VERDICT + (problem or trial.PASSED))
    return problem is None


if __name__ == "__main__":
    raise SystemExit(not main())
