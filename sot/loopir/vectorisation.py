"""Makes a loop one more axis of the nests in its body, so that it can be reordered, run in vectors and tiled.

    for j in range(n):                         for free j < n, reduced k < m:
        t[] = dot(a[k], b[k, j])        =>         t[j] = dot(a[k], b[k, j])
        c[j] = c[j] + t[]                      for free j < n:
                                                   c[j] = c[j] + t[j]

The trips have to be independent, but for running totals, which stay in their order.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sot import preemption
from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.ir.facts import Facts
from sot.ir.graph import Node, Value, new_index, values_in_type
from sot.ir.operands import array_type, dtype_of
from sot.ir.sizes import Derived, Expr, Size, at_least, symbols_in
from sot.ir.types import INT, ArrayType, ScalarType
from sot.loopir.dependence import Dependence, has_distinct_elements
from sot.loopir.forwarding import without_copies
from sot.loopir.nests import Axis, Nest, Role, coefficient
from sot.loopir.raising import NotANest, Raiser, Statements
from sot.loopir.steps import Apply, IndexValue, Read, Ref, Write, needed_steps, step_can_flag

_MOST_NODES, _MOST_NESTS = 240, 12
_COMMUTATIVE = (np.add, np.multiply)


@dataclass
class Trip:
    """One trip of a loop whose trips can be an axis. Each of its carried scalars lies in one of the `cells`.

    `totals` are the writes, by the positions of their nests and their own, that add to what the last trip left.
    `plain_time` counts the loops inside it too, and `polled_depth` those of them that had to poll.
    """

    loop: Node
    statements: Statements
    cells: list[Ref]
    totals: set[tuple[int, int]]
    plain_time: Size
    polled_depth: int


class Vectoriser:
    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self._trips: dict[Node, Trip | None] = {}

    def trip_of(self, loop: Node, facts: Facts) -> Trip | None:
        """None if the loop cannot be an axis. `facts` hold before it."""
        if loop not in self._trips:
            try:
                self._trips[loop] = self._raised(loop, facts)
            except NotANest:
                self._trips[loop] = None
        return self._trips[loop]

    def _raised(self, loop: Node, facts: Facts) -> Trip:
        body, inside = loop.body, facts.in_loop(loop.trip, loop.count)
        is_scalar = all(isinstance(each.type, ScalarType) and each.type != INT for each in loop.carried)
        if not is_scalar or body.results is None or body.results[0] is not True or len(body.nodes) > _MOST_NODES:
            raise NotANest
        if any(node.snapshot and not isinstance(node.op, p.Poll) for node in body.nodes):
            raise NotANest
        assert isinstance(loop.op, p.For)
        raiser, plain_time, polled_depth = Raiser(loop.trip, Dependence(self.aliases, inside)), loop.op.plain_time, 0
        cells = [raiser.new_cell(dtype_of(value)) for value in loop.carried]
        raiser.cells.update(zip(loop.carried, cells, strict=True))
        for node in body.nodes:
            preemption.check()
            if isinstance(node.op, p.For):
                if (inner := self.trip_of(node, inside)) is None or loop.trip in symbols_in(node.count):
                    raise NotANest
                count = inside.maximum(node.count, 0)
                plain_time += inner.plain_time * count
                polled_depth = max(polled_depth, inner.polled_depth + _has_to_poll(inner))
                self._add_inner(raiser, inner, count)
            elif not isinstance(node.op, p.Poll):
                raiser.add(node)
        for cell, following in zip(cells, body.results[1:], strict=True):
            raiser.pass_on(cell, following, loop)
        statements = without_copies(raiser.finished(), raiser.dependence)
        if (
            not 0 < len(statements.nests) <= _MOST_NESTS
            or polled_depth > 1
            or not _is_rectangular(statements, loop.trip)
        ):
            raise NotANest
        totals = _totals(statements, Axis(loop.trip, loop.count), Dependence(self.aliases, facts))
        return Trip(loop, statements, cells, totals, plain_time, polled_depth)

    def _add_inner(self, raiser: Raiser, inner: Trip, count: Size) -> None:
        for cell, initial in zip(inner.cells, inner.loop.initial, strict=True):
            raiser.statements.private.append(cell.array)
            raiser.store(cell, initial, inner.loop)
        whole = self.trips(inner, 0, count)
        raiser.statements.private += whole.private
        for nest in whole.nests:
            raiser.add_nest(nest)
        raiser.cells.update(zip(inner.loop.results, inner.cells, strict=True))

    def trips(self, trip: Trip, first: Size, count: Size) -> Statements:
        """So many trips at once. Each has a part of every private array to itself."""
        expanded = {array: Value(_expanded(array_type(array), count)) for array in trip.statements.private}
        for array in expanded.values():
            self.aliases.add_fresh(array)
        nests = []
        for position, nest in enumerate(trip.statements.nests):
            totals = [write for n, write in enumerate(nest.writes) if (position, n) in trip.totals]
            others = [write for n, write in enumerate(nest.writes) if (position, n) not in trip.totals]
            parts = [(_totalling(nest, write), Role.REDUCED) for write in totals]
            for part, role in [*parts, *([(nest.with_writes(others), Role.FREE)] if others else [])]:
                symbol, step = new_index()

                def move(ref: Ref, step: Expr = step) -> Ref:
                    if ref.array not in expanded:
                        return ref
                    return Ref(expanded[ref.array], (step, *ref.index), tuple(n + 1 for n in ref.indirect))

                nests.append(part.mapped([Axis(symbol, count, role), *part.axes], {trip.loop.trip: first + step}, move))
        return Statements(nests, list(expanded.values()))


def _has_to_poll(trip: Trip) -> bool:
    """A loop that polls may do without only if it walks an array, which bounds its trips."""
    if not any(isinstance(node.op, p.Poll) for node in trip.loop.body.nodes):
        return False
    refs = (ref for nest in trip.statements.nests for ref in nest.reads + nest.targets)
    if all(coefficient(ref.offset, trip.loop.trip) == 0 for ref in refs):
        raise NotANest
    return True


def _expanded(declared: ArrayType, count: Size) -> ArrayType:
    order = declared.dense_order() or range(declared.ndim)
    return ArrayType.dense(declared.dtype, (count, *declared.shape), (0, *(axis + 1 for axis in order)))


def _is_rectangular(statements: Statements, trip: Value) -> bool:
    """Whether no size depends on the trip, and each index is affine in it."""
    if any(trip in values_in_type(array.type) for array in statements.private):
        return False
    for nest in statements.nests:
        if nest.has_role(Role.ORDERED) or any(ref.indirect for ref in nest.targets):
            return False
        own = {trip, *(axis.symbol for axis in nest.axes)}
        forms = [index for ref in nest.reads + nest.targets for index in ref.index]
        forms += [step.form for step in nest.steps if isinstance(step, IndexValue)]
        if any(trip in symbols_in(axis.size) for axis in nest.axes) or not all(_is_affine(x, trip, own) for x in forms):
            return False
    return True


def _is_affine(form: Size, trip: Value, axes: set[Value]) -> bool:
    if isinstance(form, int) or trip not in form.symbols:
        return True
    is_buried = any(isinstance(atom, Derived) and trip in atom.symbols for atom in form.atoms)
    terms = (term for term in form.terms if trip in term)
    return not is_buried and all(sum(not axes.isdisjoint(atom.symbols) for atom in term) == 1 for term in terms)


def _totals(statements: Statements, loop: Axis, dependence: Dependence) -> set[tuple[int, int]]:
    """Raises `NotANest` if anything else is carried from trip to trip."""
    totals: set[tuple[int, int]] = set()
    for position, nest in enumerate(statements.nests):
        for number, write in enumerate(nest.writes):
            if write.target.array in statements.private:
                continue
            if not has_distinct_elements(write.target.array):
                raise NotANest
            is_total = coefficient(write.target.offset, loop.symbol) == 0
            if is_total and not _is_running_total(nest, write, loop, dependence.facts):
                raise NotANest
            for other, ref in _accesses(statements, but=write if is_total else None, of=nest):
                preemption.check()
                if dependence.is_carried(loop, write.target, nest.axes, ref, other.axes):
                    raise NotANest
            totals.update([(position, number)] * is_total)
    return totals


def _accesses(statements: Statements, *, but: Write | None, of: Nest) -> Iterator[tuple[Nest, Ref]]:
    """Those of shared arrays, leaving out a running total's own."""
    for nest in statements.nests:
        refs = [write.target for write in nest.writes if write is not but]
        refs += [ref for ref in nest.reads if not (but and nest is of and ref == but.target and not but.is_sequential)]
        yield from zip(itertools.repeat(nest), (ref for ref in refs if ref.array not in statements.private))


def _term_of(nest: Nest, write: Write) -> int | None:
    """The step that a write such as `x[i] = x[i] + t` combines with its target, if only it reads that."""
    total = nest.steps[write.value]
    if write.combine or write.mask is not None or not isinstance(total, Apply) or len(total.args) != 2:
        return None
    before = Read(total.dtype, (), write.target)
    orders = [total.args, total.args[::-1]] if total.ufunc in _COMMUTATIVE else [total.args]
    term = next((second for first, second in orders if nest.steps[first] == before), None)
    if term is None or total.is_quiet or nest.steps[term].dtype != total.dtype:
        return None
    others = [term, *(step for each in nest.writes if each is not write for step in each.inputs)]
    return None if any(nest.steps[at] == before for at in needed_steps(nest.steps, others)) else term


def _is_running_total(nest: Nest, write: Write, loop: Axis, facts: Facts) -> bool:
    term = write.value if write.is_sequential else _term_of(nest, write)
    if term is None:
        return False
    if facts.proves(at_least(loop.size, 1)):
        return True
    # A kernel computes what does not depend on a reduced axis even where that is empty.
    varying = replace(nest, axes=[loop])
    steps = needed_steps(nest.steps, [term])
    risky = (at for at in steps if isinstance(nest.steps[at], Read) or step_can_flag(nest.steps[at], nest.steps))
    return all(map(varying.axes_of, risky))


def _totalling(nest: Nest, write: Write) -> Nest:
    if write.is_sequential:
        return nest.with_writes([write])
    total, term = nest.steps[write.value], _term_of(nest, write)
    assert isinstance(total, Apply) and term is not None
    part = nest.with_writes([Write(write.target, term, combine=total.ufunc, is_sequential=True)])
    part.axes = [axis._replace(role=Role.FREE) for axis in nest.axes]
    return part
