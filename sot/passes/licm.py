"""Moves what a loop does not change to before the loop.

An array that is moved stays alive across the loop, so it moves only while there is headroom for it.
Python's arithmetic on floats moves although it can fail, as `dt / dx**2` can. It then leaves at the top of the loop.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases, Writes
from sot.analysis.cache import Analyses
from sot.analysis.headroom import Headroom
from sot.analysis.liveness import arrays_made, arrays_used
from sot.analysis.ranges import entry_facts, facts_after, facts_inside
from sot.ir.facts import Facts
from sot.ir.footprint import total_bytes
from sot.ir.graph import UNDEFINED, Graph, Node, Region, Snapshot, Value, as_operand, type_of, values_in_type
from sot.ir.operands import arrays_of, base_of, is_array, is_view, shape_of, values_of
from sot.ir.sizes import Expr, Size, at_least, equal, substitute
from sot.ir.types import FLOAT, OBJECT, ArrayType, ScalarType
from sot.loopir.loops import at_trip, can_move, moved_poll, poll_of
from sot.loopir.lower_to_loops import is_indexable


def hoist_invariants(graph: Graph, analyses: Analyses) -> bool:
    before = graph.body.walk()
    _hoist_in(graph.body, entry_facts(graph), analyses.aliases, analyses.headroom)
    return before != graph.body.walk()


def _hoist_in(region: Region, facts: Facts, aliases: Aliases, headroom: Headroom) -> set[Value]:
    """Gives the arrays that now stay alive across one of the region's loops."""
    nodes: list[Node] = []
    all_kept: set[Value] = set()
    for node in region.nodes:
        kept: set[Value] = set()
        for inner in node.regions:
            kept |= _hoist_in(inner, facts_inside(facts, node, inner), aliases, headroom)
        is_loop = isinstance(node.op, p.Loop)
        nodes += _with_preheader(node, facts, aliases, _Ledger(node, kept, aliases, headroom)) if is_loop else [node]
        all_kept |= kept
        facts = facts_after(facts, node)
    region.nodes = nodes
    return all_kept


class _Ledger:
    """The arrays that stay alive across a loop, or across those inside it, where the plain code frees them."""

    def __init__(self, loop: Node, kept: set[Value], aliases: Aliases, headroom: Headroom) -> None:
        self.loop, self.kept, self.aliases, self.headroom = loop, kept, aliases, headroom
        self.total = total_bytes(kept)

    def admits(self, arrays: list[Value], moving: Container[Node]) -> bool:
        """Keeps the arrays too, if there is room. `moving` are the nodes that are to leave the loop."""
        new = [array for array in arrays if array not in self.kept]
        total = self.total + total_bytes(new)
        # The plain code holds the new ones too at some time, so it is enough if all else fits beside them.
        if new and not (self.headroom.fits(total) or self.headroom.fits(self.total + self._stored_bytes(new, moving))):
            return False
        self.kept.update(new)
        self.total = total
        return True

    def _stored_bytes(self, but: list[Value], moving: Container[Node]) -> Size:
        """Of the arrays that the rest of the loop makes, and that are not likely to be fused away."""
        staying = [node for node in self.loop.body.walk() if node not in moving]
        made = (array for node in staying for array in arrays_made(node) if array not in but)
        return total_bytes(x for x in made if not (x.node and is_indexable(x.node) and self.aliases.is_private(x)))


def _with_preheader(loop: Node, facts: Facts, aliases: Aliases, ledger: _Ledger) -> list[Node]:
    body = loop.body
    writes = Writes([loop])
    entry = _state_at_entry(loop)
    invariant = _affordable_invariants(body, writes, aliases, ledger, may_fail=entry is not None)
    _remember_calls(loop, set(invariant), writes, aliases, ledger)
    if all(map(is_view, invariant)):
        return [loop]
    moved = set(invariant)
    for node in invariant:
        node.snapshot = node.snapshot and entry
    body.nodes = [node for node in body.nodes if node not in moved]
    runs = True if isinstance(loop.op, p.While) else facts.settle(at_least(loop.count, 1))
    if runs is True:
        return [*invariant, loop]
    # A loop that makes no trip must read nothing and warn of nothing.
    results, loop.results = loop.results, tuple(each.twin() for each in loop.results)
    renamed = dict(zip(results, map(as_operand, loop.results), strict=True))
    for result in loop.results:
        result.node = loop
        if isinstance(result.type, ArrayType):
            result.type = result.type.map_sizes(lambda size: substitute(size, renamed))
    arms = Region((), [*invariant, loop], tuple(renamed.values())), Region((), [], loop.initial)
    return [Node(p.If(), (runs,), results, regions=arms, location=loop.location)]


def _state_at_entry(loop: Node) -> Snapshot | None:
    """From which CPython can run the whole loop."""
    poll = poll_of(loop)
    if poll is None or poll.op != p.Poll(may_pause=True) or not can_move(poll, loop):
        return None
    return moved_poll(poll, at_trip(loop, 0, loop.initial)).snapshot


def _remember_calls(loop: Node, invariant: set[Node], writes: Writes, aliases: Aliases, ledger: _Ledger) -> None:
    """A call can fail, so it cannot move. It is made on the first trip, and what it gave is carried on."""
    body = loop.body
    varying = {*body.params, *(result for node in body.nodes if node not in invariant for result in node.results)}
    for position, node in enumerate(body.nodes):
        if not isinstance(node.op, p.CallOut) or node.has_effect or body.results is None or not node.results:
            continue
        named = [*values_of(node.operands), *(size for each in node.results for size in values_in_type(each.type))]
        if not varying.isdisjoint(named) or OBJECT in map(type_of, (*node.operands, *node.results)):
            continue
        if aliases.clobbers(writes, node.operands) or not all(map(aliases.is_private, node.results)):
            continue
        if not ledger.admits(arrays_made(node), invariant):
            continue
        for each in node.results:
            loop.carry(
                each.twin(), each.type.cls(0) if isinstance(each.type, ScalarType) else UNDEFINED, as_operand(each)
            )
        made, carried = tuple(each.twin() for each in node.results), loop.carried[-len(node.results) :]
        call = replace(node, results=made)
        arms = Region((), [call], tuple(map(as_operand, made))), Region((), [], tuple(map(as_operand, carried)))
        is_first = equal(Expr.of(loop.trip), 0)
        body.nodes[position] = Node(p.If(), (is_first,), node.results, regions=arms, location=node.location)


def _affordable_invariants(
    body: Region, writes: Writes, aliases: Aliases, ledger: _Ledger, may_fail: bool
) -> list[Node]:
    """An array for which there is no room stays in the loop. So does all that is computed from it."""
    refused: set[Node] = set()
    while True:
        found, count = _invariants(body, writes, aliases, refused, may_fail), len(refused)
        moving = set(found)
        needed = {array for node in body.nodes if node not in moving for array in arrays_used(node)}
        needed.update(map(base_of, arrays_of(body.results or ())))
        for node in reversed(found):
            preemption.check()
            if not ledger.admits([array for array in arrays_made(node) if array in needed], moving):
                refused.add(node)
                moving.remove(node)
                needed.update(arrays_used(node))
        if len(refused) == count:
            return found


def _invariants(body: Region, writes: Writes, aliases: Aliases, refused: set[Node], may_fail: bool) -> list[Node]:
    varying, found = set(body.params), []
    for node in body.nodes:
        if _may_protect(node):
            break
        if may_fail and isinstance(node.op, p.Number) and node.result.type == FLOAT:
            is_invariant = varying.isdisjoint(values_of(node.operands))
        else:
            is_invariant = node not in refused and _can_move(node, aliases) and varying.isdisjoint(node.uses())
        if is_invariant and (is_view(node) or not aliases.clobbers(writes, node.operands)):
            found.append(node)
        else:
            varying.update(node.results)
    return found


def _may_protect(node: Node) -> bool:
    """Whether later nodes may rely on it to leave first. Even a check on the trip can vouch for a fixed index."""
    return any(isinstance(inner.op, p.Exit | p.Check) for inner in node.walk())


def _can_move(node: Node, aliases: Aliases) -> bool:
    if node.snapshot or node.regions or node.has_effect or isinstance(node.op, p.Same) or len(node.results) != 1:
        return False
    if not is_array(node.result):
        return not isinstance(node.op, p.CallOut)
    if is_view(node):
        return node.result not in aliases.exposed
    if isinstance(node.op, p.Cast | p.Iota | p.Creation | p.CallOut):
        return False  # Fusing these costs less than reading them back.
    if isinstance(node.op, p.Elementwise) and all(
        shape_of(x) != shape_of(node.result) for x in arrays_of(node.operands)
    ):
        return False
    return aliases.is_private(base_of(node.result))
