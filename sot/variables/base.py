"""The roots of the Variable hierarchy. Variables never change: all that does lives in the `Heap`."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from guards import Tracker
from guards.expression import describe_constant
from opcodes import UNBOUND
from sot.ir.sizes import Size
from sot.variables.recipes import Term

if TYPE_CHECKING:
    from sot.variables.rebuild import Rebuilder


Slots: TypeAlias = Mapping[Hashable, "Variable"]
Arguments: TypeAlias = Sequence["Variable"]
Keywords: TypeAlias = Mapping[str, "Variable"]

_births = itertools.count()


def now() -> int:
    """A time stamp, for telling which objects were made before it."""
    return next(_births)


class Variable:
    """One of the program's values. `cls` is its exact class. A `tracker` means that it existed before the trace."""

    cls: type = object
    tracker: Tracker | None = None
    has_known_class = True

    @property
    def type_name(self) -> str:
        return describe_constant(self.cls)

    def rebuild(self, out: Rebuilder) -> Term:
        """The term that makes the real value. It is not asked of a tracked one."""
        raise out.refusal(self)


@dataclass(frozen=True)
class Tail:
    """Work whose result is its caller's. Where that is the instruction's too, the graph can be left in mid-call."""

    run: Callable[[], Variable]


Result: TypeAlias = Variable | Tail


class Marker(Variable):
    """Something that is not a value, such as the content of an empty slot."""

    def __init__(self, real: object) -> None:
        self.real = real

    def rebuild(self, out: Rebuilder) -> Term:
        return out.constant(self.real)


MISSING = Marker(UNBOUND)
EXHAUSTED = Marker(StopIteration)


class Unread(Variable):
    """A value from outside that nothing has looked at, and so nothing guards. `Trace.resolve` looks."""

    tracker: Tracker

    def __init__(self, tracker: Tracker, value: object) -> None:
        self.tracker, self.value = tracker, value


class UnionVariable(Variable):
    """One of several kinds of value, chosen at run time by `tag`."""

    def __init__(self, tag: Size, alternatives: dict[int, Variable]) -> None:
        self.tag, self.alternatives = tag, alternatives

    def without(self, code: int) -> Variable:
        """For where the tag is known not to be `code`."""
        rest = {other: value for other, value in self.alternatives.items() if other != code}
        return UnionVariable(self.tag, rest) if len(rest) > 1 else next(iter(rest.values()))

    def rebuild(self, out: Rebuilder) -> Term:
        return out.choice(self.tag, self.alternatives)


class Composite(Variable):
    """An immutable value made of others. Two with the same `form` merge child by child."""

    is_structure: ClassVar[bool] = False  # If so, it describes its owner, and different forms cannot merge.

    def __init__(self, children: Sequence[Variable], form: Hashable = None) -> None:
        self.children, self.form = tuple(children), form

    def common_form(self, other: Self) -> Self | None:
        """Whichever of the two has a form that covers both."""
        return self if self.form == other.form else None

    def with_children(self, children: Sequence[Variable]) -> Self:
        changed = copy.copy(self)
        changed.children, changed.tracker = tuple(children), None
        return changed


class Mutable(Variable):
    """An object with an identity. Its state is a set of slots in the heap, laid over `value` if it is tracked."""

    origin: Hashable = None  # Where in the code it was made, for one that the graph can make real.
    is_key = False  # Whether a dict or a set knows it by identity, so that no other object can stand in for it.

    def __init__(self, cls: type, tracker: Tracker | None = None, value: Any = None) -> None:
        self.cls, self.tracker, self.value = cls, tracker, value
        self.born = -1 if tracker else now()

    @property
    def form(self) -> Hashable:
        """Objects made on different paths can stand in for each other if this is equal."""
        return id(type(self)), id(self.cls)

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        """The term that makes the object, perhaps still empty, so that cycles can be closed."""
        return Variable.rebuild(self, out)

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        """Emit the calls that bring the real object `name` up to date."""


class GraphVariable(Variable):
    def __init__(self, operand: Any, cls: type, tracker: Tracker | None = None) -> None:
        self.operand, self.cls, self.tracker = operand, cls, tracker

    def rebuild(self, out: Rebuilder) -> Term:
        return out.operand(self.operand)
