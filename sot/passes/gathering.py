"""Turns a mask over whole rows into the rows' indices, so that the work is in proportion to the rows chosen.

    x[r].sum(axis=0)    =>    k = nonzero(r); x[k].sum(axis=0)

A gather is fused into what reads it, so the chosen rows are not copied.
"""

from __future__ import annotations

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.builder import Builder
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import array_type, arrays_of, dtype_of, is_array, shape_of
from sot.ir.sizes import Expr, Size, less, product
from sot.ir.types import ArrayType
from sot.ops.numpy.views import along
from sot.passes.rewriter import builder_for, rewrite, when

_INT64 = np.dtype(np.int64)
_FEW_ELEMENTS = 2048  # A fill of so few under the mask is quicker than finding the indices.
_FEW_COLUMNS, _DENSE_SHARE = 4, 8  # Past a few columns and one in this many, masked vector stores beat single ones.


def index_chosen_rows(graph: Graph, analyses: Analyses) -> bool:
    """The graph's selections must all be native."""
    return rewrite(graph, lambda at: _by_indices(at.node), p.Assign | p.Compress | p.Place)


def _by_indices(node: Node) -> list[Node] | None:
    if isinstance(node.op, p.Assign):
        return _fill(node) if len(node.operands) == 3 and not is_array(node.operands[1]) else None
    array, *_, mask = arrays_of(node.operands)
    if len(shape_of(mask)) == len(shape_of(array)):
        return None
    b = builder_for(node)
    if isinstance(node.op, p.Compress):
        b.add(p.Gather(), [array, *_nonzero(b, mask, shape_of(node.result)[0])], node.results)
    else:
        _scatter(b, node, mask, _count(b, mask))
    return b.region.nodes


def _fill(node: Node) -> list[Node] | None:
    """`x[r] = 0`, whose mask has been given axes of size 1 for the rest of each row."""
    if not is_array(node.operands[2]) or dtype_of(node.operands[1]) != dtype_of(node.operands[0]):
        return None
    array, mask = arrays_of(node.operands)
    declared, shape = array_type(array), shape_of(mask)
    rank = max((axis + 1 for axis, size in enumerate(shape) if size != 1), default=0)
    if not 0 < rank < len(shape) == declared.ndim or shape[:rank] != declared.shape[:rank]:
        return None
    if product(declared.shape[rank:]) == 1 or (isinstance(declared.size, int) and declared.size <= _FEW_ELEMENTS):
        return None
    b = builder_for(node)
    for axis in reversed(range(rank, len(shape))):
        mask = along(b, mask, axis, 0)
    count = _count(b, mask)
    if declared.strides[rank - 1] != 1:
        _scatter(b, node, mask, count)
        return b.region.nodes
    sparse = builder_for(node)
    _scatter(sparse, node, mask, count)
    is_sparse = less((count - _FEW_COLUMNS) * _DENSE_SHARE, product(shape))
    return [*b.region.nodes, when(is_sparse, sparse.region.nodes, [node], at=node.location)]


def _count(b: Builder, mask: Value) -> Size:
    return Expr.of(b.add(p.Count(), [mask], [b.new_size()]).result)


def _nonzero(b: Builder, mask: Value, count: Size) -> list[Value]:
    everywhere, chosen = ArrayType.dense(_INT64, shape_of(mask)), ArrayType.dense(_INT64, (count,))
    indices = [Value(chosen, low=0) for _ in everywhere.shape]
    for axis, index in enumerate(indices):
        b.add(p.Compress(), [b.emit(p.Iota(axis), [], everywhere), mask], [index])
    return indices


def _scatter(b: Builder, write: Node, mask: Value, count: Size) -> None:
    b.add(p.Scatter(distinct=True), [*write.operands[:2], *_nonzero(b, mask, count)], [])
