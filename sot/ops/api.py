"""What the tracer asks of NumPy's operations. `sot.ops.arguments` describes arguments and results.

Each function may raise `Unsupported`, `NeedsConstant` or `WouldRaise`, after which the caller rolls the builder back.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ops import catalogue, creation, indexing, operators, products  # noqa: F401
from sot.ops.registry import ATTRIBUTES, SPELLINGS


def is_api(function: object) -> bool:
    return bool(
        catalogue.ufunc_method(function) or catalogue.is_scalar_class(function) or catalogue.library_name(function)
    )


def is_foldable(function: object) -> bool:
    return any(function is f for f in (np.dtype, np.finfo, np.iinfo, np.result_type, np.issubdtype, np.promote_types))


def is_opaque_class(cls: type) -> bool:
    return False


def call(b: Builder, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = catalogue.python_name(function) or catalogue.library_name(function)
    if name not in SPELLINGS:
        if method := catalogue.ufunc_method(function):
            name, args = f"ufunc.{method[1]}", [method[0], *args]
        elif catalogue.is_scalar_class(function):
            name, args = "generic.__new__", [function, *args]
    if name not in SPELLINGS:
        raise Unsupported(f"`{name}` is not captured")
    return SPELLINGS[name].build(b, args, kwargs)


def attribute(b: Builder, receiver: Any, name: str) -> Any:
    if name not in ATTRIBUTES:
        raise Unsupported(f"the attribute `{name}` of an array is not captured")
    return ATTRIBUTES[name](b, receiver)


def has_method(receiver: Any, name: str) -> bool:
    return f"ndarray.{name}" in SPELLINGS


def call_method(b: Builder, receiver: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    return SPELLINGS[f"ndarray.{name}"].build(b, [receiver, *args], kwargs)


def register_op(fn: Any = None, *, infer: Any) -> Any:
    raise NotImplementedError
