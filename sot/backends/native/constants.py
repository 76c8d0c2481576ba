"""The Python side of a compiled graph: what its code calls to warn, to leave, and to have NumPy run a node."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from guards import is_interruption
from sot import primitives as p
from sot.analysis.flags import can_flag, is_quiet
from sot.backends import numpy as numpy_backend
from sot.backends.native.client import Client, Pause
from sot.backends.native.support import fpflags, frames, instances, process
from sot.ir.graph import Graph, Held, Location, Node, Operand, Outcome, SideExit
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.ops.frames import call_from
from sot.primitives import lowered
from sot.primitives.lowered import Replay
from sot.primitives.rowwise import Transform, fourier_ufunc

_LIKELY_SOURCES = {
    fpflags.DIVIDE: ("divide", "log", "log2", "log10", "log1p", "reciprocal", "floor_divide", "remainder", "power"),
    fpflags.OVERFLOW: ("exp", "exp2", "expm1", "power", "sinh", "cosh", "square", "multiply"),
    fpflags.INVALID: ("sqrt", "log", "log2", "log10", "arcsin", "arccos", "power", "divide", "subtract", "multiply"),
}


def is_object(operand: Operand) -> bool:
    """Whether it is a constant that native code cannot hold as a number."""
    return isinstance(operand, Held) or (type(operand) is int and not INT_MIN <= operand <= INT_MAX)


def has_run(node: Node) -> bool:
    """Whether a side exit at the node comes after its work."""
    return isinstance(node.op, p.Poll) or (isinstance(node.op, p.CallOut) and node.op.exits_after_running)


class _Replayed:
    """A graph that NumPy runs. Many never do, so it is compiled when first called."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @functools.cached_property
    def run(self) -> Callable[..., tuple[Any, ...]]:
        return numpy_backend.compile_graph(self.graph)

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        return self.run(*inputs)


class _Leaving:
    """Gives the exception with which a graph leaves at a node."""

    def __init__(self, node: Node) -> None:
        assert node.snapshot is not None
        state = node.snapshot.state
        self.replay = _Replayed(state.graph) if isinstance(state, Replay) else None
        self.state = state.state if isinstance(state, Replay) else state
        self.has_run = has_run(node)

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
    if isinstance(op, lowered.MatMulInto | lowered.Contract):
        return "matmul"
    if isinstance(op, Transform):
        length = node.operands[2]
        return fourier_ufunc(op.kind, is_odd=isinstance(length, int) and length % 2 == 1).__name__
    if isinstance(op, p.Reduction):
        return "reduce" if isinstance(op, p.Reduce) else "accumulate"
    if isinstance(op, p.Ufunc):
        return f"scalar {op.name}" if op.operator else op.name
    return op.ufunc.__name__ if isinstance(op, p.Scatter) and op.ufunc else "cast"


class _Source(NamedTuple):
    """An operation that may have raised a flag, and what NumPy's warnings call it."""

    name: str
    shown: str
    location: Location | None


def _warn(sites: list[list[_Source]], known: dict[int, Callable[[], object]], code: int) -> None:
    """A kernel does not say which of its operations raised the flag, so the warning names the likeliest."""
    if code not in known:
        site, flag = divmod(code, 16)
        source = min(sites[site], key=lambda each: [*_LIKELY_SOURCES[flag], each.name].index(each.name))
        prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
        give = prototype(process.numpy_api_address("PyUFunc_GiveFloatingpointErrors"))
        known[code] = functools.partial(call_from(source.location), give, source.shown.encode(), flag)
    known[code]()


class _Watching(NamedTuple):
    state: object


class _Hints:
    """Stands for the array of the hints with which attributes are found."""


class _Calling(NamedTuple):
    function: Callable[..., object]
    where: Location | None  # If it needs a frame at the user's line.

    def from_its_line(self) -> Callable[..., object]:
        where, code = self.where, getattr(self.function, "__code__", None)
        own = code and Location(code.co_filename, code.co_firstlineno, code.co_name)
        return self.function if where is None or where == own else functools.partial(call_from(where), self.function)


class Constants:
    """The objects that a graph's code names by position. It is pickled with the code, so it holds no closure."""

    def __init__(self, *, has_short_axes: bool) -> None:
        self.has_short_axes = has_short_axes
        self._entries: list[object] = []
        self._sites: list[list[_Source]] = []
        self._hints = self._hint_count = 0

    def objects(self, client: Client, overlapping: object, short_axes: object, frugal: object) -> list[object]:
        """They start with those that `frames` has names for."""

        def made(entry: object) -> object:
            if isinstance(entry, _Watching):
                return functools.partial(client.watch, entry.state)
            if entry is _Hints:
                return np.full(self._hint_count, instances.NO_HINT, np.int64)
            if isinstance(entry, _Calling):
                return entry.from_its_line()
            return entry.value if isinstance(entry, Held) else entry

        warn = functools.partial(_warn, self._sites, {})
        return [warn, overlapping, np.memmap, short_axes, frugal, client.meter, *map(made, self._entries)]

    def add(self, entry: object) -> int:
        """A `Held` operand stands for its value."""
        self._entries.append(entry)
        return frames.FIXED_CONSTANTS + len(self._entries) - 1

    def hints(self) -> int:
        """The position of the array in which `new_hint` gives positions."""
        self._hints = self._hints or self.add(_Hints)
        return self._hints

    def new_hint(self) -> int:
        self._hint_count += 1
        return self._hint_count - 1

    def exit(self, node: Node) -> int:
        return self.add(_Leaving(node))

    def watcher(self, poll: Node) -> int:
        return self.add(_Watching(_Leaving(poll).state))

    def callee(self, node: Node) -> int:
        op = node.op
        if isinstance(op, lowered.Fallback):
            return self.add(_Replayed(op.graph))
        assert isinstance(op, p.Call)
        return self.add(_Calling(op.function, node.location if op.needs_frame else None))

    def site(self, site: Node) -> int:
        """The number under which the flags of the node, and of those inside it, are collected."""
        sources = [source for node in site.walk() for source in node.origins]
        first: dict[str, Node] = {}
        for node in [node for node in sources if can_flag(node) and not is_quiet(node)] or sources:
            first.setdefault(node.op.name, node)
        self._sites.append([_Source(name, _name_in_warnings(node), node.location) for name, node in first.items()])
        return len(self._sites) - 1
