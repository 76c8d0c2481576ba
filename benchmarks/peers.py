"""Other compilers. Numba and PyTorch are given the same source, and the others have `rewrites`."""

import importlib
import importlib.util
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from benchmarks.program import Function

PEERS = ("numba", "torch", "dace", "jax")


def installed() -> list[str]:
    return [peer for peer in PEERS if importlib.util.find_spec(peer)]


def compile_with(peer: str, function: Function) -> Function:
    """For Numba this rebinds the function's helpers in their modules, so run the plain side first."""
    library = importlib.import_module(peer)
    compiled: Function = library.compile(function) if peer == "torch" else _jit_with_helpers(library, function, {})
    return compiled


def _jit_with_helpers(numba: ModuleType, function: Function, jitted: dict[Function, Any]) -> Any:
    """Numba only calls functions that are jitted too, so do what its user would."""
    if function not in jitted:
        jitted[function] = numba.njit(function)
        names = set(_names(function.__code__))
        modules = [module for name in names if isinstance(module := function.__globals__.get(name), ModuleType)]
        for scope in [function.__globals__, *map(vars, modules)]:
            for name in names:
                helper = scope.get(name)
                if isinstance(helper, FunctionType) and not helper.__module__.startswith("numpy"):
                    scope[name] = _jit_with_helpers(numba, helper, jitted)
    return jitted[function]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
