"""Divides a loop that carries only integer totals into blocks that carry nothing, so that threads can take them.

    for i in range(n):                 for block in range(blocks):
        if ...: count += 1      =>         partial[block] = the loop over that block, from 0
                                       count += sum(partial)

Only additions that cannot fail take part, and those give the same total in any order.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence

import numpy as np

from sot import primitives as p
from sot.ir.graph import Node, Operand, Region, Value, as_operand, new_index, replace_in, values_in
from sot.ir.operands import sizes_in, values_of
from sot.ir.sizes import SIZE_MAX, Expr, Size, symbols_in
from sot.ir.types import INT, ArrayType, ScalarType
from sot.loopir.loops import at_trip, copied, divided_up, poll_of, trips_in
from sot.loopir.nests import coefficient

_INT64 = np.dtype(np.int64)


def carries_only_totals(loop: Node) -> bool:
    """Whether each carried value is an int that trips add to, and do nothing else with."""
    if not loop.carried or loop.body.results is None or any(each.type != INT for each in loop.carried):
        return False
    nodes = [node for node in loop.body.nodes if node is not poll_of(loop)]
    positions = enumerate(loop.carried, 1)
    return all(_passes_on(nodes, loop.body.results, {total}) == {position} for position, total in positions)


def _is_sum_with(operand: Operand, totals: set[Value]) -> bool:
    """Whether it is one of the totals, plus something that depends on none."""
    found = totals.intersection(values_in(operand))
    if not isinstance(operand, Expr) or len(found) != 1:
        return False
    (total,) = found
    return coefficient(operand, total) == 1 and total not in symbols_in(operand - Expr.of(total))


def _positions(operands: Iterable[Operand], totals: set[Value]) -> set[int] | None:
    """Where the totals are passed on, or None if one is used in another way."""
    naming = {position: x for position, x in enumerate(operands) if not totals.isdisjoint(values_in(x))}
    return set(naming) if all(_is_sum_with(each, totals) for each in naming.values()) else None


def _passes_on(nodes: Sequence[Node], results: Sequence[Operand] | None, totals: set[Value]) -> set[int] | None:
    """`totals` are the values that the running total has had. Each later one is added to them."""
    for node in nodes:
        if all(totals.isdisjoint(inner.uses()) for inner in node.walk()):
            continue
        if isinstance(node.op, p.If) and totals.isdisjoint(values_of(node.operands)):
            passed, other = (_passes_on(arm.nodes, arm.results, set(totals)) for arm in node.regions)
            passed = passed if passed == other else None
        elif isinstance(node.op, p.For) and totals.isdisjoint(values_in(node.count)):
            passed = _positions(node.initial, totals)
            if any(not totals.isdisjoint(inner.uses()) for inner in node.body.walk()) or not passed or len(passed) > 1:
                return None
            (position,) = passed
            is_apart = totals.isdisjoint(values_of(node.body.results or ()))
            if not is_apart or _passes_on(node.body.nodes, node.body.results, {node.carried[position]}) != {
                position + 1
            }:
                return None
        elif isinstance(node.op, p.Number) and node.op.function in (operator.add, operator.iadd) and not node.snapshot:
            passed = {0} if len(_positions(node.operands, totals) or ()) == 1 and node.result.type == INT else None
        else:
            return None
        if passed is None:
            return None
        totals.update(node.results[position] for position in passed)
    return None if results is None else _positions(results, totals)


def in_blocks(loop: Node, first: Size, count: Size, span: Size, initial: Sequence[Operand]) -> tuple[Node, Node, Node]:
    """For `count` trips from `first`: the array of partial totals, the loop that fills it, and the one that sums it."""
    blocks, where = divided_up(count, span), loop.location
    partial = Value(ArrayType.dense(_INT64, (blocks, len(loop.carried))))
    (outer, block), (inner, step) = new_index(SIZE_MAX), new_index(loop.trip.high)
    carried, results = (tuple(Value(INT) for _ in loop.carried) for _ in range(2))
    mapping = at_trip(loop, first + block * span + step, map(as_operand, carried))
    nodes = copied([node for node in loop.body.nodes if node is not poll_of(loop)], mapping)
    body = Region((inner, *carried), nodes, tuple(replace_in(x, mapping) for x in loop.body.results or ()))
    filling = [Node(loop.op, (trips_in(block, span, count), *[0] * len(carried)), results, (body,), where)]
    for position, result in enumerate(results):
        number = Value(ScalarType(_INT64))
        filling += [Node(p.Cast(), (Expr.of(result),), (number,)), Node(p.Store(), (partial, number, block, position))]
    return (
        Node(p.Empty(), (), (partial,), location=where),
        Node(p.For(), (blocks,), regions=(Region((outer,), filling, (True,)),), location=where),
        _summing(partial, blocks, initial),
    )


def _summing(partial: Value, blocks: Size, initial: Sequence[Operand]) -> Node:
    counter, block = new_index(SIZE_MAX)
    carried, results = (tuple(Value(INT) for _ in initial) for _ in range(2))
    nodes, following = [], []
    for position, total in enumerate(carried):
        loaded, number = Value(ScalarType(_INT64)), Value(INT)
        nodes += [Node(p.Load(), (partial, block, position), (loaded,)), Node(p.Unwrap(), (loaded,), (number,))]
        following.append(Expr.of(total) + Expr.of(number))
    body = Region((counter, *carried), nodes, (True, *following))
    return Node(p.For(trip_work=0), (blocks, *sizes_in(initial)), results, (body,), is_hidden=True)
