"""Runs nodes a second time without repeating their effects: from a checkpoint, or for a column of a Jacobian."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sot import primitives as p
from sot.analysis.uses import free_values
from sot.autodiff.activity import Activity, is_object, moves_objects, walk
from sot.autodiff.emitter import Emitter
from sot.autodiff.markers import ForeignCall
from sot.autodiff.timeline import Timeline
from sot.autodiff.views import irregular_layout, view_or_copy
from sot.ir.cloning import clone_region
from sot.ir.graph import Node, Operand, Region, Value, as_operand
from sot.ir.operands import array_type, arrays_of, base_of, is_array, is_view, viewed
from sot.ir.primitive import Primitive


def _is_left_out(op: Primitive) -> bool:
    """Whether it has done all that it is for the first time."""
    if isinstance(op, ForeignCall):
        return op.is_output and op.nesting is None
    return isinstance(op, p.Check) or (isinstance(op, p.CallOut) and op.callee in ("psdb.print", "check_overlap"))


def can_replay(e: Emitter, nodes: Sequence[Node], activity: Activity, *, with_objects: bool) -> bool:
    """Whether their only effects are output, writes to dense arrays, and perhaps changes to objects that they make."""
    for node in walk(nodes):
        op = node.op
        if isinstance(op, p.Invoke):
            if node.has_effect or not with_objects:
                return False
        elif moves_objects(node):
            is_own = with_objects and not any(activity.is_from_outside(x) for x in node.operands if is_object(x))
            if not is_own and (node.has_effect or not with_objects):
                return False
        elif op.effects.escapes and not _is_left_out(op) and not _is_repeatable(node):
            return False
    return all(array_type(base).dense_order() is not None for base in changed_by(e, nodes))


def _is_repeatable(node: Node) -> bool:
    """Whether it has an effect only for fear of a sparse matrix, or to switch warnings on and off."""
    name = node.op.callee if isinstance(node.op, p.CallOut) else ""
    return name.startswith(("errstate.", "operator.", "csr_", "csc_", "coo_")) and not node.written


def changed_by(e: Emitter, nodes: Sequence[Node]) -> list[Value]:
    """The arrays from outside that they may write."""
    timeline = Timeline(nodes, ignored=e.tangents | e.shadows)
    bases = dict.fromkeys(base_of(x) for x in arrays_of(free_values(nodes)) if not e.is_linear(x))
    return [base for base in bases if timeline.overwriters(base)]


def replayed(
    e: Emitter,
    nodes: Sequence[Node],
    mapping: dict[Value, Operand],
    number: Callable[[Operand], Operand],
    array: Callable[[Value], Operand],
    outputs: Sequence[Operand] = (),
) -> list[Node]:
    """A copy of the nodes, which writes to copies of the arrays. The mapping gains what stands for each value.

    `number` and `array` give what the values from outside were when the nodes first ran.
    """
    changed = changed_by(e, nodes)

    def enter(value: Value) -> Operand:
        if value not in mapping:
            if not is_array(value):
                mapping[value] = number(as_operand(value))
            elif value.node is not None and is_view(value.node):
                base = enter(viewed(value.node))
                assert isinstance(base, Value)
                is_same = base is viewed(value.node)
                mapping[value] = value if is_same else view_or_copy(e, value.node, base, number)
            else:
                mapping[value] = e.copy(array(value)) if value in changed else array(value)
                if array_type(mapping[value]).dense_order() != array_type(value).dense_order():
                    raise irregular_layout()
        return mapping[value]

    for value in free_values(nodes, outputs):
        if not e.is_linear(value):
            enter(value)
    copy = clone_region(Region((), list(nodes)), mapping)
    for old, new in mapping.items():
        if isinstance(new, Value):
            e.tangents.update([new] if old in e.tangents else [])
            e.shadows.update([new] if old in e.shadows else [])
    without_exits(e, copy, is_first_run=False)
    return copy.nodes


def without_exits(e: Emitter, region: Region, *, is_first_run: bool) -> None:
    """For nodes that run where CPython cannot take over. If they have run before, none of their checks can fail."""
    nodes, region.nodes = region.nodes, []
    reason, remedy = "a check fails in the backward function of a custom derivative", "call that function to see why"
    with e.inside(region):
        for node in nodes:
            for inner in node.regions:
                without_exits(e, inner, is_first_run=is_first_run)
            with e.at(node):
                if isinstance(node.op, p.Exit):
                    e.fail(reason, remedy)
                elif isinstance(node.op, p.Check) and is_first_run:
                    e.fail_unless(node.operands[0], reason, remedy)  # type: ignore[arg-type]
                elif is_first_run or not _is_left_out(node.op):
                    node.snapshot = None
                    e.append(node)
