"""What the policy chose for a function or a loop, and the measurement behind it."""

from __future__ import annotations

from dataclasses import dataclass

from sot.ir.graph import Location


@dataclass(frozen=True)
class Decision:
    """`captured` and `plain` are seconds for each call, or each trip. `lines` are those of a loop, else empty."""

    where: Location
    is_plain: bool
    captured: float
    plain: float
    lines: frozenset[int] = frozenset()

    def __str__(self) -> str:
        piece, unit = ("this loop", "trip") if self.lines else ("this function", "call")
        outcome = "runs in CPython" if self.is_plain else "stays compiled"
        return f"{piece} {outcome}: a {unit} took {duration(self.captured)} compiled and {duration(self.plain)} plain"


def duration(seconds: float) -> str:
    scale, unit = next((each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= each[0]), (1e-9, "ns"))
    return f"{seconds / scale:.{0 if seconds >= 100 * scale else 1}f} {unit}"
