"""Writes the Python source that turns simulated state back into real objects."""

from __future__ import annotations

import contextlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from guards import ConstTracker, Source, Tracker
from sot.ir.graph import Operand, Value
from sot.ir.sizes import Condition, Expr
from sot.variables.base import Mutable, Variable
from sot.variables.exceptions import GraphBreak, unsupported
from sot.variables.immutables import is_immutable
from sot.variables.state.heap import NO_SLOTS, Objects, checked_slots
from sot.variables.state.keys import LocalKey


@dataclass(frozen=True)
class Recipe:
    """Statements over `v0, v1...`, the graph's values, and `k0, k1...`, the tracked ones. It holds no user object."""

    source: Source
    result: str
    operands: tuple[Operand, ...]
    trackers: tuple[Tracker, ...]

    @property
    def lines(self) -> list[str]:
        return [*self.source.lines, f"return {self.result}"]

    def compile(self) -> Callable[..., Any]:
        names = [f"v{n}" for n in range(len(self.operands))] + [f"k{n}" for n in range(len(self.trackers))]
        return self.source.define("rebuild", ", ".join(names), self.lines)


class Rebuilder:
    """Objects are made empty and filled afterwards, so identity, sharing and cycles survive."""

    def __init__(self, objects: Objects, *, is_rare: bool = False) -> None:
        self.objects = objects
        self.is_rare = is_rare  # If so, a generator may stand in for one of Python's built-in iterators.
        self.source = Source("o")
        self.built: dict[Variable, str] = {}
        self.references: Counter[Variable] = Counter()
        self.in_alternative = False
        self._operands: dict[Value | Expr | Condition, str] = {}
        self._trackers: dict[Tracker, str] = {}
        self._unfilled: deque[Mutable] = deque()
        self._filled: set[Mutable] = set()
        self._making: set[Variable] = set()
        self._last: list[str] = []

    def assign(self, text: str) -> str:
        return self.source.assign(text)

    def emit(self, line: str) -> None:
        self.source.lines.append(line)

    def emit_last(self, line: str) -> None:
        """For what needs every container to be complete, such as placing an iterator."""
        self._last.append(line)

    def constant(self, value: object) -> str:
        """For an immutable value, or one of our own."""
        return self.source.constant(value)

    def known(self, value: object) -> str:
        """For an object of the user's that is guarded by identity, or a key that may contain one."""
        if is_immutable(value):
            return self.constant(value)
        if type(value) is LocalKey:
            return self.build(value.variable)
        if type(value) is tuple:
            return f"({''.join(self.known(item) + ', ' for item in value)})"
        return self.tracked(ConstTracker(value))

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def refusal(self, variable: Variable) -> GraphBreak:
        return unsupported(f"a {variable.type_name} made here is needed as a real object")

    def operand(self, operand: Operand) -> str:
        if isinstance(operand, Value | Expr | Condition):
            return self._operands.setdefault(operand, f"v{len(self._operands)}")
        return self.constant(operand)

    def tracked(self, tracker: Tracker) -> str:
        return self._trackers.setdefault(tracker, f"k{len(self._trackers)}")

    def items(self, variables: Iterable[Variable]) -> str:
        return "".join(self.build(variable) + ", " for variable in variables)

    def build(self, variable: Variable) -> str:
        self.references[variable] += 1
        if variable.tracker is not None:
            return self.tracked(variable.tracker)
        if variable not in self.built:
            if variable in self._making:
                raise unsupported(f"a {variable.type_name} that contains itself is needed as a real object")
            self._making.add(variable)
            if isinstance(variable, Mutable):
                self.built[variable] = self.assign(variable.create(self, checked_slots(self.objects, variable)))
                self._unfilled.append(variable)
            else:
                self.built[variable] = variable.rebuild(self)
        return self.built[variable]

    def adopt(self, variable: Mutable, existing: str) -> None:
        """Let an empty object that exists already be this one."""
        checked_slots(self.objects, variable)
        self.built[variable] = self.assign(existing)
        self._unfilled.append(variable)

    def build_whole(self, variable: Variable) -> str:
        """As `build`, and a container is complete from the next statement on."""
        name = self.build(variable)
        if isinstance(variable, Mutable):
            self._fill(variable, name)
        return name

    def _fill(self, owner: Mutable, name: str) -> None:
        if owner not in self._filled:
            self._filled.add(owner)
            owner.fill(self, name, self.objects.get(owner, NO_SLOTS))

    @contextlib.contextmanager
    def alternative(self) -> Iterator[None]:
        """What is built inside may turn out not to exist, and then holds placeholders."""
        before, self.in_alternative = self.in_alternative, True
        yield
        self.in_alternative = before

    def apply_effects(self) -> None:
        """Write every pending change to objects that existed before the trace."""
        for owner, slots in self.objects.items():
            if owner.tracker is not None and slots:
                self._fill(owner, self.tracked(owner.tracker))

    def complete(self) -> None:
        while self._unfilled:
            owner = self._unfilled.popleft()
            self._fill(owner, self.built[owner])

    def finish(self, result: str) -> Recipe:
        self.complete()
        self.source.lines += self._last
        return Recipe(self.source, result, tuple(self._operands), tuple(self._trackers))
