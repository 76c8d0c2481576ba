"""From a graph to a builtin function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sot import primitives as p
from sot.backends.native import jit, kernels
from sot.backends.native.client import Client
from sot.backends.native.keys import graph_key
from sot.backends.native.lanes import is_native
from sot.backends.native.lowering import entry_unit
from sot.backends.native.sites import Constants
from sot.backends.native.support import objects
from sot.backends.native.versions import LazyVersion, ShortAxisVersions
from sot.ir.graph import Graph, Location, Node
from sot.loopir.kernels import RunKernel
from sot.passes.pipeline import Options, optimise
from sot.passes.short_axes import inner_axes
from sot.primitives import lowered

Instrument = Callable[[Graph], None]


@dataclass(frozen=True)
class KernelSummary:
    """`operations` are the names and lines of the nodes that were fused into it."""

    operations: tuple[tuple[str, Location | None], ...]
    is_threaded: bool


class Compiled:
    """What became of a graph, for reports."""

    def __init__(
        self,
        original: Graph,
        client: Client,
        instrument: Instrument | None,
        may_abandon: bool,
        may_specialise: bool,
        inputs_overlap: bool,
        is_frugal: bool,
    ) -> None:
        self.inputs_overlap = inputs_overlap
        self.graph = optimise(original, Options(is_native, inputs_overlap, may_abandon, is_frugal))
        if instrument:
            instrument(self.graph)
        again = functools.partial(compile_native, client=client, instrument=instrument, may_abandon=may_abandon)
        axes = inner_axes(self.graph) if may_specialise and _has_kernels(self.graph) else []
        self.inner_axes = [axis for axis in axes if axis.is_of_matrix]
        self.versions = ShortAxisVersions(original, again, client) if self.inner_axes else None
        careful = LazyVersion(functools.partial(again, original, inputs_overlap=True), client)
        frugal = LazyVersion(functools.partial(again, original, inputs_overlap=inputs_overlap, is_frugal=True), client)
        self.constants = Constants(self.graph, None if inputs_overlap else careful, self.versions, frugal, client)

    def unit(self) -> jit.Unit:
        return entry_unit(self.graph, self.constants, self.inputs_overlap, self.inner_axes)

    @property
    def kernels(self) -> list[KernelSummary]:
        nodes = list(self.graph.body.walk())
        threaded = {inner for node in nodes if isinstance(node.op, lowered.Parallel) for inner in node.body.walk()}
        found: dict[tuple[Node, ...], bool] = {}
        for node in nodes:
            if isinstance(node.op, RunKernel | p.Product):
                sources = tuple(node.origins)
                found[sources] = found.get(sources, False) or node in threaded
        return [
            KernelSummary(tuple((n.op.name, n.location) for n in sources), is_threaded)
            for sources, is_threaded in found.items()
        ]

    @property
    def calls(self) -> list[tuple[str, Location | None]]:
        """Each call into Python: the graph's call-outs, and the nodes that have no native code."""
        return [(node.op.callee, node.location) for node in self.graph.body.walk() if isinstance(node.op, p.CallOut)]

    def llvm_ir(self) -> str:
        """The entry and each kernel, as optimised. It is generated anew, which takes as long as compiling."""
        distinct = {
            node.op.kernel.key: node.op.kernel for node in self.graph.body.walk() if isinstance(node.op, RunKernel)
        }
        units = [self.unit(), *(kernels.kernel_unit(each) for each in distinct.values() if not kernels.is_tiny(each))]
        return "\n".join(map(jit.optimised_ir, units))


def _has_kernels(graph: Graph) -> bool:
    return any(isinstance(node.op, RunKernel | lowered.MatMulInto) for node in graph.body.walk())


def compile_native(
    graph: Graph,
    client: Client,
    instrument: Instrument | None = None,
    may_abandon: bool = False,
    may_specialise: bool = False,
    inputs_overlap: bool = False,
    is_frugal: bool = False,
) -> Callable[..., Any]:
    compiled = Compiled(graph, client, instrument, may_abandon, may_specialise, inputs_overlap, is_frugal)
    diversions = inputs_overlap, [axis.position for axis in compiled.inner_axes]
    library = jit.load(f"graph {diversions}\n{graph_key(compiled.graph, compiled.constants)}", compiled.unit)
    return objects.make_builtin(library, "entry", [*compiled.constants.objects, compiled], graph.name)


def describe(run: Callable[..., Any]) -> Compiled:
    return next(each for each in run.__self__ if isinstance(each, Compiled))  # type: ignore[attr-defined]
