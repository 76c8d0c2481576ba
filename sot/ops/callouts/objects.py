"""Random generators and SciPy's sparse matrices, which the graph holds only to pass them to call-outs."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.sizes import at_least
from sot.ir.types import INT
from sot.ops.arguments import Opaque
from sot.ops.callouts.fake_inputs import is_generator_class, is_sparse_class
from sot.ops.callouts.library import call_library
from sot.ops.callouts.nodes import add_call
from sot.ops.callouts.results import NewObject

SPARSE_METHODS = ("dot", "multiply", "transpose", "conj", "diagonal", "sum", "mean", "toarray", "tocsr", "tocsc")
SPARSE_OPERATORS = ("matmul", "mul", "add", "sub", "neg", "truediv")


def has_method(receiver: Opaque, name: str) -> bool:
    cls = type(receiver.example)
    if is_sparse_class(cls):
        return name in SPARSE_METHODS
    return is_generator_class(cls) and not name.startswith("_") and callable(getattr(cls, name, None))


def call_method(b: Builder, receiver: Opaque, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    cls = type(receiver.example)
    if not has_method(receiver, name):
        raise Unsupported(f"the method `{name}` of a `{cls.__name__}` is not captured")
    return call_library(b, getattr(cls, name), f"{cls.__name__}.{name}", [receiver, *args], kwargs)


def attribute(b: Builder, receiver: Opaque, name: str) -> Any:
    example: Any = receiver.example
    label = f"{type(example).__name__}.{name}"
    if not is_sparse_class(type(example)) or name not in ("shape", "nnz", "T"):
        raise Unsupported(f"the attribute `{label}` is not captured")
    expected = {"shape": (INT,) * example.ndim, "nnz": INT}.get(name) or NewObject(example.T)
    result = add_call(b, operator.attrgetter(name), label, [receiver], {}, expected, effectful=name != "shape")
    for size in result if name == "shape" else ():
        b.require(at_least(size, 0))
    return result


def call(b: Builder, function: Any, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    """A function that has one of these objects among its arguments."""
    is_python = name.startswith(("operator.", "builtins."))
    objects = [x.example for x in (*args, *kwargs.values()) if isinstance(x, Opaque)]
    if is_python and name.partition(".")[2] not in SPARSE_OPERATORS:
        if name in ("operator.truth", "builtins.bool") and is_generator_class(type(objects[0])):
            return True
        raise Unsupported(f"`{name}` of a `{type(objects[0]).__name__}` is not captured")
    return call_library(b, function, name, args, kwargs)
