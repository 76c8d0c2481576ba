"""What the tracer asks of NumPy's operations. `sot.ops.arguments` describes arguments and results.

Each function may raise `Unsupported`, `NeedsConstant` or `WouldRaise`, after which the caller rolls the builder back.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Held
from sot.ir.operands import is_array, scalar_type
from sot.ops import catalogue, windows
from sot.ops.arguments import Opaque
from sot.ops.callouts import custom, objects
from sot.ops.callouts.custom import register_op
from sot.ops.callouts.fake_inputs import is_generator_class, is_sparse_class
from sot.ops.callouts.library import call_library
from sot.ops.numpy import (
    creation,
    draws,
    einsum,
    filters,
    formulas,
    grids,
    indexing,
    joining,
    linalg,
    memory,
    operators,
    ordering,
    products,
    queries,
    reductions,
    repetition,
    selection,
    shapes,
    statistics,
    ufuncs,
)
from sot.ops.numpy.shapes import reshaped_in_place
from sot.ops.registry import ATTRIBUTES, SPELLINGS, Declined

__all__ = [
    "attribute",
    "call",
    "call_method",
    "has_method",
    "is_api",
    "is_foldable",
    "is_index_helper",
    "is_opaque_class",
    "register_op",
    "reshaped_in_place",
]

# Importing a topic declares its spellings.
TOPICS = (
    *(operators, ufuncs, formulas, reductions, statistics, ordering, products, linalg, einsum, filters),
    *(creation, grids, indexing, selection, shapes, joining, repetition, memory, queries, draws),
)

_FLAT_ACCESS: dict[Any, Any] = {operator.getitem: memory.get_flat, operator.setitem: memory.set_flat}
_FOLDABLE = (
    *(np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.min_scalar_type),
    *(np.issubdtype, np.isdtype, np.can_cast, np.broadcast_shapes, np.isscalar),
)


def is_api(function: object) -> bool:
    """Whether calls to it go to `call`. Ask this before inlining, since a registered op may be a Python function."""
    return bool(
        catalogue.ufunc_method(function)
        or catalogue.is_scalar_class(function)
        or catalogue.library_name(function)
        or catalogue.array_method(function)
        or custom.find(function)
        or windows.spelling_of(function)
    )


def is_foldable(function: object) -> bool:
    """Whether it is pure and gives an immutable result, so that it may be called for real on constants."""
    return any(function is foldable for foldable in _FOLDABLE)


def is_index_helper(receiver: object) -> bool:
    """Whether it is `np.mgrid`, `np.r_` or their like, which `call` takes as the receiver of `operator.getitem`."""
    return catalogue.index_helper(receiver) is not None


def is_opaque_class(cls: type) -> bool:
    return is_generator_class(cls) or is_sparse_class(cls)


def call(b: Builder, function: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    if op := custom.find(function):
        return custom.call(b, op, args, kwargs)
    if (method_name := catalogue.array_method(function)) and args and is_array(args[0]):
        return call_method(b, args[0], method_name, args[1:], kwargs)
    if args and (array := memory.flat_source(args[0])) is not None and function in _FLAT_ACCESS:
        return _FLAT_ACCESS[function](b, array, *args[1:])
    if function is operator.getitem and len(args) == 2 and (helper := catalogue.index_helper(args[0])):
        return _build_or_call(b, getattr(np, helper.partition(".")[2]).__getitem__, helper, helper, args[1:], kwargs)
    name = catalogue.python_name(function) or catalogue.library_name(function) or windows.spelling_of(function)
    spelling = name or ""
    leading: list[object] = []
    if name not in SPELLINGS:
        if method := catalogue.ufunc_method(function):
            spelling, leading = f"ufunc.{method[1]}", [method[0]]
            name = name or (method[0].__name__ if method[1] == "__call__" else f"{method[0].__name__}.{method[1]}")
        elif catalogue.is_scalar_class(function):
            name, spelling, leading = f"numpy.{function.__name__}", "generic.__new__", [function]
        elif name and name.startswith("numpy.random.") and is_generator_class(type(getattr(function, "__self__", 0))):
            spelling = f"RandomState.{function.__name__}"
            leading = [draws.Source(name, Held(function.__self__), is_legacy=True)]
    if name is None:
        raise Unsupported(f"`{getattr(function, '__name__', 'this function')}` of an array is not captured")
    if any(isinstance(x, Opaque) for x in (*args, *kwargs.values())):
        return objects.call(b, function, name, args, kwargs)
    return _build_or_call(b, function, name, spelling, args, kwargs, leading)


def _build_or_call(
    b: Builder,
    function: object,
    name: str,
    spelling: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    leading: Sequence[object] = (),
) -> Any:
    if spelling in SPELLINGS:
        with contextlib.suppress(Declined):
            return SPELLINGS[spelling].build(b, [*leading, *args], kwargs)
    return call_library(b, function, name, args, kwargs)


def attribute(b: Builder, receiver: object, name: str) -> Any:
    if isinstance(receiver, Opaque):
        return objects.attribute(b, receiver, name)
    if name not in ATTRIBUTES or not hasattr(_class_of(receiver), name):
        raise Unsupported(
            f"the attribute `{name}` of {'an array' if is_array(receiver) else 'a scalar'} is not captured"
        )
    return ATTRIBUTES[name](b, receiver)


def _class_of(receiver: Any) -> type:
    return np.ndarray if is_array(receiver) else scalar_type(receiver).cls


def has_method(receiver: object, name: str) -> bool:
    if isinstance(receiver, Opaque):
        return objects.has_method(receiver, name)
    is_named = not name.startswith("_") or f"ndarray.{name}" in SPELLINGS
    return is_named and callable(getattr(_class_of(receiver), name, None))


def call_method(b: Builder, receiver: object, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    if isinstance(receiver, Opaque):
        if spelled := SPELLINGS.get(f"{type(receiver.example).__name__}.{name}"):
            with contextlib.suppress(Declined):
                is_legacy = type(receiver.example) is np.random.RandomState
                return spelled.build(b, [draws.Source(spelled.name, receiver.value, is_legacy), *args], kwargs)
        return objects.call_method(b, receiver, name, args, kwargs)
    if not has_method(receiver, name):
        raise Unsupported(f"the method `{name}` is not captured")
    spelling = f"ndarray.{name}"
    return _build_or_call(b, getattr(_class_of(receiver), name), spelling, spelling, [receiver, *args], kwargs)
