"""Times each step of a native graph: with a stopwatch round it for `SOT_PROFILE`, or a tick before it for `explain`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

from sot import primitives as p
from sot.backends.native.kernels import is_tiny
from sot.ir.graph import Graph, Held, Location, Node, Region
from sot.loopir.kernels import RunKernel
from sot.primitives import lowered
from sot.report import profile
from sot.report.profile import begin_step, end_step
from sot.report.steps import STOPWATCH, StepKind, step_of
from sot.report.times import Activity
from sot.runtime.timing.timer import Timer, running_timer


def time_each_step(graph: Graph) -> None:
    """For a graph that the passes have finished with."""
    if timer := running_timer():
        _tick_region(graph.body, timer, None)
        _tick_exits(graph, timer)
    else:
        _time_region(graph.body)


def _tick_region(region: Region, timer: Timer, loop: Location | None) -> None:
    """Scalar code between the steps counts as one step, at the line of the loop that it is in, if any."""
    nodes, region.nodes = region.nodes, []
    is_in_scalar_code = False

    for node in nodes:
        if isinstance(node.op, p.If) and any(
            _is_step(inner) or (_is_loop(inner) and not loop) for inner in _inside(node)
        ):
            for arm in node.regions:
                _tick_region(arm, timer, loop)
            is_in_scalar_code = False
        elif _is_loop(node) and any(map(_is_step, _inside(node))):
            _tick_region(node.regions[0], timer, node.location)
            is_in_scalar_code = False
        elif _is_step(node) or _is_loop(node):
            region.nodes += _tick(
                timer, Activity.CALL_OUT if isinstance(node.op, p.CallOut) else Activity.NATIVE, _places(node)
            )
            is_in_scalar_code = False
        elif not is_in_scalar_code and step_of(node) is not None:
            region.nodes += _tick(timer, Activity.NATIVE, [loop] if loop else _places(node))
            is_in_scalar_code = True
        region.nodes.append(node)


def _tick_exits(graph: Graph, timer: Timer) -> None:
    """Making the objects with which a graph returns, or leaves for a break, is part of crossing."""
    for region in graph.regions():
        if region.nodes and isinstance(region.nodes[-1].op, p.Exit):
            region.nodes[-1:-1] = _tick(timer, Activity.CROSSING, _places(region.nodes[-1]))
    if (body := graph.body).results is not None:
        body.nodes += _tick(timer, Activity.CROSSING, [node.location for node in body.walk() if node.location][-1:])


def _tick(timer: Timer, activity: Activity, places: list[Location]) -> list[Node]:
    return [Node(lowered.Tick(), (Held(timer.cells), timer.meter(activity, places)))] if places else []


def _inside(node: Node) -> Iterator[Node]:
    return (inner for region in node.regions for inner in region.walk())


def _is_loop(node: Node) -> bool:
    return isinstance(node.op, p.Loop)


def _is_step(node: Node) -> bool:
    """Whether it is likely to take much longer than a tick, so that it can be timed on every trip of a loop."""
    if isinstance(node.op, RunKernel):
        return not is_tiny(node.op.kernel)
    if isinstance(node.op, p.CallOut):
        return not isinstance(node.op, p.Intrinsic)
    return isinstance(node.op, lowered.Parallel | p.Product) or (_is_loop(node) and any(map(_is_loop, _inside(node))))


def _places(node: Node) -> list[Location]:
    """The line of each operation that was fused into it."""
    sources = node.origins
    return [source.location for source in sources if source.location] or [
        where for inner in _inside(node) for where in _places(inner)
    ]


def _time_region(region: Region) -> None:
    """A loop is one step: a span for each trip would swamp the trace."""
    nodes, region.nodes = region.nodes, []
    for node in nodes:
        if isinstance(node.op, p.If):
            for arm in node.regions:
                _time_region(arm)
        step = None if isinstance(node.op, p.If) else step_of(node)
        if step is None or step.kind is StepKind.SCALAR:
            region.nodes.append(node)
            continue
        category = "call-out" if step.kind is StepKind.CALL_OUT else "kernel"
        label = "loop" if step.kind is StepKind.LOOP else category
        details = profile.details_of(step.locations[-1]) if step.locations else {}
        begin = functools.partial(begin_step, category, f"{label} {step.summary}", details)
        region.nodes += [_call(begin), node, _call(end_step)]


def _call(function: Callable[[], None]) -> Node:
    return Node(p.Call(STOPWATCH, function=function, needs_frame=False), ())
