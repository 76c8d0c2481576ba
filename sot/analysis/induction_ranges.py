"""Bounds the ints that only move by bounded steps, so that counting needs no check for overflow."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from sot import preemption
from sot import primitives as p
from sot.analysis.ranges import facts_after, facts_inside, upper_bound
from sot.ir.facts import Facts
from sot.ir.graph import Node, Region, Value, values_in
from sot.ir.operands import sizes_in
from sot.ir.sizes import Expr, Size
from sot.ir.types import INT

_MOST_RUNS = 1 << 57  # No statement runs more often: at one a nanosecond, that takes over four years.
_LARGEST_COUNTER = 1 << 62


class _Edge(NamedTuple):
    """One way for a loop or a branch to pass on an int, with what holds there and how often a call can take it."""

    size: Size
    facts: Facts
    runs: int


def with_counters_bounded(region: Region, facts: Facts) -> Facts:
    edges: dict[Value, list[_Edge]] = {}
    _find_edges(region, facts, 1, edges)
    steps = {value: [_step(edge, edges) for edge in incoming] for value, incoming in edges.items()}
    ranges = dict(facts.ranges)
    for value in steps:
        if (reach := _reach(value, steps)) <= _LARGEST_COUNTER:
            ranges[value] = max(value.low, -reach), min(value.high, reach)
    return replace(facts, ranges=ranges)


def _find_edges(region: Region, facts: Facts, runs: int, edges: dict[Value, list[_Edge]]) -> Facts:
    """Gives the facts at the end of the region."""
    for node in region.nodes:
        if node.regions:
            _add_edges(node, facts, runs, edges)
        facts = facts_after(facts, node)
    return facts


def _add_edges(node: Node, facts: Facts, runs: int, edges: dict[Value, list[_Edge]]) -> None:
    count = node.count if isinstance(node.op, p.For) else _MOST_RUNS if isinstance(node.op, p.While) else 1
    inner_runs = min(runs * max(upper_bound(count, facts), 1), _MOST_RUNS)
    ends = [(facts, runs)] if isinstance(node.op, p.Loop) else []
    for arm in node.regions:
        at_end = _find_edges(arm, facts_inside(facts, node, arm), inner_runs, edges)
        if arm.results is not None:
            ends.append((at_end, inner_runs))
    ways = list(zip(map(sizes_in, node.incoming), ends, strict=True))
    for values in (node.results, node.carried):
        for position, value in enumerate(values):
            if value.type == INT:
                edges[value] = [_Edge(given[position], *end) for given, end in ways]


def _step(edge: _Edge, edges: dict[Value, list[_Edge]]) -> tuple[Value | None, int]:
    """The counter that the edge adds to, if any, and the most that it can add in a whole call."""
    earlier = next((value for value in values_in(edge.size) if value in edges), None)
    low, high = edge.facts.range_of(edge.size if earlier is None else edge.size - Expr.of(earlier))
    return earlier, max(-low, high) * (1 if earlier is None else edge.runs)


def _reach(value: Value, steps: dict[Value, list[tuple[Value | None, int]]]) -> int:
    """The sum of all the steps that can lead to the value, until it is too large to matter."""
    seen, waiting, total = {value}, [value], 0
    while waiting and total <= _LARGEST_COUNTER:
        preemption.check()
        for earlier, distance in steps[waiting.pop()]:
            total += distance
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                waiting.append(earlier)
    return total
