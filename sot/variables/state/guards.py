"""The guards that a trace has recorded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from guards import ConstTracker, Guard, Tracker
from sot.variables.base import Mutable
from sot.variables.immutables import is_builtin_class


class Guards:
    """An ordered set: each guard is safe to evaluate once the earlier ones hold. A rollback removes none."""

    def __init__(self) -> None:
        self._guards: dict[Guard, None] = {}

    def __iter__(self) -> Iterator[Guard]:
        return iter(self._guards)

    def add(self, guard: Guard) -> None:
        self._guards[guard] = None

    def pin_type(self, tracker: Tracker, value: object) -> None:
        """Guard that the tracked value keeps its exact class."""
        if not (isinstance(tracker, ConstTracker) and is_builtin_class(type(value))):
            self.add(Guard.type_is(tracker, type(value)))

    def pin_identity(self, variable: Mutable) -> Any:
        """Guard that a tracked object stays the very same one, and give it."""
        assert variable.tracker is not None
        if not isinstance(variable.tracker, ConstTracker):
            self.add(Guard.identity(variable.tracker, variable.value))
        return variable.value

    def require_loadable(self, tracker: Tracker) -> None:
        """Guard only that the tracked value exists."""
        self.add(Guard.loadable(tracker))
