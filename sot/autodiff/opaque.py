"""What is done about calls that cannot be seen into."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sot import primitives as p
from sot.autodiff.activity import Activity, holders_of, root_of
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import FOR_OPAQUE_CODE, NoDerivative, refusal
from sot.autodiff.markers import ForeignCall, Library, Seed
from sot.ir.graph import Held, Location, Node, Value
from sot.ir.operands import base_of, is_array
from sot.ir.types import Array


def no_rule(node: Node) -> NoDerivative:
    name = node.op.callee if isinstance(node.op, p.CallOut | Library) else node.op.name
    return NoDerivative(f"a differentiated value goes through `{name}`, which has no derivative")


def add_foreign_call(e: Emitter, activity: Activity, node: Node) -> None:
    """It may read varied values, as long as nothing that it gives or changes reaches the result."""
    op = node.op
    assert isinstance(op, ForeignCall)
    sources = {activity.place(x) for x in node.operands if isinstance(x, Value) and activity.is_varied(x)}
    changed = {activity.place(x) for x in holders_of(node, op) if activity.is_active(x)}
    gives = any(map(activity.is_useful, node.results)) and (bool(sources) or activity.leaks_into(node))
    if not op.is_output and (gives or (changed and len(sources | changed) > 1)):
        raise refusal(op.where, f"a differentiated value goes through code that is not captured: {op.reason}")
    watched = [n for n, x in enumerate(node.operands) if is_array(x) and (sources or activity.is_active(x))]
    watched = [n for n in watched if activity.is_useful(node.operands[n]) and not op.is_output]
    if watched:
        function = functools.partial(_without_writes, op.function, watched, node.location, op.reason)
        node.op = replace(op, function=function)
    e.append(node)


def _without_writes(
    function: Callable[..., object], watched: Sequence[int], where: Location | None, reason: str, *operands: Array
) -> object:
    before = [operands[position].tobytes() for position in watched]
    result = function(*operands)
    if before != [operands[position].tobytes() for position in watched]:
        raise refusal(
            where, f"code that is not captured has written to a differentiated array: {reason}", FOR_OPAQUE_CODE
        )
    return result


def with_own_operands(node: Node, op: p.Invoke) -> p.Invoke:
    """The call's primitive, once it has other operands or results."""
    has_writes = any(inner.has_effect for inner in op.function.graph.body.walk()) or node.has_effect
    writes = tuple(position for position, x in enumerate(node.operands) if is_array(x) and has_writes)
    return replace(op, nesting=tuple(range(len(node.results))), effects=replace(op.effects, writes=writes))


def check_overlap(e: Emitter, activity: Activity) -> None:
    """Arrays from outside each have a tangent of their own, which is wrong if a write to one shows in another."""
    marked = [node for node in activity.nodes if isinstance(node.op, Seed) and is_array(node.result)]
    given = {node.result: node.operands[0] for node in marked} | {x: x for x in map(root_of, activity.outside)}
    if len(marked):  # An array that is only there to be marked is not read by its own name.
        read = {
            root_of(x) for node in activity.nodes if not isinstance(node.op, Seed) for x in node.operands if is_array(x)
        }
        given = {
            root: x
            for root, x in given.items()
            if root in read or activity.is_merged(root) or root in activity.returned
        }
    written = [root for root in given if activity.is_written(root)]
    order = [*written, *(root for root in given if root not in written)]
    pairs = [(n, k) for n in range(len(written)) for k in range(n + 1, len(order)) if _may_overlap(order[n], order[k])]
    if pairs:
        where = next(
            (node.location for node in activity.nodes if any(root_of(x) in written for x in node.written)), None
        )
        operands = [Held(pairs), Held(where or e.host.where), *(given[root] for root in order)]
        e.python("check_overlap", _check_overlap, operands)


def _may_overlap(first: Value, second: Value) -> bool:
    bases = base_of(first), base_of(second)
    are_fresh = (base.node is not None and not isinstance(base.node.op, p.Control | p.CallOut) for base in bases)
    return bases[0] is bases[1] or not any(are_fresh) or any(base.node and base.node.regions for base in bases)


def _check_overlap(pairs: Sequence[tuple[int, int]], where: Location | None, *arrays: Array) -> None:
    for first, second in pairs:
        if np.may_share_memory(arrays[first], arrays[second]) and np.shares_memory(arrays[first], arrays[second]):
            raise refusal(where, "an array that is written shares its memory with another argument", "pass a copy")
