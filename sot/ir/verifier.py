"""Checks that a graph keeps the rules that passes and back ends rely on, and infers each node's type again."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import UnionType
from typing import NamedTuple, get_type_hints

from sot.ir.control import Check, Exit, If, Loop
from sot.ir.graph import UNDEFINED, Graph, Node, Operand, Region, Snapshot, Value, type_of, values_in, values_in_type
from sot.ir.primitive import IllTyped, Inferred, Primitive, expect
from sot.ir.printer import format_graph
from sot.ir.types import BOOL, INT, ArrayType, ObjectType, ScalarType, Type


class InvalidGraph(Exception):
    pass


def verify(graph: Graph) -> None:
    Verifier().verify(graph)


class _Verified(NamedTuple):
    """A node as it was found to be well typed, and the values that it then needed."""

    op: Primitive
    operands: tuple[Operand, ...]
    snapshot: Snapshot | None
    results: tuple[Value, ...]
    needs: frozenset[Value]

    def describes(self, node: Node) -> bool:
        is_same_call = self.op is node.op and self.operands is node.operands
        return is_same_call and self.snapshot is node.snapshot and self.results is node.results


class Verifier:
    """Verifies one graph as it changes. Of a node that is as it was, it checks only the place."""

    def __init__(self) -> None:
        self._verified: dict[Node, _Verified] = {}

    def verify(self, graph: Graph) -> None:
        try:
            self._region(graph.body, set())
        except InvalidGraph as error:
            raise InvalidGraph(f"{error}\n{format_graph(graph)}") from None

    def _region(self, region: Region, visible: set[Value]) -> None:
        defined = list(region.params)
        _define(region.params, visible)
        for node in region.nodes:
            known = self._verified.get(node)
            if known and known.describes(node) and known.needs <= visible and visible.isdisjoint(node.results):
                visible.update(node.results)
            else:
                self._node(node, region, visible)
            defined += node.results
        _use(region.results or (), visible, None)
        visible.difference_update(defined)

    def _node(self, node: Node, region: Region, visible: set[Value]) -> None:
        _use(node.operands, visible, node)
        if node.snapshot:
            _use(node.snapshot.values, visible, node)
        try:
            _verify_types(node)
            _verify_control(node, region)
        except IllTyped as error:
            raise InvalidGraph(f"{node.op.title} requires that {error}") from None
        for inner in node.regions:
            self._region(inner, visible)
        _define(node.results, visible)
        if not node.regions and not isinstance(node.op, Exit):  # Regions change in place, and an exit has to stay last.
            self._verified[node] = _Verified(
                node.op, node.operands, node.snapshot, node.results, frozenset(node.uses())
            )


def _define(values: Sequence[Value], visible: set[Value]) -> None:
    if not visible.isdisjoint(values):
        raise InvalidGraph("a value is defined twice")
    visible.update(values)
    for value in values:
        if not visible.issuperset(values_in_type(value.type)):
            raise InvalidGraph(f"the type {value.type} names a size that is not defined")


def _use(operands: Iterable[Operand], visible: set[Value], user: Node | None) -> None:
    for operand in operands:
        if not visible.issuperset(values_in(operand)):
            fault = "a value that is not defined there"
        elif isinstance(operand, Value) and operand.type == INT:
            fault = "a Python int outside an expression"
        else:
            continue
        raise InvalidGraph(f"{user.op.title if user else 'the end of a region'} uses {fault}")


@functools.cache
def _operand_classes(rule: Callable[..., Inferred], count: int) -> list[type | UnionType]:
    """The annotation that the type rule has for each of so many operands."""
    try:
        bound = inspect.signature(rule).bind(None, *range(count))
    except TypeError:
        raise IllTyped(f"it has another number of operands than {count}") from None
    hints, taken = get_type_hints(rule), list(bound.arguments.items())[1:]
    return [hints[name] for name, given in taken for _ in (given if isinstance(given, tuple) else [given])]


def _verify_types(node: Node) -> None:
    types = list(map(type_of, node.operands))
    classes = _operand_classes(type(node.op).infer, len(types))
    expect(all(map(isinstance, types, classes)), "each operand is an array, a scalar or an object as its class says")
    inferred = node.op.infer(*types)
    if len(node.results) == 1 and not _agrees(node.result.type, inferred):
        raise IllTyped(f"its result fits {inferred}")


def _agrees(declared: Type, inferred: Inferred) -> bool:
    """Symbolic sizes that are equal may be spelt differently, so only constant ones can disagree."""
    if isinstance(declared, ObjectType):
        return inferred == Inferred()
    if inferred.dtype is not None and inferred.dtype != declared.dtype:
        return False
    if inferred.shape is None or inferred.shape == declared.shape:
        return True
    return len(inferred.shape) == declared.ndim and all(
        one == other or not (isinstance(one, int) and isinstance(other, int))
        for one, other in zip(inferred.shape, declared.shape, strict=True)
    )


def _verify_control(node: Node, region: Region) -> None:
    if isinstance(node.op, Check | Exit):
        expect(node.snapshot is not None, "it has a snapshot")
    if isinstance(node.op, Exit):
        expect(node is region.nodes[-1] and region.results is None, "its region ends there")
    elif isinstance(node.op, If):
        for passed in node.incoming:
            _conform(passed, node.results)
    elif isinstance(node.op, Loop):
        expect(node.body.results is None or type_of(node.body.results[0]) == BOOL, "`again` is a Python bool")
        for passed in node.incoming:
            _conform(passed, node.carried)
        _conform(node.carried, node.results)


def _conform(given: Sequence[Operand], declared: Sequence[Value]) -> None:
    expect(len(given) == len(declared), "as many values are passed as are declared")
    for operand, value in zip(given, declared, strict=True):
        have, want = type_of(operand), value.type
        if operand is UNDEFINED:
            fits = not isinstance(want, ScalarType)
        elif isinstance(have, ArrayType) and isinstance(want, ArrayType):
            fits = (have.dtype, have.ndim) == (want.dtype, want.ndim)
        else:
            fits = have == want
        if not fits:
            raise IllTyped(f"{have} is not passed where {want} is declared")
