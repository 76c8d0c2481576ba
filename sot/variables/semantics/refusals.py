"""Why a call that cannot be traced is a break, and what would help. That depends on what the call is given."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from guards.expression import describe_constant
from sot.variables import libraries
from sot.variables.base import Arguments, Unread, Variable
from sot.variables.exceptions import NO_REMEDY, BreakKind, GraphBreak
from sot.variables.kinds.arrays import is_storable

_REGISTER = "if it gives arrays or numbers, declare it with sot.register_op, which keeps the call in the graph"
_TO_ARRAYS = "none for this call; if it is in a hot loop, take the data out as arrays before the loop"
_BY_MODULE = {
    "pandas": f"{_TO_ARRAYS}, with `.to_numpy()`",
    "xarray": f"{_TO_ARRAYS}, with `.values`",
    "scipy.sparse": "none for this call; if a hot loop fills the matrix, fill arrays and make a `coo_array` after it",
    "numpy.ma": "pass in the data and the mask as two arrays",
    "numpy.matrixlib": "pass in `np.asarray` of it, and multiply with `@`",
}
_BY_DTYPE_KIND = {
    "V": ("raw bytes, or records that hold objects", "pass in each field of numbers as an array of its own"),
    "SUT": ("text", "pass in integer codes, such as `np.unique(..., return_inverse=True)` gives"),
    "O": ("objects", "if they are numbers, pass in `.astype(float)` of the array; otherwise there is none"),
}
_WRITERS = ("logging", "warnings", "pprint")
_DATA = (np.ndarray, np.number, np.bool_, int, float, complex)
_OPTIONS = (str, tuple, types.NoneType, np.dtype, type)


class Given(NamedTuple):
    """What is known of an argument without guarding it. `value` is None for one that was made while tracing."""

    cls: type
    value: object

    @staticmethod
    def of(variable: Variable) -> Given:
        value = getattr(variable, "value", None)
        cls = type(value) if isinstance(variable, Unread) else variable.cls
        return Given(cls, value if value is not None else getattr(variable, "made_from", None))

    @property
    def module(self) -> str:
        module = type.__dict__["__module__"].__get__(self.cls)
        return module if type(module) is str else ""


def opaque_call(function: object, name: str, library: str | None, args: Arguments) -> GraphBreak:
    """The break at a call of compiled code, or of a Python function in a `library` that is not traced."""
    given = [*map(Given.of, args)]
    owner, _, method = name.rpartition(".")
    is_method = bool(given) and any(describe_constant(base) == owner for base in _bases(given[0].cls))
    receiver = given.pop(0) if is_method else None
    if receiver is not None:
        name = _name_of_method(receiver, method)
    reason = (
        f"`{name}` belongs to {library}, whose code is not traced"
        if library
        else f"`{name}` is compiled code whose result cannot be known in advance"
    )
    if library in _WRITERS:
        return GraphBreak(BreakKind.OUTPUT, reason)
    everything = given if receiver is None else [receiver, *given]
    if callback := next(filter(None, map(_callback, given)), None):
        return GraphBreak(BreakKind.OPAQUE_CALL, f"{reason}, and it is given {callback[0]}", callback[1])
    if odd := next(filter(None, map(_odd_array, everything)), None):
        return odd
    own_module = function.__module__ if type(function) in (types.FunctionType, types.BuiltinFunctionType) else None
    modules = [*(each.module for each in everything), own_module or ""]
    remedy = next(filter(None, map(_for_module, modules)), None)
    is_function = not issubclass(type(function), type) and (receiver is None or method == "__call__")
    if remedy is None and is_function and _suit_a_call_out(given):
        remedy = _REGISTER
    return GraphBreak(BreakKind.OPAQUE_CALL, reason, remedy)


def unsupported_call(name: str, args: Arguments) -> GraphBreak:
    """The break at a built-in function or operator that is captured for other arguments."""
    given = [*map(Given.of, args)]
    reason = f"`{name}({', '.join(describe_constant(each.cls) for each in given)})` is not captured"
    return _unsupported(reason, given)


def unsupported_use(reason: str, variable: Variable) -> GraphBreak:
    """The break at some use of a value that the graph cannot hold."""
    return _unsupported(reason, [Given.of(variable)])


def odd_operand(variable: Variable) -> GraphBreak:
    """The break at an argument of NumPy's that is not an array of numbers."""
    given = Given.of(variable)
    if callback := _callback(given):
        return GraphBreak(BreakKind.UNSUPPORTED, f"NumPy or SciPy is given {callback[0]}", callback[1])
    return _unsupported(f"a `{variable.type_name}` as an operand of NumPy's keeps its own behaviour", [given])


def _unsupported(reason: str, given: Sequence[Given]) -> GraphBreak:
    remedy = next(filter(None, (_for_module(each.module) for each in given)), NO_REMEDY)
    return next(filter(None, map(_odd_array, given)), None) or GraphBreak(BreakKind.UNSUPPORTED, reason, remedy)


def _bases(cls: type) -> tuple[type, ...]:
    bases: tuple[type, ...] = type.__dict__["__mro__"].__get__(cls)
    return bases


def _name_of_method(receiver: Given, method: str) -> str:
    """By the class that the user knows, which is seldom the one that defines it."""
    cls = describe_constant(receiver.cls)
    if method == "__call__":
        own = inspect.getattr_static(receiver.value, "__name__", None)
        return own if type(own) is str else f"{cls}.__call__"
    return cls if method == "__init__" else f"{cls}.{method}"


def _for_module(module: str) -> str | None:
    return next((remedy for name, remedy in _BY_MODULE.items() if f"{module}.".startswith(f"{name}.")), None)


def _suit_a_call_out(given: Sequence[Given]) -> bool:
    has_data = not given or any(issubclass(each.cls, _DATA) for each in given)
    return has_data and all(issubclass(each.cls, _DATA + _OPTIONS) for each in given)


def _callback(given: Given) -> tuple[str, str] | None:
    """If it is a function of the user's: what to call it, and the remedy."""
    if issubclass(given.cls, libraries.Decorated):
        return "a decorated function", "none is needed: that function is compiled, and this break only starts the call"
    value = given.value
    if type(value) is types.MethodType:
        value = value.__func__
    elif type(value) is functools.partial:
        value = value.func
    if type(value) is types.FunctionType:
        if libraries.is_library_module(libraries.module_of(value)):
            return None
        value = value.__code__
    if type(value) is not types.CodeType and given.cls not in (types.MethodType, functools.partial):
        return None
    name = f"`{value.co_name}`" if type(value) is types.CodeType and value.co_name.isidentifier() else "a function"
    return name, "none is needed: that function is translated too, and this break only starts the call"


def _odd_array(given: Given) -> GraphBreak | None:
    """If it is one of NumPy's arrays or scalars whose elements the graph cannot hold."""
    value = given.value
    if type(value) not in (np.ndarray, np.memmap) and not issubclass(type(value), np.generic):
        return None
    assert isinstance(value, np.ndarray | np.generic)
    if is_storable(value.dtype):
        return None
    found = next((entry for kinds, entry in _BY_DTYPE_KIND.items() if value.dtype.kind in kinds), None)
    if found is None and value.dtype.char in "gG":
        found = "long doubles", "pass in float64 or complex128, if that is precise enough"
    elif found is None and not value.dtype.isnative:
        native = f"'{value.dtype.name}'" if value.dtype.kind in "Mm" else f"np.{value.dtype.name}"
        found = "byte-swapped numbers", f"pass in a copy, as `.astype({native})` gives"
    return found and GraphBreak(BreakKind.UNSUPPORTED, f"a graph holds no arrays of {found[0]}", found[1])


def attribute_refusal(owner: Variable, name: str) -> GraphBreak:
    return unsupported_use(f"the attribute `{name}` of a `{owner.type_name}` is not captured", owner)
