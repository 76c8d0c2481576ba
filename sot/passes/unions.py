"""Drops the branch on a tag from loops such as `best = 0.0; ...; if x > best: best = x`.

There `best` is one of Python's numbers at first and one of NumPy's later, so each use has an arm for either. One arm
serves for both, given a further carried value that holds the constant for as long as the tag says so.
"""

from __future__ import annotations

import numpy as np

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph, Node, Operand, Region, Value, replace_in, type_of
from sot.ir.operands import dtype_of, is_array, operand_key, values_of
from sot.ir.sizes import Condition, Expr
from sot.ir.types import FLOAT
from sot.loopir.lower_to_loops import converted


def merge_tagged_arms(graph: Graph, analyses: Analyses) -> bool:
    nodes = graph.body.walk()
    homes = {node: region for region in graph.regions() for node in region.nodes}
    joins = {value: node for node in nodes for arm in node.regions for value in (*node.results, *arm.params[1:])}
    for node in nodes:
        if isinstance(node.op, p.If) and (merged := _merged(node, joins, homes)):
            homes[node].nodes[homes[node].nodes.index(node)] = merged
            del joins[node.result]
    return nodes != graph.body.walk()


def _sole_operation(arm: Region) -> Node | None:
    node = arm.nodes[0] if len(arm.nodes) == 1 else None
    if node is None or node.snapshot or not isinstance(node.op, p.Ufunc):
        return None
    return node if arm.results == node.results and not is_array(node.result) else None


def _merged(branch: Node, joins: dict[Value, Node], homes: dict[Node, Region]) -> Node | None:
    condition, (first, second) = branch.operands[0], map(_sole_operation, branch.regions)
    if not isinstance(condition, Condition) or not first or not second:
        return None
    tag, *others = set(values_of([condition]))
    if others or first.op != second.op or not isinstance(first.op, p.Ufunc):
        return None
    pairs = list(zip(first.operands, second.operands, strict=True))
    differing = [position for position, (one, other) in enumerate(pairs) if operand_key(one) != operand_key(other)]
    if len(differing) != 1:
        return None
    position = differing[0]
    is_first = isinstance(pairs[position][0], Value)
    value, constant = pairs[position] if is_first else pairs[position][::-1]
    if not isinstance(value, Value) or type(constant) not in (int, float) or first.op.loop[position] != dtype_of(value):
        return None
    constant = converted(constant, dtype_of(value))
    if not isinstance(constant, np.generic):
        return None
    if type_of(value) == FLOAT:
        constant = float(constant)
    if (either := _Shadow(value, constant, condition, is_first, joins, homes).joined(value, tag)) is None:
        return None
    operands = (*first.operands[:position], either, *first.operands[position + 1 :])
    return Node(first.op, operands, branch.results, location=first.location)


class _Shadow:
    """Follows a value and its tag back through loops and branches, and has each pass on what the arms would choose."""

    def __init__(
        self,
        value: Value,
        constant: np.generic | float,
        condition: Condition,
        is_value_if: bool,
        joins: dict[Value, Node],
        homes: dict[Node, Region],
    ) -> None:
        self.type, self.constant, self.condition, self.is_value_if = value.type, constant, condition, is_value_if
        self.joins, self.homes = joins, homes
        self.added: dict[tuple[Node, int, int], int] = {}

    def joined(self, value: Operand, tag: object) -> Value | None:
        """None unless one loop or branch gives both."""
        node = self.joins.get(value) if isinstance(value, Value) else None
        if node is None or self.joins.get(tag) is not node or (value in node.results) != (tag in node.results):  # type: ignore[call-overload]
            return None

        def siblings() -> tuple[Value, ...]:
            return node.results if value in node.results else node.carried

        key = node, siblings().index(value), siblings().index(tag)
        if key not in self.added:
            self.added[key] = len(node.results)
            self.extend(*key)
        return siblings()[self.added[key]]

    def extend(self, node: Node, value_at: int, tag_at: int) -> None:
        """Room is made first, as finding what comes in may lead back to this node."""
        position = len(node.results)
        node.carry(Value(self.type), *[self.constant] * len(node.incoming))
        if isinstance(node.op, p.Loop):
            initial = self.chosen(node.initial[value_at], node.initial[tag_at], self.homes[node], node)
            node.operands = _with(node.operands, position - len(node.results), initial)
        for arm in node.regions:
            if arm.results is not None:
                given = arm.results[-len(node.results) :]
                passed = self.chosen(given[value_at], given[tag_at], arm, None)
                arm.results = _with(arm.results, position - len(node.results), passed)

    def chosen(self, value: Operand, tag: Operand, region: Region, before: Node | None) -> Operand:
        if isinstance(tag, Expr) and (found := self.joined(value, tag.atom)):
            return found
        truth = replace_in(self.condition, dict.fromkeys(values_of([self.condition]), tag))
        choices = (value, self.constant) if self.is_value_if else (self.constant, value)
        if isinstance(truth, bool):
            return choices[not truth]
        choice = Node(p.If(), (truth,), (Value(self.type),), regions=tuple(Region((), [], (each,)) for each in choices))
        region.nodes.insert(region.nodes.index(before) if before else len(region.nodes), choice)
        return choice.result


def _with(operands: tuple[Operand, ...], position: int, operand: Operand) -> tuple[Operand, ...]:
    changed = list(operands)
    changed[position] = operand
    return tuple(changed)
