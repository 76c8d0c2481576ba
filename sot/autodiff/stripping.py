"""Takes the linear nodes and the tangents out of a forward sweep whose reverse has been built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Segment
from sot.autodiff.opaque import with_own_operands
from sot.ir.graph import Node, Region, Subroutine, Value
from sot.ir.types import OBJECT

T = TypeVar("T")


def strip(e: Emitter, region: Region, subroutines: Mapping[Subroutine, Node]) -> None:
    """`subroutines` are those that it calls, each with one of its calls."""

    def kept(items: Sequence[T], like: Sequence[Value]) -> tuple[T, ...]:
        fixed = len(items) - len(like)
        return (*items[:fixed], *(item for item, x in zip(items[fixed:], like, strict=True) if x not in e.tangents))

    def visit(region: Region) -> None:
        region.nodes = [x for x in region.nodes if isinstance(x.op, p.Control | p.Invoke) or not e.is_linear_node(x)]
        for node in region.nodes:
            if isinstance(node.op, p.Invoke):
                node.operands = kept(node.operands, node.op.function.graph.body.params)
                node.results = kept(node.results, node.results)
                if len(node.results) < len(node.op.function.graph.body.results or ()):  # It is never reversed.
                    node.results += (Value(OBJECT),)
                    node.results[-1].node = node
                node.op = with_own_operands(node, node.op)
            elif isinstance(node.op, p.If | p.Loop):
                for inner in node.regions:
                    visit(inner)
                    inner.results = inner.results and kept(inner.results, node.results)
                if isinstance(node.op, p.Loop):
                    node.operands = kept(node.operands, node.results)
                    node.body.params = kept(node.body.params, node.results)
                node.results = kept(node.results, node.results)
                node.op = p.For() if isinstance(node.op, Segment) else node.op

    bodies = [each.graph.body for each in subroutines]
    for body, call in zip(bodies, subroutines.values(), strict=True):
        count = len(call.results)
        body.results = body.results and kept(body.results[:count], call.results) + body.results[count:]
    for each in (region, *bodies):
        visit(each)
    for body in bodies:
        body.params = kept(body.params, body.params)
