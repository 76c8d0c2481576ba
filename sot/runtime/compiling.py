"""Chooses the back end for a captured graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sot.backends import numpy as numpy_backend
from sot.executor import Capture
from sot.ir.control import FOR, WHILE
from sot.ir.graph import Graph, Kind, Node
from sot.ir.types import ArrayType
from sot.report.graphs import Graph as PublicGraph
from sot.runtime.options import Options

_SCALAR_NODES = 24  # Fewer scalar operations than this are not worth the time that compiling them takes.


@dataclass(frozen=True)
class Compiled:
    """`run` is None for a graph that only passes inputs on."""

    run: Callable[..., Any] | None
    backend: str
    is_light: bool

    @property
    def checks_arrays(self) -> bool:
        return self.backend == "native"


def _is_work(node: Node) -> bool:
    if node.op in (FOR, WHILE):
        return True
    values = (*node.operands, *node.results)
    is_bulk = node.op.kind not in (Kind.VIEW, Kind.CONTROL, Kind.NUMBER) and node.op.name not in ("load", "store")
    return is_bulk and any(isinstance(getattr(value, "type", None), ArrayType) for value in values)


def is_light(graph: Graph) -> bool:
    """Whether CPython would do the same work in about the time that it takes to call the graph."""
    nodes = list(graph.body.walk())
    return len(nodes) < _SCALAR_NODES and not any(map(_is_work, nodes))


def compile_capture(captured: Capture, options: Options) -> Compiled:
    graph, light = captured.graph, is_light(captured.graph)
    if not graph.body.nodes:
        return Compiled(None, "none", light)
    if callable(options.backend):
        run = options.backend(PublicGraph(graph))
        if not callable(run):
            raise UsersError(TypeError(f"the backend gave a {type(run).__name__}; it must give a callable"))
        return Compiled(run, "custom", light)
    if options.backend == "native" and not light and not captured.is_precise:
        from sot.backends import native  # Loads LLVM.

        try:
            return Compiled(native.compile_graph(graph), "native", light)
        except native.Unavailable:
            pass
    return Compiled(numpy_backend.compile_graph(graph), "numpy", light)


class UsersError(Exception):
    """Wraps an error that is the user's to see, and no fault of ours to fall back from."""

    def __init__(self, error: Exception) -> None:
        self.error = error
