"""Drops the side exits of operations on Python's numbers that cannot fail. Exits stand in the way of other passes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.induction_ranges import with_counters_bounded
from sot.analysis.ranges import entry_facts
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Operand, type_of
from sot.ir.sizes import INT_MAX, INT_MIN, Expr, Size, at_least
from sot.ir.types import FLOAT, INT
from sot.passes.rewriter import InsertionPoint, rewrite

_EXACT_IN_FLOAT = 2**53
_RING = {
    **dict.fromkeys((operator.add, operator.iadd), operator.add),
    **dict.fromkeys((operator.sub, operator.isub), operator.sub),
    **dict.fromkeys((operator.mul, operator.imul), operator.mul),
}
_SHIFTS = (operator.rshift, operator.irshift)
_DIVISIONS = (operator.truediv, operator.itruediv)
_FLOORED = (operator.floordiv, operator.ifloordiv, operator.mod, operator.imod)


def drop_impossible_exits(graph: Graph, analyses: Analyses) -> bool:
    def without_exit(at: InsertionPoint) -> list[Node] | None:
        node = at.node
        assert isinstance(node.op, p.Number)
        is_safe = node.snapshot and _cannot_fail(node.op.function, node, at.facts)
        return [replace(node, snapshot=None)] if is_safe else None

    return rewrite(graph, without_exit, p.Number, facts=with_counters_bounded(graph.body, entry_facts(graph)))


def _range(operand: Operand, facts: Facts) -> tuple[float, float] | None:
    if isinstance(operand, int | Expr):
        return facts.range_of(operand)
    return (operand, operand) if type(operand) is float else None


def _fits(function: Callable[..., Size], node: Node, facts: Facts) -> bool:
    if any(isinstance(operand, int) and not INT_MIN <= operand <= INT_MAX for operand in node.operands):
        return False
    exact = function(*node.operands)
    low, high = max(node.result.low, INT_MIN), min(node.result.high, INT_MAX)
    return facts.proves(at_least(exact, low)) and facts.proves(at_least(high, exact))


def _cannot_fail(function: Callable[..., object], node: Node, facts: Facts) -> bool:
    result, types = node.result, list(map(type_of, node.operands))
    if function in _RING and all(type(operand) in (int, Expr) for operand in node.operands):
        return _fits(_RING[function], node, facts)
    if function not in (*_SHIFTS, *_DIVISIONS, *_FLOORED) or not all(each in (INT, FLOAT) for each in types):
        return False
    left, right = (_range(operand, facts) for operand in node.operands)
    if right is None or (result.type == INT and (result.low > INT_MIN or result.high < INT_MAX)):
        return False
    if any(isinstance(operand, int) and not INT_MIN <= operand <= INT_MAX for operand in node.operands):
        return False
    if function in _DIVISIONS and FLOAT not in types:
        assert left is not None
        return right[0] > 0 and max(map(abs, (*left, *right))) <= _EXACT_IN_FLOAT
    return right[0] >= 0 if function in _SHIFTS else right[0] > 0
