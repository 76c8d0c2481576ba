"""Products of vectors, matrices and tensors, and norms."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.errors import WouldRaise
from sot.ir.operands import dtype_of, is_array, ndim_of
from sot.ir.sizes import equal, product
from sot.ir.types import ScalarType
from sot.ops.layout import dense, dense_or_scalar, miniature, order_of, require_room
from sot.ops.numpy.conversion import as_array, as_strong, cast
from sot.ops.numpy.operators import binary
from sot.ops.numpy.reductions import delivered, reduce, reduce_with, reduced_axes, squared_modulus
from sot.ops.numpy.shapes import diagonal, imaginary_part, real_part
from sot.ops.numpy.ufuncs import apply, call_ufunc, resolve, unwarned
from sot.ops.numpy.views import Span, along, broadcast, copied, flattened, permuted, reshaped_for_reading, with_new_axes
from sot.ops.operands import FLOAT64, as_axes, as_constant, as_flag, as_int, is_integer, is_scalar
from sot.ops.registry import declare, decline_unless


@declare("operator.matmul", "numpy.linalg.matmul")
def multiply_matrices(b: Builder, left: object, right: object, /) -> Any:
    left, right = as_array(b, left), as_array(b, right)
    if not ndim_of(left) or not ndim_of(right):
        raise WouldRaise
    dtype = resolve(np.matmul, [left, right])[-1]
    b.require(equal(b.shape_of(left)[-1], b.shape_of(right)[-min(2, ndim_of(right))]))
    if ndim_of(left) > 2 and ndim_of(right) > 2:
        (left, right), batch = broadcast(b, [left, right], skipped=2)
    else:
        batch = b.shape_of(left)[:-2] + b.shape_of(right)[:-2]
    shape = (*batch, *b.shape_of(left)[-2:-1], *(b.shape_of(right)[-1:] if ndim_of(right) > 1 else ()))
    order = None
    if len(batch) > 1:
        outer_order = order_of(np.matmul(*(_square_miniature(b, x) for x in (left, right))))
        order = [*(axis for axis in outer_order if axis < len(batch)), *range(len(batch), len(shape))]
    if len(shape) > 1:
        require_room(b, dtype, shape)
    return b.emit(p.MatMul(), [cast(b, left, dtype), cast(b, right, dtype)], dense_or_scalar(dtype, shape, order))


def _square_miniature(b: Builder, x: Any) -> Any:
    """A miniature whose matrices are 1 by 1, so that any two can be multiplied."""
    return miniature(b, x)[(..., *[slice(1)] * min(2, ndim_of(x)))]


@declare("numpy.matmul")
def matmul(b: Builder, left: object, right: object, /, out: object = None) -> Any:
    return delivered(b, multiply_matrices(b, left, right), out)


@declare("operator.imatmul")
def matmul_in_place(b: Builder, left: object, right: object, /) -> Any:
    decline_unless(is_array(left) and is_array(right) and ndim_of(right) > 1)
    return matmul(b, left, right, left)


def contract(b: Builder, left: Any, right: Any, left_axes: Sequence[int], right_axes: Sequence[int]) -> Any:
    """Sum over pairs of axes, as one matrix product. The result is an array in C order."""
    left_shape, right_shape = b.shape_of(left), b.shape_of(right)
    for one, other in zip(left_axes, right_axes, strict=True):
        b.require(equal(left_shape[one], right_shape[other]))
    rows = [axis for axis in range(len(left_shape)) if axis not in left_axes]
    columns = [axis for axis in range(len(right_shape)) if axis not in right_axes]
    row_sizes, column_sizes = [left_shape[a] for a in rows], [right_shape[a] for a in columns]
    left_depth, right_depth = product([left_shape[a] for a in left_axes]), product([right_shape[a] for a in right_axes])
    left = reshaped_for_reading(b, permuted(b, left, [*rows, *left_axes]), [product(row_sizes), left_depth])
    right = reshaped_for_reading(b, permuted(b, right, [*right_axes, *columns]), [right_depth, product(column_sizes)])
    return reshaped_for_reading(b, multiply_matrices(b, left, right), row_sizes + column_sizes)


def _lone_product(b: Builder, left: Any, right: Any) -> Any:
    """NumPy's `dot` of two single elements adds nothing to their product, so that it can be -0.0."""
    shape = [1] * (ndim_of(left) + ndim_of(right) - 2)
    single = reshaped_for_reading(b, apply(b, np.multiply, left, right), shape)
    return copied(b, single) if shape else b.emit(p.Load(), [single], ScalarType(dtype_of(single)))


def _product_over(b: Builder, left: object, right: object, right_axis: int) -> Any:
    """`dot` and `inner`: sum over the last axis of one and this axis of the other."""
    left, right = as_strong(b, left), as_strong(b, right)
    if not ndim_of(left) or not ndim_of(right):
        decline_unless(
            ndim_of(left) + ndim_of(right) < 2 and dtype_of(left).kind + dtype_of(right).kind in ("ii", "bb")
        )
        return apply(b, np.multiply, left, right)
    right_axis = max(0, ndim_of(right) + right_axis)
    if ndim_of(left) <= 2 and ndim_of(right) <= 2:
        is_for_blas = np.result_type(dtype_of(left), dtype_of(right)).char in "fdFD"
        if is_for_blas and {*b.shape_of(left), *b.shape_of(right)} == {1}:
            return _lone_product(b, left, right)
        return multiply_matrices(b, left, permuted(b, right, [1, 0]) if right_axis else right)
    with unwarned(b):
        return contract(b, left, right, [ndim_of(left) - 1], [right_axis])


@declare("numpy.dot", "ndarray.dot")
def dot(b: Builder, left: object, right: object, /) -> Any:
    return _product_over(b, left, right, -2)


@declare("numpy.inner")
def inner(b: Builder, left: object, right: object, /) -> Any:
    return _product_over(b, left, right, -1)


def _conjugated(b: Builder, x: Any) -> Any:
    return apply(b, np.conjugate, x) if dtype_of(x).kind == "c" else x


@declare("numpy.vdot")
def vdot(b: Builder, left: object, right: object, /) -> Any:
    with unwarned(b):
        return multiply_matrices(b, _conjugated(b, flattened(b, as_array(b, left))), flattened(b, as_array(b, right)))


@declare("numpy.outer")
def outer(b: Builder, left: object, right: object, /, out: object = None) -> Any:
    column = with_new_axes(b, flattened(b, as_array(b, left)), [1])
    return call_ufunc(b, np.multiply, column, flattened(b, as_array(b, right)), out=out)


@declare("numpy.tensordot")
def tensordot(b: Builder, left: object, right: object, /, axes: Any = 2) -> Any:
    left, right = as_array(b, left), as_array(b, right)
    if is_integer(axes):
        count = as_int(b, axes, "the number of axes")
        axes = tuple(range(-count, 0)), tuple(range(count))
    decline_unless(isinstance(axes, tuple | list) and len(axes) == 2 and None not in axes)
    left_axes, right_axes = as_axes(b, axes[0], ndim_of(left)), as_axes(b, axes[1], ndim_of(right))
    if len(left_axes) != len(right_axes):
        raise WouldRaise
    return contract(b, left, right, left_axes, right_axes)


@declare("numpy.cross")
def cross(b: Builder, left: object, right: object, /) -> Any:
    pair = [as_array(b, left), as_array(b, right)]
    decline_unless(all(ndim_of(x) > 0 and b.prefers(equal(b.shape_of(x)[-1], 3)) for x in pair))
    dtype = np.result_type(*map(dtype_of, pair))
    u, v = ([along(b, cast(b, x, dtype), ndim_of(x) - 1, Span(n, 1)) for n in range(3)] for x in pair)
    parts = [
        apply(b, np.subtract, apply(b, np.multiply, u[i], v[j]), apply(b, np.multiply, u[j], v[i]))
        for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    batch = b.shape_of(parts[0])[:-1]
    return b.emit(p.Concatenate(len(batch)), parts, dense(dtype, (*batch, 3)))


@declare("numpy.trace", "ndarray.trace")
def trace(
    b: Builder, /, a: object, offset: object = 0, axis1: object = 0, axis2: object = 1, dtype: object = None
) -> Any:
    return reduce_with(b, np.add, diagonal(b, a, offset, axis1, axis2), -1, dtype)


def _euclidean_length(b: Builder, x: Any) -> Any:
    """The norm of all elements, which NumPy takes from dot products."""
    order = b.array_type(x).dense_order()
    x = flattened(b, permuted(b, x, order)) if order is not None else x
    parts = [real_part(b, x), imaginary_part(b, x)] if dtype_of(x).kind == "c" else [x]
    squares = [
        multiply_matrices(b, part, part)
        if ndim_of(part) == 1
        else reduce(b, np.add, squared_modulus(b, part), range(ndim_of(part)))
        for part in parts
    ]
    return apply(b, np.sqrt, squares[0] if len(squares) == 1 else apply(b, np.add, *squares))


@declare("numpy.linalg.norm")
def norm(b: Builder, /, x: object, ord: object = None, axis: object = None, keepdims: object = False) -> Any:
    x = as_array(b, x)
    x = x if dtype_of(x).kind in "fc" else cast(b, x, FLOAT64)
    decline_unless(ndim_of(x) > 0 and (ord is None or isinstance(ord, str) or is_scalar(ord)))
    axes, keepdims, ord = reduced_axes(b, x, axis), as_flag(b, keepdims), as_constant(b, ord, "the norm's order")
    is_euclidean = ord is None or (len(axes), ord) in ((1, 2), (2, "fro"))
    if axis is None and is_euclidean:
        length = _euclidean_length(b, flattened(b, x) if dtype_of(x) == np.float16 else x)
        return with_new_axes(b, length, axes) if keepdims else length
    if is_euclidean and len(axes) in (1, 2):
        return apply(b, np.sqrt, reduce(b, np.add, squared_modulus(b, x), axes, None, keepdims))
    decline_unless(len(axes) == 1 and type(ord) in (int, float) and ord != 0)
    moduli = apply(b, np.absolute, x)
    if ord in (np.inf, -np.inf):
        return reduce(b, np.maximum if ord > 0 else np.minimum, moduli, axes, None, keepdims)
    if ord == 1:
        return reduce(b, np.add, moduli, axes, None, keepdims)
    total = reduce(b, np.add, binary(b, operator.pow, np.power, moduli, ord), axes, None, keepdims)
    return binary(b, operator.pow, np.power, total, np.reciprocal(ord, dtype=dtype_of(total)))
