"""Imperfect nests: counted loops whose trips are sequences of nests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.uses import defined_in, free_values
from sot.ir.cloning import clone_nodes
from sot.ir.facts import Facts
from sot.ir.graph import Node, Operand, Region, Snapshot, Value, as_operand, new_index, replace_in, values_in_type
from sot.ir.operands import arrays_of, is_array, is_view, values_of
from sot.ir.sizes import INT_MAX, INT_MIN, Expr, Size, derive
from sot.ir.types import INT, OBJECT, ScalarType
from sot.loopir.dependence import Dependence
from sot.loopir.nests import Nest, nest_of
from sot.loopir.raising import NotANest, Raiser, allocations
from sot.primitives import lowered

_MOST_NODES, _MOST_NESTS = 400, 24


class Namer:
    """Gives sizes symbols, which keeps the expressions that use them short. `nodes` define those."""

    def __init__(self, facts: Facts) -> None:
        self.facts, self.nodes = facts, list[Node]()

    def __call__(self, size: Size, least: int = 0) -> Size:
        """The size is known to be at least `least`."""
        if isinstance(size, int):
            return size
        low, high = self.facts.range_of(size)
        value = Value(INT, max(low, least, INT_MIN), min(high, INT_MAX))
        self.nodes.append(Node(p.Unwrap(), (size,), (value,)))
        return Expr.of(value)


def divided_up(total: Size, part: Size) -> Size:
    return total if part == 1 else derive("floordiv", total + part - 1, part)


def trips_in(strip: Size, span: Size, count: Size) -> Size:
    """How many of `count` trips that strip has, where each has `span` but the last."""
    is_even = isinstance(count, int) and isinstance(span, int) and count % span == 0
    return span if is_even or span == 1 else derive("min", span, count - strip * span)


def poll_of(loop: Node) -> Node | None:
    return next((node for node in loop.body.nodes if isinstance(node.op, p.Poll)), None)


def can_move(poll: Node, loop: Node) -> bool:
    """Whether the state that the poll hands to CPython holds nothing that a trip computes."""
    made = defined_in(loop.body).difference(loop.body.params)
    return poll.snapshot is not None and made.isdisjoint(values_of(poll.snapshot.values))


def is_arithmetic(node: Node) -> bool:
    """Whether it computes scalars from scalars, and cannot fail."""
    return all(
        isinstance(each.op, p.Scalar | p.Elementwise | p.If)
        and not each.snapshot
        and all(isinstance(value.type, ScalarType) for value in (*each.uses(), *each.results))
        for each in node.walk()
    )


def moved_poll(poll: Node, mapping: Mapping[Value, Operand]) -> Node:
    snapshot = poll.snapshot
    snapshot = snapshot and Snapshot(tuple(replace_in(x, mapping) for x in snapshot.values), snapshot.state)
    return replace(poll, snapshot=snapshot)


def copied(nodes: Sequence[Node], mapping: dict[Value, Operand]) -> list[Node]:
    """As `clone_nodes`, for nodes among which are nests."""
    clones = clone_nodes(nodes, mapping)
    for node in (inner for clone in clones for inner in clone.walk()):
        if nest := nest_of(node):
            fresh = nest.substituted(mapping).as_node()
            node.op, node.operands = fresh.op, fresh.operands
    return clones


def at_trip(loop: Node | ImperfectNest, number: Size, carried: Iterable[Operand]) -> dict[Value, Operand]:
    """The mapping under which a copy of the loop's body makes the trip of that number."""
    return {loop.trip: number, **dict(zip(loop.carried, carried, strict=True))}


def body_after(loop: Node, done: Size, most: int, nodes: Sequence[Node], results: Sequence[Operand]) -> Region:
    """A body for up to `most` of the trips that follow the first `done`, copied from those nodes and results."""
    (trip, step), carried = new_index(most), tuple(each.twin() for each in loop.carried)
    mapping = at_trip(loop, done + step, map(as_operand, carried))
    return Region((trip, *carried), copied(nodes, mapping), tuple(replace_in(x, mapping) for x in results))


def last_trips(loop: Node, done: Size, initial: Sequence[Operand]) -> Node:
    """The loop from that trip on, with the same results."""
    body = body_after(loop, done, loop.trip.high, loop.body.nodes, loop.body.results or ())
    return Node(loop.op, (loop.count - done, *initial), loop.results, (body,), loop.location)


@dataclass
class ImperfectNest:
    """A trip polls, runs the `scalars`, which depend on nothing that the nests write, and then runs the nests.

    `passed` are the next trip's `carried` values. The `private` arrays are made anew on each trip.
    """

    origin: Node
    trip: Value
    count: Size
    plain_time: Size
    carried: tuple[Value, ...]
    passed: tuple[Operand, ...]
    poll: Node | None
    scalars: list[Node]
    private: list[Value]
    nests: list[Nest]

    @staticmethod
    def of(loop: Node, aliases: Aliases, facts: Facts) -> ImperfectNest | None:
        """`facts` hold before the loop."""
        try:
            return _raised(loop, Dependence(aliases, facts.in_loop(loop.trip, loop.count)))
        except NotANest:
            return None

    @property
    def written(self) -> list[Value]:
        return list(dict.fromkeys(ref.array for nest in self.nests for ref in nest.targets))

    @property
    def varying(self) -> set[Value]:
        """The scalars that may differ between trips."""
        return {self.trip, *self.carried, *(result for node in self.scalars for result in node.results)}

    def unrolled(self, bodies: Sequence[tuple[list[Nest], Mapping[Value, Operand]]]) -> ImperfectNest:
        """The loop over whole groups of trips, each of which has its nests, and the arrays that it is to use.

        It carries only the scalars.
        """
        trip, group = new_index(self.trip.high)
        numbers = {each: x for each, x in zip(self.carried, self.passed, strict=True) if not is_array(each)}
        carried = tuple(each.twin() for each in numbers)
        current: list[Operand] = list(map(as_operand, carried))
        poll, scalars, nests = None, list[Node](), list[Nest]()
        for position, (body, arrays) in enumerate(bodies):
            mapping = {self.trip: group * len(bodies) + position, **dict(zip(numbers, current, strict=True)), **arrays}
            poll = poll or (self.poll and moved_poll(self.poll, mapping))
            scalars += clone_nodes(self.scalars, mapping)
            nests += [nest.substituted(mapping) for nest in body]
            current = [replace_in(x, mapping) for x in numbers.values()]
        private = [array for array in self.private if array not in bodies[0][1]]
        count, plain_time = self.count // len(bodies), self.plain_time * len(bodies)
        return ImperfectNest(
            self.origin, trip, count, plain_time, carried, tuple(current), poll, scalars, private, nests
        )

    def as_node(self, initial: Sequence[Operand]) -> Node:
        nodes = [*([self.poll] if self.poll else []), *self.scalars, *allocations(self.private, self.origin)]
        body = Region((self.trip, *self.carried), nodes + [nest.as_node() for nest in self.nests], (True, *self.passed))
        assert isinstance(self.origin.op, p.For)
        op, results = replace(self.origin.op, plain_time=self.plain_time), tuple(each.twin() for each in self.carried)
        return Node(op, (self.count, *initial), results, (body,), self.origin.location)


def _raised(loop: Node, dependence: Dependence) -> ImperfectNest:
    body, poll = loop.body, poll_of(loop)
    if body.results is None or body.results[0] is not True or len(body.nodes) > _MOST_NODES:
        raise NotANest
    if not any(map(nest_of, body.nodes)) or any(
        (node.regions and not is_arithmetic(node)) or (node.snapshot and node is not poll) for node in body.nodes
    ):
        raise NotANest
    writes, raiser = Writes([loop]), Raiser(loop.trip, dependence)
    counts = [node for node in body.nodes if isinstance(node.op, lowered.CountPlainTime)]
    scalars: list[Node] = []
    raised = {*arrays_of(loop.carried)}
    for node in body.nodes:
        if node is poll or node in counts:
            continue
        is_pure = isinstance(node.op, p.Scalar | p.Elementwise | p.If | p.Load | p.View)
        is_pure &= raised.isdisjoint(free_values([node]) if node.regions else node.uses())
        if node.regions and not is_pure:
            raise NotANest
        if is_pure and (is_view(node) or not dependence.aliases.clobbers(writes, node.operands)):
            scalars.append(node)
            raiser.keep(node)
        else:
            raiser.add(node)
            raised.update(node.results)
    statements, inside = raiser.finished(), defined_in(body)
    made = raised.difference(loop.carried, statements.private)
    named = [size for array in (*statements.private, *loop.carried) for size in values_in_type(array.type)]
    named += [x for x in values_of(poll.snapshot.values if poll and poll.snapshot else ()) if x not in body.params]
    named += values_of(inner := [node.count for node in counts])
    if not inside.isdisjoint(named) or not made.isdisjoint(values_of(body.results)):
        raise NotANest
    if any(each.type == OBJECT for each in loop.carried) or len(statements.nests) > _MOST_NESTS:
        raise NotANest
    assert isinstance(loop.op, p.For)
    return ImperfectNest(
        *(loop, loop.trip, loop.count, loop.op.plain_time + sum(inner), loop.carried, body.results[1:]),
        *(poll, scalars, statements.private, statements.nests),
    )
