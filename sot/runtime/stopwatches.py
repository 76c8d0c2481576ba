"""Puts a stopwatch round each step of a native graph, for `SOT_PROFILE`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from sot.ir.control import IF
from sot.ir.graph import Graph, Node, Region
from sot.ops.primitives import CALL
from sot.report import profile
from sot.report.steps import STOPWATCH, StepKind, step_of
from sot.runtime.profiling import begin_step, end_step


def time_each_step(graph: Graph) -> None:
    """For a graph that the passes have finished with. A loop is one step: a clock on each trip would swamp it."""
    _time_region(graph.body)


def _time_region(region: Region) -> None:
    nodes, region.nodes = region.nodes, []
    for node in nodes:
        if node.op is IF:
            for arm in node.regions:
                _time_region(arm)
        step = None if node.op is IF else step_of(node)
        if step is None or step.kind is StepKind.SCALAR:
            region.nodes.append(node)
            continue
        category = "call-out" if step.kind is StepKind.CALL_OUT else "kernel"
        label = "loop" if step.kind is StepKind.LOOP else category
        details = profile.details_of(step.locations[-1]) if step.locations else {}
        begin = functools.partial(begin_step, category, f"{label} {step.summary}", details)
        region.nodes += [_call(begin), node, _call(end_step)]


def _call(function: Callable[[], None]) -> Node:
    return Node(CALL, (), attrs={"function": function, "name": STOPWATCH, "nesting": None, "frameless": True})
