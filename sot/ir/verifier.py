"""Checks that a graph keeps the rules that passes and back ends rely on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sot.ir.control import CHECK, EXIT, FOR, IF, WHILE
from sot.ir.graph import UNDEFINED, Graph, Node, Operand, Region, Value, type_of, values_in, values_in_type
from sot.ir.printer import format_graph
from sot.ir.types import BOOL, INT, ArrayType, ScalarType


class InvalidGraph(Exception):
    pass


def verify(graph: Graph) -> None:
    try:
        _verify_region(graph.body, set())
    except InvalidGraph as error:
        raise InvalidGraph(f"{error}\n{format_graph(graph)}") from None


def _verify_region(region: Region, visible: set[Value]) -> None:
    defined = list(region.params)
    _define(region.params, visible)
    for node in region.nodes:
        _use(node.operands, visible, node.op.name)
        if node.snapshot:
            _use(node.snapshot.values, visible, f"the snapshot of {node.op.name}")
        _verify_control(node, region)
        for inner in node.regions:
            _verify_region(inner, visible)
        _define(node.results, visible)
        defined += node.results
    _use(region.results or (), visible, "a region's results")
    visible.difference_update(defined)


def _define(values: Sequence[Value], visible: set[Value]) -> None:
    if not visible.isdisjoint(values):
        raise InvalidGraph("a value is defined twice")
    visible.update(values)
    for value in values:
        if not visible.issuperset(values_in_type(value.type)):
            raise InvalidGraph(f"the type {value.type} names a size that is not defined")


def _use(operands: Iterable[Operand], visible: set[Value], user: str) -> None:
    for operand in operands:
        if not visible.issuperset(values_in(operand)):
            raise InvalidGraph(f"{user} uses a value that is not defined there")
        if isinstance(operand, Value) and operand.type == INT:
            raise InvalidGraph(f"{user} uses a Python int outside an expression")


def _verify_control(node: Node, region: Region) -> None:
    if node.op in (CHECK, EXIT) and node.snapshot is None:
        raise InvalidGraph(f"{node.op.name} has no snapshot")
    if node.op is EXIT and (node is not region.nodes[-1] or region.results is not None):
        raise InvalidGraph("a region goes on after an exit")
    if node.op in (CHECK, IF) and type_of(node.operands[0]) != BOOL:
        raise InvalidGraph(f"the condition of {node.op.name} is not a Python bool")
    if node.op is IF:
        for arm in node.regions:
            _conform(arm.results, node.results)
    elif node.op in (FOR, WHILE):
        (body,) = node.regions
        _conform(node.operands[node.op is FOR :], body.params[1:])
        _conform(body.results and body.results[1:], body.params[1:])
        _conform(body.params[1:], node.results)


def _conform(given: Sequence[Operand] | None, declared: Sequence[Value]) -> None:
    if given is None:
        return
    if len(given) != len(declared):
        raise InvalidGraph(f"{len(given)} values are passed where {len(declared)} are declared")
    for operand, value in zip(given, declared, strict=True):
        have, want = type_of(operand), value.type
        if operand is UNDEFINED:
            fits = not isinstance(want, ScalarType)
        elif isinstance(have, ArrayType) and isinstance(want, ArrayType):
            fits = (have.dtype, have.ndim) == (want.dtype, want.ndim)
        else:
            fits = have == want
        if not fits:
            raise InvalidGraph(f"{have} is passed where {want} is declared")
