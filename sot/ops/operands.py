"""Reads arguments as NumPy would: as sizes, axes, dtypes and flags. Whatever is unusual is declined."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import Unsupported, WouldRaise
from sot.ir.graph import Node, Operand, Value, as_operand, type_of
from sot.ir.operands import array_type, dtype_of, is_array, ndim_of, scalar_type
from sot.ir.primitive import Primitive
from sot.ir.sizes import INT_MAX, INT_MIN, SIZE_MAX, Condition, Expr, Size, Truth, at_least, negation
from sot.ir.types import BOOL, COMPLEX, FLOAT, INT, DType, ScalarType, is_numeric, scalar_type_of
from sot.ops.registry import Declined, decline_unless

BOOLS = np.dtype(np.bool_)
INTP = np.dtype(np.intp)
FLOAT64 = np.dtype(np.float64)
_PYTHON_KINDS = {"b": BOOL, "i": INT, "u": INT, "f": FLOAT, "c": COMPLEX}
MOST_AXES = 31  # NumPy's own limits, for which it has its own errors, start above this.
_LOOK_BACK = 100

_LARGEST_OFFSET = 2**31 - 1


def is_fresh(x: Value) -> bool:
    """Whether an array was computed element by element, so that only its own views share its memory."""
    return x.node is not None and isinstance(x.node.op, p.Elementwise | p.Reduction | p.Product)


def is_constant(x: object) -> bool:
    """Whether it is a number that is known now."""
    return scalar_type_of(x) is not None


def is_scalar(x: object) -> bool:
    if isinstance(x, Value):
        return isinstance(x.type, ScalarType)
    return isinstance(x, Expr | Condition) or is_constant(x)


def python_class(x: Any) -> type | None:
    """bool, int, float or complex, if it is one of Python's own numbers."""
    return scalar_type(x).python if is_scalar(x) else None


def promoted(*operands: Any) -> DType:
    """The common dtype, in which Python's numbers count as weak."""
    return np.result_type(*(cls() if (cls := python_class(x)) else dtype_of(x) for x in operands))


def recent(b: Builder, op: Primitive, operand: Value, *, across_effects: bool) -> Node | None:
    """A node nearby that already applies the op. Sharing its result keeps two equal sizes one symbol."""
    for node in itertools.islice(reversed(b.region.nodes), _LOOK_BACK):
        if node.op == op and node.operands[0] is operand:
            return node
        if not across_effects and (node.has_effect or node.regions):
            break
    return None


def unwrap(b: Builder, x: Any) -> Any:
    """The Python number in a scalar or a 0-d array."""
    if is_array(x):
        x = b.emit(p.Load(), [x], ScalarType(dtype_of(x)))
    if python_class(x):
        return x
    if is_constant(x):
        return x.item()
    dtype = dtype_of(x)
    python = _PYTHON_KINDS[dtype.kind]
    if x.node and isinstance(x.node.op, p.Cast) and dtype == python.dtype and type_of(x.node.operands[0]) == python:
        return x.node.operands[0]
    if earlier := recent(b, p.Unwrap(), x, across_effects=True):
        return as_operand(earlier.result)
    low, high = integer_range(dtype) if python == INT else (INT_MIN, INT_MAX)
    result = Value(python, low, min(high, INT_MAX))
    return as_operand(b.add(p.Unwrap(), [x], [result], can_fail=high > INT_MAX).result)


def integer_range(dtype: DType) -> tuple[int, int]:
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def range_conditions(number: Size, dtype: DType) -> list[Truth]:
    """What must hold for a Python int to fit. A symbolic one always fits int64."""
    low, high = integer_range(dtype)
    if isinstance(number, int):
        return [low <= number <= high]
    return [low <= INT_MIN or at_least(number, low), high >= INT_MAX or at_least(high, number)]


def require_range(b: Builder, number: Size, dtype: DType) -> None:
    for condition in range_conditions(number, dtype):
        b.require(condition)


def ask(b: Builder, truth: Truth) -> bool:
    """The answer, made sure by a guard, or else the likely answer, made sure by a check."""
    truth = b.settle(truth)
    if isinstance(truth, bool):
        return truth
    if b.hint(truth) is not None:
        return b.decide(truth, "the result's layout")
    likely = truth.holds_at(b.estimate(truth.expr))
    b.require(truth if likely else negation(truth))
    return likely


def is_integer(x: Any) -> bool:
    """Whether it can serve as an index or a size."""
    return (is_scalar(x) or is_array(x)) and ndim_of(x) == 0 and dtype_of(x).kind in "iu"


def as_size(b: Builder, x: object) -> Size:
    """Any integer, as a Python int."""
    decline_unless(is_integer(x), "a size or index that is not an integer")
    size: Size = unwrap(b, x)
    decline_unless(not isinstance(size, int) or INT_MIN <= size <= INT_MAX, "an integer past 64 bits")
    return b.simplify(size)


def as_count(b: Builder, x: object) -> Size:
    size = as_size(b, x)
    b.require(at_least(size, 0))
    b.require(at_least(SIZE_MAX, size))
    return size


def as_offset(b: Builder, x: object) -> Size:
    """An integer that is added to sizes, such as the number of a diagonal. NumPy deals with one past a C int."""
    offset = as_size(b, x)
    b.require(at_least(offset, -_LARGEST_OFFSET))
    b.require(at_least(_LARGEST_OFFSET, offset))
    return offset


def as_constant(b: Builder, x: Any, purpose: str) -> Any:
    """A scalar's value now. Any other constant stays as it is."""
    decline_unless(not is_array(x), f"an array as {purpose}")
    return b.constant(x, purpose) if is_scalar(x) else x


def as_int(b: Builder, x: object, purpose: str) -> int:
    decline_unless(is_integer(x), f"{purpose} that is not an integer")
    return int(as_constant(b, x, purpose))


def as_flag(b: Builder, x: Any, purpose: str = "an option") -> bool:
    decline_unless(is_scalar(x) and dtype_of(x).kind in "bi", f"{purpose} that is not a bool")
    return bool(b.constant(x, purpose))


def as_choice(x: object, *choices: str) -> str:
    decline_unless(isinstance(x, str) and x in choices, "this option")
    return str(x)


def as_sequence(x: object) -> list[Any]:
    """The items of a tuple, list or range, or else the one item."""
    return list(x) if isinstance(x, tuple | list | range) else [x]


def as_items(b: Builder, x: object) -> list[Any]:
    """As `as_sequence`, which also reads the elements of a short vector."""
    if not is_array(x) or ndim_of(x) != 1:
        decline_unless(len(as_sequence(x)) <= MOST_AXES)
        return as_sequence(x)
    count = b.hint(b.shape_of(x)[0])
    decline_unless(count is not None and count <= MOST_AXES)
    return [b.emit(p.Load(), [x, n], ScalarType(dtype_of(x))) for n in range(b.constant(b.shape_of(x)[0], "a length"))]


def as_axis(b: Builder, x: object, ndim: int) -> int:
    axis = as_int(b, x, "the axis")
    decline_unless(ndim > 0, "an axis of a scalar")
    if not -ndim <= axis < ndim:
        raise WouldRaise
    return axis % ndim


def as_axes(b: Builder, x: object, ndim: int) -> tuple[int, ...]:
    """Distinct axes in the order given. None is all of them."""
    axes = tuple(range(ndim)) if x is None else tuple(as_axis(b, entry, ndim) for entry in as_sequence(x))
    if len(set(axes)) != len(axes):
        raise WouldRaise
    return axes


def as_shape(b: Builder, x: object) -> tuple[Size, ...]:
    return b.named_shape([as_count(b, size) for size in as_items(b, x)])


def as_dtype(x: Any, default: Any = None) -> DType:
    if x is None:
        fallback: DType = np.dtype(default)
        return fallback
    is_known_class = type(x) is type and (x in (bool, int, float, complex) or x.__module__ == "numpy")
    decline_unless(is_known_class or isinstance(x, str | np.dtype), "this dtype")
    try:
        dtype: DType = np.dtype(x)
    except (TypeError, ValueError, SyntaxError):
        raise WouldRaise from None
    if not is_numeric(dtype):
        raise Declined(f"the dtype {dtype} is not captured")
    return dtype


def require_writable(target: Operand) -> None:
    if not is_array(target) or not array_type(target).writeable:
        raise WouldRaise
    view: Any = target
    while view.node and isinstance(view.node.op, p.View):
        if isinstance(view.node.op, p.Windows):
            raise Unsupported("writing to a view whose elements may overlap is not captured")
        view = view.node.operands[0]
