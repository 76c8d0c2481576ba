"""Runs the nest after a large product on each block of the result, while the block is in the cache.

    matmulinto(t, x, w)                        matmulinto(t, x, w)
    for i, j: y[i, j] = tanh(t[i, j])    =>      do top, bottom, left, right:
                                                   for i, j in that block: y[i, j] = tanh(t[i, j])

The blocks are those into which the product is divided for the threads.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet, warns_as_blas
from sot.analysis.ranges import likely_size
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Operand, Region, Value, new_index
from sot.ir.operands import arrays_of, shape_of
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.loopir.dependence import has_distinct_elements, is_same_element
from sot.loopir.loops import copied
from sot.loopir.lower_to_loops import element
from sot.loopir.nests import Nest, Role, coefficient, nest_of
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_LEAST_BYTES = 256 << 10  # A smaller result is in the cache anyway.


def fuse_epilogues(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def fused(at: InsertionPoint) -> list[Node] | None:
        product, out = at.node, at.node.written[0]
        is_one_matrix = all(size == 1 for size in shape_of(out)[:-2])
        if not is_one_matrix or not warns_as_blas(product) or likely_size(bytes_of(out), at.facts) < _LEAST_BYTES:
            return None
        between = list(itertools.takewhile(lambda node: isinstance(node.op, p.View | p.Empty), at.later))
        nest = nest_of(at.later[len(between)]) if len(between) < len(at.later) else None
        if not nest or not _is_epilogue(nest, product, aliases):
            return None
        for _ in range(len(between) + 1):
            at.later.popleft()
        return [*between, replace(product, regions=(_on_a_block(nest),))]

    return rewrite(graph, fused, lowered.MatMulInto)


def _is_epilogue(nest: Nest, product: Node, aliases: Aliases) -> bool:
    """It has to be repeatable, since a product that raises a flag is done again."""
    out, *factors = arrays_of(product.operands)
    if [(axis.size, axis.role) for axis in nest.axes] != [(size, Role.FREE) for size in shape_of(out)[-2:]]:
        return False
    own = element(out, (*[0] * (len(shape_of(out)) - 2), *(Expr.of(axis.symbol) for axis in nest.axes)))
    others = [ref for ref in nest.reads if ref != own]
    if own not in nest.reads or is_quiet(nest.sources[-1]) or any(aliases.may_alias(x.array, out) for x in others):
        return False
    read = [*factors, *(ref.array for ref in others)]
    return all(
        has_distinct_elements(ref.array)
        and all(coefficient(ref.offset, axis.symbol) != 0 for axis in nest.axes)
        and (is_same_element(ref, own) or not aliases.may_alias(ref.array, out))
        and not any(aliases.may_alias(ref.array, array) for array in read)
        for ref in nest.targets
    )


def _on_a_block(nest: Nest) -> Region:
    params, bounds = zip(*(new_index(SIZE_MAX) for _ in range(4)), strict=True)
    axes, mapping = [], dict[Value, Size]()
    for axis, begin, end in zip(nest.axes, bounds[::2], bounds[1::2], strict=True):
        symbol, index = new_index()
        axes.append(axis._replace(symbol=symbol, size=end - begin))
        mapping[axis.symbol] = begin + index
    part = nest.mapped(axes, mapping)
    part.is_tile = True
    return Region(params, [part.as_node()], ())


def whole_epilogue(product: Node) -> list[Node]:
    """The epilogue, if the product has one, for all of the result."""
    rows, columns = shape_of(product.operands[0])[-2:]
    bounds: tuple[Operand, ...] = 0, rows, 0, columns
    return [x for each in product.regions for x in copied(each.nodes, dict(zip(each.params, bounds, strict=True)))]
