"""Call-outs: primitives that Python performs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from sot.ir.graph import Graph, Subroutine
from sot.ir.primitive import READS, Effects, Inferred, Primitive
from sot.ir.types import Type
from sot.primitives.meanings import Meaning

Nesting: TypeAlias = "int | tuple[Nesting, ...] | None"
"""What a call returns: something to ignore, the node's result at this position, or a sequence of that length."""


@dataclass(frozen=True)
class CallOut(Primitive):
    """Has Python compute results, each of which must have exactly its type. Reports know it as `callee`.

    An array result may name other results, which are not in `nesting`, as its sizes: each is the whole size of an axis,
    and is read from there. A result never shares memory with an operand.

    One that only reads may be repeated, moved or shared: if it raises or a type is wrong, that is an ordinary side
    exit. One that escapes runs exactly once, in order, so its side exit is RAISED or RETURNED. Pending floating-point
    warnings are issued before a barrier.
    """

    callee: str = field(repr=False)
    nesting: Nesting = field(default=None, repr=False)
    effects: Effects = READS
    name = "call"

    @property
    def exits_after_running(self) -> bool:
        return isinstance(self, Invoke) or (self.effects.escapes and not isinstance(self, Intrinsic))

    @property
    def title(self) -> str:
        return f"call {self.callee}"

    def infer(self, *operands: Type) -> Inferred:
        return Inferred()


@dataclass(frozen=True, kw_only=True)
class Call(CallOut):
    """Calls `function(*operands)`."""

    function: Callable[..., object] = field(repr=False)
    is_fresh: bool = field(default=False, repr=False)  # Whether the function keeps no array that it returns.
    needs_frame: bool = field(default=True, repr=False)  # Whether it may warn, or look at its caller's frame.
    meaning: Meaning | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Intrinsic(Call):
    """A call that the native back end performs itself, holding the GIL. Any other back end calls the function.

    If it fails, it has changed nothing, so its side exit is an ordinary one even where it has an effect.
    """

    needs_frame: bool = field(default=False, repr=False, kw_only=True)


class ObjectOp(Intrinsic):
    """Reads, makes or changes Python's own objects. The function is from `primitives.objects`, or is built in.

    An operand that is a number stands for its object. A result that is an array may be any that Python can see.
    """


@dataclass(frozen=True, kw_only=True)
class Invoke(Call):
    """Runs a subroutine, whose results are numbers and objects.

    The subroutine's side exit is what this node's has RAISED.
    """

    function: Subroutine = field(repr=False)


def subroutines_of(graph: Graph) -> list[Subroutine]:
    """All that it can reach."""
    found: list[Subroutine] = []
    graphs = [graph]
    for each in graphs:
        for node in each.body.walk():
            if isinstance(node.op, Invoke) and node.op.function not in found:
                found.append(node.op.function)
                graphs.append(node.op.function.graph)
    return found
