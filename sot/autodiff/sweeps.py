"""The two ways of differentiating a span's nodes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from sot import primitives as p
from sot.autodiff.activity import Activity
from sot.autodiff.checkpoints import Checkpoints
from sot.autodiff.emitter import Emitter
from sot.autodiff.errors import refusal
from sot.autodiff.linearise import Linearisation
from sot.autodiff.markers import CustomLinear, Seed, Span, blank_type
from sot.autodiff.opaque import check_overlap
from sot.autodiff.transpose import Transposition
from sot.ir.graph import Node, Operand, Region, Value
from sot.ir.operands import is_array, numeric_type


def seeds_in(nodes: Sequence[Node], span: Span) -> list[Value]:
    return [node.result for node in nodes if isinstance(node.op, Seed) and node.op.span is span]


@contextlib.contextmanager
def own_tangents(e: Emitter) -> Iterator[None]:
    """To a derivative that is taken of this one, its tangents are values like any other."""
    outer, e.tangents, e.shadows = (e.tangents, e.shadows), set(), set()
    yield
    e.tangents, e.shadows = outer


def push_forward(
    e: Emitter, nodes: Sequence[Node], seeds: dict[Value, Operand], outputs: Sequence[Operand]
) -> list[Operand]:
    """Adds the nodes and their derivatives to the emitter's region. Gives the tangent of each output."""
    with own_tangents(e):
        activity = Activity(nodes, list(seeds), outputs)
        # A tangent may be a constant, or a value that the nodes use for something else too.
        own = {seed: e.copy(tangent, blank_type(numeric_type(seed))) for seed, tangent in seeds.items()}
        e.tangents.update(own.values())
        linearisation, start = Linearisation(e, activity, dict(own)), len(e.region.nodes)
        linearisation.run(nodes)
        for node in Region((), [*e.region.nodes[start:], *activity.nodes]).walk():
            if isinstance(node.op, CustomLinear):
                reason = "a function with a custom reverse-mode derivative is differentiated in forward mode"
                raise refusal(node.location, reason, "use `sot.grad`, `sot.vjp` or `sot.jacobian`")
        found = map(linearisation.tangent_of, outputs)
        return [e.zeros(numeric_type(x)) if t is None else t for x, t in zip(outputs, found, strict=True)]


def pull_back(
    e: Emitter,
    nodes: Sequence[Node],
    seeds: Sequence[Value],
    outputs: Sequence[Operand],
    cotangents: Sequence[Operand],
    preserve: Callable[[Value], Value] | None = None,
) -> tuple[list[Node], list[Operand]]:
    """Adds the reverse sweep to the emitter's region. Gives the forward sweep, and a fresh cotangent for each seed."""
    with own_tangents(e):
        activity = Activity(nodes, seeds, outputs)
        tangents = [Value(blank_type(numeric_type(seed))) for seed in seeds]
        e.tangents.update(tangents)
        linearisation = Linearisation(e, activity, dict(zip(seeds, tangents, strict=True)))
        with e.inside(Region()) as linearised:
            linearisation.run(nodes)
        Checkpoints(e, activity).place(linearised.nodes)
        reverse = Transposition(e, linearised.nodes, activity, preserve)
        for output, cotangent in zip(outputs, cotangents, strict=True):
            reverse.adjoints.add(linearisation.tangent_of(output), cotangent)
        reverse.run()
        found = [reverse.adjoints.take_buffer(x) if is_array(x) else reverse.taken(x) for x in tangents]
        linearisation.heap.clear()
        return reverse.forward(), found


def check_inputs(e: Emitter, nodes: Sequence[Node], seeds: Sequence[Value], outputs: Sequence[Operand]) -> Activity:
    """Adds what has to come before the nodes, in either mode."""
    activity = Activity(nodes, seeds, outputs)
    check_overlap(e, activity)
    e.is_quiet = any(
        node.op.quiet or (isinstance(node.op, p.Call) and "errstate" in node.op.callee) for node in activity.nodes
    )
    return activity
