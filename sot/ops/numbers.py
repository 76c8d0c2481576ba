"""Operators, builtins and `math` functions on Python's own bool, int, float and complex.

A native body fails whenever CPython would raise, or would give a result of another type or an int
past 64 bits. CPython then redoes the operation, so a body may also fail on other rare operands.
The rules themselves are in `sot.ops.scalar_math.python`.
"""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from sot.ops.scalar_math import Vec, cast
from sot.ops.scalar_math.python.rules import Function, Rule, conjugate, find, imag, real
from sot.ops.scalar_math.value import DType

__all__ = ["DTYPES", "apply", "can_fail", "can_flag", "conjugate", "imag", "real", "result_type"]

DTYPES: dict[type, DType] = {
    bool: np.dtype(np.bool_),
    int: np.dtype(np.int64),
    float: np.dtype(np.float64),
    complex: np.dtype(np.complex128),
}
_TYPES = {dtype: type_ for type_, dtype in DTYPES.items()}
_IN_PLACE = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor")
_SPELLINGS: dict[Function, Function] = {
    **{getattr(operator, f"__i{name}__"): getattr(operator, f"__{name}__") for name in _IN_PLACE},
    operator.abs: abs,
    operator.inv: operator.invert,
    pow: operator.pow,
}


def _find(function: Function, operand_types: Sequence[type]) -> Rule | None:
    if not isinstance(function, Hashable):
        return None
    return find(_SPELLINGS.get(function, function), tuple(operand_types))


def _require(function: Function, operand_types: Sequence[type]) -> Rule:
    if found := _find(function, operand_types):
        return found
    raise TypeError(f"{function!r} has no native body for ({', '.join(t.__name__ for t in operand_types)})")


def result_type(function: Function, operand_types: Sequence[type]) -> type | None:
    """The type of the result unless the body fails, or None if there is no body."""
    found = _find(function, operand_types)
    return found.result if found else None


def can_fail(function: Function, operand_types: Sequence[type]) -> bool:
    return _require(function, operand_types).fails


def can_flag(function: Function, operand_types: Sequence[type]) -> bool:
    """Whether the body may leave a floating-point flag behind under `Flags.IGNORED`."""
    found = _require(function, operand_types)
    return not {float, complex}.isdisjoint((*found.operands, found.result))


def apply(function: Function, values: Sequence[Vec]) -> tuple[Vec, Vec | None]:
    """Emit the operation: its result, and whether it failed if it can. It raises no flag.

    Only the arithmetic of floats takes more than one lane.
    """
    found = _require(function, [_TYPES[value.dtype] for value in values])
    emitted = found.emit(*(cast(v, DTYPES[t]) for v, t in zip(values, found.operands, strict=True)))
    result, failed = emitted if found.fails else (emitted, None)
    return replace(result, uniform=False), failed
