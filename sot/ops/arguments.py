"""What the tracer passes to an operation, besides operands and constants.

Arguments and results are tuples, lists, dicts and slices of: graph operands, immutable constants
(None, Ellipsis, strings, ranges, dtypes, classes, NumPy's functions), and the classes here.
"""

from __future__ import annotations

from dataclasses import dataclass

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
