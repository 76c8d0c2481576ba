"""Swaps the buffers of a loop that may stop after any trip, as one does that tests for convergence.

    do:                                     do:
        old = u.copy()                          other[1:-1] = f(u)
        u[1:-1] = f(old)            =>          if goes_on(other, u):  u[1:-1] = f(other); again = goes_on(u, other)
    while goes_on(u, old)                       else:                  u[:] = other;       again = False

So the array is in its own place at each poll, and at the end.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.uses import defined_in, free_values
from sot.ir.cloning import clone_nodes
from sot.ir.facts import Facts
from sot.ir.graph import Node, Operand, Region, Value, as_operand, new_index, replace_in
from sot.ir.operands import arrays_of, ndim_of
from sot.ir.sizes import SIZE_MAX, Size, less
from sot.ir.types import BOOL
from sot.loopir.buffers import Swapping, copy_of, whole
from sot.loopir.loops import ImperfectNest, at_trip, moved_poll
from sot.loopir.nests import Nest, nest_of
from sot.loopir.raising import allocations


class Converging(NamedTuple):
    """A trip is the `head`'s, and then the `test`, which reads only single numbers that the head has made."""

    origin: Node
    head: ImperfectNest
    test: list[Node]

    @staticmethod
    def of(loop: Node, aliases: Aliases, facts: Facts) -> Converging | None:
        body = loop.body
        end = max((position + 1 for position, node in enumerate(body.nodes) if nest_of(node)), default=0)
        test = body.nodes[end:]
        inner = [each for node in test for each in node.walk()]
        if body.results is None or any(
            each.snapshot or each.has_effect or isinstance(each.op, p.Loop) for each in inner
        ):
            return None
        assert isinstance(loop.op, p.Loop)
        first = Region(body.params, body.nodes[:end], (True, *map(as_operand, loop.carried)))
        counted = Node(p.For(loop.op.plain_time), (SIZE_MAX, *loop.initial), (), (first,), loop.location)
        if (head := ImperfectNest.of(counted, aliases, facts)) is None:
            return None
        totals, named = {array for array in head.private if not ndim_of(array)}, free_values(test, body.results)
        unknown = defined_in(first) - head.varying - totals
        if not totals.issuperset(arrays_of(named)) or not unknown.isdisjoint(named) or arrays_of(body.results):
            return None
        return Converging(loop, head, test)

    def with_swaps(self, swapping: Swapping) -> list[Node]:
        loop, head = self.origin, swapping.loop
        (trip, pair), carried = new_index(SIZE_MAX), tuple(each.twin() for each in loop.carried)
        starts = list(map(as_operand, carried))
        nodes = [moved_poll(head.poll, at_trip(loop, 2 * pair, starts))] if head.poll else []
        first, (again, *passed) = self._trip(swapping.nests, swapping.even, 2 * pair, starts)
        nodes += [*allocations(head.private, loop), *first]
        counts = []
        if isinstance(loop.op, p.For):
            arms = Region((), [], (less(2 * pair + 1, loop.count),)), Region((), [], (False,))
            nodes.append(Node(p.If(), (again,), (Value(BOOL),), arms, loop.location))
            again, counts = nodes[-1].result, [(loop.count + 1) // 2]
        sources = swapping.nests[0].sources[-1:]
        back = [copy_of(array, other, whole(array), sources).as_node() for array, other in swapping.others.items()]
        second, results = self._trip(swapping.nests, swapping.odd, 2 * pair + 1, passed)
        arms = Region((), second, results), Region((), back, (False, *passed))
        nodes.append(Node(p.If(), (again,), (Value(BOOL), *(each.twin() for each in carried)), arms, loop.location))
        body = Region((trip, *carried), nodes, tuple(map(as_operand, nodes[-1].results)))
        assert isinstance(loop.op, p.Loop)
        op = replace(loop.op, plain_time=2 * head.plain_time)
        before = [*allocations([*swapping.others.values()], loop), *(nest.as_node() for nest in swapping.copies)]
        return [*before, Node(op, (*counts, *loop.initial), loop.results, (body,), loop.location)]

    def _trip(
        self, nests: list[Nest], arrays: Mapping[Value, Operand], number: Size, starts: Sequence[Operand]
    ) -> tuple[list[Node], tuple[Operand, ...]]:
        mapping = {**at_trip(self.origin, number, starts), **arrays}
        nodes = clone_nodes(self.head.scalars, mapping)
        nodes += [*(nest.substituted(mapping).as_node() for nest in nests), *clone_nodes(self.test, mapping)]
        return nodes, tuple(replace_in(x, mapping) for x in self.origin.body.results or ())
