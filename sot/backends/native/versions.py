"""The versions of a graph for short inner axes, each compiled when it is first needed."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from guards import is_interruption
from sot import settings
from sot.ir.graph import Graph
from sot.passes.short_axes import SHORT_SIZES, inner_axes, with_sizes

_MOST_VERSIONS = 6
_log = logging.getLogger("sot")

Run = Callable[..., Any]


class ShortAxisVersions:
    """Called by the entry, with inputs that it has checked."""

    def __init__(self, graph: Graph, build: Callable[[Graph], Run]) -> None:
        self.graph, self.build = graph, build
        self.positions = list(dict.fromkeys(axis.position for axis in inner_axes(graph)))
        self.runs: dict[tuple[tuple[int, int], ...], Run] = {}

    def __call__(self, *inputs: Any) -> Any:
        sizes = tuple([(position, inputs[position]) for position in self.positions if inputs[position] in SHORT_SIZES])
        return (self.runs.get(sizes) or self._version(sizes))(*inputs)

    def _version(self, sizes: tuple[tuple[int, int], ...]) -> Run:
        if sizes and len(self.runs) >= _MOST_VERSIONS:
            return self.runs.get(()) or self._version(())
        try:
            run = self.build(with_sizes(self.graph, dict(sizes)))
        except Exception as error:
            if not sizes or settings.strict() or is_interruption(error):
                raise
            _log.exception("cannot compile %s for a short axis", self.graph.name)
            run = self._version(())
        return self.runs.setdefault(sizes, run)
