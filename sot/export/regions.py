"""Regions as subgraphs. An array from outside that a region writes to becomes one more of its results."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from sot import primitives as p
from sot.export import operations
from sot.export.errors import ExportError, NoEquivalent
from sot.export.scopes import BOOL, INT64, Scope, Subgraph, Tensor
from sot.export.values import Values, typed
from sot.ir.graph import UNDEFINED, Node, Region, Value
from sot.ir.operands import base_of


def inside(v: Values) -> Values:
    return Values(Scope(v.s.names, v.s), dict(v.known))


def translate(v: Values, nodes: Sequence[Node]) -> None:
    for node in nodes:
        try:
            if isinstance(node.op, p.If):
                _branch(v, node)
            elif node.regions:
                _loop(v, node)
            elif isinstance(node.op, p.Check | p.Exit):
                where = f"{PurePath(node.location.filename).name}:{node.location.line}" if node.location else "the code"
                v.s.check(
                    v.read(node.operands[0] if isinstance(node.op, p.Check) else False, BOOL), f"what {where} needs"
                )
            elif isinstance(node.op, p.View):
                v.read(node.result)  # So that an error names this line.
            elif not isinstance(node.op, p.Poll):
                operations.translate(v, node)
        except NoEquivalent as missing:
            raise ExportError(f"ONNX has nothing for {missing}", node.location) from None


def _written_from_outside(v: Values, node: Node) -> list[Value]:
    targets = (array for region in node.regions for inner in region.walk() for array in inner.written)
    return [root for root in dict.fromkeys(map(base_of, targets)) if root in v.known]


def _open_shape(value: Value) -> list[None]:
    return [None] * int(typed(value).ndim)


def _subgraph(
    v: Values, name: str, region: Region, results: Sequence[Value], written: Sequence[Value], *, is_body: bool = False
) -> Subgraph:
    translate(v, region.nodes)
    given: Sequence[Any] = region.results or [*[False] * is_body, *[UNDEFINED] * len(results)]
    outputs: list[tuple[Tensor, Sequence[Any]]] = [(v.read(given[0], BOOL), ())] if is_body else []
    for operand, value in zip([*given[is_body:], *written], [*results, *written], strict=True):
        outputs.append((v.passed(operand, typed(value)), _open_shape(value)))
    if not results and not written:  # A node needs an output, even if it is there only for its checks.
        outputs.append((v.read(False), ()))
    return v.s.finish(name, outputs)


def _take_results(v: Values, kind: str, inputs: Sequence[Any], values: Sequence[Value], **graphs: Any) -> None:
    dtypes = [typed(value).dtype for value in values] or [BOOL]
    v.known.update(zip(values, v.s.node(kind, inputs, dtypes, **graphs), strict=False))


def _branch(v: Values, node: Node) -> None:
    written = _written_from_outside(v, node)
    then, other = (_subgraph(inside(v), "arm", arm, node.results, written) for arm in node.regions)
    condition = v.read(node.operands[0], BOOL)
    _take_results(v, "If", [condition], [*node.results, *written], then_branch=then, else_branch=other)


def _loop(v: Values, node: Node) -> None:
    (body,), written, inner = node.regions, _written_from_outside(v, node), inside(v)
    trip, *carried = body.params
    inner.known[trip] = inner.s.input(INT64, ())
    inner.s.input(BOOL, ())
    initial = []
    for operand, value in zip([*node.initial, *written], [*carried, *written], strict=True):
        initial.append(v.passed(operand, typed(value)))
        inner.known[value] = inner.s.input(typed(value).dtype, _open_shape(value))
    if not initial:
        initial.append(v.read(False))
        inner.s.input(BOOL, ())
    count = v.s.op("Max", v.read(node.operands[0], INT64), 0) if isinstance(node.op, p.For) else None
    graph = _subgraph(inner, "body", body, carried, written, is_body=True)
    _take_results(v, "Loop", [count, v.read(True), *initial], [*node.results, *written], body=graph)
