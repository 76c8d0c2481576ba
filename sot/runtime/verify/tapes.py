"""What one run of a graph showed. Only the real run performs effectful call-outs: the others are given its answers."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sot import primitives as p
from sot.ir.cloning import clone_graph
from sot.ir.graph import Graph, Location, Node, Operand, Region, Value, as_operand
from sot.ir.primitive import ANY_EFFECT
from sot.ir.types import OBJECT
from sot.ops.frames import call_from
from sot.runtime.verify.copies import copy_of, is_data, is_nest

_PROBED_BYTES = 256 << 20
_BYTES_PER_SIGHT = 1024  # So that a scalar loop also reaches the bound.


class Sight(NamedTuple):
    """An array, a number, or a description of something else."""

    what: str
    where: Location | None
    value: Any


class Answer(NamedTuple):
    site: object
    returned: Any
    error: BaseException | None
    written: list[Any]


class Strayed(Exception):
    """A rerun cannot go on: it has left the real run's path, or has shown enough."""


@dataclass
class Tape:
    answers: list[Answer] = field(default_factory=list)
    is_real: bool = False
    sights: list[Sight] = field(default_factory=list)
    position: int = 0
    has_stopped: bool = False
    room: int = _PROBED_BYTES
    deadline: float = math.inf
    signs: Callable[[tuple[int, ...]], Any] | None = None  # Which way each element is rounded, in a rounding trial.

    def see(self, what: str, where: Location | None, value: Any, *, is_final: bool = False, depth: int = 0) -> None:
        if is_data(value):
            self.sights.append(Sight(what, where, np.asarray(value) if is_final else np.array(value)))
        elif type(value) in (bool, int, float, complex) or _is_numpy_number(value):
            self.sights.append(Sight(what, where, value))
        elif is_nest(value) and depth < 4:
            self.sights.append(Sight(what, where, f"a {type(value).__name__} of {len(value)}"))
            for item in value:
                self.see(what, where, item, is_final=is_final, depth=depth + 1)
        else:
            self.sights.append(Sight(what, where, "None" if value is None else f"a {type(value).__name__}"))

    def stop(self, why: str | None = None, where: Location | None = None) -> Strayed:
        if why and not self.has_stopped:
            self.sights.append(Sight("the path taken", where, why))
        self.has_stopped = True
        return Strayed(why)

    def check_time(self) -> None:
        if time.thread_time() > self.deadline:
            raise self.stop("a loop that does not end")


def _is_numpy_number(value: object) -> bool:
    return issubclass(type(value), np.number | np.bool_) and type(value) is not np.timedelta64


current: contextvars.ContextVar[Tape] = contextvars.ContextVar("sot_tape")


@contextlib.contextmanager
def playing(tape: Tape) -> Iterator[None]:
    token = current.set(tape)
    try:
        yield
    finally:
        current.reset(token)


def taped(graph: Graph) -> Graph:
    """A copy whose effects and uses of objects go through the current tape. No memory is left as it was found."""
    graph = clone_graph(graph)
    for node in graph.body.walk():
        op = node.op
        if isinstance(op, p.Empty):
            node.op = p.Zeros()
        elif isinstance(op, p.Call) and (op.effects.escapes or any(map(is_object, (*node.operands, *node.results)))):
            function = functools.partial(call_from(node.location), op.function)
            is_seen = tuple(not is_object(operand) for operand in node.operands)
            is_copied = not (isinstance(op.nesting, int) and is_object(node.results[op.nesting]))
            site = _CallSite(op.callee, node.location, op.effects.writes, function, is_seen, is_copied)
            kind = p.Call if op.exits_after_running else p.Intrinsic
            effects = replace(ANY_EFFECT, writes=op.effects.writes)  # Answers are given in the order of the real run.
            node.op = kind(op.callee, op.nesting, effects, function=site.call, needs_frame=op.needs_frame)
    return graph


def is_object(operand: Operand) -> bool:
    """The real run may have changed such a thing since, so a rerun must not look inside."""
    return isinstance(operand, Value) and operand.type == OBJECT


@dataclass(frozen=True, eq=False)
class _CallSite:
    name: str
    where: Location | None
    writes: tuple[int, ...]
    function: Callable[..., Any]
    is_seen: tuple[bool, ...]  # For each operand.
    is_copied: bool

    def call(self, *operands: Any) -> Any:
        tape = current.get()
        tape.see("the path taken", self.where, f"a call of `{self.name}`")
        for operand in itertools.compress(operands, self.is_seen):
            tape.see(f"an argument of `{self.name}`", self.where, operand)
        return self._perform(tape, operands) if tape.is_real else self._repeat(tape, operands)

    def _perform(self, tape: Tape, operands: tuple[Any, ...]) -> Any:
        returned, error = None, None
        try:
            returned = self.function(*operands)
            return returned
        except BaseException:
            error = Exception(f"`{self.name}` raised")  # The real one's traceback must not grow.
            raise
        finally:
            tape.answers.append(Answer(self, self._copy(returned), error, [np.array(operands[n]) for n in self.writes]))

    def _repeat(self, tape: Tape, operands: tuple[Any, ...]) -> Any:
        answer = tape.answers[tape.position] if tape.position < len(tape.answers) else None
        targets = [operands[position] for position in self.writes]
        if answer is None or answer.site is not self or [x.shape for x in targets] != [x.shape for x in answer.written]:
            raise tape.stop("a call that NumPy's run did not make", self.where)
        tape.position += 1
        for target, content in zip(targets, answer.written, strict=True):
            target[...] = content
        if answer.error is not None:
            raise answer.error
        return self._copy(answer.returned)

    def _copy(self, returned: object) -> object:
        return copy_of(returned) if self.is_copied else returned


def probed(graph: Graph) -> Graph:
    """A copy that shows the tape every value as it is computed. Nothing in it can be fused."""
    graph = clone_graph(graph)
    _add_probes(graph.body)
    return graph


def _add_probes(region: Region) -> None:
    nodes, region.nodes = region.nodes, []
    for node in nodes:
        region.nodes.append(node)
        for inner in node.regions:
            _add_probes(inner)
        if not isinstance(node.op, p.Control | p.View | p.CallOut | p.Store | p.Zeros):
            shown = tuple(map(as_operand, node.written or node.results))
            probe = functools.partial(_probe, f"the result of `{node.op.name}`", node.location)
            op = p.Call("probe", effects=ANY_EFFECT, function=probe, needs_frame=False)
            region.nodes.append(Node(op, shown, location=node.location))


def _probe(what: str, where: Location | None, *values: object) -> None:
    tape = current.get()
    for value in values:
        tape.see(what, where, value)
        tape.room -= _BYTES_PER_SIGHT + getattr(value, "nbytes", 0)
    if tape.room < 0:
        raise tape.stop()
