"""Strip mining: builds an operation as a loop over strips of an axis, so that its temporaries stay small."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from sot import primitives as p
from sot.ir.builder import Builder
from sot.ir.graph import Node, Region, Value
from sot.ir.sizes import SIZE_MAX, Expr, Size, derive
from sot.ir.types import INT
from sot.ops.numpy.views import Span


@contextlib.contextmanager
def _inside(b: Builder, region: Region) -> Iterator[None]:
    outer, b.region = (b.region, b.facts), region
    try:
        yield
    finally:
        b.region, b.facts = outer


def draft(b: Builder, build: Callable[[], object]) -> list[Node]:
    """The nodes that `build` would add. They are not kept."""
    region, counts = Region(), (b.node_count, b.effect_count)
    with _inside(b, region):
        build()
    b.node_count, b.effect_count = counts
    return region.nodes


def for_each_strip(b: Builder, length: Size, width: Size, build: Callable[[Span], object]) -> None:
    """Add a loop whose body `build` makes. `width` is positive, and the last strip may be narrower."""
    trip, width = Value(INT, 0, SIZE_MAX), b.name(width)
    body, trips, start = Region((trip,), results=(True,)), (length + width - 1) // width, Expr.of(trip) * width
    with _inside(b, body):
        b.facts = b.facts.in_loop(trip, trips)
        build(Span(start, b.name(derive("max", derive("min", width, length - start), 1))))
    b.append(Node(p.For(), (trips,), regions=(body,), location=b.host.location()))
