"""Where the time of one call went: for each line, and for each kind of work."""

from __future__ import annotations

import enum
import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import CodeType

from sot.report.decisions import duration

Position = tuple[str, int]  # A file and a line.

SHORTEST = 0.01  # In seconds. A shorter call is mostly cold caches, and has too few samples.
NOTABLE = 0.01  # The least share that is listed.
_MOST_LISTED = 8


class Activity(enum.StrEnum):
    NATIVE = "native"
    CALL_OUT = "call-outs"
    CPYTHON = "CPython"
    CROSSING = "crossing"


MEANINGS = {
    Activity.NATIVE: "machine code",
    Activity.CALL_OUT: "real functions that a graph calls",
    Activity.CPYTHON: "breaks and plain code, with the libraries that they call",
    Activity.CROSSING: "entering and leaving graphs: guards, and rebuilding objects and frames",
}

Split = Mapping[Activity, float]


@dataclass(frozen=True)
class Times:
    """In seconds. `compiling` is no part of any line's time. `codes` has the function of each sampled line."""

    lines: Mapping[Position, Split] = field(default_factory=dict)
    compiling: float = 0.0
    codes: Mapping[Position, CodeType] = field(default_factory=dict)

    @property
    def total(self) -> float:
        return sum(sum(split.values()) for split in self.lines.values())

    def shares(self) -> dict[Position, Split]:
        """Fractions of the whole, for the slowest line first. There are none if the call was too short to tell."""
        if (total := self.total) < SHORTEST:
            return {}
        ordered = sorted(self.lines.items(), key=lambda entry: -sum(entry[1].values()))
        return {at: {activity: seconds / total for activity, seconds in split.items()} for at, split in ordered}

    def slowest(self) -> dict[Position, Split]:
        notable = ((at, split) for at, split in self.shares().items() if sum(split.values()) >= NOTABLE)
        return dict(itertools.islice(notable, _MOST_LISTED))

    def overall(self) -> Split:
        """Each activity's fraction of the whole."""
        return sum(map(Counter, self.shares().values()), Counter[Activity]())

    def __str__(self) -> str:
        took = f"the call took {duration(self.total)}"
        took += f", besides {duration(self.compiling)} of compiling" if self.compiling else ""
        return f"{took}: {spell_split(self.overall())}" if self.shares() else f"{took}: too short to divide among lines"


def percent(share: float) -> str:
    """Empty for what rounds to nothing."""
    return f"{share:.0%}" if round(share * 100) else ""


def spell_split(split: Split) -> str:
    ordered = sorted(split, key=lambda activity: -split[activity])
    return ", ".join(f"{percent(split[activity])} {activity}" for activity in ordered if percent(split[activity]))
