"""Recognises the functions that are captured, by identity, and gives their dotted names."""

from __future__ import annotations

import builtins
import operator
import sys
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

import numpy as np

from sot.ir.graph import Held

_LIBRARIES = (
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.lib.stride_tricks",
    "numpy.lib.scimath",
    *(f"numpy.polynomial.{family}" for family in ("polynomial", "chebyshev", "legendre", "hermite", "laguerre")),
    "numpy.random",
    "random",
    "scipy.special",
    "scipy.linalg",
    "scipy.fft",
    "scipy.ndimage",
)
_ORIGINS = ("numpy", "scipy", "random", "_random")
_WRAPPERS = (("uarray", "_Function"), ("functools", "_lru_cache_wrapper"))  # As in `scipy.fft`.
_CAPTURED_CLASSES = ("numpy.ndarray", "numpy.random.RandomState")
_UFUNC_METHODS = ("reduce", "accumulate", "outer", "at", "reduceat", "__call__")
_BUILTINS = (
    "abs",
    "len",
    "pow",
    "divmod",
    "round",
    "int",
    "float",
    "bool",
    "complex",
    "sum",
    "min",
    "max",
    "any",
    "all",
)

_names: dict[int, tuple[object, str]] = {}
_unread = list(_LIBRARIES)
_python_names = {id(getattr(operator, name)): f"operator.{name}" for name in operator.__all__}
_python_names |= {id(getattr(builtins, name)): f"builtins.{name}" for name in _BUILTINS}
_python_names[id(operator.inv)] = "operator.invert"
_index_helpers = {id(getattr(np, name)): f"numpy.{name}" for name in ("mgrid", "ogrid", "r_", "c_", "s_", "index_exp")}


def _is_library_function(function: Any) -> bool:
    """Whether it is the library's own, and not something that a user has put in its place."""
    cls = type(function)
    if cls is MethodType:
        return _is_library_function(function.__func__)
    if cls is FunctionType:
        origin = function.__globals__.get("__name__")
    elif cls is BuiltinFunctionType:
        origin = function.__module__ or type(function.__self__).__module__
    elif cls is np.ufunc or cls is type(np.sum):
        return True
    elif (cls.__module__, cls.__name__) in _WRAPPERS:
        return _is_library_function(getattr(function, "__wrapped__", None))
    elif cls.__name__ in ("cython_function_or_method", "fused_cython_function"):
        origin = function.__module__
    else:
        return False
    return isinstance(origin, str) and origin.partition(".")[0] in _ORIGINS


def _read_libraries() -> None:
    """Learn the names in each library that the program has imported since the last time."""
    for library in [library for library in _unread if library in sys.modules]:
        members = vars(sys.modules[library])
        if getattr(members.get("__spec__"), "_initializing", False):
            continue
        for name in members.get("__all__") or [name for name in members if not name.startswith("_")]:
            member, dotted = members.get(name), f"{library}.{name}"
            if _is_library_function(member) or dotted in _CAPTURED_CLASSES:
                is_alias = getattr(member, "__name__", name) != name
                if not is_alias or id(member) not in _names:
                    _names[id(member)] = member, _names[id(member)][1] if _is_elsewhere(member, library) else dotted
        if library in _unread:
            _unread.remove(library)


def _is_elsewhere(member: object, library: str) -> bool:
    """Whether an earlier library has already named it."""
    return id(member) in _names and _names[id(member)][1].rpartition(".")[0] != library


def library_name(function: object) -> str | None:
    """Such as `numpy.linalg.solve`."""
    if id(function) not in _names:
        _read_libraries()
    return _names[id(function)][1] if id(function) in _names else None


def python_name(function: object) -> str | None:
    """Such as `operator.add` or `builtins.abs`."""
    return _python_names.get(id(function))


def index_helper(receiver: object) -> str | None:
    """Such as `numpy.mgrid`."""
    return _index_helpers.get(id(receiver.value if isinstance(receiver, Held) else receiver))


def is_ufunc(function: object) -> bool:
    """Those that only take objects, as from `np.frompyfunc`, run Python code."""
    return type(function) is np.ufunc and not (function.types and all("O" in loop for loop in function.types))


def ufunc_method(function: Any) -> tuple[np.ufunc, str] | None:
    if is_ufunc(function):
        return function, "__call__"
    if type(function) is BuiltinFunctionType and is_ufunc(function.__self__) and function.__name__ in _UFUNC_METHODS:
        return function.__self__, function.__name__  # type: ignore[return-value]
    return None


def is_scalar_class(function: object) -> bool:
    return type(function) is type and issubclass(function, np.number | np.bool_) and function.__module__ == "numpy"


def array_method(function: Any) -> str | None:
    """The name of a method taken from the class, as in `np.ndarray.sum`."""
    is_method = type(function) is MethodDescriptorType and function.__objclass__ is np.ndarray
    return function.__name__ if is_method and not function.__name__.startswith("_") else None
