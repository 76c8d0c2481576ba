"""Runs the trips of a user's loop on several threads, where no trip can see what another does."""

from __future__ import annotations

from dataclasses import replace

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.cache import Analyses
from sot.analysis.ranges import facts_inside, likely_size
from sot.analysis.uses import defined_in
from sot.ir.facts import Facts
from sot.ir.graph import Graph, Node, Region, Snapshot, Value, as_operand, new_index, replace_in, values_in
from sot.ir.operands import base_of, values_of
from sot.ir.sizes import SIZE_MAX, Size, derive, less
from sot.ir.types import ScalarType
from sot.loopir.accesses import accesses
from sot.loopir.costs import BATCH_WORK, CYCLE, LEAST_PARALLEL_WORK, node_work
from sot.loopir.dependence import meet_only_at_equal
from sot.loopir.loops import Namer, at_trip, can_move, divided_up, moved_poll, poll_of, trips_in
from sot.passes.loop_totals import carries_only_totals, in_blocks
from sot.passes.rewriter import InsertionPoint, rewrite
from sot.primitives import lowered

_CHUNK_WORK = 10_000 * CYCLE
_FEW_TRIPS, _MANY_TRIPS = 4, 64
_BLOCKS_OF_TOTALS = 64


def parallelise_loops(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def in_parallel(at: InsertionPoint) -> list[Node] | None:
        loop = at.node
        if loop.results and not carries_only_totals(loop):
            return None
        if not (_is_plain(loop) and is_worth_threads(loop, at) and _is_free(loop, aliases)):
            return None
        return _with_totals(loop, at.facts) if loop.results else [on_threads(loop, at.facts)]

    return rewrite(graph, in_parallel, p.For)


def _is_plain(loop: Node) -> bool:
    """Whether it never leaves early, and needs nothing of Python but a poll of its own."""
    body = loop.body
    if body.results is None or body.results[0] is not True:
        return False
    for node in body.walk():
        if isinstance(node.op, p.Poll):
            if node not in body.nodes or not can_move(node, loop):
                return False
        elif (
            node.snapshot
            or isinstance(node.op, p.Same | p.While | p.CallOut)
            or (isinstance(node.op, p.Creation) and not isinstance(node.op, p.Empty | p.Zeros))
            or (node.regions and not all(isinstance(result.type, ScalarType) for result in node.results))
        ):
            return False
    return True


def _trip_work(region: Region, facts: Facts, inside: set[Value]) -> Size:
    """Exact in the sizes that are known before the loop, and a guess in the others."""

    def known(size: Size) -> Size:
        return size if inside.isdisjoint(values_in(size)) else likely_size(size, facts)

    total: Size = 0
    for node in region.nodes:
        inner = sum(_trip_work(arm, facts_inside(facts, node, arm), inside) for arm in node.regions)
        total += inner * known(node.count) if isinstance(node.op, p.For) else inner + known(node_work(node))
    return total


def _work_of(loop: Node, facts: Facts) -> Size:
    body = loop.body
    return _trip_work(body, facts_inside(facts, loop, body), defined_in(body)) + 1


def is_worth_threads(loop: Node, at: InsertionPoint) -> bool:
    facts = at.facts
    trips, least = likely_size(loop.count, facts), LEAST_PARALLEL_WORK[at.in_loop]
    largest = max((likely_size(node_work(node), facts) for node in loop.body.walk()), default=0)
    is_enough = trips * likely_size(_work_of(loop, facts), facts) >= 2 * least
    return is_enough and trips >= (_FEW_TRIPS if largest < 8 * least else _MANY_TRIPS)


def _is_free(loop: Node, aliases: Aliases) -> bool:
    body = loop.body
    inside = defined_in(body)
    touched = [each for each in accesses(body) if base_of(each.ref.array) not in inside]
    varying = inside.union(axis.symbol for each in touched for axis in each.axes)
    shared = [(each.ref, each.is_write) for each in touched]
    return all(
        target.array not in inside and meet_only_at_equal(loop.trip, varying, target, ref)
        for target, is_written in shared
        if is_written
        for ref, _ in shared
        if aliases.may_alias(target.array, ref.array)
    )


def on_threads(loop: Node, facts: Facts) -> Node:
    """For a loop whose trips are independent."""
    body, count, work = loop.body, loop.count, _work_of(loop, facts)
    chunk = derive("max", derive("floordiv", _CHUNK_WORK, work), 1)
    poll = poll_of(loop)
    body.nodes, body.results = [node for node in body.nodes if not isinstance(node.op, p.Poll)], ()
    assert isinstance(loop.op, p.For)
    op = lowered.Parallel(loop.op.plain_time, work=work * count)
    whole = Node(op, (count, chunk), regions=(body,), location=loop.location)
    if poll is None or poll.snapshot is None:
        return whole
    return in_batches(whole, work, _FEW_TRIPS, poll) if _has_even_trips(body) else _in_time_slices(whole, poll)


def _with_totals(loop: Node, facts: Facts) -> list[Node]:
    """The totals are summed after each batch of trips, so that the poll before the next one has them."""
    name, poll = Namer(facts), poll_of(loop)
    work, count = _work_of(loop, facts), facts.maximum(loop.count, 0)
    batch = name(derive("max", derive("min", count, BATCH_WORK // work) if poll else count, _FEW_TRIPS), 1)
    span = name(divided_up(batch, _BLOCKS_OF_TOTALS), 1)
    (counter, number), carried = new_index(SIZE_MAX), tuple(each.twin() for each in loop.carried)
    totals = list(map(as_operand, carried))
    partial, filling, summing = in_blocks(loop, number * batch, trips_in(number, batch, count), span, totals)
    mapping = at_trip(loop, number * batch, totals)
    nodes = [*([moved_poll(poll, mapping)] if poll else []), partial, on_threads(filling, facts), summing]
    body = Region((counter, *carried), nodes, (True, *map(as_operand, summing.results)))
    return [*name.nodes, Node(p.For(), (divided_up(count, batch), *loop.initial), loop.results, (body,), loop.location)]


def _has_even_trips(body: Region) -> bool:
    """Whether the work of a trip is known before the loop."""
    sizes = (node.count if isinstance(node.op, p.For) else node_work(node) for node in body.walk())
    return defined_in(body).isdisjoint(values_of(sizes))


def _start_at(first: Size, body: Region, poll: Node) -> None:
    """Make the body count its trips from `first`, and the poll before it leave at that trip."""
    (trip,), (step, offset) = body.params, new_index()
    if poll.snapshot:
        values = tuple(replace_in(x, {trip: first}) for x in poll.snapshot.values)
        poll.snapshot = Snapshot(values, poll.snapshot.state)
    body.params = (step,)
    body.nodes.insert(0, Node(p.Unwrap(), (first + offset,), (trip,)))


def _in_time_slices(whole: Node, poll: Node) -> Node:
    """A parallel loop that stops for the poll by the clock, since no count of trips is sure to be brief."""
    count = whole.count
    (round_, _), (carried, first), (ran, trips), (last, _) = (new_index() for _ in range(4))
    _start_at(first, whole.body, poll)
    whole = replace(whole, operands=(count - first, whole.operands[1]), results=(ran,))
    slices = Region((round_, carried), [poll, whole], (less(first + trips, count), first + trips))
    return Node(p.While(), (0,), (last,), regions=(slices,), location=whole.location)


def in_batches(whole: Node, trip_work: Size, least_trips: int, poll: Node) -> Node:
    """A parallel loop as several, with the poll before each."""
    count = whole.count
    (body,), span = whole.regions, derive("max", derive("floordiv", BATCH_WORK, trip_work), least_trips)
    batch, number = new_index()
    _start_at(number * span, body, poll)
    trips = derive("min", span, count - number * span)
    assert isinstance(whole.op, lowered.Parallel)
    whole.operands, whole.op = (trips, whole.operands[1]), replace(whole.op, work=trip_work * trips)
    batches = Region((batch,), [poll, whole], (True,))
    return Node(p.For(), (derive("floordiv", count - 1, span) + 1,), regions=(batches,), location=whole.location)
