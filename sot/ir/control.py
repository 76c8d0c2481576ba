"""The primitives that the builder itself adds: control flow, and the naming of a size."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from sot.ir.primitive import Control, Inferred, Scalar, expect
from sot.ir.sizes import Size
from sot.ir.types import BOOL, INT, ScalarType, Type


class If(Control):
    """Runs the region `then` or the region `otherwise`, and gives its results. Neither takes parameters."""

    def infer(self, condition: ScalarType) -> Inferred:
        expect(condition == BOOL, "the condition is a Python bool")
        return Inferred()


@dataclass(frozen=True)
class Loop(Control):
    """Repeats its `body`, `(trip, *carried) -> (again, *carried)`, and gives the last carried values.

    `trip` counts from 0, and the loop stops once `again` is false. Signals are handled at a `Poll` in the body.
    `plain_time` is the least that a trip takes in plain Python, in nanoseconds.
    """

    plain_time: Size = field(default=0, repr=False)


@dataclass(frozen=True)
class For(Loop):
    """A loop of at most `count` trips, which may be 0 or fewer. One with no poll has a bound on each `trip_work`."""

    trip_work: int | None = field(default=None, repr=False)

    def infer(self, count: ScalarType, *initial: Type) -> Inferred:
        expect(count == INT, "the count is a Python int")
        return Inferred()


class While(Loop):
    """A loop with no count. Its body runs at least once."""

    def infer(self, *initial: Type) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class Check(Control):
    """Takes its side exit unless the condition holds.

    If NumPy would only warn there, `warns()` gives that warning. A back end may then call it and go on.
    """

    warns: Callable[[], object] | None = None

    def infer(self, condition: ScalarType) -> Inferred:
        expect(condition == BOOL, "the condition is a Python bool")
        return Inferred()


class Exit(Control):
    """Takes its side exit. It is the last node of its region."""

    def infer(self) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class Poll(Control):
    """A safepoint, where signal handlers may run. A back end uses enough of these to answer promptly.

    What a handler raises leaves as a RAISED side exit, or as it is where the node has no snapshot.
    Only if it `may_pause` can CPython go on with the loop from that snapshot.
    """

    may_pause: bool = field(default=True, repr=False)

    def infer(self) -> Inferred:
        return Inferred()


class Unwrap(Scalar):
    """The Python number in a NumPy scalar, or a size as a value of its own. It fails for a uint64 past int64."""

    def infer(self, number: ScalarType) -> Inferred:
        return Inferred(shape=())

    def evaluate(self, result: ScalarType, number: object) -> object:
        return result.cls(number)
