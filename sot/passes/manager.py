"""Runs a list of passes over a graph.

Each pass has a logger, such as `sot.passes.cse`. At level 5 it gives the pass's time, and the graph after it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterable
from types import UnionType
from typing import NamedTuple

from sot import preemption, settings
from sot.analysis.cache import Analyses
from sot.ir.graph import Graph
from sot.ir.primitive import Primitive
from sot.ir.printer import format_graph
from sot.ir.verifier import InvalidGraph, Verifier

_DETAIL = 5  # A logging level.


class Pass(NamedTuple):
    """`run` changes a graph in place, and says whether it did. A graph with no node of the kind it `needs` skips it."""

    name: str
    run: Callable[[Graph, Analyses], bool]
    needs: type[Primitive] | UnionType = Primitive


def run_passes(graph: Graph, passes: Iterable[Pass], analyses: Analyses) -> None:
    """A pass that is listed again is skipped unless another has changed the graph since."""
    verifier = Verifier() if settings.strict() else None
    settled: set[str] = set()
    for each in passes:
        preemption.check()
        if each.name in settled or not analyses.has(each.needs):
            continue
        start = time.perf_counter()
        has_changed = each.run(graph, analyses)
        _log(each, time.perf_counter() - start, graph if has_changed else None)
        if has_changed:
            analyses.invalidate()
            settled.clear()
            if verifier:
                _verify(graph, each, verifier)
        settled.add(each.name)


def _log(done: Pass, seconds: float, changed: Graph | None) -> None:
    log = logging.getLogger(f"sot.passes.{done.name}")
    if log.isEnabledFor(_DETAIL):
        outcome = f"gave:\n{format_graph(changed)}" if changed else "changed nothing"
        log.log(_DETAIL, "the pass %s took %.2f ms, and %s", done.name, seconds * 1e3, outcome)


def _verify(graph: Graph, done: Pass, verifier: Verifier) -> None:
    try:
        verifier.verify(graph)
    except InvalidGraph as error:
        raise InvalidGraph(f"after the pass {done.name}, {error}") from None
