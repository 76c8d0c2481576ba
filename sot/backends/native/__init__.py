"""The native back end: compiles a graph to machine code with LLVM. Importing it does not yet import LLVM."""

from __future__ import annotations

import importlib.util
import sysconfig
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, cast

from guards import pass_on_interruption
from sot import settings
from sot.backends.native.client import Client, Variant
from sot.ir.graph import Graph

if TYPE_CHECKING:
    from sot.backends.native.compiler import NativeGraph
    from sot.backends.native.diversions import Diverter

__all__ = ["Client", "Unavailable", "check_available", "compile_graph", "describe", "make_diverter"]


class Unavailable(Exception):
    """Native code cannot be had on this machine. The message says why."""


def compile_graph(
    graph: Graph, instrument: Callable[[Graph], None] | None = None, *, client: Client | None = None, **variant: bool
) -> BuiltinFunctionType:
    """A builtin `run(*inputs)`, which gives the graph's results or raises `SideExit`.

    It gives `NotImplemented`, before any effect, for inputs that do not have the graph's types, and for those that need
    a version of the code which the `client` has not yet let be compiled.
    `instrument` may change the optimised graph before code is made for it.
    """
    check_available()
    from sot.backends.native.compiler import NativeGraph

    return NativeGraph(graph, Variant(**variant), client or Client(), instrument).compile()


def make_diverter() -> Diverter:
    check_available()
    from sot.backends.native.diversions import Diverter

    return Diverter()


def check_available() -> None:
    """Raises `Unavailable`, and the first time tells the user too."""
    if problem := _problem():
        settings.say_once(f"native code is off, so graphs run on NumPy and gain little: {problem}")
        raise Unavailable(problem)


def _problem() -> str | None:
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "this is a free-threaded build of Python, and native code relies on the GIL"
    try:
        from sot.backends.native import platforms

        if problem := platforms.problem():
            return problem
        from sot.backends.native.support.selftest import layout_problem
    except (ImportError, OSError) as error:
        pass_on_interruption(error)
        if importlib.util.find_spec("llvmlite") is None:
            return "llvmlite is not installed, and sot asks for it only on platforms for which it has a wheel"
        return f"LLVM cannot be loaded: {error}"
    return layout_problem()


def describe(run: Callable[..., object]) -> NativeGraph:
    """Of what `compile_graph` gave."""
    return cast("tuple[NativeGraph, ...]", cast(BuiltinFunctionType, run).__self__)[-2]
