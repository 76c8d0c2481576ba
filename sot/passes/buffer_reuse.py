"""Writes a nest's result over a temporary that the nest reads for the last time, as NumPy does for `f(x) * 2`.

    t = empty(n); t[:] = a @ b           t = empty(n); t[:] = a @ b
    u = empty(n); u[i] = t[i] * 2   =>   t[i] = t[i] * 2

The temporary must be laid out as the result is, and each point must read only the element that it overwrites.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sot import primitives as p
from sot.analysis.aliases import Aliases
from sot.analysis.cache import Analyses
from sot.analysis.flags import is_quiet
from sot.analysis.liveness import arrays_used, last_uses
from sot.ir.footprint import bytes_of
from sot.ir.graph import Graph, Node, Region, Value, replace_uses
from sot.ir.operands import is_view
from sot.loopir.dependence import is_same_element
from sot.loopir.nests import Nest, Role, RunNest
from sot.loopir.steps import (
    Ref,
)
from sot.primitives import lowered

_LEAST_BYTES = 1 << 20


def reuse_buffers(graph: Graph, analyses: Analyses) -> bool:
    reused: dict[Value, Value] = {}
    for region in graph.regions():
        for result, donor in _pairs(region, analyses.aliases):
            reused[result] = reused.get(donor, donor)
    if not reused:
        return False

    def move(ref: Ref) -> Ref:
        return replace(ref, array=reused[ref.array]) if ref.array in reused else ref

    for node in graph.body.walk():
        if isinstance(node.op, RunNest) and not reused.keys().isdisjoint(node.operands):
            moved = node.op.nest.mapped(node.op.nest.axes, {}, move).as_node()
            node.op, node.operands = moved.op, moved.operands
    replace_uses(graph.body, reused)
    return True


def _pairs(region: Region, aliases: Aliases) -> Iterator[tuple[Value, Value]]:
    """Each fresh array that can take over another's memory, with that other."""
    last, touched = last_uses(region), set[Value]()
    needed_whole = {
        x for node in region.nodes if not isinstance(node.op, RunNest) and not is_view(node) for x in arrays_used(node)
    }
    for position, node in enumerate(region.nodes):
        if isinstance(node.op, RunNest):
            nest: Nest = node.op.nest
            donors = [x for x in dict.fromkeys(ref.array for ref in nest.reads) if last.get(x) == position]
            donors = [x for x in donors if _is_temporary(x, aliases)]
            for target in _overwritten(nest):
                result = target.array
                is_fresh = (
                    result in last and result not in touched and result.node and isinstance(result.node.op, p.Empty)
                )
                # One that only nests see may yet shrink to a block, which is better.
                if is_fresh and (result in needed_whole or result in aliases.escaping):
                    for donor in [x for x in donors if _is_read_in_step(nest, x, target)][:1]:
                        donors.remove(donor)
                        yield result, donor
        touched.update(arrays_used(node))


def _overwritten(nest: Nest) -> list[Ref]:
    """The targets that the nest writes once at each point, and does not read."""
    if nest.has_role(Role.ORDERED) or nest.has_role(Role.REDUCED) or is_quiet(nest.sources[-1]):  # That may run again.
        return []
    named = [ref.array for ref in nest.reads + nest.targets]
    return [write.target for write in nest.writes if write.mask is None and named.count(write.target.array) == 1]


def _is_read_in_step(nest: Nest, donor: Value, target: Ref) -> bool:
    """Whether each point reads only the element that it would overwrite."""
    if donor.type != target.array.type or any(ref.array is donor for ref in nest.targets):
        return False
    moved = replace(target, array=donor)
    return all(is_same_element(ref, moved) for ref in nest.reads if ref.array is donor)


def _is_temporary(array: Value, aliases: Aliases) -> bool:
    size = bytes_of(array)
    if array.node is None or array in aliases.escaping or (isinstance(size, int) and size < _LEAST_BYTES):
        return False
    return isinstance(array.node.op, p.Empty | p.Zeros) or _gives_a_new_array(array.node)


def _gives_a_new_array(node: Node) -> bool:
    """NumPy keeps nothing that it returns. A registered function may, in a cache."""
    op = node.op
    return len(node.results) == 1 and (isinstance(op, lowered.Fallback) or (isinstance(op, p.Call) and op.is_fresh))
