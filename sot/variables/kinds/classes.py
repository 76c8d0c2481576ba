"""Classes, with their entries and their MRO."""

from __future__ import annotations

import types
from collections.abc import Hashable
from typing import Any

from guards import ConstTracker, DerivedTracker, GetAttrTracker, GetItemTracker, Guard, predicates
from opcodes import UNBOUND
from sot.variables.base import MISSING, Slots, Variable
from sot.variables.immutables import is_builtin_class
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Overlay, Trace


class ClassVariable(Overlay):
    """A class, guarded by identity. Its slots are the entries of its own `__dict__`."""

    def __init__(self, value: type) -> None:
        super().__init__(type(value), ConstTracker(value), value)
        self._entries: dict[Hashable, Variable] = {}
        self._mro: tuple[type, ...] = ()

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
            tracker = DerivedTracker("{vars}({0})", self.tracker, vars=_class_vars, phrase="vars({0})")
        if key not in namespace:
            trace.guards.add(Guard(predicates.LACKS_KEY, tracker, key=key))
            return MISSING
        trace.guards.add(Guard(predicates.HAS_KEY, tracker, key=key))
        return trace.wrap(GetItemTracker(tracker, key), namespace[key])

    def mro(self, trace: Trace) -> tuple[type, ...]:
        if self._mro:
            return self._mro
        self._mro = tuple(_class_mro(self.value))
        if not is_builtin_class(self.value):
            assert self.tracker is not None
            template = "{0}.__mro__" if type(self.value) is type else "{mro}({0})"
            tracker = DerivedTracker(template, self.tracker, mro=_class_mro, phrase="{0}.__mro__")
            for position, base in enumerate(self._mro[1:], 1):
                trace.guards.add(Guard.identity(GetItemTracker(tracker, position), base))
        return self._mro

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        for key, value in slots.items():
            out.emit(_write_class_attribute, name, out.constant(key), out.build(value))


_class_vars = type.__dict__["__dict__"].__get__
_class_mro = type.__dict__["__mro__"].__get__


def _write_class_attribute(cls: type, name: str, value: object) -> None:
    if value is not UNBOUND:
        if _class_vars(cls).get(name, UNBOUND) is not value:
            type.__setattr__(cls, name, value)
    elif name in _class_vars(cls):
        type.__delattr__(cls, name)


def known_class(trace: Trace, cls: type) -> ClassVariable:
    found = trace.known(cls)
    assert isinstance(found, ClassVariable)
    return found


def class_field(trace: Trace, owner: ClassVariable, descriptor: types.GetSetDescriptorType) -> Variable:
    """A field that `type` itself defines, such as `__name__`."""
    assert owner.tracker is not None
    if is_builtin_class(owner.value):
        return trace.literal(descriptor.__get__(owner.value))
    tracker = DerivedTracker("{field}.__get__({0})", owner.tracker, field=descriptor)
    return trace.wrap(tracker, descriptor.__get__(owner.value))
