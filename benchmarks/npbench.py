"""Reads a checkout of NPBench that the user supplies. Its files run unmodified."""

import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.program import Program


class CheckoutError(ValueError):
    """The folder is not a usable checkout."""


def program_names(checkout: Path) -> list[str]:
    if not checkout.is_dir():
        raise CheckoutError(f"{checkout} is not a folder")
    names = sorted(path.stem for path in (checkout / "bench_info").glob("*.json"))
    if not names:
        raise CheckoutError(f"{checkout} is not a checkout of NPBench: it has no bench_info/*.json")
    return names


def load(checkout: Path, name: str, preset: str) -> Program:
    description = checkout / "bench_info" / f"{name}.json"
    try:
        info = json.loads(description.read_bytes())["benchmark"]
        folder = checkout / "npbench" / "benchmarks" / info["relative_path"]
        module, function, arguments = info["module_name"], info["func_name"], info["input_args"]
        presets = info["parameters"]
    except (ValueError, KeyError, TypeError) as error:
        raise CheckoutError(f"{description} is not a benchmark description: {error!r}") from error
    if preset not in presets:
        raise CheckoutError(f"{name} has no preset {preset}; it has {', '.join(presets)}")
    values = dict(presets[preset])
    if info.get("init"):
        values |= _initialise(_import_file(folder / f"{module}.py"), info["init"], values)
    return Program(
        getattr(_import_file(folder / f"{module}_numpy.py"), function),
        tuple(values[argument] for argument in arguments),
        norm_tolerance=max(info.get("norm_error", 0.0), info.get("rtol", 0.0)),
    )


def _initialise(module: ModuleType, init: dict[str, Any], parameters: dict[str, Any]) -> dict[str, Any]:
    np.random.seed(0)  # Some draw from the global stream, and each process must get the same data.
    made = getattr(module, init["func_name"])(*(parameters[name] for name in init["input_args"]))
    names = init["output_args"]
    return dict(zip(names, [made] if len(names) == 1 else made, strict=True))


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"npbench_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise CheckoutError(f"{path} is missing")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
