"""Tuples, lists, ranges and slices."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, Self

from guards import DerivedTracker, GetItemTracker, Guard, Tracker, predicates
from sot.ir.errors import WouldRaise
from sot.ir.sizes import Condition, Size, equal, less
from sot.variables import limits
from sot.variables.base import Composite, Mutable, Slots, Variable
from sot.variables.exceptions import BreakKind, GraphBreak, TooMany
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.values import size_of
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Trace


def check_length(length: int, what: str) -> None:
    if length > limits.CONTAINER_ITEMS:
        reason = f"a {what} has more than {limits.CONTAINER_ITEMS} items, too many to trace"
        raise TooMany(BreakKind.LIMIT, reason, "if the items are numbers, keep them in an array")


def item_tracker(owner: Tracker, cls: type, layout: object, key: object) -> Tracker:
    """An item, read without any `__getitem__` of a subclass."""
    if cls is layout:
        return GetItemTracker(owner, key)
    return DerivedTracker("{layout}.__getitem__({0}, {key})", owner, layout=layout, key=key, phrase="{0}[{key}]")


def length_tracker(owner: Tracker, cls: type, layout: type) -> Tracker:
    template = "len({0})" if cls is layout else "{layout}.__len__({0})"
    return DerivedTracker(template, owner, layout=layout, phrase="len({0})")


def is_list_of_warnings(owner: Mutable) -> bool:
    """Whether it is the list of an active `warnings.catch_warnings(record=True)`."""
    recorded = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    return owner.tracker is not None and owner.value is recorded


class TupleVariable(Composite):
    """A tuple or a named tuple."""

    value: Any  # The real one, if it is tracked.

    def __init__(self, items: Sequence[Variable], cls: type = tuple, tracker: Tracker | None = None) -> None:
        super().__init__(items, id(cls))
        self.cls, self.tracker = cls, tracker

    @staticmethod
    def read(trace: Trace, tracker: Tracker, value: tuple[object, ...]) -> TupleVariable:
        cls, length = type(value), tuple.__len__(value)
        check_length(length, "tuple")
        trace.guards.add(Guard(predicates.LENGTH_IS, length_tracker(tracker, cls, tuple), length=length))
        items = enumerate(tuple.__iter__(value))
        made = TupleVariable(
            [trace.wrap(item_tracker(tracker, cls, tuple, n), item) for n, item in items], cls, tracker
        )
        made.value = value
        return made

    def rebuild(self, out: Rebuilder) -> Term:
        items = out.display(tuple, out.items(self.children))
        return items if self.cls is tuple else out.call(tuple.__new__, out.known(self.cls), items)


class SliceVariable(Composite):
    cls = slice

    def rebuild(self, out: Rebuilder) -> Term:
        return out.call(slice, *out.items(self.children))


class RangeVariable(Composite):
    """A range with a symbolic bound. The children are its start, stop, step and length."""

    cls = range

    def rebuild(self, out: Rebuilder) -> Term:
        start, stop, step, _ = map(out.build, self.children)
        return out.call(_range, start, stop, step)


def _range(start: int, stop: int, step: int) -> range:
    """The step is 0 in the placeholder for a range that exists only on another path."""
    return range(start, stop, step or 1)


class Items(Composite):
    """A list's items. If `form` is true they follow whatever the real list holds, which nothing has read."""

    is_structure = True


class ListVariable(ObjectVariable):
    """A list, with its `Items` in the slot `ITEMS`."""

    ITEMS = "items"
    layout: Any = list

    @classmethod
    def new(cls, trace: Trace, items: Sequence[Variable], of_class: type | None = None) -> Self:
        made = cls(of_class or cls.layout)
        made.origin = trace.interpreter.origin()
        made.set_items(trace, items)
        return made

    def initial(self, trace: Trace, key: Hashable) -> Variable:
        return Items((), True) if key == self.ITEMS else super().initial(trace, key)

    def contents(self, trace: Trace) -> Items:
        if trace.effects.uses_numpy and is_list_of_warnings(self):
            raise GraphBreak(BreakKind.DATA_DEPENDENT, "the graph may add to this list of warnings", "none is needed")
        contents = trace.read(self, self.ITEMS)
        assert isinstance(contents, Items)
        return contents

    def original_length(self, trace: Trace) -> Size:
        assert self.tracker is not None
        return trace.inputs.size(length_tracker(self.tracker, self.cls, self.layout), self.layout.__len__(self.value))

    def original_item(self, trace: Trace, index: int) -> Variable:
        assert self.tracker is not None
        tracker = item_tracker(self.tracker, self.cls, self.layout, index)
        return trace.wrap(tracker, self.layout.__getitem__(self.value, index))

    def length(self, trace: Trace) -> Size:
        contents = self.contents(trace)
        return len(contents.children) + (self.original_length(trace) if contents.form else 0)

    def items(self, trace: Trace) -> tuple[Variable, ...]:
        return self.written_out(trace, self.contents(trace)).children

    def written_out(self, trace: Trace, contents: Items) -> Items:
        if not contents.form:
            return contents
        length = self.layout.__len__(self.value)
        check_length(length, "list")
        is_as_long = equal(self.original_length(trace), length)
        if not trace.builder.decide(is_as_long, "the list's length"):
            assert isinstance(is_as_long, Condition)
            trace.builder.host.guard(is_as_long)  # Only a list of another length takes this path.
            raise WouldRaise
        return Items([*(self.original_item(trace, index) for index in range(length)), *contents.children], False)

    def set_items(self, trace: Trace, items: Sequence[Variable]) -> None:
        check_length(len(items), "list")
        self._write(trace, Items(items, False))

    def append(self, trace: Trace, item: Variable) -> None:
        """The items from before the trace stay unread."""
        contents = self.contents(trace)
        check_length(len(contents.children) + 1, "list")
        self._write(trace, contents.with_children([*contents.children, item]))

    def _write(self, trace: Trace, contents: Items) -> None:
        trace.heap.write(self, self.ITEMS, contents)

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.display(list, ()) if self.cls is list else super().create(out, slots)

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, slots)
        if isinstance(contents := slots.get(self.ITEMS), Items):
            self._fill_items(out, name, contents)

    def _fill_items(self, out: Rebuilder, name: Term, contents: Items) -> None:
        items = out.display(tuple, out.items(contents.children))
        if self.tracker and not contents.form:
            out.emit(self.layout.clear, name)
        if contents.children:
            out.emit(self.layout.extend, name, items)


class DequeVariable(ListVariable):
    layout = collections.deque
    maxlen: int | None = None
    changes = 0  # Those that its iterators refuse, on any path that has been traced.

    def replace_items(self, trace: Trace, items: Sequence[Variable]) -> None:
        """For a change that its iterators allow."""
        super()._write(trace, Items(items, False))

    def _fill_items(self, out: Rebuilder, name: Term, contents: Items) -> None:
        if self.changes or not self.tracker:
            super()._fill_items(out, name, contents)
            return
        for position, item in enumerate(out.items(contents.children)):
            out.emit(collections.deque.__setitem__, name, out.constant(position), item)

    def _write(self, trace: Trace, contents: Items) -> None:
        self.changes += 1
        super()._write(trace, contents)

    @property
    def form(self) -> Hashable:
        return super().form, self.maxlen

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(collections.deque, out.constant(()), out.constant(self.maxlen))


def choose(trace: Trace, items: Sequence[Variable], index: Size, first: int = 0) -> Variable:
    """The item at an index that is in range, picked by a tree of branches."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return trace.interpreter.branch(
        less(index, first + half),
        lambda: choose(trace, items[:half], index, first),
        lambda: choose(trace, items[half:], index, first + half),
    )


def length_of(trace: Trace, variable: Variable) -> Size:
    """`len`, without a subclass's `__len__` for a tuple or a list."""
    variable = trace.resolve(variable)
    if isinstance(variable, TupleVariable):
        return len(variable.children)
    return variable.length(trace) if isinstance(variable, ListVariable) else size_of(trace.apply(len, variable))


def tuple_items(trace: Trace, variable: Variable) -> tuple[Variable, ...]:
    """The items of a tuple that the tracer itself made."""
    variable = trace.resolve(variable)
    assert isinstance(variable, TupleVariable)
    return variable.children
