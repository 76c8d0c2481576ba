"""Rewrites the loops that step arrays through time: `loopir.buffers` first, and then `loopir.time_tiling`.

Both cover whole groups of trips, and only where that pays. The original loop makes the trips that are left.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sot import primitives as p
from sot.analysis.cache import Analyses
from sot.analysis.ranges import likely_size, upper_bound
from sot.ir.footprint import bytes_of, total_bytes
from sot.ir.graph import Graph, Node, Operand, Region, Value, as_operand
from sot.ir.operands import is_array
from sot.ir.sizes import Expr, Size, Truth, at_least, derive
from sot.ir.types import INT
from sot.loopir.alignment import are_apart
from sot.loopir.buffers import Unrolled, with_fixed_arrays, with_swapped_buffers, without_overwritten
from sot.loopir.convergence import Converging
from sot.loopir.loops import ImperfectNest, last_trips
from sot.loopir.nests import RunNest, nest_of
from sot.loopir.raising import allocations
from sot.loopir.time_tiling import TimeTiling
from sot.passes.rewriter import InsertionPoint, rewrite

_LEAST_SWAPPED_TRIPS, _LEAST_SWAPPED_BYTES = 4, 2048
_LEAST_TRIMMED_POINTS = 4096


def swap_buffers(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def swapped(at: InsertionPoint) -> list[Node] | None:
        is_counted = isinstance(at.node.op, p.For)
        pays = not is_counted or at.facts.settle(at_least(at.node.count, _LEAST_SWAPPED_TRIPS))
        if pays is False:
            return None
        loop = ImperfectNest.of(at.node, aliases, at.facts) if is_counted else None
        converging = None if loop else Converging.of(at.node, aliases, at.facts)
        loop = converging.head if converging else loop
        if not loop or not (swapping := with_swapped_buffers(loop, aliases)):
            return None
        found = swapping.unrolled()
        is_large = likely_size(total_bytes(found.buffers), at.facts) >= _LEAST_SWAPPED_BYTES
        if not is_large or not _fits(found, at, analyses):
            return None
        if converging:
            return converging.with_swaps(swapping)
        return _in_groups(at.node, found, pays, lambda initial: [found.loop.as_node(initial)], _LEAST_SWAPPED_TRIPS - 1)

    return rewrite(graph, swapped, p.Loop)


def trim_copies(graph: Graph, analyses: Analyses) -> bool:
    def trimmed(at: InsertionPoint) -> list[Node] | None:
        first, second = nest_of(at.node), nest_of(at.later[0]) if at.later else None
        if not at.in_loop or not first or not second or likely_size(first.points, at.facts) < _LEAST_TRIMMED_POINTS:
            return None
        border = None if first.is_tile else without_overwritten(first, second, analyses.aliases)
        return None if border is None else [nest.as_node() for nest in border]

    return rewrite(graph, trimmed, RunNest)


def tile_in_time(graph: Graph, analyses: Analyses) -> bool:
    aliases = analyses.aliases

    def tiled(at: InsertionPoint) -> list[Node] | None:
        assert isinstance(at.node.op, p.For)
        is_users = at.node.op.plain_time != 0  # The strips of a vectorised loop are tiles already.
        is_long = upper_bound(at.node.count, at.facts) >= _LEAST_SWAPPED_TRIPS or isinstance(at.node.count, int)
        loop = ImperfectNest.of(at.node, aliases, at.facts) if is_users and is_long else None
        found = loop and with_fixed_arrays(loop, aliases)
        tiling = found and TimeTiling.of(found.loop, at.facts, at.in_loop)
        if not found or not tiling or not are_apart(found.loop.nests, aliases) or not _fits(found, at, analyses):
            return None
        return [*tiling.name.nodes, *_in_groups(at.node, found, tiling.pays, tiling.nodes)]

    return rewrite(graph, tiled, p.For)


def _fits(found: Unrolled, at: InsertionPoint, analyses: Analyses) -> bool:
    """All the temporaries are now alive at once. The plain code holds a result and its operand."""
    sizes = sorted(map(bytes_of, [*found.buffers, *found.loop.private]), key=lambda x: likely_size(x, at.facts))
    return analyses.headroom.fits(sum(sizes[: -2 - len(found.copies) * bool(found.state)]))


def _in_groups(
    loop: Node,
    found: Unrolled,
    pays: Truth,
    run: Callable[[Sequence[Operand]], list[Node]],
    most_left: int | None = None,
) -> list[Node]:
    """`most_left` bounds the trips that the groups leave, which spares those any further transformation."""
    numbers = [x for x, slot in zip(loop.initial, loop.carried, strict=True) if not is_array(slot)]
    nodes = [*allocations(found.buffers, loop), *(nest.as_node() for nest in found.copies), *run(numbers)]
    results = map(as_operand, nodes[-1].results)
    state = [found.state[slot] if is_array(slot) else next(results) for slot in loop.carried]
    done: Size = found.loop.count * found.period
    if pays is not True:
        joined = Value(INT, 0), *(each.twin() for each in loop.results)
        arms = Region((), nodes, (done, *state)), Region((), [], (0, *loop.initial))
        nodes = [Node(p.If(), (pays,), joined, arms, loop.location)]
        done, state = Expr.of(joined[0]), list(map(as_operand, joined[1:]))
    elif done == loop.count:
        if not loop.results:
            return nodes
        # A branch that is always taken gives the results their values, and no code is made for a trip.
        arms = Region((), [], tuple(state)), Region((), [], tuple(state))
        return [*nodes, Node(p.If(), (True,), loop.results, arms, loop.location)]
    rest = last_trips(loop, done, state)
    if most_left is not None:
        rest.operands = derive("min", rest.count, most_left), *rest.initial
    return [*nodes, rest]
