"""Iterators over real dicts, sets and deques, which CPython's own iterators serve."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Collection, Iterator
from typing import Any

from sot.ir.graph import Value
from sot.primitives import objects
from sot.variables.base import EXHAUSTED, Slots, Variable
from sot.variables.exceptions import unsupported
from sot.variables.kinds import real
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ZERO, ConstantVariable, RuntimeObjectVariable, from_operand
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state import sampling
from sot.variables.state.trace import Trace


class RealIterator(IteratorVariable):
    """Slots: owner, view, holder, length and position.

    Taking an item is no effect: an exit may go back to an earlier position, and the iterator is then made anew.
    """

    @staticmethod
    def over(trace: Trace, owner: RealVariable, view: str = "") -> RealIterator:
        """`view` is "keys", "values" or "items" for a dict."""
        if owner.cls is collections.OrderedDict:
            raise unsupported("this goes through an `OrderedDict` whose keys depend on data", "use a `dict`")
        base: Any = dict if view else owner.cls
        source = real.create(trace, getattr(dict, view), owner.operand) if view else owner.operand
        holder = real.create(trace, objects.make_list, real.create(trace, iter, source))
        length = real.count(trace, base.__len__, owner.operand)
        slots = {"holder": RuntimeObjectVariable(holder, list), "length": from_operand(length), "position": ZERO}
        cls = type(iter(getattr({}, view)() if view else base()))
        return RealIterator.new(trace, cls, owner=owner, view=ConstantVariable(view), **slots)

    def next(self, trace: Trace) -> Variable:
        holder, owner, view = (trace.resolve(trace.read(self, key)) for key in ("holder", "owner", "view"))
        assert isinstance(holder, RuntimeObjectVariable) and isinstance(owner, RealVariable)
        assert isinstance(view, ConstantVariable)
        item = real.compute(trace, objects.next_item, holder.operand, can_fail=True)

        def take() -> Variable:
            self.skip(trace, 1)
            if view.value != "items":
                return real.load(trace, item, owner.parts[sampling.KEYS if view.value == "keys" else sampling.ITEMS])
            return TupleVariable(load_entry(trace, owner, item))

        return trace.interpreter.branch(real.is_missing(trace, item), lambda: EXHAUSTED, take)

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        return out.call(_resumed, *(out.build(slots[key]) for key in ("holder", "owner", "view", "length", "position")))


def load_entry(trace: Trace, owner: RealVariable, pair: Value) -> list[Variable]:
    """The key and the value, from one of a dict's items."""
    forms = enumerate([owner.parts[sampling.KEYS], owner.parts[sampling.VALUES]])
    return [real.load(trace, real.compute(trace, tuple.__getitem__, pair, n), form) for n, form in forms]


def _resumed(
    holder: list[Any] | None, owner: Collection[object], view: str, length: int, position: int
) -> Iterator[object]:
    if holder is None:  # It is in an alternative that was not chosen.
        return iter(())
    iterator: Iterator[object] = holder[0]
    if holder[1:]:
        return map(_raise, holder[1:])
    if len(owner) != length or operator.length_hint(iterator) == length - position:
        return iterator
    iterator = iter(getattr(dict, view)(owner) if view else owner)
    next(itertools.islice(iterator, position, position), None)
    return iterator


def _raise(error: BaseException) -> object:
    raise RuntimeError(*error.args)
