"""Replaces users' loops by nests, outermost first, where `loopir.vectorisation` can and that pays."""

from __future__ import annotations

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import likely_size, upper_bound
from sot.ir.facts import Facts
from sot.ir.footprint import total_bytes
from sot.ir.graph import Graph, Node, Region, new_index
from sot.ir.sizes import Size, derive
from sot.loopir.costs import BATCH_WORK, work
from sot.loopir.dependence import Dependence
from sot.loopir.loops import Namer, moved_poll, poll_of, trips_in
from sot.loopir.lower_to_loops import in_memory_order
from sot.loopir.nests import Role, nest_of
from sot.loopir.raising import allocations
from sot.loopir.vectorisation import Trip, Vectoriser
from sot.passes.parallel_loops import is_worth_threads, on_threads
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_LEAST_TRIPS, _LEAST_POINTS = 4, 48
_MOST_POINTS = 4096  # In an array operation of one trip. A larger one has its own vectors, and keeps its rows in cache.
_PRIVATE_BYTES = 128 << 10  # Of the trips that run at once.


def vectorise_loops(graph: Graph, analyses: Analyses) -> bool:
    vectoriser = Vectoriser(analyses.aliases)

    def as_nests(at: InsertionPoint) -> list[Node] | None:
        trip = vectoriser.trip_of(at.node, at.facts)
        return _Replacement(trip, vectoriser, at).nodes() if trip and _pays(trip, at.facts) else None

    return rewrite(graph, as_nests, p.For)


def _pays(trip: Trip, facts: Facts) -> bool:
    loop, nests = trip.loop, trip.statements.nests
    trips = likely_size(loop.count, facts)
    if trips < _LEAST_TRIPS or trips * max(likely_size(nest.points, facts) for nest in nests) < _LEAST_POINTS:
        return False
    if likely_size(total_bytes(trip.statements.private), facts) * _LEAST_TRIPS > _PRIVATE_BYTES:
        return False
    for nest in filter(None, map(nest_of, loop.body.nodes)):
        is_small = (upper_bound if trip.totals else likely_size)(nest.points, facts) <= _MOST_POINTS
        if not is_small and (trip.totals or not nest.has_role(Role.REDUCED)):
            return False
    return not loop.carried and all(nests[position].has_role(Role.FREE) for position, _ in trip.totals)


class _Replacement:
    """The trips go in strips where the loop has to poll, or where their private arrays would not stay in cache."""

    def __init__(self, trip: Trip, vectoriser: Vectoriser, at: InsertionPoint) -> None:
        self.trip, self.loop, self.vectoriser, self.at = trip, trip.loop, vectoriser, at
        self.dependence, self.name = Dependence(vectoriser.aliases, at.facts), Namer(at.facts)

    def nodes(self) -> list[Node]:
        trip, facts, poll = self.trip, self.at.facts, poll_of(self.loop)
        count = facts.maximum(self.loop.count, 0)
        private, span = total_bytes(trip.statements.private), count
        if upper_bound(private * count, facts) > _PRIVATE_BYTES:
            span = facts.minimum(_PRIVATE_BYTES // derive("max", private, 1), span)
        # Without a reduction, it is as long as an array operation, and those are not interrupted either.
        if poll and (trip.totals or any(nest.has_role(Role.REDUCED) for nest in trip.statements.nests)):
            span = facts.minimum(BATCH_WORK // (sum(map(work, trip.statements.nests)) + 1), span)
        whole = self.in_strips(count, span, poll) if span != count else self.statements(0, count)
        counting = Node(lowered.CountPlainTime(), (count * trip.plain_time,), location=self.loop.location)
        return [*self.name.nodes, counting, *whole]

    def statements(self, first: Size, count: Size) -> list[Node]:
        found = self.vectoriser.trips(self.trip, first, count)
        nests = (in_memory_order(nest, self.dependence).as_node() for nest in found.nests)
        return [*allocations(found.private, self.loop), *nests]

    def in_strips(self, count: Size, span: Size, poll: Node | None) -> list[Node]:
        span = self.name(derive("max", span, 1))
        strip, number = new_index(upper_bound(count, self.at.facts))
        polls = [moved_poll(poll, {self.loop.trip: number * span})] if poll else []
        body = Region((strip,), [*polls, *self.statements(number * span, trips_in(number, span, count))], (True,))
        strips = Node(p.For(), ((count + span - 1) // span,), regions=(body,), location=self.loop.location)
        is_free = not self.trip.totals and bool(self.trip.statements.private)
        return [on_threads(strips, self.at.facts) if is_free and is_worth_threads(strips, self.at) else strips]
