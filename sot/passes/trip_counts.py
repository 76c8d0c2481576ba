"""Counts the trips of a `while` loop in advance where they depend on scalars alone, so that it can be tiled in time.

while t < end:                  while again:
    step(u)                         count, again = the next trips, of `t += dt` alone
    t += dt             =>          for _ in range(count):
                                        step(u); t += dt
"""

from __future__ import annotations

from collections.abc import Sequence

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import likely_size
from sot.analysis.uses import free_values
from sot.ir.cloning import clone_nodes
from sot.ir.graph import Graph, Node, Operand, Region, Value, as_operand, new_index, replace_in, values_in_type
from sot.ir.operands import values_of
from sot.ir.sizes import SIZE_MAX, Size
from sot.ir.types import BOOL
from sot.loopir.costs import CYCLE, node_work
from sot.loopir.loops import ImperfectNest, body_after, is_arithmetic
from sot.loopir.nests import nest_of
from sot.passes.rewriter import InsertionPoint, rewrite

_MOST_TRIPS = 4096  # Of one round, since the loop may never end.
_LEAST_WORK = 200 * CYCLE  # Of a trip, beside which its scalars may as well be computed twice.


def count_trips(graph: Graph, analyses: Analyses) -> bool:
    def counted(at: InsertionPoint) -> list[Node] | None:
        loop = at.node
        work = sum(likely_size(node_work(node), at.facts) for node in loop.body.nodes if nest_of(node))
        is_resized = any(size in loop.carried for each in loop.carried for size in values_in_type(each.type))
        if work < _LEAST_WORK or is_resized or loop.body.results is None or (deciding := _deciding(loop)) is None:
            return None
        (round_, _), (carried_done, done) = new_index(SIZE_MAX), new_index(SIZE_MAX)
        carried = tuple(each.twin() for each in loop.carried)
        counting = _counting(loop, *deciding, done, carried)
        count, again = as_operand(counting.results[0]), counting.results[1]
        trips = _trips(loop, count, done, carried)
        if ImperfectNest.of(trips, analyses.aliases, at.facts) is None:
            return None
        passed = again, *map(as_operand, trips.results), done + trips.count
        body = Region((round_, *carried, carried_done), [counting, trips], passed)
        return [Node(p.While(), (*loop.initial, 0), (*loop.results, carried_done.twin()), (body,), loop.location)]

    return rewrite(graph, counted, p.While)


def _needed_for(results: Sequence[Operand], nodes: list[Node]) -> list[Node]:
    wanted, found = set(values_of(results)), list[Node]()
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.results):
            found.append(node)
            wanted.update(free_values([node]))
    return found[::-1]


def _deciding(loop: Node) -> tuple[list[Node], list[int]] | None:
    """The nodes, and the positions of the carried values, on which it depends whether the loop goes on."""
    assert loop.body.results is not None
    again, *passed = loop.body.results
    slots: list[int] = []
    while True:
        results = [again, *(passed[slot] for slot in slots)]
        nodes = _needed_for(results, loop.body.nodes)
        named = {*free_values(nodes, results)}
        if not all(map(is_arithmetic, nodes)):
            return None
        if slots == (slots := [n for n, each in enumerate(loop.carried) if each in named]):
            return nodes, slots


def _counting(loop: Node, nodes: list[Node], slots: list[int], done: Size, starts: Sequence[Value]) -> Node:
    """Gives the number of the next trips, and whether more follow them."""
    assert loop.body.results is not None
    (trip, step), carried = new_index(_MOST_TRIPS), [loop.carried[slot].twin() for slot in slots]
    mapping: dict[Value, Operand] = {loop.trip: done + step}
    mapping.update((loop.carried[slot], as_operand(each)) for slot, each in zip(slots, carried, strict=True))
    nodes = clone_nodes(nodes, mapping)
    again, *passed = (replace_in(loop.body.results[n], mapping) for n in (0, *(slot + 1 for slot in slots)))
    given = new_index(_MOST_TRIPS)[0], Value(BOOL), *carried
    body = Region((trip, *given), nodes, (again, step + 1, again, *passed))
    initial = 0, True, *(as_operand(starts[slot]) for slot in slots)
    return Node(p.For(trip_work=0), (_MOST_TRIPS, *initial), tuple(x.twin() for x in given), (body,), loop.location)


def _trips(loop: Node, count: Operand, done: Size, starts: Sequence[Value]) -> Node:
    assert loop.body.results is not None and isinstance(loop.op, p.While)
    passed, effects = loop.body.results[1:], [node for node in loop.body.nodes if not is_arithmetic(node)]
    needed = {*effects, *_needed_for([*passed, *free_values(effects)], loop.body.nodes)}
    body = body_after(loop, done, _MOST_TRIPS, [node for node in loop.body.nodes if node in needed], (True, *passed))
    operands, results = (count, *map(as_operand, starts)), tuple(each.twin() for each in loop.carried)
    return Node(p.For(loop.op.plain_time), operands, results, (body,), loop.location)
