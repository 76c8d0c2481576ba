"""What a gradient costs: `python -m benchmarks.gradients memory`, or `python -m benchmarks.gradients jax NPBENCH`."""

from __future__ import annotations

import argparse
import copy
import importlib
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import sot
from sot.ir.types import Array


def scalar_loop(rate: float, steps: int) -> float:
    x = 0.3
    for _ in range(steps):
        x += 1e-5 * (rate * x * (1 - x) - np.sin(x))
    return x


def stencil_in_place(rate: float, steps: int) -> float:
    u = np.outer(np.linspace(0, 1, 256), np.linspace(1, 0, 256)) ** 2
    for _ in range(steps):
        u[1:-1, 1:-1] += (
            rate * u[1:-1, 1:-1] * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        )
    return float(np.sum(u**2))


def stencil_with_new_arrays(rate: float, steps: int) -> float:
    u = np.outer(np.linspace(0, 1, 256), np.linspace(1, 0, 256)) ** 2
    for _ in range(steps):
        u = (
            u
            + rate * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u)
            - 1e-4 * u**3
        )
    return float(np.sum(u**2))


def stencil_with_two_buffers(rate: float, steps: int) -> float:
    u = np.outer(np.linspace(0, 1, 256), np.linspace(1, 0, 256)) ** 2
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = np.tanh(u[1:-1, 1:-1]) + rate * (u[2:, 1:-1] + u[:-2, 1:-1] - 2 * u[1:-1, 1:-1])
        u, v = v, u
    return float(np.sum(u**2))


def _seconds(function: Callable[..., object], make_args: Callable[[], Sequence[object]], runs: int) -> float:
    """The fastest of some runs, after one that compiles."""
    times = []
    for _ in range(runs + 1):
        args, start = make_args(), time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def _long_loop(function: Callable[[float, int], float], steps: int) -> str:
    gradient = sot.grad(function)
    tenth, whole = (_seconds(gradient, lambda count=count: (0.1, count), 1) for count in (steps // 10, steps))  # type: ignore[misc]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    return f"{function.__name__:26} {steps:,} steps: {peak:4.0f} MiB, {whole:6.2f} s, {whole / tenth:4.1f}x a tenth's"


def memory() -> None:
    """The peak is that of a whole process."""
    stencils = (stencil_in_place, stencil_with_new_arrays, stencil_with_two_buffers)
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(_long_loop, (scalar_loop, *stencils), (1_000_000, *[10_000] * len(stencils))):
            print(line, flush=True)


def _total(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return sum([_total(item) for item in value])
    return value.sum() if hasattr(value, "dtype") and value.dtype.kind == "f" else 0.0


def _against_jax(root: Path, name: str) -> float:
    """JAX's time for the gradient of its rewrite, over ours for that of the original."""
    import jax

    jax.config.update("jax_enable_x64", True)
    sys.path.insert(0, str(root))
    info = json.loads((root / "bench_info" / f"{name}.json").read_text())["benchmark"]
    stem = f"npbench.benchmarks.{info['relative_path'].replace('/', '.')}.{info['module_name']}"
    original, rewrite = (getattr(importlib.import_module(f"{stem}_{x}"), info["func_name"]) for x in ("numpy", "jax"))
    values, init = dict(info["parameters"]["S"]), info["init"]
    made = getattr(importlib.import_module(stem), init["func_name"])(*(values[each] for each in init["input_args"]))
    values.update(zip(init["output_args"], made if len(init["output_args"]) > 1 else [made], strict=True))
    args = [values[each] for each in info["input_args"]]
    places = [n for n, x in enumerate(args) if isinstance(x, np.ndarray) and x.dtype.kind == "f"]

    def ours(arrays: list[Array], others: list[object]) -> Any:
        given = list(others)
        for place, array in zip(places, arrays, strict=True):
            given[place] = array.copy()
        result = original(*given)
        return _total([given[place] for place in places] if result is None else result)

    def theirs(arrays: list[Array]) -> Any:
        return _total(rewrite(*(arrays[places.index(n)] if n in places else x for n, x in enumerate(args))))

    arrays, compiled = [args[place] for place in places], jax.jit(jax.grad(theirs))
    on_device = jax.device_put(arrays)
    peer = _seconds(lambda: jax.block_until_ready(compiled(on_device)), tuple, 3)
    return peer / _seconds(sot.grad(ours), lambda: (arrays, copy.copy(args)), 3)


def against_jax(root: Path, names: Sequence[str]) -> None:
    ratios = []
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in names or sorted(path.stem for path in (root / "bench_info").glob("*.json")):
            if error := (future := pool.submit(_against_jax, root, name)).exception():
                print(f"{name:26} left out: {error!r:.120}", flush=True)
            else:
                ratios.append(future.result())
                print(f"{name:26} {ratios[-1]:7.2f}x as fast as JAX", flush=True)
    print(f"{len(ratios)} programs: {statistics.geometric_mean(ratios):.2f}x as fast as JAX")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("memory", help="long loops: the peak of memory, and how time grows")
    peer = commands.add_parser("jax", help="NPBench's programs, against jax.jit(jax.grad(...)) of its rewrites")
    peer.add_argument("npbench", type=Path, help="a checkout of NPBench")
    peer.add_argument("names", nargs="*")
    options = parser.parse_args()
    memory() if options.command == "memory" else against_jax(options.npbench, options.names)
