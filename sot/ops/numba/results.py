"""The graph's values for what a Numba function gives, as Python sees it once Numba has boxed it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype

from sot.ir.builder import Builder
from sot.ir.errors import Unsupported
from sot.ir.graph import Unforeseen, Value, as_operand
from sot.ir.sizes import INT_MAX, SIZE_MAX, Expr, Size
from sot.ir.types import BOOL, COMPLEX, FLOAT, INT, ArrayType, ScalarType
from sot.primitives.calls import Nesting

_NUMBERS = ((types.Boolean, BOOL), (types.Integer, INT), (types.Float, FLOAT), (types.Complex, COMPLEX))


def python_number(declared: types.Type) -> ScalarType | None:
    return next((number for family, number in _NUMBERS if isinstance(declared, family)), None)


def is_plain_tuple(declared: types.Type) -> bool:
    return isinstance(declared, types.BaseAnonymousTuple)


def parts(declared: types.Type) -> list[types.Type]:
    """What is in it, through any tuples."""
    return [part for item in declared for part in parts(item)] if is_plain_tuple(declared) else [declared]


def _is_strided(declared: types.Type) -> bool:
    return isinstance(declared, types.Array) and declared.layout == "A" and declared.ndim > 0


class Results:
    """A node's results, and `given`, which is what the caller gets.

    The strides of an array that may not be contiguous are known only at run time. If there are any, the node's function
    has to go through `with_gaps`.
    """

    def __init__(self, b: Builder, declared: types.Type) -> None:
        self._b = b
        self.values: list[Value] = []
        self._gaps: list[int] = []
        self.nesting, self.given = self._declare(declared)
        self.has_gaps = bool(self._gaps)
        if self.has_gaps:
            self.nesting = self.nesting, tuple(self._gaps)

    def _add(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _declare(self, declared: types.Type) -> tuple[Nesting, object]:
        if is_plain_tuple(declared):
            items = [self._declare(item) for item in declared]
            return tuple(nesting for nesting, _ in items), tuple(given for _, given in items)
        if isinstance(declared, types.NoneType):
            return None, None
        if number := python_number(declared):
            return self._add(Value(number)), as_operand(self.values[-1])
        if type(declared) is not types.Array or not python_number(declared.dtype):
            raise Unsupported(f"it gives a `{declared}`, which the graph cannot hold")
        return self._add(Value(self._array_type(declared))), self.values[-1]

    def _array_type(self, declared: types.Array) -> ArrayType:
        sizes = [self._b.new_size() for _ in range(declared.ndim)]
        self.values += sizes
        order = range(declared.ndim)[:: -1 if declared.layout == "F" else 1]
        layout = ArrayType.dense(as_dtype(declared.dtype), [*map(Expr.of, sizes)], order)
        strides: Sequence[Size] = layout.strides
        if _is_strided(declared):
            gaps = [Value(INT, 0, SIZE_MAX) for _ in sizes]
            self._gaps += map(self._add, gaps)
            strides = [sum(map(Expr.of, gaps[axis:])) + 1 for axis in range(declared.ndim)]
        return ArrayType(layout.dtype, layout.shape, tuple(strides), declared.mutable)


def _flattened(returned: object) -> list[object]:
    return [part for item in returned for part in _flattened(item)] if type(returned) is tuple else [returned]


def with_gaps(expected: Sequence[types.Type], returned: object) -> object:
    """What was returned, and by how many elements each stride of its strided arrays exceeds the next, or 1.

    The graph takes strides to be positive and in C's order, since it lays out new arrays by that. What does not fit is
    found here, because Python must not go on with the pair.
    """
    gaps: list[int] = []
    for declared, part in zip(expected, _flattened(returned), strict=True):
        if isinstance(declared, types.Array) and not (type(part) is np.ndarray and part.flags.aligned):
            return Unforeseen(returned)
        if type(part) is int and part > INT_MAX:
            return Unforeseen(returned)
        if isinstance(part, np.ndarray) and _is_strided(declared):
            steps = [*part.strides, part.itemsize]
            differences = [outer - inner for outer, inner in itertools.pairwise(steps)]
            if any(difference < 0 or difference % part.itemsize for difference in differences):
                return Unforeseen(returned)
            gaps += (difference // part.itemsize for difference in differences)
    return returned, tuple(gaps)
