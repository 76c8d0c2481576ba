"""The versions of NPBench's programs that were rewritten for DaCe and for JAX."""

import hashlib
import importlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import npbench
from benchmarks.processes import Job
from benchmarks.program import Function

VARIANTS = {"dace": ("simplified", "auto_optimized"), "jax": ("jax", "jax_lib")}
"""The quickest right one counts, as in NPBench itself. JAX's are the endings of its files' names."""


class Rewrite(NamedTuple):
    """`convert` gives an argument as the function takes it. One that `returns_writes` changes no argument."""

    function: Function
    convert: Callable[[Any], Any] = lambda argument: argument
    returns_writes: bool = False


def variants(job: Job, peer: str) -> list[str]:
    """Always the first, so that a missing rewrite is reported."""
    first, *others = VARIANTS.get(peer, ("",))
    if peer == "jax":
        others = [each for each in others if _description(job).source(each).is_file()]
    return [first, *others]


def load(job: Job, cache: Path) -> Rewrite:
    """DaCe's is compiled now, into `cache`, unless it is there already."""
    description = _description(job)
    return _jax(description, job.variant) if job.side == "jax" else _dace(description, job, cache)


def _description(job: Job) -> npbench.Description:
    assert job.npbench is not None
    return npbench.describe(Path(job.npbench), job.name)


def _jax(description: npbench.Description, variant: str) -> Rewrite:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    function = description.function(variant)
    return Rewrite(
        lambda *args: jax.block_until_ready(function(*args)),
        lambda argument: jax.numpy.array(argument) if getattr(argument, "ndim", 0) else argument,
        returns_writes=True,
    )


def _dace(description: npbench.Description, job: Job, cache: Path) -> Rewrite:
    dace, sizes = importlib.import_module("dace"), description.presets[job.preset]
    program: Any = description.function("dace")
    sdfg = program.to_sdfg(simplify=True)
    if job.variant == "auto_optimized":
        importlib.import_module("dace.transformation.auto.auto_optimize").auto_optimize(sdfg, dace.DeviceType.CPU)
    key = hashlib.sha256(description.source("dace").read_bytes() + version("dace").encode()).hexdigest()[:16]
    sdfg.build_folder = str(cache / f"{job.name}-{job.variant}-{key}")
    dace.Config.set("compiler", "use_cache", value=True)
    dace.Config.set("compiler", "allow_view_arguments", value=True)  # Some inputs are dense views of a larger array.
    compiled = sdfg.compile()
    symbols = {name: size for name, size in sizes.items() if name not in description.arguments}
    return Rewrite(lambda *args: compiled(**symbols | dict(zip(description.arguments, args, strict=True))))
