"""Restates the markers that are left once every span is expanded, in primitives that the back ends know."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np

from sot import primitives as p
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import Begin, Custom, Detach, ForeignCall, Library, Scale, Seed, ShadowCall, Span
from sot.autodiff.terms import filled, name_of
from sot.ir.graph import Graph, Node, Operand, Region, Unforeseen, Value, replace_in, replace_uses
from sot.ir.operands import dtype_of
from sot.ir.types import ArrayType, DType
from sot.ops import api
from sot.ops.arguments import leaves
from sot.passes.dce import remove_dead_writes


def remove_seeds(body: Region, span: Span) -> None:
    replaced: dict[Value, Operand] = {}
    for region in Graph("", body).regions():
        replaced.update((node.result, node.operands[0]) for node in region.nodes if node.op == Seed(span))
        region.nodes = [node for node in region.nodes if node.op != Seed(span)]
    replace_uses(body, replaced)


def lower_markers(e: Emitter, graph: Graph) -> None:
    """A gradient often needs little of the forward sweep. A rule's calls can be dropped while they are markers."""
    replaced: dict[Value, Operand] = {}
    remove_dead_writes(graph)
    _lower(e, graph.body, replaced)
    replace_uses(graph.body, replaced)


def _lower(e: Emitter, region: Region, replaced: dict[Value, Operand]) -> None:
    nodes, region.nodes = region.nodes, []
    with e.inside(region):
        for node in nodes:
            node.operands = tuple(replace_in(x, replaced) for x in node.operands)
            with e.at(node):
                _lower_node(e, node, replaced)


def _lower_node(e: Emitter, node: Node, replaced: dict[Value, Operand]) -> None:
    op = node.op
    if isinstance(op, Seed | Detach) or (isinstance(op, Library) and op.is_made):
        replaced.update(zip(node.results, node.operands[-len(node.results) :], strict=True))
    elif isinstance(op, Custom):
        for result, output in zip(node.results, node.operands[op.inputs :], strict=True):
            if isinstance(result.type, ArrayType):
                e.add_plain(p.Cast(), [output], [result])
            else:
                replaced[result] = output
    elif isinstance(op, Library) and not name_of(op.function):
        e.python(op.callee, op.function, node.operands, *node.results)
    elif isinstance(op, Library):
        first = len(e.region.nodes)
        found = [x for x in leaves(api.call(e, op.function, *filled(op, node.operands))) if isinstance(x, Value)]
        for made in e.region.nodes[first:] if op.callee.startswith("scipy.linalg.") else ():
            _fix_layout(made)
        for result, x in zip(node.results, found, strict=True):
            if x.type == result.type or not isinstance(result.type, ArrayType):
                replaced[result] = x
            else:  # Its operands have other layouts than when the call was first tried.
                e.add_plain(p.Cast(), [x], [result])
    elif isinstance(op, Scale):
        _lower_scale(e, node, op)
    elif not isinstance(op, Begin):
        if isinstance(op, ShadowCall | ForeignCall):
            node.op = p.Call(**{each.name: getattr(op, each.name) for each in fields(p.Call)})
        for inner in node.regions:
            _lower(e, inner, replaced)
        e.append(node)


def _fix_layout(call: Node) -> None:
    """SciPy's choice of algorithm can change its result's layout, and here there is no side exit to take then."""
    op = call.op
    if type(op) is p.Call and op.nesting == 0 and isinstance(declared := call.result.type, ArrayType):
        call.op = replace(
            op, function=functools.partial(_laid_out, op.function, declared.dtype, declared.dense_order())
        )


def _laid_out(function: Callable[..., object], dtype: DType, order: Sequence[int] | None, *operands: object) -> object:
    found = function(*operands)
    array = np.asarray(found.value if isinstance(found, Unforeseen) else found)
    return p.Cast().evaluate(ArrayType.dense(dtype, array.shape, order), array)


def _lower_scale(e: Emitter, node: Node, op: Scale) -> None:
    """The factor is made harmless first, so that the product raises no flag either."""
    (linear, factor), dtype = node.operands, dtype_of(node.result)
    if op.is_symmetric:
        linear = e.where(e.ufunc(np.equal, factor, 0), 0, linear)
    factor = e.where(e.ufunc(np.equal, linear, 0), int(op.divides), factor)
    product = p.Ufunc(np.divide if op.divides else np.multiply, (dtype, dtype), quiet=op.quiet)
    e.add_plain(product, [linear, factor], node.results)
