"""The Python side of a compiled graph: what its code calls to warn, to leave, and to have NumPy run a node."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from guards import is_interruption
from sot import primitives as p
from sot.analysis.flags import can_flag, is_quiet
from sot.backends import numpy as numpy_backend
from sot.backends.native.client import Client, Pause
from sot.backends.native.support import fpflags, process
from sot.ir.graph import Graph, Held, Location, Node, Operand, Outcome, SideExit, Value, type_of
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.ir.types import INT
from sot.ops.frames import call_from
from sot.primitives import lowered
from sot.primitives.lowered import Replay

WARN, OVERLAPPING, MEMMAP, SHORT_AXES, FRUGAL, METER = range(6)

_LIST_OPERATIONS: dict[Any, Any] = {
    "list.getitem": operator.getitem,
    "list.setitem": operator.setitem,
    "list.append": list.append,
}
_LIKELY_SOURCES = {
    fpflags.DIVIDE: ("divide", "log", "log2", "log10", "log1p", "reciprocal", "floor_divide", "remainder", "power"),
    fpflags.OVERFLOW: ("exp", "exp2", "expm1", "power", "sinh", "cosh", "square", "multiply"),
    fpflags.INVALID: ("sqrt", "log", "log2", "log10", "arcsin", "arccos", "power", "divide", "subtract", "multiply"),
}


def is_object(operand: Operand) -> bool:
    """Whether it is a constant that native code cannot hold as a number."""
    return isinstance(operand, Held) or (type(operand) is int and not INT_MIN <= operand <= INT_MAX)


def list_operation(node: Node) -> str | None:
    """The function's name, if the call merely reads, writes or appends one item of a list."""
    if not isinstance(node.op, p.ListCall):
        return None
    function, operation = node.op.function, _LIST_OPERATIONS.get(node.op.callee)
    if operation is None or function is not operation or not isinstance(node.operands[0], Value):
        return None
    has_index = function is list.append or (type_of(node.operands[1]) == INT and not is_object(node.operands[1]))
    return str(function.__name__) if has_index else None


class _Replayed:
    """A graph that NumPy runs. Many never do, so it is compiled when first called."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @functools.cached_property
    def run(self) -> Callable[..., tuple[Any, ...]]:
        return numpy_backend.compile_graph(self.graph)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return self.run(*inputs)


class Exit:
    """Gives the exception with which a graph leaves at a node."""

    def __init__(self, node: Node) -> None:
        assert node.snapshot is not None
        state = node.snapshot.state
        self.replay = _Replayed(state.graph) if isinstance(state, Replay) else None
        self.state = state.state if isinstance(state, Replay) else state
        self.has_run = isinstance(node.op, p.Poll) or node.op.effects.escapes

    def __call__(self, values: tuple[Any, ...], error: BaseException | None, returned: object) -> BaseException:
        if self.replay:
            values = self.replay(*values)
        if not self.has_run and not (error is not None and is_interruption(error)):
            return SideExit(self.state, values)
        if type(error) is Pause:
            return SideExit(self.state, values, Outcome.PAUSED, error.args[0])
        if error is None:
            return SideExit(self.state, values, Outcome.RETURNED, returned)
        return SideExit(self.state, values, Outcome.RAISED, error)


def _name_in_warnings(node: Node) -> str:
    op = node.op
    if isinstance(op, lowered.MatMulInto | lowered.Dot | p.Conv2d):
        return "matmul"
    if isinstance(op, p.Reduction):
        return "reduce" if isinstance(op, p.Reduce) else "accumulate"
    if isinstance(op, p.Ufunc):
        return f"scalar {op.name}" if op.operator else op.name
    return op.ufunc.__name__ if isinstance(op, p.Scatter) and op.ufunc else "cast"


def _warn(nodes: list[Node], known: dict[int, Callable[[], object]], code: int) -> None:
    if code not in known:
        site, flag = divmod(code, 16)
        known[code] = _warning(nodes[site], flag)
    known[code]()


def _warning(site: Node, flag: int) -> Callable[[], object]:
    """A kernel does not say which of its operations raised the flag, so the warning names the likeliest."""
    sources = [source for node in site.walk() for source in node.origins]
    loud = [node for node in sources if can_flag(node) and not is_quiet(node)]
    likely = _LIKELY_SOURCES[flag]
    node = min(loud or sources, key=lambda node: [*likely, node.op.name].index(node.op.name))
    give = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    address = process.numpy_api_address("PyUFunc_GiveFloatingpointErrors")
    return functools.partial(call_from(node.location), give(address), _name_in_warnings(node).encode(), flag)


class Constants:
    """The objects that a graph's code names by position. Graphs with equal keys number them alike."""

    def __init__(
        self,
        graph: Graph,
        overlapping: Callable[..., Any] | None,
        short_axes: Callable[..., Any] | None,
        frugal: Callable[..., Any],
        client: Client,
    ) -> None:
        nodes = list(graph.body.walk())
        self.numbers = {node: number for number, node in enumerate(nodes)}
        self.objects: list[object] = [
            functools.partial(_warn, nodes, {}),
            overlapping,
            np.memmap,
            short_axes,
            frugal,
            client.meter,
        ]
        self.has_calls = any(isinstance(node.op, p.CallOut) for node in nodes)
        self.exits: dict[Node, int] = {}
        self.of_node: dict[Node, int] = {}
        self._held: dict[int, int] = {}
        for node in nodes:
            if node.snapshot:
                self.exits[node] = self._add(exit := Exit(node))
                if isinstance(node.op, p.Poll):
                    self.of_node[node] = self._add(functools.partial(client.watch, exit.state))
            if isinstance(node.op, p.Call):
                self.of_node[node] = self._add(_from_its_line(node.op, node.location))
            elif isinstance(node.op, lowered.Fallback):
                self.of_node[node] = self._add(_Replayed(node.op.graph))
            elif isinstance(node.op, lowered.Constant):
                self.of_node[node] = self._add(node.op.data)

    def has_run(self, node: Node) -> bool:
        """Whether a side exit at the node comes after its work."""
        exit = self.objects[self.exits[node]]
        return isinstance(exit, Exit) and exit.has_run

    def _add(self, obj: object) -> int:
        self.objects.append(obj)
        return len(self.objects) - 1

    def held(self, operand: Operand) -> int:
        """Writing a graph's key asks for each of these, in order."""
        obj = operand.value if isinstance(operand, Held) else operand
        if id(obj) not in self._held:
            self._held[id(obj)] = self._add(obj)
        return self._held[id(obj)]


def _from_its_line(op: p.Call, where: Location | None) -> Callable[..., Any]:
    """The call's function, made from a frame at the user's line unless it has one there already."""
    function, code = op.function, getattr(op.function, "__code__", None)
    if where is None or not op.needs_frame:
        return function
    if code is not None and (code.co_filename, code.co_firstlineno, code.co_name) == (
        where.filename,
        where.line,
        where.function,
    ):
        return function
    return functools.partial(call_from(where), function)
