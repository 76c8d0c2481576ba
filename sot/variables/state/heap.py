"""All simulated state, with a log that can undo it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeAlias

from sot.variables.base import Mutable, Slots, Variable
from sot.variables.exceptions import unsupported

Objects: TypeAlias = dict[Mutable, Slots]
HeapMark: TypeAlias = tuple[Objects, int]
NO_SLOTS: Slots = {}
GIVEN_AWAY: Slots = {}  # The graph has made the object real, so the trace no longer knows its state.
# The one slot of an object that the graph has made real. It holds the Variable that took its place.
REAL = object()
DROPPED: Slots = {}  # Nothing refers to the object any more.


class Heap:
    """An object's slots are replaced, never changed, so a shallow copy of `objects` is a snapshot."""

    def __init__(self) -> None:
        self.objects: Objects = {}
        self.written: set[Mutable] = set()  # The tracked objects that any path has changed.
        self.tracked: dict[int, Mutable] = {}  # The Variables of real objects, by `id`, so that aliases share one.
        self.identified: dict[int, Variable] = {}  # The same, for those that are guarded by identity.
        self._log: list[tuple[Objects, Mutable, Slots | None]] = []

    def slots(self, owner: Mutable) -> Slots:
        return checked_slots(self.objects, owner)

    def write(self, owner: Mutable, key: Hashable, value: Variable) -> None:
        self.replace(owner, {**self.slots(owner), key: value})

    def replace(self, owner: Mutable, slots: Slots) -> None:
        self._log.append((self.objects, owner, self.objects.get(owner)))
        self.objects[owner] = slots
        if owner.tracker:
            self.written.add(owner)

    def adopt(self, objects: Objects) -> None:
        """Go on from another path's state."""
        self.objects = dict(objects)

    def mark(self) -> HeapMark:
        return self.objects, len(self._log)

    def changed_since(self, mark: HeapMark) -> list[tuple[Mutable, Slots]]:
        """On any path, each with its last slots there."""
        return [(owner, objects[owner]) for objects, owner, _ in self._log[mark[1] :]]

    def rollback(self, mark: HeapMark) -> None:
        self.objects, length = mark
        while len(self._log) > length:
            _restore(*self._log.pop())

    def as_of(self, mark: HeapMark) -> Objects:
        """The state at a mark, for reading only."""
        objects, length = mark
        if length == len(self._log):
            return objects
        earlier = dict(objects)
        for changed, owner, old in reversed(self._log[length:]):
            if changed is objects:
                _restore(earlier, owner, old)
        return earlier


def checked_slots(objects: Objects, owner: Mutable) -> Slots:
    slots = objects.get(owner, NO_SLOTS)
    if slots is GIVEN_AWAY or REAL in slots:
        raise unsupported(f"a `{owner.type_name}` is used after it was put in an object that is built at run time")
    return slots


def forwarded(objects: Objects, variable: Variable) -> Variable:
    """The real object, where the graph has made one of it."""
    return objects.get(variable, NO_SLOTS).get(REAL, variable) if isinstance(variable, Mutable) else variable


def _restore(objects: Objects, owner: Mutable, old: Slots | None) -> None:
    if old is None:
        del objects[owner]
    else:
        objects[owner] = old
