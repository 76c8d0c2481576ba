"""Traces both arms of a condition, and makes one `if` node and one flow of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from sot import primitives as p
from sot.executor.carriers import BranchCarrier
from sot.executor.joining import Joiner
from sot.executor.paths import Flow, Path
from sot.ir.errors import WouldRaise
from sot.ir.graph import Node, Region, Value
from sot.ir.sizes import Condition, negation
from sot.variables.base import now
from sot.variables.exceptions import Exited, Raised
from sot.variables.state.checkpoint import Knowledge
from sot.variables.state.heap import Objects
from sot.variables.state.trace import Trace

T = TypeVar("T")


@dataclass(frozen=True)
class Arm:
    """`run` starts from the heap `start`, and from the facts at the branch together with its condition."""

    start: Objects
    run: Callable[[], Flow]


def or_exit(trace: Trace, attempt: Callable[[], T]) -> T | Flow:
    """In an arm, what raises is a side exit from that arm alone."""
    before = trace.checkpoint()
    try:
        return attempt()
    except Exited:
        return Flow()
    except (WouldRaise, Raised):
        trace.roll_back(before)
        trace.builder.append(
            Node(p.Exit(), (), location=trace.interpreter.location(), snapshot=trace.interpreter.snapshot())
        )
        return Flow()


def two_arms(trace: Trace, condition: Condition | Value, arms: tuple[Arm, Arm], *, pinned: int) -> Flow:
    builder = trace.builder
    outer, before, location = builder.region, trace.knowledge(), trace.interpreter.location()
    carrier, young = BranchCarrier(trace, condition), now()
    regions, flows, ends = (Region(), Region()), [], []
    trace.outer_regions.update(dict.fromkeys(regions, outer))
    trace.region_depth += 1
    try:
        for arm, region, holds in zip(arms, regions, (True, False), strict=True):
            builder.region = region
            trace.heap.adopt(arm.start)
            trace.recall(before)
            if isinstance(condition, Condition):
                builder.facts = builder.facts.assuming(condition if holds else negation(condition))
            ends.append(trace.knowledge())
            flows.append(arm.run())
    finally:
        builder.region = outer
        trace.region_depth -= 1

    if not flows[0].paths or not flows[1].paths:
        kept = 0 if flows[0].paths else 1
        stump = Region(results=())
        builder.append(
            Node(p.If(), (condition,), regions=(regions[0], stump) if kept else (stump, regions[1]), location=location)
        )
        outer.nodes += regions[kept].nodes  # The arm that goes on needs no region.
        trace.recall(ends[kept])
        return flows[kept]

    trace.recall(before)
    paths = {
        target: _merged(trace, carrier, target, arms, regions, flows, before, pinned=pinned, young=young)
        for target in {**flows[0].paths, **flows[1].paths}
    }
    carrier.facts = (before.facts, before.facts)
    tag = carrier.carry(flows[0].tag, flows[1].tag) if len(paths) > 1 else next(iter(paths))
    if carrier.results or any(region.nodes for region in regions):
        for region, given in zip(regions, carrier.given, strict=True):
            region.results = tuple(given)
        builder.append(Node(p.If(), (condition,), tuple(carrier.results), regions=regions, location=location))
    return Flow(paths, tag)


def _merged(
    trace: Trace,
    carrier: BranchCarrier,
    target: int,
    arms: tuple[Arm, Arm],
    regions: tuple[Region, Region],
    flows: list[Flow],
    common: Knowledge,
    **stamps: int,
) -> Path:
    left, right = (flow.paths.get(target) for flow in flows)
    side = 0 if left else 1
    path = left or right
    assert path is not None
    if not (left and right) and not regions[side].nodes:
        return path
    values, objects = Joiner(trace, carrier, (left, right), **stamps).run(arms[side].start)
    return replace(path, values=values, objects=objects, knowledge=common if left and right else path.knowledge)
