"""How much memory arrays take, and how much more than the plain code the compiler may use to save time."""

from __future__ import annotations

from collections.abc import Iterable

from sot.ir.graph import Operand, type_of
from sot.ir.sizes import Size
from sot.ir.types import ArrayType

SLACK_BYTES = 32 << 20
_SHARE = 8


def bytes_of(operand: Operand) -> Size:
    """What it takes as a fresh array. A scalar takes nothing."""
    declared = type_of(operand)
    return declared.size * declared.dtype.itemsize if isinstance(declared, ArrayType) else 0


def total_bytes(operands: Iterable[Operand]) -> Size:
    return sum(map(bytes_of, operands))


def allowance(held: Iterable[Operand]) -> Size:
    """The extra bytes that one transformation may take, where the plain code holds these arrays."""
    types = {operand: type_of(operand) for operand in held}
    dense = [x for x, type in types.items() if isinstance(type, ArrayType) and type.dense_order() is not None]
    return SLACK_BYTES + total_bytes(dense) // _SHARE
