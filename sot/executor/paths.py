"""Where control may be after a stretch of code, and the state that it has there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from opcodes import UNBOUND
from sot.ir.sizes import Size
from sot.variables.base import Composite, Marker, Mutable, UnionVariable, Variable
from sot.variables.kinds.values import MappedViewVariable
from sot.variables.state.checkpoint import Knowledge
from sot.variables.state.heap import NO_SLOTS, Objects
from sot.variables.state.keys import local_keys

DEAD = Marker(UNBOUND)
"""Stands in a slot that the code never reads again."""


@dataclass(frozen=True)
class Path:
    """`values` is a frame's slots, stack and handled exception, or just the result of one that has returned."""

    values: tuple[Variable, ...]
    objects: Objects
    knowledge: Knowledge
    dead: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Flow:
    """A path for each pc that control may have reached. At run time `tag` is that pc. With none, the graph has left."""

    paths: dict[int, Path] = field(default_factory=dict)
    tag: Size = 0

    @staticmethod
    def only(target: int, path: Path) -> Flow:
        return Flow({target: path}, target)

    def without(self, target: int) -> Flow:
        rest = {other: path for other, path in self.paths.items() if other != target}
        return Flow(rest, next(iter(rest)) if len(rest) == 1 else self.tag)


def objects_in_keys(structure: Composite) -> list[Mutable]:
    return [key.owner for key in local_keys(structure.form)]


def parts_of(variable: Variable, objects: Objects) -> Iterable[Variable]:
    if isinstance(variable, Composite):
        return [*variable.children, *objects_in_keys(variable)] if variable.is_structure else variable.children
    if isinstance(variable, UnionVariable):
        return variable.alternatives.values()
    if isinstance(variable, MappedViewVariable):
        return variable.arguments
    return objects.get(variable, NO_SLOTS).values() if isinstance(variable, Mutable) else ()


def reachable(roots: Iterable[Variable], objects: Objects) -> set[Variable]:
    found: set[Variable] = set()
    pending = list(roots)
    while pending:
        variable = pending.pop()
        if variable not in found:
            found.add(variable)
            pending += parts_of(variable, objects)
    return found


def older_than(stamp: int, objects: Objects) -> Iterator[Mutable]:
    return (owner for owner in objects if owner.born < stamp)
