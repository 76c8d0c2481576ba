"""The references that a native function holds to Python's objects.

One that it owns is also kept in a slot on the stack, so that a failure anywhere can drop them all. One that is loaded
and used up before anything could free the object is only borrowed, and costs nothing.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

from sot.backends.native.assembler import PTR, VOID, Code, Register, Slot
from sot.backends.native.support import objects, places
from sot.ir.graph import Value


class _Clearing:
    """An instruction that is spelt once the number of slots is known."""

    def __init__(self, slots: Slot) -> None:
        self._slots = slots

    def __str__(self) -> str:
        return f"store [{self._slots.count} x ptr] zeroinitializer, {self._slots.address}"


class References:
    def __init__(self, c: Code) -> None:
        self._c, self._start = c, c.block
        self._slots: Slot | None = None
        self._owned: dict[Value, int] = {}
        self.pointers: dict[Value, Register] = {}
        self.borrowed: set[Value] = set()

    def own(self, value: Value, pointer: Register) -> None:
        """It takes over a new reference."""
        if self._slots is None:
            self._slots = Slot(self._c, PTR)
            self._start.lines.insert(1, _Clearing(self._slots))
        used = set(self._owned.values())
        self._owned[value] = index = next(index for index in itertools.count() if index not in used)
        self._slots.count = max(self._slots.count, index + 1)
        self.pointers[value] = pointer
        (self._slots.address + 8 * index).store(pointer)

    def lend(self, value: Value, pointer: Register) -> None:
        """For an object that something else holds now."""
        if value in self.borrowed:
            self.pointers[value] = pointer
        else:
            self.own(value, objects.retain(self._c, pointer))

    def release(self, value: Value) -> None:
        if value in self._owned:
            assert self._slots is not None
            (self._slots.address + 8 * self._owned.pop(value)).store(self._c.null)
            objects.release(self._c, self.pointers[value])

    def release_all(self) -> None:
        for value in list(self._owned):
            self.release(value)

    @contextlib.contextmanager
    def branching(self) -> Iterator[None]:
        """For code after which the same references are held as before, if it ends at all."""
        before = dict(self._owned)
        yield
        self._owned = before

    def release_after_failure(self, arena: Register) -> None:
        """Write it last."""
        if self._slots is not None:
            places.ROUTINES.call(self._c, "release_references", VOID, arena, self._slots.address, self._slots.count)
