"""Chooses the back end for a captured graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sot import primitives as p
from sot.backends import native
from sot.backends import numpy as numpy_backend
from sot.executor import Capture
from sot.ir.graph import Graph, Node
from sot.ir.types import ArrayType
from sot.report import profile
from sot.report.graphs import Graph as PublicGraph
from sot.runtime.options import Options

if TYPE_CHECKING:
    from sot.backends.native.compiler import NativeGraph

_SCALAR_NODES = 24  # Fewer scalar operations than this are not worth the time that compiling them takes.


@dataclass(frozen=True)
class Compiled:
    """`run` is None for a graph that only passes inputs on. `remark` says why it is not native, if that is news."""

    run: Callable[..., Any] | None
    backend: str
    checks_arrays: bool = False
    native: NativeGraph | None = None
    remark: str | None = None


def _is_work(node: Node) -> bool:
    if isinstance(node.op, p.Loop | p.Invoke):
        return True
    values = (*node.operands, *node.results)
    is_bulk = not isinstance(node.op, p.View | p.Control | p.Scalar | p.Load | p.Store)
    return is_bulk and any(isinstance(getattr(value, "type", None), ArrayType) for value in values)


def _is_trivial(graph: Graph) -> bool:
    """Whether CPython would do the same work in about the time that it takes to call the graph."""
    nodes = graph.body.walk()
    return len(nodes) < _SCALAR_NODES and not any(map(_is_work, nodes))


def takes_time(captured: Capture, options: Options) -> bool:
    """Whether the graph goes to LLVM, or to the user's own back end."""
    if callable(options.backend):
        return bool(captured.graph.body.nodes)
    return options.backend == "native" and not captured.is_precise and not _is_trivial(captured.graph)


def compile_capture(captured: Capture, options: Options, client: native.Client) -> Compiled:
    graph, remark = captured.graph, None
    if not graph.body.nodes:
        return Compiled(None, "none")
    if takes_time(captured, options):
        try:
            return _compile_fast(captured, options, client)
        except native.Unavailable as error:
            remark = f"NumPy runs this graph, because there is no native code on this machine: {error}"
    elif options.backend == "native" and not _is_trivial(graph):
        remark = "NumPy runs this graph, because np.errstate or a warnings filter needs each operation checked"
    return Compiled(numpy_backend.compile_graph(graph), "numpy", remark=remark)


def _compile_fast(captured: Capture, options: Options, client: native.Client) -> Compiled:
    backend, graph = options.backend, captured.graph
    is_custom = callable(backend)
    waiter = None if options.verify else client  # A graph under verification has to answer, so it always waits.
    build = (
        functools.partial(_compile_custom, backend)
        if callable(backend)
        else functools.partial(_compile_native, client=waiter, may_abandon=not captured.has_handlers)
    )
    if not options.verify:
        run = made = build(graph)
    else:
        from sot.runtime.verify import Verified  # Loads the passes.

        run = Verified(graph, build)
        made = run.candidate
    if is_custom:
        return Compiled(run, "custom")
    return Compiled(run, "native", checks_arrays=not options.verify, native=native.describe(made))


def _compile_native(graph: Graph, client: native.Client | None, *, may_abandon: bool) -> Callable[..., Any]:
    instrument: Callable[[Graph], None] | None = None
    if profile.is_on():
        native.check_available()
        from sot.runtime.timing.stopwatches import time_each_step as instrument  # Loads the passes.
    return native.compile_graph(graph, instrument, may_abandon=may_abandon, may_specialise=True, client=client)


def _compile_custom(backend: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    run: Callable[..., Any] = backend(PublicGraph(graph))
    if not callable(run):
        raise UsersError(TypeError(f"the backend gave a {type(run).__name__}; it must give a callable"))
    return run


class UsersError(Exception):
    """Wraps an error that is the user's to see, and no fault of ours to fall back from."""

    def __init__(self, error: Exception) -> None:
        self.error = error
