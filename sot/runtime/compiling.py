"""Chooses the back end for a captured graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sot.backends import native
from sot.backends import numpy as numpy_backend
from sot.executor import Capture
from sot.ir.control import FOR, WHILE
from sot.ir.graph import Graph, Kind, Node
from sot.ir.types import ArrayType
from sot.report import profile
from sot.report.graphs import Graph as PublicGraph
from sot.runtime.options import Options

if TYPE_CHECKING:
    from sot.backends.native.compiler import Compiled as Native

_SCALAR_NODES = 24  # Fewer scalar operations than this are not worth the time that compiling them takes.


@dataclass(frozen=True)
class Compiled:
    """`run` is None for a graph that only passes inputs on. `remark` says why it is not native, if that is news."""

    run: Callable[..., Any] | None
    backend: str
    is_light: bool
    checks_arrays: bool = False
    native: Native | None = None
    remark: str | None = None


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


def takes_time(captured: Capture, options: Options) -> bool:
    """Whether the graph goes to LLVM, or to the user's own back end."""
    if callable(options.backend):
        return bool(captured.graph.body.nodes)
    return options.backend == "native" and not captured.is_precise and not is_light(captured.graph)


def compile_capture(captured: Capture, options: Options) -> Compiled:
    graph, light, remark = captured.graph, is_light(captured.graph), None
    if not graph.body.nodes:
        return Compiled(None, "none", light)
    if takes_time(captured, options):
        try:
            return _compile_fast(captured, options, light)
        except native.Unavailable as error:
            remark = f"NumPy runs this graph, because there is no native code on this machine: {error}"
    elif options.backend == "native" and not light:
        remark = "NumPy runs this graph, because np.errstate or a warnings filter needs each operation checked"
    return Compiled(numpy_backend.compile_graph(graph), "numpy", light, remark=remark)


def _compile_fast(captured: Capture, options: Options, light: bool) -> Compiled:
    backend, graph = options.backend, captured.graph
    is_custom = callable(backend)
    build = (
        functools.partial(_compile_custom, backend)
        if callable(backend)
        else functools.partial(
            _compile_native, may_abandon=not captured.has_handlers, may_specialise=not options.background
        )
    )
    if not options.verify:
        run = made = build(graph)
    else:
        from sot.runtime.verifying import Verified  # Loads the passes.

        run = Verified(graph, build)
        made = run.candidate
    if is_custom:
        return Compiled(run, "custom", light)
    return Compiled(run, "native", light, checks_arrays=not options.verify, native=native.describe(made))


def _compile_native(graph: Graph, **leave: bool) -> Callable[..., Any]:
    if not profile.is_on():
        return native.compile_graph(graph, None, **leave)
    from sot.runtime.stopwatches import time_each_step  # Loads the passes.

    return native.compile_graph(graph, time_each_step, **leave)


def _compile_custom(backend: Callable[..., Any], graph: Graph) -> Callable[..., Any]:
    run: Callable[..., Any] = backend(PublicGraph(graph))
    if not callable(run):
        raise UsersError(TypeError(f"the backend gave a {type(run).__name__}; it must give a callable"))
    return run


class UsersError(Exception):
    """Wraps an error that is the user's to see, and no fault of ours to fall back from."""

    def __init__(self, error: Exception) -> None:
        self.error = error
