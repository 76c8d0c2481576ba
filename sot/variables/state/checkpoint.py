"""A moment in a trace, to which it can be rolled back."""

from __future__ import annotations

from typing import NamedTuple

from sot.ir.facts import Facts
from sot.ir.graph import Region
from sot.variables.state.heap import HeapMark


class Knowledge(NamedTuple):
    """The facts at some point, and how many guards they take in. Later guards hold there too."""

    facts: Facts
    guard_count: int


class Checkpoint(NamedTuple):
    """All that is needed to undo tracing: mostly lengths, since undoing is truncation. Guards and inputs stay."""

    heap: HeapMark
    region: Region
    region_length: int
    node_count: int
    knowledge: Knowledge
    effect_count: int
    rewind_count: int
    serial: int  # Graph values made later have higher serials.
    time: int  # Objects made later are born after it.
