"""The native back end: compiles a graph to machine code with LLVM. Importing it does not yet import LLVM."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from guards import pass_on_interruption
from sot.backends.native.client import Client
from sot.ir.graph import Graph

if TYPE_CHECKING:
    from sot.backends.native.compiler import Compiled

__all__ = ["Client", "Unavailable", "compile_graph", "describe"]


class Unavailable(Exception):
    """Native code cannot be had on this machine. The message says why."""


def compile_graph(
    graph: Graph,
    instrument: Callable[[Graph], None] | None = None,
    *,
    may_abandon: bool = False,
    may_specialise: bool = False,
    client: Client | None = None,
) -> Callable[..., Any]:
    """A builtin `run(*inputs)`, which gives the graph's results or raises `SideExit`.

    It gives `NotImplemented`, before any effect, for inputs that do not have the graph's types.
    `instrument` may change the optimised graph before code is made for it.
    `may_abandon`: no handler of the user's covers any of the graph, so a signal may end it before its first effect.
    `may_specialise`: a later call may ask for a version for its sizes. Until the `client` has let a version be
    compiled, the inputs that need it get `NotImplemented` too.
    """
    compiler = _compiler()
    run: Callable[..., Any] = compiler.compile_native(
        graph, client or Client(), instrument, may_abandon, may_specialise
    )
    return run


def describe(run: Callable[..., Any]) -> Compiled:
    """The kernels, calls and LLVM code of what `compile_graph` gave."""
    compiled: Compiled = _compiler().describe(run)
    return compiled


def _compiler() -> Any:
    try:
        compiler = importlib.import_module("sot.backends.native.compiler")
    except (ImportError, OSError) as error:
        pass_on_interruption(error)
        raise Unavailable(f"LLVM cannot be loaded: {error}") from error
    if problem := importlib.import_module("sot.backends.native.support.selftest").layout_problem():
        raise Unavailable(problem)
    return compiler
