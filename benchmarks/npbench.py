"""Reads a checkout of NPBench that the user supplies. Its files run unmodified."""

import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from benchmarks.program import Function, Program


class CheckoutError(ValueError):
    """The folder is not a usable checkout."""


def program_names(checkout: Path) -> list[str]:
    if not checkout.is_dir():
        raise CheckoutError(f"{checkout} is not a folder")
    names = sorted(path.stem for path in (checkout / "bench_info").glob("*.json"))
    if not names:
        raise CheckoutError(f"{checkout} is not a checkout of NPBench: it has no bench_info/*.json")
    return names


class Description(NamedTuple):
    """What `bench_info` says of a program. The names of its files start with `stem`."""

    stem: Path
    function_name: str
    arguments: list[str]
    presets: dict[str, dict[str, Any]]
    init: dict[str, Any] | None
    norm_tolerance: float

    def source(self, version: str) -> Path:
        return self.stem.with_name(f"{self.stem.name}_{version}.py")

    def function(self, version: str) -> Function:
        function: Function = getattr(_import_file(self.source(version)), self.function_name)
        return function


def describe(checkout: Path, name: str) -> Description:
    file = checkout / "bench_info" / f"{name}.json"
    try:
        info = json.loads(file.read_bytes())["benchmark"]
        stem = checkout / "npbench" / "benchmarks" / info["relative_path"] / info["module_name"]
        tolerance = max(info.get("norm_error", 0.0), info.get("rtol", 0.0))
        return Description(stem, info["func_name"], info["input_args"], info["parameters"], info.get("init"), tolerance)
    except (ValueError, KeyError, TypeError) as error:
        raise CheckoutError(f"{file} is not a benchmark description: {error!r}") from error


def load(checkout: Path, name: str, preset: str) -> Program:
    info = describe(checkout, name)
    if preset not in info.presets:
        raise CheckoutError(f"{name} has no preset {preset}; it has {', '.join(info.presets)}")
    values = dict(info.presets[preset])
    if info.init:
        values |= _initialise(_import_file(Path(f"{info.stem}.py")), info.init, values)
    args = tuple(values[argument] for argument in info.arguments)
    return Program(info.function("numpy"), args, norm_tolerance=info.norm_tolerance)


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
