"""Spares the temporaries that the graph's small steps would make, where NumPy's own function makes none."""

from __future__ import annotations

from collections import Counter

import numpy as np

from sot import primitives as p
from sot.backends.numpy.expressions import laid_out, ufunc_call
from sot.backends.numpy.source import Listing
from sot.ir.graph import Graph, Node, Value, type_of, values_in
from sot.ir.operands import array_type, dtype_of, fills_result, ndim_of
from sot.ir.types import ArrayType, is_same_class
from sot.ops.operands import is_fresh

_MOST_EINSUM_AXES = 32


class Temporaries:
    def __init__(self, graph: Graph, source: Listing) -> None:
        self.source = source
        self.use_counts = Counter(value for node in graph.body.walk() for value in node.uses())
        self.use_counts.update(value for operand in graph.body.results or () for value in values_in(operand))
        self.shared: set[Value] = set()  # A view, a region or an object may hold their memory under another name.
        for node in graph.body.walk():
            if isinstance(node.op, p.View | p.CallOut) or node.regions:
                self.shared.update(node.uses())
        # NumPy finds a mask's positions with no array of all positions, so the nodes that would make one are left out.
        self.searches = {node: chain for node in graph.body.walk() if (chain := self._all_positions(node))}
        self.left_out = {node for chain in self.searches.values() for node in chain}

    def _all_positions(self, node: Node) -> list[Node]:
        """The `iota`, and any cast after it, that only this `compress` reads."""
        chain: list[Node] = []
        array = node.operands[0] if isinstance(node.op, p.Compress) else None
        while isinstance(array, Value) and array.node and self.use_counts[array] == 1:
            made, mask = array.type, type_of(node.operands[1])
            if not (isinstance(made, ArrayType) and isinstance(mask, ArrayType)):
                break
            if made.shape != mask.shape or made.dtype.kind != "i":
                break
            chain.insert(0, array.node)
            if isinstance(array.node.op, p.Iota):
                return chain
            array = array.node.operands[0] if isinstance(array.node.op, p.Cast) and len(chain) == 1 else None
        return []

    def positions(self, search: Node) -> str:
        """The value of one of the `searches`."""
        source, result, iota = self.source, array_type(search.result), self.searches[search][0].op
        assert isinstance(iota, p.Iota)
        found = f"{source.call(np.nonzero, source.operand(search.operands[1]))}[{source.operand(iota.axis)}]"
        return source.call(np.ascontiguousarray, found, source.constant(result.dtype))

    def spare_buffer(self, node: Node, dead: list[Value]) -> Value | None:
        """A temporary that a ufunc may overwrite with its result."""
        if node.snapshot or not isinstance(node.result.type, ArrayType):
            return None
        result = node.result
        alike = (x for x in dead if x.type == result.type and is_same_class(dtype_of(x), dtype_of(result)))
        return next((x for x in alike if x is not result and _has_own_memory(x) and x not in self.shared), None)

    def as_one_statement(self, node: Node, following: Node) -> str | None:
        """Both nodes, if only the second needs the first's array and NumPy can do without it."""
        if len(node.results) != 1 or not isinstance(made := node.result.type, ArrayType):
            return None
        if self.use_counts[node.result] != 1 or not any(x is node.result for x in following.operands):
            return None
        source, first = self.source, following.operands[0]
        if isinstance(node.op, p.Ufunc) and _is_only_copied(node, following):
            return ufunc_call(node.op, source, node, source.operand(first))
        if isinstance(following.op, p.Reduce) and _is_sum_of_products(node, following):
            return f"{source.name(following.result)} = {self._einsum(node, following, following.op.axes, made.ndim)}"
        return None

    def _einsum(self, product: Node, total: Node, axes: tuple[int, ...], rank: int) -> str:
        source, arguments = self.source, []
        for factor in product.operands:
            arguments += [source.operand(factor), source.constant(list(range(rank - ndim_of(factor), rank)))]
        kept = [axis for axis in range(rank) if axis not in axes]
        return laid_out(source, array_type(total.result), source.call(np.einsum, *arguments, source.constant(kept)))


def _has_own_memory(array: Value) -> bool:
    op = array.node and array.node.op
    return is_fresh(array) or (isinstance(op, p.Call) and op.is_fresh)


def _is_only_copied(node: Node, following: Node) -> bool:
    if not isinstance(following.op, p.Assign) or node.snapshot or following.snapshot:
        return False
    target, made = type_of(following.operands[0]), node.result.type
    assert isinstance(target, ArrayType) and isinstance(made, ArrayType)
    return following.operands[1:] == node.results and made.dtype == target.dtype


def _is_sum_of_products(product: Node, total: Node) -> bool:
    """Quiet nodes are parts of `einsum` or a convolution, so `einsum` adds as well as NumPy would and never raises."""
    if not (isinstance(product.op, p.Ufunc) and product.op.ufunc is np.multiply and total.op.name == "sum"):
        return False
    if not (product.op.quiet and total.op.quiet) or ndim_of(total.result) == ndim_of(product.result):
        return False
    types = [*map(type_of, product.operands), product.result.type, total.result.type]
    arrays = [each for each in types if isinstance(each, ArrayType) and 0 < each.ndim <= _MOST_EINSUM_AXES]
    return len(arrays) == len(types) and fills_result(product) and len({each.dtype for each in arrays}) == 1
