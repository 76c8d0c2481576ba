"""Recognises the call-outs that native code can perform itself, and notes on each node what it computes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Operand, Value
from sot.ir.operands import array_type, dtype_of, is_array, ndim_of
from sot.ir.sizes import Condition, Expr
from sot.ops.arguments import Opaque
from sot.ops.callouts import fourier
from sot.ops.callouts.fake_inputs import is_sparse_class
from sot.ops.operands import is_scalar, python_class
from sot.ops.registry import Declined, accepts, decline_unless
from sot.primitives import meanings
from sot.primitives.meanings import Form, Meaning, OperandAt

Recognised: TypeAlias = tuple[Form, Sequence[Any]]
"""A form with its arguments."""

_REAL = "bBhHiIlLqQfd"


def note_meaning(b: Builder, node: Node, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
    """The call has been rehearsed, so its arguments are valid as far as their types go."""
    recognise = _RECOGNISERS.get(name)
    if b.precise or recognise is None or not accepts(recognise, 1 + len(args), tuple(kwargs)):
        return
    assert isinstance(node.op, p.Call)
    with contextlib.suppress(Declined):
        form, arguments = recognise(b, *args, **kwargs)
        node.op = replace(node.op, meaning=Meaning(form, tuple(_argument(node, x) for x in arguments)))


def _argument(node: Node, x: Any) -> Any:
    return OperandAt(node.operands.index(x)) if isinstance(x, Value | Expr | Condition) else x


def _real_array(x: object, ndim: int | None = None) -> Value:
    decline_unless(is_array(x) and dtype_of(x).char in _REAL and ndim in (None, ndim_of(x)))
    assert isinstance(x, Value)
    return x


def _is_in_c_order(b: Builder, x: Operand) -> bool:
    return b.array_type(x).dense_order() == tuple(range(ndim_of(x)))


def _sort(gives: Literal["values", "positions", "nothing"]) -> Callable[..., Recognised]:
    def recognise(
        b: Builder, a: object, axis: object = -1, kind: object = None, *, stable: object = None
    ) -> Recognised:
        x = _real_array(a)
        decline_unless(ndim_of(x) > 0 and kind in (None, "quicksort", "stable", "mergesort"))
        decline_unless(type(axis) is int and (stable is None or type(stable) is bool))
        assert isinstance(axis, int)
        return meanings.Sort(axis % ndim_of(x), bool(stable) or kind in ("stable", "mergesort"), gives), [x]

    return recognise


def _unique(
    b: Builder, ar: object, return_index: object = False, return_inverse: object = False, return_counts: object = False
) -> Recognised:
    wanted = return_index, return_inverse, return_counts
    decline_unless(ndim_of(_real_array(ar)) > 0 and all(type(flag) is bool for flag in wanted))
    return meanings.Unique(*map(bool, wanted)), [ar]


def _bincount(b: Builder, x: object, /, weights: object = None, minlength: Any = 0) -> Recognised:
    decline_unless(np.can_cast(dtype_of(_real_array(x, 1)), np.int64))
    decline_unless(isinstance(minlength, Expr) or (type(minlength) is int and minlength.bit_length() < 48))
    return meanings.Bincount(), [x, None if weights is None else _real_array(weights, 1), minlength]


def _table(x: object) -> Value:
    table = _real_array(x, 1)
    decline_unless(array_type(table).strides == (1,))
    return table


def _number(x: Any) -> Operand:
    decline_unless(is_scalar(x) and not (type(x) is int and x.bit_length() > 63) and dtype_of(x).char in _REAL)
    number: Operand = x
    return number


def _keys(b: Builder, x: object) -> Operand:
    if not is_array(x):
        return _number(x)
    decline_unless(ndim_of(_real_array(x)) == 1 or _is_in_c_order(b, x))
    return x


def _search(b: Builder, a: object, v: object, side: object = "left") -> Recognised:
    table, keys = _table(a), _keys(b, v)
    # Whether a Python number widens such a table is up to NumPy's release.
    decline_unless(side in ("left", "right") and not (python_class(keys) and dtype_of(table) == np.float32))
    return meanings.SortedSearch(np.promote_types(dtype_of(table), dtype_of(keys)), side == "right"), [table, keys]


@functools.cache
def _interp_rounds_twice() -> bool:
    """NumPy's compiler may have fused the product with the sum."""
    x, (low, high) = np.linspace(0.1, 2.9, 50), (0.7, 1.9)
    return np.array_equal(np.interp(x, [0, 3], [low, high]), (high - low) / 3 * x + low)


def _interp(b: Builder, x: object, xp: object, fp: object, left: object = None, right: object = None) -> Recognised:
    decline_unless(_interp_rounds_twice())
    ends = [None if end is None else _number(end) for end in (left, right)]
    return meanings.Interpolation(), [_table(xp), _keys(b, x), _real_array(fp, 1), *ends]


def _sparse_product(b: Builder, left: object, right: object, /) -> Recognised:
    matrix, dense = (left, right) if isinstance(left, Opaque) else (right, left)
    decline_unless(isinstance(matrix, Opaque) and is_sparse_class(type(matrix.example)) and is_array(dense))
    assert isinstance(matrix, Opaque) and isinstance(dense, Value)
    example: Any = matrix.example
    decline_unless(example.format in ("csr", "csc") and example.ndim == 2)
    decline_unless({example.dtype.char, dtype_of(dense).char} <= set(f"?{_REAL}FD"))
    decline_unless(np.promote_types(example.dtype, dtype_of(dense)).kind != "b")
    decline_unless(ndim_of(dense) == 1 or (ndim_of(dense) == 2 and dense is right and _is_in_c_order(b, dense)))
    return meanings.SparseProduct(example.format, example.dtype, dense is left), [matrix.value, dense]


def _sparse_star(b: Builder, left: object, right: object, /) -> Recognised:
    """For SciPy's older classes, `*` is the matrix product."""
    decline_unless(any(isinstance(x, Opaque) and type(x.example).__name__.endswith("_matrix") for x in (left, right)))
    return _sparse_product(b, left, right)


_RECOGNISERS: dict[str, Callable[..., Recognised]] = {
    "numpy.sort": _sort("values"),
    "ndarray.sort": _sort("nothing"),
    **dict.fromkeys(("numpy.argsort", "ndarray.argsort"), _sort("positions")),
    "numpy.unique": _unique,
    "numpy.bincount": _bincount,
    **dict.fromkeys(("numpy.searchsorted", "ndarray.searchsorted"), _search),
    "numpy.interp": _interp,
    "operator.matmul": _sparse_product,
    "operator.mul": _sparse_star,
    **{f"{form}_{kind}.dot": _sparse_product for form in ("csr", "csc") for kind in ("array", "matrix")},
    **fourier.RECOGNISERS,
}
