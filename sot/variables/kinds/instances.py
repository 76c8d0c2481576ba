"""Objects that have attributes: instances, classes, modules, cells and exceptions."""

from __future__ import annotations

import enum
import types
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from guards import (
    CellTracker,
    GetAttrTracker,
    Guard,
    predicates,
)
from guards.guard import hold
from guards.trackers import MemberTracker
from opcodes import UNBOUND
from sot.variables.base import MISSING, Composite, Mutable, Slots, UnionVariable, Variable
from sot.variables.kinds.values import (
    ConstantVariable,
)
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Overlay, Trace

INSTANCE_DICT = "__dict__"


@dataclass(frozen=True)
class Member:
    """The heap slot behind a `__slots__` entry, or behind a plain field of a built-in class."""

    descriptor: Any


def read_member(owner: type, name: str, instance: object) -> object:
    try:
        return vars(owner)[name].__get__(instance)
    except AttributeError:
        return UNBOUND


def write_member(owner: type, name: str, instance: object, value: object) -> None:
    if value is not UNBOUND:
        vars(owner)[name].__set__(instance, value)
    elif read_member(owner, name, instance) is not UNBOUND:
        vars(owner)[name].__delete__(instance)


def may_be_missing(variable: Variable) -> bool:
    return variable is MISSING or (isinstance(variable, UnionVariable) and MISSING in variable.alternatives.values())


class ObjectVariable(Overlay):
    """An instance of any class. Its class is guarded, and its attributes as they are read."""

    layout: type = object  # The built-in class whose `__new__` makes one.

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if self.tracker is None:
            return MISSING
        if key == INSTANCE_DICT:
            return trace.wrap(GetAttrTracker(self.tracker, "__dict__"), self.value.__dict__)
        assert isinstance(key, Member)
        owner, name = key.descriptor.__objclass__, key.descriptor.__name__
        tracker = MemberTracker(self.tracker, read_member, hold(owner), name)
        return trace.wrap_optional(tracker, read_member(owner, name, self.value))

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        layout = types.SimpleNamespace if issubclass(self.cls, types.SimpleNamespace) else self.layout
        return out.call(layout.__new__, out.known(self.cls))

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        for key, value in slots.items():
            if isinstance(key, Member):
                owner, field = out.known(key.descriptor.__objclass__), out.constant(key.descriptor.__name__)
                out.emit(write_member, owner, field, name, out.build(value))
            elif key == INSTANCE_DICT and self._keeps_own_dict(out, value):
                assert isinstance(value, Mutable)
                out.adopt(value, out.call(object.__getattribute__, name, out.constant(key)))
            elif key == INSTANCE_DICT:
                attributes = out.build(value)
                if issubclass(self.cls, types.SimpleNamespace):  # Its `__dict__` cannot be replaced.
                    out.emit_last(dict.update, out.call(getattr, name, out.constant(key)), attributes)
                else:
                    out.emit(object.__setattr__, name, out.constant(key), attributes)

    def _keeps_own_dict(self, out: Rebuilder, attributes: Variable) -> bool:
        """Filling the dict that it is born with keeps CPython's compact layout for it."""
        entry = next((vars(base)[INSTANCE_DICT] for base in self.cls.__mro__ if INSTANCE_DICT in vars(base)), None)
        is_ordinary = isinstance(entry, types.GetSetDescriptorType | types.MemberDescriptorType)
        return is_ordinary and attributes.cls is dict and not attributes.tracker and attributes not in out.built


class ModuleVariable(ObjectVariable):
    """A module, guarded by identity."""


class CellVariable(Overlay):
    """A closure's cell, with the one slot `CONTENT`."""

    CONTENT = "content"

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if self.tracker is None:
            return MISSING
        if is_empty(self.value):
            trace.guards.add(Guard(predicates.IS_EMPTY_CELL, self.tracker, is_empty=is_empty))
            return MISSING
        tracker = CellTracker(self.tracker)
        trace.guards.add(Guard(predicates.IS_SET, tracker, unbound=UNBOUND))
        return trace.wrap(tracker, self.value.cell_contents)

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(types.CellType)

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        content = slots.get(self.CONTENT)
        if content is not None and may_be_missing(content):
            out.emit(_write_cell, name, out.build(content))
        elif content is not None:
            out.emit(setattr, name, out.constant("cell_contents"), out.build(content))


def is_empty(cell: types.CellType) -> bool:
    try:
        cell.cell_contents  # noqa: B018
    except ValueError:
        return True
    return False


def _write_cell(cell: types.CellType, content: object) -> None:
    cell.cell_contents = content
    if content is UNBOUND:
        del cell.cell_contents


class SuperVariable(Composite):
    """`super(children[0], children[1])`."""

    cls = super

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(super, *out.items(self.children))


def underlying(trace: Trace, variable: Variable) -> Variable:
    """The int or str that a member of an `IntEnum` or `StrEnum` is. Anything else, resolved."""
    variable = trace.resolve(variable)
    if isinstance(variable, ObjectVariable) and isinstance(variable.value, enum.Enum):
        member = variable.value
        if isinstance(member, int):
            return ConstantVariable(int.__int__(member))
        if isinstance(member, str):
            return ConstantVariable(str.__str__(member))
    return variable
