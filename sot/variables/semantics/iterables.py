"""The iterator protocol: taking the next item, or all of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from guards import LocalTracker
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import values_in
from sot.ir.sizes import Truth, equal, negation
from sot.variables import limits
from sot.variables.base import EXHAUSTED, UnionVariable, Variable
from sot.variables.cursors import Cursor
from sot.variables.exceptions import BreakKind, GraphBreak, Raised, TooMany, unsupported
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.generators import UserDefinedGeneratorVariable
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.sequences import ListVariable, TupleVariable, check_length
from sot.variables.kinds.values import (
    ConstantVariable,
)
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.mro import builtin_owner, definer_of, lookup
from sot.variables.state.trace import Trace


def stand_in(trace: Trace, cls: type, polyfill: Any, *args: Variable) -> Variable:
    """An iterator of a built-in class, simulated as a generator."""
    if cls in trace.speculation.real_stand_ins:
        reason = f"a `{cls.__name__}` iterator is advanced inside a `try` or `with`, and may be used after an error"
        raise unsupported(reason, "write it as a generator expression")
    generator = trace.apply(polyfill, *args)
    assert isinstance(generator, UserDefinedGeneratorVariable)
    generator.cls = cls
    return generator


def advance(trace: Trace, iterator: Variable) -> Variable:
    iterator = trace.resolve(iterator)
    if isinstance(iterator, IteratorVariable):
        return iterator.next(trace)
    method = lookup(trace, trace.class_of(iterator), "__next__")
    if method is None:
        raise WouldRaise
    if builtin_owner(trace, method) is not None or iterator.cls is Cursor:
        source = "this loop" if iterator.cls is Cursor else f"a `{iterator.type_name}`"
        cause = GraphBreak(BreakKind.UNKNOWN_ITERATOR, f"the items of {source} are not known in advance")
        is_loops_own = isinstance(iterator.tracker, LocalTracker) and not iterator.tracker.name.isidentifier()
        cause.is_quiet = is_loops_own and iterator.cls.__name__.endswith(("iterator", "enumerate", "zip", "Cursor"))
        raise cause
    try:
        return trace.force(call_special(trace, iterator, "__next__", []))
    except Raised as raised:
        if not issubclass(raised.exception.cls, StopIteration):
            raise
    return EXHAUSTED


def split_exhausted(trace: Trace, item: Variable) -> tuple[Truth, Variable]:
    """Whether `advance` gave an item, and that item."""
    item = trace.narrow(item)
    if isinstance(item, UnionVariable):
        for code, alternative in item.alternatives.items():
            if alternative is EXHAUSTED:
                return negation(equal(item.tag, code)), item.without(code)
    return item is not EXHAUSTED, item


def unless_exhausted(
    trace: Trace, item: Variable, use: Callable[[Variable], Variable], stop: Callable[[], Variable]
) -> Variable:
    """Branch on whether `advance` gave an item."""
    has_item, item = split_exhausted(trace, item)
    return trace.interpreter.branch(has_item, lambda: use(trace.narrow(item)), stop)


def unpack(trace: Trace, iterable: Variable, limit: int | None = None) -> Sequence[Variable]:
    """At most `limit` items, if one is given."""
    iterable = trace.resolve(iterable)
    if isinstance(iterable, TupleVariable) and (iterable.cls is tuple or iterates_as(trace, iterable, tuple)):
        return iterable.children
    if isinstance(iterable, ListVariable) and iterable.cls is list and not runtime_lists.is_data(trace, iterable):
        return iterable.items(trace)
    iterator = trace.resolve(trace.apply(iter, iterable))
    count = iterator.remaining(trace) if isinstance(iterator, IteratorVariable) else None
    if count is not None and not isinstance(count, int):
        if limit is not None:
            trace.builder.require(equal(count, limit - 1))
            assert isinstance(iterator, IteratorVariable)
            return [iterator.take(trace) for _ in range(limit - 1)]
        count = trace.builder.constant(count, "the number of items")
    if count is not None and limit is None:
        check_length(count, "sequence")
    return list(itertools.islice(_advancing(trace, iterator), limit))


def _advancing(trace: Trace, iterator: Variable) -> Iterator[Variable]:
    for count in itertools.count(1):
        has_item, item = split_exhausted(trace, advance(trace, iterator))
        if not isinstance(has_item, bool):
            raise NeedsConstant("the number of items is known only at run time", values_in(has_item))
        if not has_item:
            return
        check_length(count, "sequence")
        yield item


def unpack_lazily(trace: Trace, iterable: Variable) -> Iterable[Variable]:
    """As `unpack`, for a caller that uses each item before an iterator makes the next, or that may stop early."""
    is_iterator = lookup(trace, trace.class_of(iterable), "__next__") is not None
    return _advancing(trace, trace.apply(iter, iterable)) if is_iterator else unpack(trace, iterable)


def known_items(trace: Trace, iterable: Variable) -> Sequence[Variable] | None:
    """As `unpack`, but it gives None, and has done nothing, if a loop has to take them at run time."""
    before = trace.checkpoint()
    try:
        return unpack(trace, iterable)
    except (NeedsConstant, TooMany) as error:
        if isinstance(error, NeedsConstant):
            trace.interpreter.learn_constant(error.values, if_short=True)
    trace.roll_back(before)
    return None


def iterates_as(trace: Trace, variable: Variable, cls: type) -> bool:
    return definer_of(trace, variable.cls, "__iter__") is cls


def short_items(trace: Trace, iterable: Variable) -> Sequence[Variable] | None:
    """The items, where reading them all now is cheap and runs no code."""
    iterable = trace.resolve(iterable)
    if isinstance(iterable, ListVariable):
        is_data = runtime_lists.is_data(trace, iterable) or runtime_lists.has_many_objects(trace, iterable)
        return iterable.items(trace) if iterable.cls is list and not is_data else None
    if isinstance(iterable, TupleVariable):
        return iterable.children if iterable.cls is tuple else None
    if isinstance(iterable, ConstantVariable) and iterable.cls in (range, str):
        return (
            unpack(trace, iterable)
            if len(iterable.value[: limits.UNROLLED_TRIPS + 1]) <= limits.UNROLLED_TRIPS
            else None
        )
    return None
