"""What Variables need from the executor."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from types import CodeType
from typing import Protocol

from sot.ir.graph import Location, Snapshot, Value
from sot.ir.sizes import Truth
from sot.variables.base import Mutable, Variable


class Interpreter(Protocol):
    """Runs bytecode for a trace, and answers the questions that need its frames."""

    def inline(self, function: Mutable, slots: list[Variable]) -> Variable:
        """Simulate a call of a Python function, given its frame's first slots."""

    def resume(self, generator: Mutable, sent: Variable, *, throws: bool = False) -> Variable:
        """Simulate a generator until it yields, and give the item or EXHAUSTED."""

    def branch(self, condition: Truth | Value, then: Callable[[], Variable], other: Callable[[], Variable]) -> Variable:
        """Trace whichever of the two arms may run, and merge what they give."""

    def location(self) -> Location | None:
        """The innermost line of the user's code."""

    def snapshot(self, *, may_be_earlier: bool = False) -> Snapshot:
        """The state in which CPython takes over if the next node fails."""

    def note_effects(self, first_node: int, *, repeatable: bool = False) -> None:
        """Record the effects of the current region's nodes from that position on, unless they are safe to repeat."""

    def learn_constant(self, values: Iterable[Value], *, if_short: bool = False) -> None:
        """Raise `Restart` if unrolling a loop would make these values constants."""

    def origin(self) -> Hashable:
        """The place in each frame, which is the same in every attempt."""

    def super_arguments(self) -> tuple[Variable, Variable]:
        """The class and the receiver that `super()` means in the current frame."""

    def caller_globals(self, depth: int) -> Variable:
        """The globals of the current frame, or of the one `depth` calls out."""

    def is_named(self, variable: Mutable, depth: int | None = None) -> bool:
        """Whether a local of any frame, or of the outermost `depth`, can reach the object."""

    def is_referenced(self, variable: Mutable) -> bool:
        """Whether any frame, or any object from outside the current call, can reach the object."""

    def first_arguments(self, code: CodeType) -> list[Variable]:
        """What the first variable holds, in each inlined frame that runs the code."""

    def pause(self) -> None:
        """Enter the debugger before the next instruction."""
