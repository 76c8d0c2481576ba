"""Restates convolution and pooling as copies and reductions over views, which become nests as any others do."""

from __future__ import annotations

from dataclasses import replace

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph, Node
from sot.passes.rewriter import InsertionPoint, builder_for, rewrite
from sot.passes.windows import convolution, pooling

_EXPANSIONS = {
    p.Conv2d: convolution.convolve,
    p.FilterGradient: convolution.filter_gradient,
    p.MaxPool2d: pooling.maxima,
    p.ArgMaxPool2d: pooling.places_of_maxima,
    p.AvgPool2d: pooling.means,
}


def lower_windows(graph: Graph, analyses: Analyses) -> bool:
    def expanded(at: InsertionPoint) -> list[Node]:
        b, node = builder_for(at.node), at.node
        assert isinstance(node.op, p.Stencil)
        made, last = _EXPANSIONS[type(node.op)](b, node), b.region.nodes.pop()
        assert made.node is last
        op = replace(last.op, must_fuse=False) if isinstance(last.op, p.Elementwise) else last.op
        b.add(op, last.operands, node.results)
        return b.region.nodes

    return rewrite(graph, expanded, p.Stencil)
