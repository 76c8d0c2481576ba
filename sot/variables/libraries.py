"""Which Python functions are traced, and which are left to run as they are."""

from __future__ import annotations

import sys
import weakref
from types import FunctionType
from typing import Any

# Their insides are compiled code and checks: tracing them gives many breaks and no graph.
_OPAQUE_PACKAGES = frozenset(
    {
        *("numpy", "scipy", "pandas", "matplotlib", "sklearn", "skimage", "PIL", "sympy", "networkx", "xarray"),
        *("torch", "jax", "numba", "llvmlite", "dask", "tqdm", "rich", "h5py", "pytest", "_pytest", "hypothesis"),
    }
)
_TRACED_STANDARD_MODULES = frozenset(
    {
        "collections",
        "collections.abc",
        "heapq",
        "contextlib",
        "copy",
        "dataclasses",
        "enum",
        "functools",
        "types",
        "colorsys",
    }
)
_TRACED_NUMPY = ("vectorize.__init__", "_get_vectorize_dtype")  # They only note their arguments.
TRACED_DRAWS = frozenset(
    f"Random.{name}"
    for name in (
        *("randrange", "randint", "choice", "shuffle", "_randbelow_with_getrandbits", "uniform", "triangular", "gauss"),
        *("normalvariate", "lognormvariate", "expovariate", "paretovariate", "weibullvariate", "sample", "choices"),
    )
)
_TRACED_OWN_MODULES = (
    "sot.variables.polyfills",
    "sot.nn",
    "sot.optim",
    "sot.compat",
    "sot.wrapper",
    "sot.conventions",
    "sot.checks",
    "sot.gradients",
    "sot.autodiff.derivative",
    "sot.autodiff.intrinsics",
)
_STANDARD_FOLDER = (getattr(weakref, "__file__", None) or "").rpartition("weakref")[0]

_disabled: weakref.WeakSet[Any] = weakref.WeakSet()


class Decorated:
    """The base of what `symbolic_translate` returns. In a trace it stands for the callable that it wraps."""

    __wrapped__: Any
    _inlined: Any  # What a trace calls: the same, behind the checks of its `input_spec`.


def disable(function: Any) -> None:
    _disabled.add(function)


def is_disabled(function: FunctionType) -> bool:
    return function in _disabled


def module_of(function: FunctionType) -> str:
    name = dict.get(function.__globals__, "__name__")
    return name if type(name) is str else ""


def library_of(function: FunctionType) -> str | None:
    """The package that it belongs to, if that is one whose code is never traced."""
    module = module_of(function)
    package = module.partition(".")[0]
    if package == "sot":
        return None if module.startswith(_TRACED_OWN_MODULES) else package
    if package in _OPAQUE_PACKAGES:
        is_operator = module == "numpy.lib.mixins"  # Those are the operators of users' array classes.
        return None if is_operator or function.__code__.co_qualname in _TRACED_NUMPY else package
    if module == "random" and function.__code__.co_qualname in TRACED_DRAWS:
        return None
    if package in sys.stdlib_module_names and module not in _TRACED_STANDARD_MODULES:
        filename = function.__code__.co_filename  # A user's own `random.py` or `test` is not the library's.
        return package if filename.startswith((_STANDARD_FOLDER, "<frozen")) else None
    return None


def is_library_module(module: str) -> bool:
    """Whether the module with this name is `sot`'s, the standard library's, or in a package that is never traced."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # A user's own `random.py` or `test` is not the library's.
        return (getattr(sys.modules.get(package), "__file__", None) or _STANDARD_FOLDER).startswith(_STANDARD_FOLDER)
    return package == "sot" or package in _OPAQUE_PACKAGES


def is_users(namespace: dict[str, Any]) -> bool:
    """Whether a report should name lines of the module with these globals."""
    name = dict.get(namespace, "__name__")
    return type(name) is not str or not (
        name.startswith("sot.") or name in _TRACED_STANDARD_MODULES or name == "random"
    )


def is_own_module(namespace: dict[str, Any]) -> bool:
    name = dict.get(namespace, "__name__")
    return type(name) is str and name.startswith("sot.")
