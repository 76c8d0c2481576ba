"""Turns a graph into one Python function: control flow, side exits, call-outs and the freeing of temporaries."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from guards import is_interruption
from sot import preemption
from sot import primitives as p
from sot.backends.numpy import support
from sot.backends.numpy.expressions import spell, ufunc_call
from sot.backends.numpy.source import Listing
from sot.backends.numpy.temporaries import Temporaries
from sot.ir.graph import Graph, Location, Node, Operand, Outcome, Region, SideExit, Value
from sot.ir.operands import values_of
from sot.ir.sizes import INT_MAX, INT_MIN, Expr
from sot.ir.types import INT, ArrayType, ScalarType
from sot.primitives.calls import Nesting, subroutines_of

_MAX_DEPTH = 14  # CPython compiles at most 20 nested blocks, so deeper regions become functions.


def compile_graph(graph: Graph) -> Callable[..., tuple[Any, ...]]:
    """`run(*inputs)`, which gives the graph's results or raises `SideExit`."""
    for subroutine in subroutines_of(graph):
        subroutine.run = subroutine.run or _compile(subroutine.graph)
    return _compile(graph)


def _compile(graph: Graph) -> Callable[..., tuple[Any, ...]]:
    writer = _Writer(graph)
    writer.function("run", graph.body.params, graph.body)
    while writer.outlined:
        writer.function(*writer.outlined.pop())
    replay = writer.source.build("run")

    def run(*inputs: object) -> tuple[Any, ...]:
        outcome: tuple[Any, ...] | SideExit = replay(*inputs)
        if isinstance(outcome, tuple):
            return outcome
        try:
            raise outcome
        finally:
            del outcome  # Or its traceback would hold it, and every value in it, in a cycle.

    return run


def _home(graph: Graph) -> Location | None:
    """The first location in the file that holds the most nodes."""
    locations = [node.location for node in graph.body.walk() if node.location]
    files = Counter(location.filename for location in locations)
    return max(locations, key=lambda location: files[location.filename], default=None)


def _deep_uses(node: Node) -> Iterator[Value]:
    return (value for inner in node.walk() for value in inner.uses())


def _values_of(operands: Iterable[Operand]) -> set[Value]:
    return set(values_of(operands))


def _covering_poll(body: Region) -> Node | None:
    """A poll whose snapshot can be taken anywhere in the loop, since Python runs signal handlers anywhere."""
    made = {result for node in body.nodes for result in node.results}
    polls = (node for node in body.nodes if isinstance(node.op, p.Poll))
    return next((poll for poll in polls if poll.snapshot and made.isdisjoint(_values_of(poll.snapshot.values))), None)


class _Writer:
    """Generated functions return a `SideExit` and never raise it, so that it has no `__context__`."""

    def __init__(self, graph: Graph) -> None:
        self.source = Listing(_home(graph))
        self.outlined: list[tuple[str, Sequence[Value], Region]] = []
        self.temporaries = Temporaries(graph, self.source)

    def function(self, name: str, params: Sequence[Value], body: Region) -> None:
        source = self.source
        with source.block(f"def {name}({', '.join(map(source.name, params))})"):
            self.region(body, kept=set(params))
            if body.results is not None:
                source.write(f"return {source.operands(body.results)}")

    def region(self, region: Region, kept: set[Value], inherited: Sequence[Value] = ()) -> list[Value]:
        """Write the nodes. Gives the region's own values that are still to be freed once its results are read.

        The region frees the `inherited` values as if they were its own.
        """
        last_use = dict.fromkeys([*region.params, *inherited], 0)
        for position, node in enumerate(region.nodes):
            last_use.update((value, position) for value in _deep_uses(node) if value in last_use)
            last_use.update(dict.fromkeys(node.results, position))
        kept = kept | _values_of(region.results or ())
        dying: dict[int, list[Value]] = {}
        for value, position in last_use.items():
            if value not in kept:
                dying.setdefault(position, []).append(value)
        position = 0
        while position < len(region.nodes):
            preemption.check()
            node, *following = region.nodes[position : position + 2]
            if node.location and self.source.is_home(node):
                self.source.line = node.location.line
            dead = dying.get(position, [])
            if following and (both := self.temporaries.as_one_statement(node, following[0])):
                self.source.write(both)
                position += 1
                dead = [value for value in dead + dying.get(position, []) if value is not node.result]
            else:
                self.node(node, dead)
            self.free(dead)
            position += 1
        return [value for value in last_use if value in kept and value not in region.params]

    def free(self, values: Iterable[Value]) -> None:
        if names := [self.source.name(value) for value in values if not isinstance(value.type, ScalarType)]:
            self.source.write(f"{' = '.join(names)} = None")

    def leave(self, node: Node, outcome: Outcome = Outcome.NOT_RUN, payload: str = "None") -> None:
        source = self.source
        if node.snapshot is None:
            source.write(f"raise {source.call(TypeError, repr('a call returned an unexpected type'))}")
            return
        state, values = source.constant(node.snapshot.state), source.operands(node.snapshot.values)
        source.write(f"return {source.call(SideExit, state, values, source.constant(outcome), payload)}")

    def leave_if(self, condition: str, node: Node, outcome: Outcome = Outcome.NOT_RUN, payload: str = "None") -> None:
        with self.source.block(f"if {condition}"):
            self.leave(node, outcome, payload)

    @contextlib.contextmanager
    def catching(self, node: Node | None) -> Iterator[None]:
        """Turn what the enclosed code raises into the node's side exit."""
        if node is None or node.snapshot is None:
            yield
            return
        source = self.source
        with source.block("try"):
            yield
        op = node.op
        has_run = op.exits_after_running if isinstance(op, p.CallOut) else isinstance(op, p.Poll)
        has_run |= isinstance(op, p.Scatter) and op.ufunc is not None
        if isinstance(op, p.Scatter) or not has_run:  # `ufunc.at` checks indices first, and floating-point flags last.
            with source.block(f"except {source.constant(IndexError if has_run else BaseException)} as error"):
                with source.block(f"if {source.call(is_interruption, 'error')}"):
                    self.leave(node, Outcome.RAISED, "error")
                self.leave(node)
        if has_run:
            with source.block(f"except {source.constant(BaseException)} as error"):
                self.leave(node, Outcome.RAISED, "error")

    def node(self, node: Node, dead: list[Value]) -> None:
        source = self.source
        if node.regions:
            if source.depth > _MAX_DEPTH:
                self.outline(node)
            elif isinstance(node.op, p.If):
                self.branch(node, [value for value in dead if value not in node.results])
            else:
                self.loop(node, dead)
        elif isinstance(node.op, p.Check):
            self.leave_if(f"not {source.operand(node.operands[0])}", node)
        elif isinstance(node.op, p.Exit):
            self.leave(node)
        elif isinstance(node.op, p.Call):
            self.call_out(node, node.op)
        elif node.has_effect:
            with self.catching(node):
                source.write(spell(node.op, source, node))
        elif node in self.temporaries.searches:
            source.write(f"{source.name(node.result)} = {self.temporaries.positions(node)}")
        elif not isinstance(node.op, p.Poll) and node not in self.temporaries.left_out:
            if isinstance(node.op, p.Ufunc) and (spare := self.temporaries.spare_buffer(node, dead)):
                text = ufunc_call(node.op, source, node, source.name(spare))
            else:
                text = spell(node.op, source, node)
            with self.catching(node):
                source.write(f"{source.name(node.result)} = {text}")
            if isinstance(node.op, p.Scalar) and node.snapshot:
                self.leave_if(self.scalar_differs(node.result), node)

    def assign(self, names: Sequence[str], operands: Sequence[Operand]) -> None:
        pairs = [(name, self.source.operand(operand)) for name, operand in zip(names, operands, strict=True)]
        if pairs := [(name, text) for name, text in pairs if name != text]:
            self.source.write(f"{', '.join(name for name, _ in pairs)} = {', '.join(text for _, text in pairs)}")

    def branch(self, node: Node, dead: list[Value]) -> None:
        source = self.source
        for header, arm in zip((f"if {source.operand(node.operands[0])}", "else"), node.regions, strict=True):
            with source.block(header):
                left = self.region(arm, set(), dead)
                if arm.results is not None:
                    self.assign([source.name(result) for result in node.results], arm.results)
                    self.free(left)

    def loop(self, node: Node, dead: list[Value]) -> None:
        source, (body,) = self.source, node.regions
        trip, *carried = map(source.name, body.params)
        self.assign([trip, *carried], [0, *node.initial])
        inside = {value for inner in body.walk() for value in inner.uses()} | _values_of(body.results or ())
        self.free(value for value in dead if value not in inside and value not in node.results)
        poll = _covering_poll(body)
        header = (
            f"for {trip} in {source.call(range, source.operand(node.operands[0]))}"
            if isinstance(node.op, p.For)
            else "while 1"
        )
        with self.catching(poll), source.block(header):
            left = self.region(body, _values_of(poll.snapshot.values) if poll and poll.snapshot else set())
            if body.results is not None:
                again, *passed = body.results
                if again is not True:
                    source.write(f"again = {source.operand(again)}")
                self.assign(carried, passed)
                self.free(left)
                if again is not True:
                    source.write("if not again: break")
                if not isinstance(node.op, p.For):
                    source.write(f"{trip} += 1")
        self.assign([source.name(result) for result in node.results], body.params[1:])
        self.free(body.params)

    def outline(self, node: Node) -> None:
        source = self.source
        whole = Region((), [node], node.results)
        defined = {v for inner in whole.walk() for v in (*inner.results, *(p for r in inner.regions for p in r.params))}
        params = [value for value in dict.fromkeys(_deep_uses(node)) if value not in defined]
        name = f"part{len(source.lines)}"
        self.outlined.append((name, params, whole))
        source.write(f"returned = {name}{source.operands(params)}")
        source.write(f"if {source.call(type, 'returned')} is {source.constant(SideExit)}: return returned")
        source.write(f"{source.operands(node.results)} = returned")

    def scalar_differs(self, value: Value) -> str:
        assert isinstance(value.type, ScalarType)
        name = self.source.name(value)
        wrong_class = f"{self.source.call(type, name)} is not {self.source.constant(value.type.cls)}"
        low, high = max(value.low, INT_MIN), min(value.high, INT_MAX)
        return f"{wrong_class} or not {low} <= {name} <= {high}" if value.type == INT else wrong_class

    def call_out(self, node: Node, op: p.Call) -> None:
        source, nesting = self.source, op.nesting
        arguments = map(source.operand, node.operands)
        with self.catching(node):
            source.write(f"returned = {source.call_at(node, op.function, *arguments, own_frame=True)}")
        has_run = node.has_effect and not isinstance(op, p.Intrinsic)
        failure = (node, Outcome.RETURNED, "returned") if has_run else (node, Outcome.NOT_RUN, "None")
        direct = [node.results[number] for number in _numbers_in(nesting)]
        if isinstance(nesting, tuple):
            source.write("parts = {}")
            self.leave_if(f"not {source.call(support.unpack, 'returned', source.constant(nesting), 'parts')}", *failure)
            for number in _numbers_in(nesting):
                source.write(f"{source.name(node.results[number])} = parts.pop({number})")
        elif nesting is not None:
            source.write(f"{source.name(direct[0])} = returned")
        unread = set(node.results).difference(direct)
        arrays = [(source.name(value), value.type) for value in direct if isinstance(value.type, ArrayType)]
        for value in direct:
            if isinstance(value.type, ScalarType):
                self.leave_if(self.scalar_differs(value), *failure)
        for name, declared in arrays:
            wrong_class = f"{source.call(type, name)} is not {source.constant(np.ndarray)}"
            self.leave_if(f"{wrong_class} or {name}.ndim != {declared.ndim}", *failure)
            for axis, size in enumerate(declared.shape):
                if isinstance(size, Expr) and isinstance(size.atom, Value) and size.atom in unread:
                    unread.remove(size.atom)
                    source.write(f"{source.name(size.atom)} = {name}.shape[{axis}]")
        for name, declared in arrays:
            strides = source.operands(stride * declared.dtype.itemsize for stride in declared.strides)
            expected = (
                source.constant(declared.dtype),
                source.operands(declared.shape),
                strides,
                str(declared.writeable),
            )
            self.leave_if(f"not {source.call(support.has_layout, name, *expected)}", *failure)
        source.write("returned = None")


def _numbers_in(nesting: Nesting) -> list[int]:
    if isinstance(nesting, tuple):
        return [number for inner in nesting for number in _numbers_in(inner)]
    return [] if nesting is None else [nesting]
