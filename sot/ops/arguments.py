"""What the tracer passes to an operation, besides operands and constants.

Arguments and results are tuples, lists, dicts and slices of: graph operands, immutable constants
(None, Ellipsis, strings, ranges, dtypes, classes, NumPy's functions), and the classes here.
A result may also be a named tuple, as from `np.linalg.eigh`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sot.ir.graph import Value
from sot.ir.sizes import Size
from sot.ir.types import DType


@dataclass(frozen=True)
class SymbolicRange:
    """A `range` whose bounds are not all constants."""

    start: Size
    stop: Size
    step: Size
    length: Size


@dataclass(frozen=True)
class Listed:
    """A real list, read at run time: one that the caller passed as data, or that a loop has built.

    `np.asarray` of each item is expected to have this dtype and shape, where None is any size.
    That is a prediction, which the call-out that converts the list checks.
    """

    value: Value
    length: Size
    dtype: DType
    item_shape: tuple[Size | None, ...]


@dataclass(frozen=True, eq=False)
class Opaque:
    """An object that is only passed to call-outs, such as a random generator or a sparse matrix.

    `example` is this call's object, to be looked at and never changed. Only its class is guarded.
    """

    value: Value
    example: object


def like(sequence: Any, items: list[Any]) -> Any:
    """The items in a list, tuple or named tuple of the same class."""
    return getattr(type(sequence), "_make", type(sequence))(items)


def map_leaves(nest: object, change: Callable[[Any], Any]) -> Any:
    if isinstance(nest, tuple | list):
        return like(nest, [map_leaves(item, change) for item in nest])
    if isinstance(nest, dict):
        return {key: map_leaves(item, change) for key, item in nest.items()}
    if isinstance(nest, slice):
        return slice(*(map_leaves(part, change) for part in (nest.start, nest.stop, nest.step)))
    return change(nest)


def leaves(nest: object) -> Iterator[Any]:
    found: list[Any] = []
    map_leaves(nest, found.append)
    return iter(found)
