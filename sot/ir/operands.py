"""Questions about operands that need no analysis: their types, and the arrays that they are views of."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeGuard, cast

import numpy as np

from sot.ir.graph import Node, Operand, Value, type_of, values_in
from sot.ir.primitive import AffineView, AxisIndex, View
from sot.ir.sizes import Size
from sot.ir.types import ArrayType, DType, NumericType, ObjectType, ScalarType, broadcast_shape


def is_array(x: object) -> TypeGuard[Value]:
    return isinstance(x, Value) and isinstance(x.type, ArrayType)


def array_type(operand: Operand) -> ArrayType:
    assert isinstance(operand, Value) and isinstance(operand.type, ArrayType)
    return operand.type


def scalar_type(operand: Operand) -> ScalarType:
    declared = type_of(operand)
    assert isinstance(declared, ScalarType)
    return declared


def numeric_type(operand: Operand) -> NumericType:
    declared = type_of(operand)
    assert not isinstance(declared, ObjectType)
    return declared


def dtype_of(operand: Operand) -> DType:
    return numeric_type(operand).dtype


def shape_of(operand: Operand) -> tuple[Size, ...]:
    return numeric_type(operand).shape


def ndim_of(operand: Operand) -> int:
    return numeric_type(operand).ndim


def sizes_in(operands: Sequence[Operand]) -> tuple[Size, ...]:
    """Operands that their primitive's type rule holds to be Python ints."""
    return cast("tuple[Size, ...]", tuple(operands))


def values_of(operands: Iterable[Operand]) -> list[Value]:
    return [value for operand in operands for value in values_in(operand)]


def arrays_of(operands: Iterable[Operand]) -> list[Value]:
    return [operand for operand in operands if isinstance(operand, Value) and isinstance(operand.type, ArrayType)]


def fills_result(node: Node) -> bool:
    """Whether broadcasting an elementwise node's operands together already gives its result's shape."""
    together, wanted = broadcast_shape(*map(numeric_type, node.operands)), shape_of(node.result)
    return len(together) == len(wanted) and all(
        have != 1 or want == 1 for have, want in zip(together, wanted, strict=True)
    )


def is_view(node: Node | None) -> bool:
    return node is not None and isinstance(node.op, View) and isinstance(node.results[0].type, ArrayType)


def viewed(node: Node | None) -> Value:
    """The array that a view is taken of."""
    assert node is not None and isinstance(node.operands[0], Value)
    return node.operands[0]


def base_of(value: Value) -> Value:
    """The array whose memory this one shows, through any number of views."""
    while is_view(value.node):
        value = viewed(value.node)
    return value


def index_map(view: Node) -> tuple[AxisIndex, ...] | None:
    """Where each element of a view lies in the array that it is taken of, if that is affine."""
    if not isinstance(view.op, AffineView):
        return None
    return view.op.index_map(array_type(viewed(view)), array_type(view.result), sizes_in(view.operands[1:]))


def operand_key(operand: Operand) -> tuple[type, object]:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0."""
    if isinstance(operand, float | complex | np.generic):
        return type(operand), np.asarray(operand).tobytes()
    return type(operand), operand
