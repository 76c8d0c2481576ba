"""Divides large nests into blocks along their leading axes.

Blocks run on several threads. Neighbouring nests that agree on those axes run block by block together, so that
what one writes is still in the cache when the next reads it, and their temporaries shrink to one block.
Blocks depend only on sizes, so a sum has the same bits for any number of threads.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sot import preemption
from sot import primitives as p
from sot.analysis.ranges import likely_size, upper_bound
from sot.ir.facts import Facts
from sot.ir.graph import Node, Region, Value
from sot.ir.operands import array_type
from sot.ir.sizes import Expr, at_least, product
from sot.loopir.contractions import Contraction, aligned
from sot.loopir.costs import LEAST_PARALLEL_WORK, work
from sot.loopir.dependence import Dependence, has_distinct_elements, meet_only_at_equal
from sot.loopir.nests import Nest, Role
from sot.loopir.parallel_tiles import Division, allocation
from sot.loopir.runs import Run, share_an_array
from sot.loopir.steps import (
    Convert,
    Read,
    Ref,
    deciding_truth,
)
from sot.loopir.strip_mining import has_wide_rows, in_strips
from sot.loopir.unroll_and_jam import jammed

_MAX_NESTS = 12
_LEAST_TASKS = 8
_FEW_ROWS = 32


def divide_into_blocks(run: Run) -> list[Node]:
    facts, least = run.dependence.facts, LEAST_PARALLEL_WORK[run.in_loop]
    if run.nests[0].is_tile or upper_bound(sum(map(work, run.nests)), facts) < least:
        return _undivided(run.nests, facts)
    nodes: list[Node] = []
    for group in _groups(run):
        preemption.check()
        whole = _undivided(group.nests, facts)
        low, high = facts.range_of(total := sum(map(work, group.nests)))
        if not group.depth or high < least:
            nodes += whole
            continue
        # Arrays that only a block uses are allocated there, so the small case has its own.
        temporaries = run.temporaries(group.nests)
        if len(group.nests) == 1 and has_wide_rows(group.nests[0]):
            divided, temporaries = [in_strips(group.nests[0])], []
        else:
            division = Division(group.nests, group.depth, temporaries, facts, group.unit)
            divided = division.nodes()
            divided[:0] = division.named.nodes
        if low >= least or not run.in_loop:
            nodes += divided
        else:
            arms = Region((), divided, ()), Region((), _with_own_temporaries(group.nests, temporaries), ())
            nodes.append(Node(p.If(), (at_least(total, least),), regions=arms, location=whole[0].location))
    return nodes


def _with_own_temporaries(nests: list[Nest], temporaries: list[Value]) -> list[Node]:
    made = {array: allocation(array_type(array), nests[0]) for array in temporaries}

    def move(ref: Ref) -> Ref:
        return replace(ref, array=made[ref.array].result) if ref.array in made else ref

    return [*made.values(), *(nest.mapped(nest.axes, {}, move).as_node() for nest in nests)]


def _undivided(nests: list[Nest], facts: Facts) -> list[Node]:
    return [each.as_node() for nest in nests for each in jammed(nest, facts)]


@dataclass
class _Group:
    """Nests whose first `depth` axes can be shared. If one of them reduces its first axis, that is the only one.

    With a contraction among them, all those axes are divided, and the last of them into multiples of `unit`.
    """

    nests: list[Nest]
    depth: int
    unit: int | None = None

    @staticmethod
    def of(nest: Nest, facts: Facts) -> _Group:
        if contraction := Contraction.of(nest, facts):
            axes, depth, unit = contraction.division(facts)
            return _Group([replace(nest, axes=axes)], depth, unit)
        nest = _with_a_long_first_axis(nest, facts)
        return _Group([nest], divisible_axes(nest))

    def can_wait_for(self, nest: Nest, dependence: Dependence) -> bool:
        """Whether a small nest may go first, so that it does not part a contraction from its epilogue."""
        if self.unit is None or likely_size(work(nest), dependence.facts) >= LEAST_PARALLEL_WORK[True]:
            return False
        pairs = (pair for earlier in self.nests for pair in _crossings(earlier, nest))
        return not any(dependence.aliases.may_alias(one.array, other.array) for one, other in pairs)

    def joined(self, other: _Group, dependence: Dependence) -> _Group | None:
        (nest,), shared = other.nests, min(self.depth, other.depth)
        if len(self.nests) >= _MAX_NESTS or not share_an_array(self.nests, nest):
            return None
        is_epilogue = self.unit is not None and other.unit is None
        nest = aligned(nest, self.nests[-1]) if is_epilogue else nest
        for earlier in self.nests:
            shared = _common_axes(earlier, nest, shared, dependence)
        tasks = likely_size(product([axis.size for axis in nest.axes[:shared]]), dependence.facts)
        is_whole = shared == (self.depth if is_epilogue else max(self.depth, other.depth))
        if not shared or not (is_whole or tasks >= _LEAST_TASKS):
            return None
        units = [each.unit if each.depth == shared else 1 for each in (self, other) if each.unit is not None]
        return _Group([*self.nests, nest], shared, max(units, default=None))


def _groups(run: Run) -> list[_Group]:
    groups: list[_Group] = []
    for nest in run.nests:
        preemption.check()
        group = _Group.of(nest, run.dependence.facts)
        if groups and (joined := groups[-1].joined(group, run.dependence)):
            groups[-1] = joined
        elif groups and groups[-1].can_wait_for(nest, run.dependence):
            groups.insert(-1, group)
        else:
            groups.append(group)
    return groups


def _with_a_long_first_axis(nest: Nest, facts: Facts) -> Nest:
    """A reduction over few rows is better divided along an axis that it keeps."""
    if not nest.axes or nest.axes[0].role is not Role.REDUCED:
        return nest
    rows = likely_size(nest.axes[0].size, facts)
    width = product([axis.size for axis in nest.axes if axis.role is Role.FREE])
    is_whole = all(array_type(write.target.array).size == width for write in nest.writes if write.combine)
    if rows >= _FEW_ROWS and is_whole and divisible_axes(nest):  # Each thread has a copy of the whole target.
        return nest
    kept = next((axis for axis in nest.axes if axis.role is Role.FREE), None)
    return nest if kept is None else replace(nest, axes=[kept, *(axis for axis in nest.axes if axis is not kept)])


def divisible_axes(nest: Nest) -> int:
    if not nest.axes or not all(has_distinct_elements(ref.array) for ref in nest.targets):
        return 0
    is_bare = all(isinstance(step, Read | Convert) for step in nest.steps)
    if is_bare and not nest.has_role(Role.FREE) and deciding_truth(nest.steps, nest.writes) is not None:
        return 0  # A bare `any` mostly ends before a thread could wake.
    if nest.axes[0].role is Role.REDUCED:
        return int(not nest.keeps_order and not nest.finds_position)
    return len(list(itertools.takewhile(lambda axis: axis.role is Role.FREE, nest.axes)))


def _crossings(first: Nest, second: Nest) -> Iterator[tuple[Ref, Ref]]:
    """The pairs of an access by each, of which at least one is a write."""
    yield from itertools.product(first.targets, second.reads + second.targets)
    yield from itertools.product(first.reads, second.targets)


def _common_axes(first: Nest, second: Nest, depth: int, dependence: Dependence) -> int:
    pairs = list(
        itertools.takewhile(lambda p: p[0].size == p[1].size, zip(first.axes, second.axes[:depth], strict=False))
    )
    if not pairs:
        return 0
    axes = [theirs._replace(symbol=mine.symbol) for mine, theirs in pairs] + second.axes[len(pairs) :]
    second = second.mapped(axes, {theirs.symbol: Expr.of(mine.symbol) for mine, theirs in pairs})
    varying, depth = {axis.symbol for axis in first.axes + axes}, len(pairs)
    for one, other in _crossings(first, second):
        if depth and dependence.may_overlap(one, first.axes, other, axes):
            meets = [meet_only_at_equal(axis.symbol, varying, one, other) for axis in axes[:depth]]
            depth = [*meets, False].index(False)
    return depth
