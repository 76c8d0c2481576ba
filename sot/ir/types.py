"""What a value in the graph can be: an array, a number or some other Python object."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from sot.ir.sizes import Size, product

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, DType]

NUMERIC_DTYPES: frozenset[DType] = frozenset(map(np.dtype, "?bhilqBHILQefdFD"))
"""The dtypes that the graph computes with. Arrays of any other dtype are plain objects."""


def is_numeric(dtype: DType) -> bool:
    """On Windows a long double equals a float64, but its scalars have another class."""
    return dtype.kind in "biufc" and dtype.metadata is None and dtype in NUMERIC_DTYPES and dtype.char not in "gG"


def is_same_class(one: DType, other: DType) -> bool:
    """Two C types of one size, such as `long` and `long long`, have equal dtypes, but scalars of different classes."""
    return one == other and one.char == other.char


@dataclass(frozen=True, slots=True)
class ArrayType:
    """An aligned `np.ndarray`, of any rank including 0.

    Strides count elements. They say nothing about an axis whose size is 1, or about an empty array.
    """

    dtype: DType
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    writeable: bool = True

    @staticmethod
    def dense(dtype: Any, shape: Sequence[Size], order: Sequence[int] | None = None) -> ArrayType:
        """A fresh array. `order` lists the axes from outermost to innermost; the default is C order."""
        strides: list[Size] = [0] * len(shape)
        step: Size = 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = step
            step = step * shape[axis]
        return ArrayType(np.dtype(dtype), tuple(shape), tuple(strides))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape of a type whose sizes have all been evaluated."""
        return cast("tuple[int, ...]", self.shape)

    def dense_order(self) -> tuple[int, ...] | None:
        """The `order` with which `dense` gives this layout, if the forms show that there is one."""
        left = [axis for axis in reversed(range(self.ndim)) if self.shape[axis] != 1]
        order: list[int] = []
        step: Size = 1
        while left:
            axis = next((axis for axis in left if self.strides[axis] == step), None)
            if axis is None:
                return None
            left.remove(axis)
            order.insert(0, axis)
            step = step * self.shape[axis]
        for axis in range(self.ndim):
            if self.shape[axis] == 1:
                order.insert(axis, axis)
        return tuple(order)

    def map_sizes(self, change: Callable[[Size], Size]) -> ArrayType:
        return ArrayType(self.dtype, tuple(map(change, self.shape)), tuple(map(change, self.strides)), self.writeable)


@dataclass(frozen=True, slots=True)
class ScalarType:
    """A NumPy scalar, or a Python number held in `dtype`. A Python int that leaves int64 is a side exit."""

    dtype: DType
    python: type | None = None

    @property
    def cls(self) -> type:
        return self.python or self.dtype.type

    @property
    def shape(self) -> tuple[Size, ...]:
        return ()

    @property
    def ndim(self) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class ObjectType:
    """Any Python object. Only call-outs can look inside it."""


NumericType: TypeAlias = ArrayType | ScalarType
Type: TypeAlias = NumericType | ObjectType

BOOL = ScalarType(np.dtype(np.bool_), bool)
INT = ScalarType(np.dtype(np.int64), int)
FLOAT = ScalarType(np.dtype(np.float64), float)
COMPLEX = ScalarType(np.dtype(np.complex128), complex)
OBJECT = ObjectType()
PYTHON_NUMBERS: dict[type, ScalarType] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


def broadcast_shape(*operands: NumericType) -> tuple[Size, ...]:
    shapes = [operand.shape for operand in operands]
    return tuple(
        next((shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis] != 1), 1)
        for axis in range(-max(map(len, shapes), default=0), 0)
    )


def scalar_type_of(value: object) -> ScalarType | None:
    cls = type(value)
    if cls in PYTHON_NUMBERS:
        return PYTHON_NUMBERS[cls]
    if issubclass(cls, np.generic):
        dtype = np.dtype(cls)
        if dtype.type is cls and is_numeric(dtype):
            return ScalarType(dtype)
    return None
