"""From a graph to a builtin function. Code is found by the graph as it was traced, so a hit runs no pass.

The passes and the lowering are imported only on a miss: that takes longer than all the rest of a hit.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from types import BuiltinFunctionType
from typing import cast

from sot.backends.native import jit
from sot.backends.native.client import Client, Variant
from sot.backends.native.constants import Constants
from sot.backends.native.support import frames, inspection, objects
from sot.backends.native.versions import LazyVersion, ShortAxisVersions
from sot.ir.graph import Graph
from sot.ir.serialiser import Serialised


class NativeGraph:
    """A graph and its code. What only reports need is worked out when they ask."""

    def __init__(
        self, traced: Graph, variant: Variant, client: Client, instrument: Callable[[Graph], None] | None = None
    ) -> None:
        self._traced, self._variant, self._client, self._instrument = traced, variant, client, instrument
        self.versions: ShortAxisVersions | None = None

    @functools.cached_property
    def graph(self) -> Graph:
        """As the passes leave it."""
        from sot.backends.native.lowering import optimised

        graph = optimised(self._traced, self._variant)
        if self._instrument:
            self._instrument(graph)
        return graph

    def llvm_ir(self) -> str:
        """The entry and each kernel, as optimised. It is generated anew, which takes as long as compiling."""
        from sot.backends.native.lowering import kernel_units

        return "\n".join(map(jit.optimised_ir, [self._lower()[0], *kernel_units(self.graph)]))

    def compile(self) -> BuiltinFunctionType:
        with jit.side_by_side():
            library, constants = self._load()
            if constants.has_short_axes:
                self.versions = ShortAxisVersions(self._traced, self._version, self._client)
            careful, frugal = (
                LazyVersion(functools.partial(self._version, self._traced, **change), self._client)
                for change in ({"inputs_overlap": True}, {"is_frugal": True})
            )
            held = constants.objects(self._client, careful, self.versions, frugal)
            return objects.make_builtin(library, "entry", [*held, self], self._traced.name)

    def _version(self, graph: Graph, **change: bool) -> BuiltinFunctionType:
        variant = replace(self._variant, may_specialise=False, **change)
        return NativeGraph(graph, variant, self._client, self._instrument).compile()

    def _lower(self) -> tuple[jit.Unit, Constants]:
        from sot.backends.native.lowering import entry_unit

        return entry_unit(self.graph, self._variant)

    def _load(self) -> tuple[jit.Library, Constants]:
        if self._instrument:  # It adds objects that the traced graph does not have.
            unit, constants = self._lower()
            return jit.compile_unit(unit), constants
        key = Serialised(self._traced)

        def build() -> jit.Unit:
            for routines in (frames.ROUTINES, inspection.ROUTINES):  # LLVM works on these while the passes run.
                routines.library()
            unit, constants = self._lower()
            unit.metadata = key.dumps(constants)
            return unit

        library = jit.load(f"graph {self._variant}\n{key.text}", build)
        return library, cast(Constants, key.loads(library.metadata))
