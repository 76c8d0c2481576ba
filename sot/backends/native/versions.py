"""The versions of a graph for overlapping inputs and for short inner axes, each compiled when it is first needed.

The entry calls them with inputs that it has checked. They give `NotImplemented` while their code is not ready.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any

from guards import is_interruption
from sot import settings
from sot.backends.native.client import Client
from sot.ir.graph import Graph
from sot.passes.short_axes import MODEST_SIZES, SHORT_SIZES, inner_axes, with_sizes

_MOST_VERSIONS = 6
_MOST_FOR_MODEST_SIZES = 3  # The other places are kept for the shortest axes, which gain the most.
_log = logging.getLogger("sot")

Run = Callable[..., Any]
Sizes = tuple[tuple[int, int], ...]


class LazyVersion:
    def __init__(self, build: Callable[[], Run], client: Client) -> None:
        self._build, self._client = build, client
        self._run: Run | None = None

    def __call__(self, *inputs: Any) -> Any:
        if self._run is None:
            self._client.compile_version(self._make)
        return NotImplemented if self._run is None else self._run(*inputs)

    def _make(self) -> None:
        self._run = self._run or self._build()


class ShortAxisVersions:
    def __init__(self, graph: Graph, build: Callable[[Graph], Run], client: Client) -> None:
        self.graph, self.build, self._client = graph, build, client
        self.positions = list(dict.fromkeys(axis.position for axis in inner_axes(graph)))
        self.runs: dict[Sizes, Run] = {}

    def __call__(self, *inputs: Any) -> Any:
        short = self._sizes_in(SHORT_SIZES, inputs)
        sizes = short or self._sizes_in(MODEST_SIZES, inputs)
        if sizes not in self.runs:
            sizes = () if len(self.runs) >= (_MOST_VERSIONS if short else _MOST_FOR_MODEST_SIZES) else sizes
            if sizes not in self.runs:
                self._client.compile_version(functools.partial(self._make, sizes))
        run = self.runs.get(sizes)
        return NotImplemented if run is None else run(*inputs)

    def _sizes_in(self, wanted: range, inputs: tuple[Any, ...]) -> Sizes:
        return tuple([(position, inputs[position]) for position in self.positions if inputs[position] in wanted])

    def _make(self, sizes: Sizes) -> None:
        if sizes in self.runs:
            return
        try:
            self.runs[sizes] = self.build(with_sizes(self.graph, dict(sizes)))
        except Exception as error:
            if not sizes or settings.strict() or is_interruption(error):
                raise
            _log.exception("cannot compile %s for a short axis", self.graph.name)
            self._make(())
            self.runs[sizes] = self.runs[()]
