"""The ways in which simulating an instruction can stop short."""

from __future__ import annotations

import enum
import re

from sot.ir.graph import Location
from sot.variables.base import Mutable, UnionVariable, Variable


class BreakKind(enum.StrEnum):
    OPAQUE_CALL = "opaque call"
    OUTPUT = "output"
    UNSUPPORTED = "unsupported operation"
    DATA_DEPENDENT = "data-dependent value"
    CONTROL_FLOW = "control flow"
    UNKNOWN_ITERATOR = "unknown iterator"
    FRAME_ACCESS = "frame access"
    REQUESTED = "requested"
    LIMIT = "limit"


NO_REMEDY = "none: only CPython can do this, which matters if it is in a hot loop"

# A kind has a remedy here only if that suits every break of the kind. Otherwise whoever knows the cause gives one.
_REMEDIES = {
    BreakKind.OUTPUT: "in a hot loop, write less often: a break in a branch costs only when that branch is taken",
    BreakKind.UNKNOWN_ITERATOR: "none is needed, as the loop's body is compiled; a range or an array is faster",
    BreakKind.FRAME_ACCESS: "pass the values that it needs explicitly",
    BreakKind.REQUESTED: "remove the request",
    BreakKind.LIMIT: "none, unless the code can be kept within this limit; docs/graph-breaks.md lists them all",
}
_BEFORE_A_VOWEL = re.compile(r"\ba (?=`[aeioAEIO])")


class GraphBreak(Exception):
    """The instruction has to be performed for real. `where` is the innermost line of the user's code."""

    def __init__(self, kind: BreakKind, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.kind, self.reason = kind, _BEFORE_A_VOWEL.sub("an ", reason)
        self.remedy = remedy or _REMEDIES.get(kind, NO_REMEDY)
        self.where: Location | None = None
        self.reads_locals = kind is BreakKind.FRAME_ACCESS  # Even those that the code itself never reads again.
        self.ends_tracing = False  # Whether the rest of the frame runs in CPython.
        self.is_quiet = False  # Whether it merely follows from an earlier break.

    def detached(self) -> GraphBreak:
        """A copy to keep. This one's traceback holds the tracer's frames, and through them the user's objects."""
        copy = GraphBreak(self.kind, self.reason, self.remedy)
        copy.where, copy.is_quiet = self.where, self.is_quiet
        return copy


def unsupported(reason: str, remedy: str | None = None) -> GraphBreak:
    return GraphBreak(BreakKind.UNSUPPORTED, reason, remedy)


class CannotMerge(GraphBreak):
    """Two paths leave states that no one state covers. It may help to make the `owners` real."""

    def __init__(self, reason: str, *owners: Mutable, remedy: str | None = None) -> None:
        super().__init__(BreakKind.CONTROL_FLOW, reason, remedy)
        self.owners = owners


class RealOnOnePath(CannotMerge):
    """Nothing helps but to make the object real before the paths part."""


class TooMany(GraphBreak):
    """A container has more items than can be simulated one by one."""


class Raised(Exception):
    """The simulated code raises. Where the exception is not known exactly, `WouldRaise` is used instead."""

    def __init__(self, exception: Variable, *, again: bool = False) -> None:
        self.exception, self.again = exception, again


class Exited(Exception):
    """Every path through what was being traced has left the graph."""


class NeedsSplit(Exception):
    """The instruction has to be traced once for each thing that the value may be."""

    def __init__(self, union: UnionVariable) -> None:
        self.union = union


class NeedsReal(Exception):
    """A simulated object has to be made real before the instruction, which is then traced again."""

    def __init__(self, owner: Mutable) -> None:
        self.owner = owner


class Abandon(Exception):
    """Give up on the frame: it finishes in CPython."""

    def __init__(self, cause: GraphBreak) -> None:
        self.cause = cause


class Restart(Exception):
    """Trace again from the start. Whoever raises this has first changed the trace's `SpeculationLog`."""


class Refused(Exception):
    """The call cannot be made at all, as when a derivative has no rule. `error` is for the user."""

    def __init__(self, error: Exception) -> None:
        self.error = error
