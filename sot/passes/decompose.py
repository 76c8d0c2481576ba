"""Restates operations as fewer and simpler ones, which fusion knows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from sot.ir.builder import Builder
from sot.ir.control import CHECK, IF
from sot.ir.graph import Kind, Node, Op, Region, Value
from sot.ir.sizes import Size, at_least, less, product
from sot.ir.types import BOOL, ArrayType, DType, ScalarType
from sot.ops import primitives as p
from sot.ops.numpy.views import Span, along, with_new_axes
from sot.passes.graphs import array_type, arrays_of, builder_for, dtype_of, is_array, shape_of, upper_bound, viewed
from sot.passes.lowered import CONSTANT, PRODUCT, ROTATE

_BOOLS, _INT64, _FLOAT32 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.float32)
_TINY_PRODUCT = 512  # Multiplications, below which a call into a product routine costs more than they do.
_FEW_ROWS, _LONG_DOT = 6, 256
_SHORT_ROW_BYTES = 32

Expansion = Callable[[Builder, Node], bool]
_EXPANSIONS: dict[Op, Expansion] = {}


def expand(region: Region) -> None:
    region.nodes = [each for node in region.nodes for each in _expanded(node)]
    for node in region.nodes:
        for inner in node.regions:
            expand(inner)


def _expanded(node: Node) -> list[Node]:
    for expansion in (_through_memory, _EXPANSIONS.get(node.op), _in_float32):
        if expansion and expansion(b := builder_for(node), node):
            return [each for added in b.region.nodes for each in _expanded(added)]
    return [node]


def _expands(*ops: Op) -> Callable[[Expansion], Expansion]:
    def register(expansion: Expansion) -> Expansion:
        _EXPANSIONS.update(dict.fromkeys(ops, expansion))
        return expansion

    return register


def _through_memory(b: Builder, node: Node) -> bool:
    """A scalar that is computed from arrays is first a 0-d array."""
    if node.op.kind not in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.PRODUCT) or not any(map(is_array, node.operands)):
        return False
    if not node.results or is_array(node.result):
        return False
    attrs = {key: value for key, value in node.attrs.items() if key not in ("spelling", "scalar_rules")}
    b.add(p.LOAD, [b.emit(node.op, node.operands, ArrayType.dense(dtype_of(node.result), ()), **attrs)], node.results)
    return True


def _in_float32(b: Builder, node: Node) -> bool:
    """NumPy adds and multiplies float16 in float32."""
    is_total = node.op.kind is Kind.REDUCE and node.op.function in (np.add, np.multiply) and "axes" in node.attrs
    if not (is_total or node.op is p.MATMUL) or dtype_of(node.result) != np.float16:
        return False
    narrow = array_type(node.result)
    wide = ArrayType(_FLOAT32, narrow.shape, narrow.strides)
    operands = node.operands if is_total else [_cast(b, each, _FLOAT32) for each in node.operands]
    attrs = node.attrs if is_total else node.attrs | {"is_half": True}
    b.add(p.CAST, [b.emit(node.op, operands, wide, **attrs)], node.results)
    return True


def _cast(b: Builder, x: Any, dtype: DType) -> Any:
    return x if dtype_of(x) == dtype else b.emit(p.CAST, [x], ArrayType.dense(dtype, shape_of(x)))


@_expands(p.LITERAL)
def _literal(b: Builder, node: Node) -> bool:
    data = np.require(node.attrs["data"], requirements=["C", "A"])
    b.add(p.CAST, [b.emit(CONSTANT, [], ArrayType.dense(data.dtype, data.shape), data=data)], node.results)
    return True


@_expands(p.CONCATENATE)
def _concatenate(b: Builder, node: Node) -> bool:
    axis = node.attrs["axis"]
    if rotation := _as_rotation(node):
        b.add(ROTATE, rotation, node.results, axis=axis)
        return True
    b.add(p.EMPTY, [], node.results)
    start: Size = 0
    for piece in node.operands:
        size = shape_of(piece)[axis]
        b.add(p.ASSIGN, [along(b, node.result, axis, Span(start, size)), piece], [])
        start = b.name(start + size)  # Or the code for each piece would differ by the sum that it starts at.
    return True


def _as_rotation(node: Node) -> tuple[Value, Size] | None:
    """The array and the start, if the pieces are its end and then its beginning, as `np.roll` gives them."""
    slices = [piece.node for piece in arrays_of(node.operands) if piece.node and piece.node.op is p.SLICE]
    if len(node.operands) != 2 or len(slices) != 2 or viewed(slices[0]) is not viewed(slices[1]):
        return None
    array, axis = viewed(slices[0]), node.attrs["axis"]
    if (shape_of(array), dtype_of(array)) != (shape_of(node.result), dtype_of(node.result)):
        return None
    stride = array_type(array).strides[axis]
    if isinstance(stride, int) and 1 < abs(stride) < _SHORT_ROW_BYTES // dtype_of(array).itemsize:
        return None  # As copies, its short rows merge with this axis into long ones.
    start = shape_of(node.operands[1])[axis]
    for piece, first in zip(slices, (start, 0), strict=True):
        whole = tuple(p.AxisIndex(first if n == axis else 0, ((n, 1),)) for n in range(len(shape_of(array))))
        if p.index_map(piece) != whole or len(shape_of(piece.result)) != len(whole):
            return None
    return array, start


@_expands(CHECK)
def _warning(b: Builder, node: Node) -> bool:
    """A side exit would have NumPy do all the work again, only to warn."""
    if "warns" not in node.attrs:
        return False
    warning = builder_for(node)
    warning.add(p.CALL, [], [], can_fail=True, function=node.attrs["warns"], name="warn", nesting=None)
    arms = Region((), [], ()), Region((), warning.region.nodes, ())
    b.append(Node(IF, node.operands, regions=arms, location=node.location))
    return True


@_expands(p.COUNT)
def _count(b: Builder, node: Node) -> bool:
    axes = tuple(range(len(shape_of(node.operands[0]))))
    total = b.emit(p.reduce_op(np.add), node.operands, ScalarType(_INT64), axes=axes, keepdims=False)
    node.result.high = min(node.result.high, upper_bound(array_type(node.operands[0]).size, b.facts))
    b.add(p.UNWRAP, [total], node.results)
    return True


@_expands(p.GATHER, p.SCATTER)
def _checked_first(b: Builder, node: Node) -> bool:
    """Once the indices are checked, the access cannot fail, so that it can be fused."""
    if node.snapshot is None:
        return False
    indices: Any = node.operands[1 + (node.op is p.SCATTER) :]
    for index, size in zip(indices, shape_of(node.operands[0]), strict=False):
        if is_array(index):
            b.add(CHECK, [_all_in_range(b, index, size)], [], can_fail=True)
        else:
            for condition in (at_least(index, -size), less(index, size)):
                b.add(CHECK, [condition], [], can_fail=True)
    b.add(node.op, node.operands, node.results, **node.attrs)
    return True


def _all_in_range(b: Builder, index: Value, size: Size) -> Value:
    shape, unsigned = shape_of(index), np.dtype(np.uint64)
    shifted = b.emit(p.ufunc_op(np.add), [index, size], ArrayType.dense(_INT64, shape), loop=(_INT64, _INT64))
    fits = b.emit(p.ufunc_op(np.less), [shifted, size * 2], ArrayType.dense(_BOOLS, shape), loop=(unsigned, unsigned))
    axes = tuple(range(len(shape)))
    every = b.emit(p.reduce_op(np.logical_and), [fits], ScalarType(_BOOLS), axes=axes, keepdims=False)
    return b.emit(p.UNWRAP, [every], BOOL)


@_expands(p.MATMUL)
def _matmul(b: Builder, node: Node) -> bool:
    left, right = node.operands
    dtype, shape = dtype_of(node.result), shape_of(node.result)
    if dtype == np.float16:
        return False
    quiet = {"quiet": True} if "quiet" in node.attrs else {}
    if not _is_a_reduction(shape_of(left), shape_of(right), shape) and not _is_a_few_dots(node):
        b.add(p.EMPTY, [], node.results)
        b.add(PRODUCT, [node.result, left, right], [], **node.attrs)
        return True
    depth, left_rank, right_rank = shape_of(left)[-1], len(shape_of(left)), len(shape_of(right))
    axis = len(shape) - (right_rank > 1)
    if right_rank > 1:
        left = with_new_axes(b, left, [left_rank])
        right = with_new_axes(b, right, [right_rank - 2] if left_rank > 1 else [])
    every = ArrayType.dense(dtype, (*shape[:axis], depth, *shape[axis:]))
    terms = b.emit(p.ufunc_op(np.multiply), [left, right], every, loop=(dtype, dtype), selected=True, **quiet)
    b.add(p.reduce_op(np.add), [terms], node.results, axes=(axis,), keepdims=False, name="matmul", **node.attrs)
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
