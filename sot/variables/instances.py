"""Objects that have attributes: instances, classes, modules, cells and exceptions."""

from __future__ import annotations

import types
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from guards import CellTracker, ConstTracker, DerivedTracker, GetAttrTracker, GetItemTracker, Guard, GuardKind
from guards.guard import hold
from opcodes import UNBOUND
from sot.variables.base import MISSING, Arguments, Composite, Keywords, Mutable, Result, Slots, UnionVariable, Variable
from sot.variables.exceptions import unsupported
from sot.variables.immutables import is_builtin_class

if TYPE_CHECKING:
    from sot.variables.rebuild import Rebuilder
    from sot.variables.trace import Trace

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


class ObjectVariable(Mutable):
    """An instance of any class. Its class is guarded, and its attributes as they are read."""

    layout: type = object  # The built-in class whose `__new__` makes one.

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if self.tracker is None:
            return MISSING
        if key == INSTANCE_DICT:
            return trace.wrap(GetAttrTracker(self.tracker, "__dict__"), self.value.__dict__)
        assert isinstance(key, Member)
        owner, name = key.descriptor.__objclass__, key.descriptor.__name__
        tracker = DerivedTracker(
            "{read}({owner}, {name}, {0})", self.tracker, read=read_member, owner=hold(owner), name=name
        )
        return trace.wrap_optional(tracker, read_member(owner, name, self.value))

    def create(self, out: Rebuilder, slots: Slots) -> str:
        layout = types.SimpleNamespace if issubclass(self.cls, types.SimpleNamespace) else self.layout
        return out.call(layout.__new__, out.known(self.cls))

    def fill(self, out: Rebuilder, name: str, slots: Slots) -> None:
        for key, value in slots.items():
            if isinstance(key, Member):
                owner, field = out.known(key.descriptor.__objclass__), out.constant(key.descriptor.__name__)
                out.emit(out.call(write_member, owner, field, name, out.build(value)))
            elif key == INSTANCE_DICT and self._keeps_own_dict(out, value):
                assert isinstance(value, Mutable)
                out.adopt(value, out.call(object.__getattribute__, name, out.constant(key)))
            elif key == INSTANCE_DICT:
                attributes = out.build(value)
                if issubclass(self.cls, types.SimpleNamespace):  # Its `__dict__` cannot be replaced.
                    out.emit_last(f"{name}.__dict__.update({attributes})")
                else:
                    out.emit(out.call(object.__setattr__, name, out.constant(key), attributes))

    def _keeps_own_dict(self, out: Rebuilder, attributes: Variable) -> bool:
        """Filling the dict that it is born with keeps CPython's compact layout for it."""
        entry = next((vars(base)[INSTANCE_DICT] for base in self.cls.__mro__ if INSTANCE_DICT in vars(base)), None)
        is_ordinary = isinstance(entry, types.GetSetDescriptorType | types.MemberDescriptorType)
        return is_ordinary and attributes.cls is dict and not attributes.tracker and attributes not in out.built


class ExceptionVariable(ObjectVariable):
    """An exception made in the trace. Its slots are `args`, `__cause__`, `__context__` and `__traceback__`."""

    def create(self, out: Rebuilder, slots: Slots) -> str:
        if "__traceback__" in slots:
            raise unsupported("an exception that was raised and caught here is needed as a real object")
        base = next(cls for cls in self.cls.__mro__ if is_builtin_class(cls))
        return out.call(_make_exception, out.constant(base), out.known(self.cls), out.build(slots["args"]))

    def fill(self, out: Rebuilder, name: str, slots: Slots) -> None:
        super().fill(out, name, slots)
        for key in ("__cause__", "__context__", "__suppress_context__"):
            if key in slots:
                out.emit(out.call(object.__setattr__, name, out.constant(key), out.build(slots[key])))


def _make_exception(base: Any, cls: type, arguments: tuple[Any, ...]) -> Any:
    exception = base.__new__(cls, *arguments)
    base.__init__(exception, *arguments)
    return exception


class TracebackVariable(Variable):
    """Stands for the traceback of a simulated exception. It can be passed on, but not looked at."""

    cls = types.TracebackType


TRACEBACK = TracebackVariable()


class ClassVariable(Mutable):
    """A class, guarded by identity. Its slots are the entries of its own `__dict__`."""

    def __init__(self, value: type) -> None:
        super().__init__(type(value), ConstTracker(value), value)
        self._entries: dict[Hashable, Variable] = {}
        self._mro: tuple[type, ...] = ()

    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        return trace.instantiate(self, args, kwargs)

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if key not in self._entries:
            self._entries[key] = self._entry(trace, key)
        return self._entries[key]

    def _entry(self, trace: Trace, key: Hashable) -> Variable:
        assert self.tracker is not None
        namespace = type.__dict__["__dict__"].__get__(self.value)
        if is_builtin_class(self.value):
            return trace.known(namespace[key]) if key in namespace else MISSING
        tracker: Any = GetAttrTracker(self.tracker, "__dict__")
        if type(self.value) is not type:
            tracker = DerivedTracker("{vars}({0})", self.tracker, vars=_class_vars)
        if key not in namespace:
            trace.guard(Guard(GuardKind.STRUCTURE, "{key} not in {0}", tracker, key=key))
            return MISSING
        trace.guard(Guard(GuardKind.STRUCTURE, "{key} in {0}", tracker, key=key))
        return trace.wrap(GetItemTracker(tracker, key), namespace[key])

    def mro(self, trace: Trace) -> tuple[type, ...]:
        if self._mro:
            return self._mro
        self._mro = tuple(_class_mro(self.value))
        if not is_builtin_class(self.value):
            assert self.tracker is not None
            template = "{0}.__mro__" if type(self.value) is type else "{mro}({0})"
            tracker = DerivedTracker(template, self.tracker, mro=_class_mro)
            for position, base in enumerate(self._mro[1:], 1):
                trace.guard(Guard.identity(GetItemTracker(tracker, position), base))
        return self._mro

    def fill(self, out: Rebuilder, name: str, slots: Slots) -> None:
        for key, value in slots.items():
            out.emit(out.call(_write_class_attribute, name, out.constant(key), out.build(value)))


_class_vars = type.__dict__["__dict__"].__get__
_class_mro = type.__dict__["__mro__"].__get__


def _write_class_attribute(cls: type, name: str, value: object) -> None:
    if value is not UNBOUND:
        if _class_vars(cls).get(name, UNBOUND) is not value:
            type.__setattr__(cls, name, value)
    elif name in _class_vars(cls):
        type.__delattr__(cls, name)


class ModuleVariable(ObjectVariable):
    """A module, guarded by identity."""


class CellVariable(Mutable):
    """A closure's cell, with the one slot `CONTENT`."""

    CONTENT = "content"

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        if self.tracker is None:
            return MISSING
        if is_empty(self.value):
            trace.guard(Guard(GuardKind.STRUCTURE, "{is_empty}({0})", self.tracker, is_empty=is_empty))
            return MISSING
        tracker = CellTracker(self.tracker)
        trace.guard(Guard(GuardKind.STRUCTURE, "{0} is not {unbound}", tracker, unbound=UNBOUND))
        return trace.wrap(tracker, self.value.cell_contents)

    def create(self, out: Rebuilder, slots: Slots) -> str:
        return out.call(types.CellType)

    def fill(self, out: Rebuilder, name: str, slots: Slots) -> None:
        content = slots.get(self.CONTENT)
        if content is not None and may_be_missing(content):
            out.emit(out.call(_write_cell, name, out.build(content)))
        elif content is not None:
            out.emit(f"{name}.cell_contents = {out.build(content)}")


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

    def rebuild(self, out: Rebuilder) -> str:
        return out.assign(out.call(super, out.items(self.children)))
