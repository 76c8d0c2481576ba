"""Runs a chain of stencils row by row, so that each temporary shrinks to the few rows that are still to be read.

    for i: t[i] = f(a[i])                          for i:
    for i: b[i] = t[i] + t[i + 1]         =>           t[(i + 1) % 2] = f(a[i + 1])
                                                       b[i] = t[i % 2] + t[(i + 1) % 2]

Threads take chunks of the rows. Each has its own temporaries, and computes again the rows that it shares with the next.
"""

from __future__ import annotations

from dataclasses import replace

from sot import primitives as p
from sot.analysis.ranges import likely_size
from sot.ir.footprint import total_bytes
from sot.ir.graph import Node, Region, Value, new_index
from sot.ir.operands import array_type
from sot.ir.sizes import INT_MIN, SIZE_MAX, Size, at_least, derive, product
from sot.ir.types import ArrayType
from sot.loopir.alignment import Alignment, alignments, are_apart
from sot.loopir.costs import work
from sot.loopir.loops import Namer, divided_up, trips_in
from sot.loopir.nests import Nest, Role
from sot.loopir.raising import allocations
from sot.loopir.runs import Run
from sot.loopir.steps import Ref
from sot.primitives import lowered

_LEAST_BYTES = 512 << 10  # Smaller temporaries stay in the cache as they are.
_LEAST_ROW, _LEAST_ROWS = 128, 16
_MOST_CHUNK_PAIRS, _CHUNK_ROWS = 16, 32
_MOST_NESTS = 12


def roll_buffers(run: Run) -> list[Node]:
    nodes: list[Node] = []
    for chain in _chains(run):
        rolled = _rolled(chain, run) if 1 < len(chain) <= _MOST_NESTS else None
        nodes += rolled or map(run.node_of, chain)
    return nodes


def _chains(run: Run) -> list[list[Nest]]:
    """The run, cut wherever no temporary lives across."""
    temporaries = set(run.temporaries(run.nests))
    last = {ref.array: n for n, nest in enumerate(run.nests) for ref in nest.reads if ref.array in temporaries}
    chains: list[list[Nest]] = []
    reach = -1
    for position, nest in enumerate(run.nests):
        if position > reach:
            chains.append([])
        chains[-1].append(nest)
        reach = max([reach, *(last.get(ref.array, -1) for ref in nest.targets)])
    return chains


def _rolled(nests: list[Nest], run: Run) -> list[Node] | None:
    facts, temporaries = run.dependence.facts, run.temporaries(nests)
    if likely_size(total_bytes(temporaries), facts) < _LEAST_BYTES or len(nests[-1].axes) < 2 or nests[0].is_tile:
        return None
    alignment = next(alignments(nests, nests[-1], set()), None)
    if alignment is None or alignment.lines[-1].axis != nests[-1].axes[0] or not all(x.axis for x in alignment.lines):
        return None
    needs = _needs(alignment, temporaries)
    if needs is None or all(need == (0, 0) for need in needs) or any(nest.has_role(Role.ORDERED) for nest in nests):
        return None
    if not are_apart(nests, run.dependence.aliases):
        return None
    rolling = _Rolling(nests, temporaries, alignment, needs, run)
    row = product([axis.size for axis in nests[-1].axes[1:]])
    pays = facts.settle(at_least(derive("min", row - _LEAST_ROW, rolling.extent - _LEAST_ROWS), 0))
    if isinstance(pays, bool):
        return rolling.nodes() if pays else None
    arms = Region((), rolling.nodes(), ()), Region((), [nest.as_node() for nest in nests], ())
    return [Node(p.If(), (pays,), regions=arms, location=nests[-1].sources[-1].location)]


def _needs(alignment: Alignment, temporaries: list[Value]) -> list[tuple[int, int]] | None:
    """For each nest, the first and the last of its rows that one row of the results needs, relative to that row."""
    writes = [access for access in alignment.accesses if access.is_write]
    lasting = [access for access in alignment.accesses if access.array not in temporaries]
    if any(access.distance for access in writes + lasting):
        return None
    writers = {access.array: access.nest for access in writes if access.array in temporaries}
    if any(access.nest != writers[access.array] for access in writes if access.array in temporaries):
        return None
    needs: dict[int, tuple[int, int]] = {access.nest: (0, 0) for access in lasting}
    for access in reversed(alignment.accesses):
        if access.is_write or access.array not in temporaries:
            continue
        writer = writers[access.array]
        if writer >= access.nest or access.nest not in needs:
            return None
        first, last = (row + access.distance for row in needs[access.nest])
        earlier = needs.get(writer, (first, last))
        needs[writer] = min(first, earlier[0]), max(last, earlier[1])
    # What outlives the chain must be written once, and read only while it has that value.
    if len(needs) < len(alignment.lines) or any(needs[access.nest] != (0, 0) for access in lasting):
        return None
    return [needs[number] for number in range(len(needs))]


class _Rolling:
    """On the trip for one row of the results, each nest computes the last row that this one needs."""

    def __init__(
        self, nests: list[Nest], temporaries: list[Value], alignment: Alignment, needs: list[tuple[int, int]], run: Run
    ) -> None:
        self.nests, self.alignment, self.needs, self.facts = nests, alignment, needs, run.dependence.facts
        self.low, high = alignment.bounds(self.facts)
        self.extent = high - self.low
        self.rings = {array: Value(self.ring_of(array)) for array in temporaries if array in alignment.places}

    def ring_of(self, array: Value) -> ArrayType:
        accesses = [access for access in self.alignment.accesses if access.array is array]
        rows = [self.needs[access.nest][1] + access.distance for access in accesses]
        declared, dimension = array_type(array), self.alignment.places[array].dimension
        shape = [max(rows) - min(rows) + 1 if n == dimension else size for n, size in enumerate(declared.shape)]
        order = [dimension, *(n for n in declared.dense_order() or range(len(shape)) if n != dimension)]
        return ArrayType.dense(declared.dtype, shape, order)

    def nodes(self) -> list[Node]:
        name, inner, where = Namer(self.facts), Namer(self.facts), self.nests[-1].sources[-1]
        pairs = derive("max", derive("min", self.extent // (2 * _CHUNK_ROWS), _MOST_CHUNK_PAIRS), 1)
        rows = name(derive("max", divided_up(self.extent, 2 * pairs), 1), 1)
        (task, chunk), (counter, step) = new_index(SIZE_MAX), new_index(SIZE_MAX)
        start, count = inner(self.low + chunk * rows, INT_MIN), inner(trips_in(chunk, rows, self.extent))
        lead = max(last - first for first, last in self.needs)
        body = [self.one_row(number, start, step - lead) for number in range(len(self.nests))]
        trips = Node(p.For(trip_work=0), (count + lead,), regions=(Region((counter,), body, (True,)),))
        region = Region((task,), [*inner.nodes, *allocations([*self.rings.values()], where), trips], ())
        op, operands = lowered.Parallel(work=sum(map(work, self.nests))), (divided_up(self.extent, rows), 1)
        return [*name.nodes, Node(op, operands, regions=(region,), location=where.location)]

    def one_row(self, number: int, start: Size, step: Size) -> Node:
        nest, line, (first, last) = self.nests[number], self.alignment.lines[number], self.needs[number]
        assert line.axis is not None
        index = start + step + last - line.origin
        row = nest.mapped([axis for axis in nest.axes if axis != line.axis], {line.axis.symbol: index})
        row = row.mapped(row.axes, {}, self.moved)
        row.is_tile = True
        margin = derive("min", derive("min", index, line.axis.size - 1 - index), step + last - first)
        arms = Region((), [row.as_node()], ()), Region((), [], ())
        return Node(p.If(), (at_least(margin, 0),), regions=arms, location=nest.sources[-1].location)

    def moved(self, ref: Ref) -> Ref:
        if ref.array not in self.rings:
            return ref
        ring, dimension = self.rings[ref.array], self.alignment.places[ref.array].dimension
        index = [each % array_type(ring).shape[n] if n == dimension else each for n, each in enumerate(ref.index)]
        return replace(ref, array=ring, index=tuple(index))
