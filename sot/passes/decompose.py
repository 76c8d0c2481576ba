"""Restates operations as fewer and simpler ones, which fusion knows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import upper_bound
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Operand, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, index_map, is_array, shape_of, sizes_in, viewed
from sot.ir.primitive import AxisIndex, Primitive
from sot.ir.sizes import Size, at_least, less, product
from sot.ir.types import BOOL, ArrayType, DType, ScalarType
from sot.ops.numpy.views import Span, along, with_new_axes
from sot.passes.rewriter import InsertionPoint, builder_for, rewrite, when
from sot.primitives import lowered

_BOOLS, _INT64, _FLOAT32 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float32)
_TINY_PRODUCT = 512  # Multiplications, below which a call into a product routine costs more than they do.
_FEW_ROWS, _LONG_DOT = 6, 256
_SHORT_ROW_BYTES = 32

Expansion = Callable[[Builder, Node], bool]
"""Builds what replaces the node, or builds nothing and says so."""

_EXPANSIONS: dict[type[Primitive], Expansion] = {}


def decompose(graph: Graph, analyses: Analyses) -> bool:
    kinds = p.Elementwise | p.Reduction | p.Product
    return rewrite(graph, _expanded, functools.reduce(operator.or_, _EXPANSIONS, kinds), again=True)


def _expanded(at: InsertionPoint) -> list[Node] | None:
    b = builder_for(at.node)
    expansions = filter(None, (_through_memory, _EXPANSIONS.get(type(at.node.op)), _in_float32))
    return b.region.nodes if any(expansion(b, at.node) for expansion in expansions) else None


def _expands(*ops: type[Primitive]) -> Callable[[Expansion], Expansion]:
    def register(expansion: Expansion) -> Expansion:
        _EXPANSIONS.update(dict.fromkeys(ops, expansion))
        return expansion

    return register


def _through_memory(b: Builder, node: Node) -> bool:
    """A scalar that is computed from arrays is first a 0-d array."""
    if not isinstance(node.op, p.Elementwise | p.Reduction | p.Product) or not any(map(is_array, node.operands)):
        return False
    if not node.results or is_array(node.result):
        return False
    b.add(p.Load(), [b.emit(node.op, node.operands, ArrayType.dense(dtype_of(node.result), ()))], node.results)
    return True


def _in_float32(b: Builder, node: Node) -> bool:
    """NumPy adds and multiplies float16 in float32."""
    is_total = isinstance(node.op, p.Reduce) and node.op.ufunc in (np.add, np.multiply)
    if not (is_total or type(node.op) is p.MatMul) or dtype_of(node.result) != np.float16:
        return False
    narrow = array_type(node.result)
    wide = ArrayType(_FLOAT32, narrow.shape, narrow.strides)
    operands = node.operands if is_total else [_cast(b, each, _FLOAT32) for each in node.operands]
    op = node.op if is_total else p.MatMul(node.op.quiet, was_half=True)
    b.add(p.Cast(), [b.emit(op, operands, wide)], node.results)
    return True


def _cast(b: Builder, x: Operand, dtype: DType) -> Operand:
    return x if dtype_of(x) == dtype else b.emit(p.Cast(), [x], ArrayType.dense(dtype, shape_of(x)))


@_expands(p.Literal)
def _literal(b: Builder, node: Node) -> bool:
    assert isinstance(node.op, p.Literal)
    data = np.require(node.op.data, requirements=["C", "A"])
    b.add(p.Cast(), [b.emit(lowered.Constant(data), [], ArrayType.dense(data.dtype, data.shape))], node.results)
    return True


@_expands(p.Concatenate)
def _concatenate(b: Builder, node: Node) -> bool:
    assert isinstance(node.op, p.Concatenate)
    axis = node.op.axis
    if rotation := _as_rotation(node, axis):
        is_still = rotation[1] in (0, shape_of(node.result)[axis])
        b.add(p.Cast() if is_still else lowered.Rotate(axis), rotation[: 1 if is_still else 2], node.results)
        return True
    b.add(p.Empty(), [], node.results)
    start: Size = 0
    for piece in node.operands:
        size = shape_of(piece)[axis]
        b.add(p.Assign(), [along(b, node.result, axis, Span(start, size)), piece], [])
        start = b.name(start + size)  # Or the code for each piece would differ by the sum that it starts at.
    return True


def _as_rotation(node: Node, axis: int) -> tuple[Value, Size] | None:
    """The array and the start, if the pieces are its end and then its beginning, as `np.roll` gives them."""
    slices = [piece.node for piece in arrays_of(node.operands) if piece.node and isinstance(piece.node.op, p.Slice)]
    if len(node.operands) != 2 or len(slices) != 2 or viewed(slices[0]) is not viewed(slices[1]):
        return None
    array = viewed(slices[0])
    if (shape_of(array), dtype_of(array)) != (shape_of(node.result), dtype_of(node.result)):
        return None
    stride = array_type(array).strides[axis]
    if isinstance(stride, int) and 1 < abs(stride) < _SHORT_ROW_BYTES // dtype_of(array).itemsize:
        return None  # As copies, its short rows merge with this axis into long ones.
    start = shape_of(node.operands[1])[axis]
    for piece, first in zip(slices, (start, 0), strict=True):
        whole = tuple(AxisIndex(first if n == axis else 0, ((n, 1),)) for n in range(len(shape_of(array))))
        if index_map(piece) != whole or len(shape_of(piece.result)) != len(whole):
            return None
    return array, start


@_expands(p.Check)
def _warning(b: Builder, node: Node) -> bool:
    """A side exit would have NumPy do all the work again, only to warn."""
    assert isinstance(node.op, p.Check)
    if node.op.warns is None:
        return False
    warning = builder_for(node)
    warning.add(p.Call("warn", function=node.op.warns), [], [], can_fail=True)
    b.append(when(node.operands[0], [], warning.region.nodes, at=node.location))
    return True


@_expands(p.Count)
def _count(b: Builder, node: Node) -> bool:
    axes = tuple(range(len(shape_of(node.operands[0]))))
    total = b.emit(p.Reduce(np.add, axes), node.operands, ScalarType(_INT64))
    node.result.high = min(node.result.high, upper_bound(array_type(node.operands[0]).size, b.facts))
    b.add(p.Unwrap(), [total], node.results)
    return True


@_expands(p.Gather, p.Scatter)
def _checked_first(b: Builder, node: Node) -> bool:
    """Once the indices are checked, the access cannot fail, so that it can be fused."""
    if node.snapshot is None:
        return False
    indices = node.operands[2:] if isinstance(node.op, p.Scatter) else node.operands[1:]
    for index, size in zip(indices, shape_of(node.operands[0]), strict=False):
        if is_array(index):
            b.add(p.Check(), [_all_in_range(b, index, size)], [], can_fail=True)
        else:
            (number,) = sizes_in([index])
            for condition in (at_least(number, -size), less(number, size)):
                b.add(p.Check(), [condition], [], can_fail=True)
    b.add(node.op, node.operands, node.results)
    return True


def _all_in_range(b: Builder, index: Value, size: Size) -> Value:
    shape, unsigned = shape_of(index), np.dtype(np.uint64)
    shifted = b.emit(p.Ufunc(np.add, (_INT64, _INT64)), [index, size], ArrayType.dense(_INT64, shape))
    fits = b.emit(p.Ufunc(np.less, (unsigned, unsigned)), [shifted, size * 2], ArrayType.dense(_BOOLS, shape))
    axes = tuple(range(len(shape)))
    every = b.emit(p.Reduce(np.logical_and, axes), [fits], ScalarType(_BOOLS))
    return b.emit(p.Unwrap(), [every], BOOL)


@_expands(p.MatMul)
def _matmul(b: Builder, node: Node) -> bool:
    left, right = node.operands
    dtype, shape = dtype_of(node.result), shape_of(node.result)
    if dtype == np.float16:
        return False
    assert isinstance(node.op, p.MatMul)
    quiet, was_half = node.op.quiet, node.op.was_half
    if not _is_a_reduction(shape_of(left), shape_of(right), shape) and not _is_a_few_dots(node):
        b.add(p.Empty(), [], node.results)
        b.add(lowered.MatMulInto(quiet, was_half), [node.result, left, right], [])
        return True
    depth, left_rank, right_rank = shape_of(left)[-1], len(shape_of(left)), len(shape_of(right))
    axis = len(shape) - (right_rank > 1)
    if right_rank > 1:
        left = with_new_axes(b, left, [left_rank])
        right = with_new_axes(b, right, [right_rank - 2] if left_rank > 1 else [])
    every = ArrayType.dense(dtype, (*shape[:axis], depth, *shape[axis:]))
    terms = b.emit(p.Ufunc(np.multiply, (dtype, dtype), quiet=quiet, must_fuse=True), [left, right], every)
    b.add(lowered.Dot(np.add, (axis,), quiet=quiet, was_half=was_half), [terms], node.results)
    return True


def _is_a_few_dots(node: Node) -> bool:
    """Whether a few rows meet long contiguous columns, as in `x @ weight.T`. Packing those would cost the most."""
    left, right = map(array_type, node.operands)
    rows, depth = product(left.shape[:-1]), left.shape[-1]
    is_dense = right.ndim == 2 and left.strides[-1] == right.strides[0] == 1
    is_few = isinstance(rows, int) and rows <= _FEW_ROWS and right.shape[-1] not in range(_FEW_ROWS + 1)
    return is_dense and is_few and isinstance(depth, int) and depth >= _LONG_DOT


def _is_a_reduction(left: tuple[Size, ...], right: tuple[Size, ...], result: tuple[Size, ...]) -> bool:
    """Whether the product is tiny, or uses each element of its larger operand once."""
    work = product([*result, left[-1]])
    if isinstance(work, int) and work <= _TINY_PRODUCT:
        return True
    return len(left) == 1 or len(right) == 1 or work in (product(left), product(right))
