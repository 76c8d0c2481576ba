"""A subroutine's view of the objects that were made outside it."""

from __future__ import annotations

from dataclasses import dataclass, field

from guards import DerivedTracker
from sot.variables.base import Mutable

EXPORTS = DerivedTracker("{new}()", new=dict)
"""One dict for each call. At a side exit a caller's recipe puts objects in it, by birth, for those of its callees."""


@dataclass(eq=False)
class Scope:
    """Its frame is at `depth` on the stack. `imports` are the objects from before `born` that its exits name."""

    born: int
    depth: int
    imports: dict[Mutable, None] = field(default_factory=dict)
