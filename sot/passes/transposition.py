"""Transposes an array once, where nests would otherwise gather vectors across its rows many times.

for i:                                           t = a.T.copy()
    for j, k: c[i, j] += x[k] * a[j, k]    =>    for i:
                                                     for j, k: c[i, j] += x[k] * t[k, j]
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from sot import primitives as p
from sot.analysis.aliases import Writes
from sot.analysis.cache import Analyses
from sot.analysis.ranges import facts_inside, likely_size
from sot.analysis.uses import free_values
from sot.ir.facts import Facts
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Value
from sot.ir.operands import array_type
from sot.ir.types import ArrayType
from sot.loopir.buffers import copy_of, whole
from sot.loopir.nests import Nest, Role, RunNest, coefficient, nest_of
from sot.loopir.raising import allocations
from sot.loopir.steps import Read, Ref, Step
from sot.passes.rewriter import InsertionPoint, rewrite

_LEAST_READS = 8  # Of each element.
_LEAST_LANES = 8


def transpose_gathered(graph: Graph, analyses: Analyses) -> bool:
    def transposed(at: InsertionPoint) -> list[Node] | None:
        reads = Counter[tuple[Value, int]]()
        for nest, points, facts in _nests_in(at.node, 1, at.facts):
            for ref, dimension in _gathers(nest, facts).items():
                reads[ref.array, dimension] += points
        if not reads:
            return None
        outside, writes, nodes = free_values([at.node]), Writes([at.node]), list[Node]()
        for (array, dimension), count in reads.items():
            size = array_type(array).size
            is_constant = array in outside and not analyses.aliases.clobbers(writes, [array])
            is_often = isinstance(size, int) and count >= _LEAST_READS * size
            if is_constant and is_often and analyses.headroom.fits(bytes_of(array)):
                nodes += _read_from_a_copy(at, array, dimension, analyses)
        return [*nodes, at.node] if nodes else None

    return rewrite(graph, transposed, p.For | RunNest)


def _nests_in(node: Node, times: int, facts: Facts) -> Iterator[tuple[Nest, int, Facts]]:
    """Those that are sure to run, each with about how many points that comes to."""
    if nest := nest_of(node):
        yield nest, times * likely_size(nest.points, facts), facts
    elif isinstance(node.op, p.For) and node.body.results is not None and node.body.results[0] is True:
        is_known = facts.range_of(node.count)[1] < 1 << 24
        inside = facts_inside(facts, node, node.body)
        for inner in node.body.nodes if is_known else ():
            yield from _nests_in(inner, times * likely_size(node.count, facts), inside)


def _gathers(nest: Nest, facts: Facts) -> dict[Ref, int]:
    """The reads that are strided along the only axis for vectors, each with the dimension that this runs along."""
    if nest.has_role(Role.REDUCED) and not nest.keeps_order:
        return {}
    kept = (axis for axis in nest.axes if axis.role is Role.FREE and facts.range_of(axis.size)[1] < 1 << 24)
    axis = next((x for x in kept if all(coefficient(ref.offset, x.symbol) == 1 for ref in nest.targets)), None)
    if axis is None or likely_size(axis.size, facts) < _LEAST_LANES:
        return {}
    steps = {ref: [coefficient(index, axis.symbol) for index in ref.index] for ref in nest.reads if not ref.indirect}
    return {
        ref: along.index(1)
        for ref, along in steps.items()
        if along.count(1) == 1 == len(along) - along.count(0) and coefficient(ref.offset, axis.symbol) not in (-1, 0, 1)
    }


def _read_from_a_copy(at: InsertionPoint, array: Value, dimension: int, analyses: Analyses) -> list[Node]:
    """Changes the nests, and gives the nodes that make the copy."""
    declared = array_type(array)
    order = sorted(range(declared.ndim), key=dimension.__eq__)
    copy = Value(ArrayType.dense(declared.dtype, declared.shape, order))
    analyses.aliases.add_fresh(copy)
    readers = {nest: _gathers(nest, facts) for nest, _, facts in _nests_in(at.node, 1, at.facts)}
    for node in at.node.walk():
        if (nest := nest_of(node)) and (gathers := readers.get(nest)):

            def moved(step: Step, gathers: dict[Ref, int] = gathers) -> Step:
                if isinstance(step, Read) and step.ref.array is array and gathers.get(step.ref) == dimension:
                    return replace(step, ref=replace(step.ref, array=copy))
                return step

            fresh = nest.with_steps(moved).as_node()
            node.op, node.operands = fresh.op, fresh.operands
    sources = next(iter(readers)).sources[-1:]
    return [*allocations([copy], at.node), copy_of(copy, array, whole(array), sources).as_node()]
