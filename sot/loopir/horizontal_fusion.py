"""Makes one nest of neighbours that run over the same points."""

from __future__ import annotations

from sot import preemption
from sot.analysis.aliases import Aliases
from sot.analysis.flags import is_quiet
from sot.analysis.ranges import likely_size
from sot.ir.facts import Facts
from sot.ir.graph import Node, Value
from sot.ir.sizes import Expr, Size
from sot.loopir.dependence import Dependence, is_same_element
from sot.loopir.nests import Nest, Role, coefficient
from sot.loopir.runs import Run, share_an_array
from sot.loopir.steps import (
    Cursor,
    Ref,
    Write,
)

_MAX_STEPS = 240
_LONG_RUN = 256
_MAX_WRITES = 6  # Each is a stream of its own, and the CPU follows only so many.


def merge_siblings(run: Run) -> list[Node]:
    groups: list[tuple[Nest, list[Nest]]] = []
    for nest in run.nests:
        preemption.check()
        merged = _merged(groups[-1][0], nest, run.dependence) if groups else None
        if merged is None:
            groups.append((nest, [nest]))
        else:
            parts = [*groups[-1][1], nest]
            groups[-1] = _without_unread(merged, run.temporaries(parts)), parts
    return [run.node_of(nest) for nest, _ in groups if nest.writes]


def _without_unread(nest: Nest, temporaries: list[Value]) -> Nest:
    unread = set(temporaries).difference(ref.array for ref in nest.reads)
    writes = [
        write
        for position, write in enumerate(nest.writes)
        if write.target.array not in unread
        and not any(later.target == write.target and later.mask is None for later in nest.writes[position + 1 :])
    ]
    return nest if not writes or len(writes) == len(nest.writes) else nest.with_writes(writes)


def _reduces(nest: Nest) -> bool:
    return any(write.combine is not None for write in nest.writes)


def _can_align(first: Nest, second: Nest) -> bool:
    if [axis.size for axis in first.axes] != [axis.size for axis in second.axes]:
        return False
    if any(nest.has_role(Role.ORDERED) or nest.keeps_order for nest in (first, second)):
        return False
    if is_quiet(first.sources[-1]) or is_quiet(second.sources[-1]):  # It may be run again, so its inputs must last.
        return False
    if _reduces(first) and _reduces(second) and [a.role for a in first.axes] != [a.role for a in second.axes]:
        return False
    is_small = len(first.steps) + len(second.steps) <= _MAX_STEPS and len(first.writes) < _MAX_WRITES
    has_cursor = any(isinstance(step, Cursor) for step in first.steps + second.steps)
    return is_small and not has_cursor and share_an_array([first], second) and not _are_separate_copies(first, second)


def _are_separate_copies(first: Nest, second: Nest) -> bool:
    """Whether they copy unrelated arrays into long runs of memory, for which each has a quicker form when alone."""
    if not all(len(nest.steps) == len(nest.reads) == 1 and _writes_long_runs(nest) for nest in (first, second)):
        return False
    return all(second.reads[0].array is not ref.array for ref in first.reads + first.targets)


def _writes_long_runs(nest: Nest) -> bool:
    run: Size = 1
    for axis in reversed(nest.axes):
        if coefficient(nest.targets[0].offset, axis.symbol) == run:
            run = run * axis.size
    return likely_size(run, Facts()) >= _LONG_RUN


def _merged(first: Nest, second: Nest, dependence: Dependence) -> Nest | None:
    if not _can_align(first, second):
        return None
    pairs = list(zip(first.axes, second.axes, strict=True))
    axes = [mine._replace(role=theirs.role) if _reduces(second) else mine for mine, theirs in pairs]
    mapping: dict[Value, Size] = {theirs.symbol: Expr.of(mine.symbol) for mine, theirs in pairs}
    second = second.mapped(axes, mapping)

    def conflicts(write: Write, others: list[Ref]) -> bool:
        is_pointwise = write.combine is None
        return any(
            not (is_pointwise and is_same_element(write.target, ref))
            and dependence.may_overlap(write.target, axes, ref, axes)
            for ref in others
        )

    if any(conflicts(write, second.reads + second.targets) for write in first.writes):
        return None
    if any(conflicts(write, first.reads + first.targets) for write in second.writes):
        return None
    stored = {write.target: write for write in first.writes}
    if any(ref in stored and stored[ref].mask is not None for ref in second.reads):
        return None
    merged = first.mapped(axes, {})
    merged.sources = list(dict.fromkeys(first.sources + second.sources))
    merged.append(second, {ref: write.value for ref, write in stored.items()})
    return None if _spoils_a_recheck(merged, dependence.aliases) else merged


def _spoils_a_recheck(nest: Nest, aliases: Aliases) -> bool:
    """Whether it has a product, and another write that could not be repeated to get its flags back."""
    others = [write.target.array for write in nest.writes if not write.is_rechecked]
    if len(others) == len(nest.writes):
        return False
    return any(aliases.may_alias(array, ref.array) for array in others for ref in nest.reads)
