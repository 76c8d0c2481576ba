"""`sorted` and `list.sort`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from sot import primitives as p
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Value
from sot.ir.sizes import Expr, equal
from sot.ir.types import INT
from sot.variables import limits, polyfills_containers
from sot.variables.base import Mutable, Result, Variable
from sot.variables.builtins.lists import is_long, of_lists
from sot.variables.exceptions import NeedsReal, Raised, TooMany
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.sequences import ListVariable, TupleVariable, choose
from sot.variables.kinds.values import FALSE, NONE, ConstantVariable, SymbolicScalarVariable, is_none
from sot.variables.semantics import folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import index_of
from sot.variables.semantics.dispatcher import handles
from sot.variables.semantics.iterables import unpack
from sot.variables.state.trace import Trace


def _order(keys: tuple[Any, ...], reverse: bool) -> tuple[int, ...]:
    return tuple(sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse))


def _are_too_unlike(trace: Trace, items: Sequence[Variable]) -> bool:
    """Whether a choice among them would have too many alternatives."""
    return len(items) > limits.ALTERNATIVES and any(
        not folding.is_undecided(trace, item) and isinstance(trace.resolve(item), Mutable) for item in items
    )


def _by_data(trace: Trace, items: Sequence[Variable], keys: Sequence[Variable], reverse: bool) -> list[Variable]:
    """A call-out finds the order, and branches pick the items."""
    if (
        len(items) > limits.SHORT_LIST
        or _are_too_unlike(trace, items)
        or not folding.is_plain(trace, TupleVariable(keys))
    ):
        raise NeedsConstant("the order depends on data", ())
    function, operands = folding.packed_call(trace, _order, [TupleVariable(keys), ConstantVariable(reverse)], {})
    places = [Value(INT, 0, len(items) - 1) for _ in items]
    nesting = tuple(range(len(items)))
    trace.builder.add(p.Call("sorted", nesting, function=function), operands, places, can_fail=True)
    return [choose(trace, items, Expr.of(place)) for place in places]


def _leads_with_data(trace: Trace, key: Variable) -> bool:
    if folding.is_undecided(trace, key):
        return True
    key = trace.resolve(key)
    if isinstance(key, TupleVariable) and key.children:
        return _leads_with_data(trace, key.children[0])
    return isinstance(key, SymbolicScalarVariable)


def _sorted_items(trace: Trace, items: Sequence[Variable], key: Variable, reverse: Variable) -> list[Variable]:
    keys = items if is_none(trace.resolve(key)) else [trace.call(key, [item]) for item in items]
    backwards = bool(trace.builder.constant(index_of(trace, reverse), "`reverse`"))
    if len(keys) > 1 and any(_leads_with_data(trace, each) for each in keys):
        return _by_data(trace, items, keys, backwards)
    values = [_sort_key(trace, each) for each in keys]
    try:
        return [items[n] for n in sorted(range(len(items)), key=values.__getitem__, reverse=backwards)]
    except TypeError:
        raise WouldRaise from None


def _sort_key(trace: Trace, key: Variable) -> Any:
    key = trace.resolve(key)
    if not isinstance(key, TupleVariable) or key.cls is not tuple:
        return as_constant(trace, key, "the order")
    return tuple(_LaterKey(trace, part) if n else _sort_key(trace, part) for n, part in enumerate(key.children))


class _LaterKey:
    """Part of a tuple that is looked at only to break a tie, as the value in `sorted(d.items())` never is."""

    def __init__(self, trace: Trace, variable: Variable) -> None:
        self.value = functools.partial(_sort_key, trace, variable)

    def __eq__(self, other: Any) -> bool:
        return bool(self.value() == other.value())

    def __lt__(self, other: Any) -> bool:
        return bool(self.value() < other.value())


@handles(sorted)
def sorted_list(trace: Trace, iterable: Variable, /, *, key: Variable = NONE, reverse: Variable = FALSE) -> Result:
    source, before = trace.resolve(iterable), trace.checkpoint()
    has_many = isinstance(source, ListVariable) and runtime_lists.has_many_objects(trace, source)
    if not is_long(trace, source) and not has_many:
        try:
            return ListVariable.new(trace, _sorted_items(trace, unpack(trace, iterable), key, reverse))
        except (NeedsConstant, TooMany) as error:
            if isinstance(error, NeedsConstant):
                trace.interpreter.learn_constant(error.values, if_short=True)
            trace.roll_back(before)
    backwards = trace.apply(bool, trace.apply(operator.index, reverse))
    return trace.delegate(polyfills_containers.sorted_list, iterable, key, backwards)


@of_lists("sort")
def sort(trace: Trace, owner: ListVariable, /, *, key: Variable = NONE, reverse: Variable = FALSE) -> Variable:
    if is_long(trace, owner) or runtime_lists.has_many_objects(trace, owner):
        raise NeedsReal(owner)
    items = owner.items(trace)
    owner.set_items(trace, [])  # As CPython does, while the keys are computed.
    try:
        ordered = _sorted_items(trace, items, key, reverse)
    except Raised:
        raise WouldRaise from None
    trace.builder.require(equal(owner.length(trace), 0))
    owner.set_items(trace, ordered)
    return NONE
