"""Methods of tuples, lists and deques."""

from __future__ import annotations

import collections
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import values_in
from sot.ir.sizes import Size, at_least, less
from sot.variables import limits, polyfills
from sot.variables.base import Mutable, Result, Variable
from sot.variables.kinds import runtime_lists
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.sequences import (
    DequeVariable,
    Items,
    ListVariable,
    RealItems,
    SliceVariable,
    TupleVariable,
    check_length,
    choose,
    length_of,
)
from sot.variables.kinds.values import NONE, NOT_IMPLEMENTED, ArrayVariable, ConstantVariable, from_operand, is_none
from sot.variables.semantics import folding
from sot.variables.semantics.constants import as_constant
from sot.variables.semantics.conversions import checked_index, index_of, truth
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.iterables import short_items, unpack
from sot.variables.state.trace import Trace

AnySequence = ListVariable | TupleVariable
_of_all = DISPATCHER.methods(AnySequence, tuple, list, collections.deque)
_of_sliceable = DISPATCHER.methods(AnySequence, tuple, list)
_of_mutable = DISPATCHER.methods(ListVariable, list, collections.deque)
of_lists = DISPATCHER.methods(ListVariable, list)
_of_deques = DISPATCHER.methods(DequeVariable, collections.deque)


def items_of(trace: Trace, sequence: Variable) -> Sequence[Variable]:
    assert isinstance(sequence, AnySequence)
    return sequence.children if isinstance(sequence, TupleVariable) else sequence.items(trace)


def _like(trace: Trace, sequence: Variable, items: Sequence[Variable]) -> Variable:
    check_length(len(items), "sequence")
    if sequence.cls is tuple and isinstance(sequence, TupleVariable) and tuple(items) == sequence.children:
        return sequence
    return TupleVariable(items) if isinstance(sequence, TupleVariable) else ListVariable.new(trace, items)


def _is_real(trace: Trace, sequence: Variable) -> bool:
    return isinstance(sequence, ListVariable) and isinstance(sequence.contents(trace), RealItems)


def is_long(trace: Trace, sequence: Variable) -> bool:
    return isinstance(sequence, ListVariable) and runtime_lists.is_data(trace, sequence)


@handles(slice)
def make_slice(trace: Trace, first: Variable, second: Variable | None = None, step: Variable = NONE, /) -> Variable:
    return SliceVariable([NONE, first, NONE] if second is None else [first, second, step])


@handles(tuple)
def make_tuple(trace: Trace, iterable: Variable | None = None, /) -> Variable:
    if iterable is not None and trace.class_of(iterable) is tuple:
        return iterable
    return TupleVariable(unpack(trace, iterable) if iterable else ())


@handles(list)
def make_list(trace: Trace, iterable: Variable | None = None, /) -> Result:
    if iterable is not None and is_long(trace, source := trace.resolve(iterable)) and source.cls is list:
        return copy_list(trace, source)
    items = short_items(trace, iterable) if iterable else ()
    if items is not None:
        return ListVariable.new(trace, items)
    assert iterable is not None
    return trace.delegate(polyfills.list_of, iterable)


@of_lists("__init__")
def initialise_list(trace: Trace, owner: ListVariable, iterable: Variable | None = None, /) -> Result:
    owner.set_items(trace, [])
    return extend(trace, owner, iterable) if iterable else NONE


@handles(collections.deque)
def make_deque(trace: Trace, /, iterable: Variable | None = None, maxlen: Variable = NONE) -> Variable:
    limit = as_constant(trace, maxlen, "`maxlen`")
    if limit is not None and (type(limit) is not int or limit < 0):
        raise WouldRaise
    made = DequeVariable.new(trace, collections.deque(unpack(trace, iterable) if iterable else (), limit))
    made.maxlen = limit
    return made


@_of_all("__len__")
def length(trace: Trace, sequence: Variable, /) -> Variable:
    return from_operand(length_of(trace, sequence))


def _constant_slice(trace: Trace, key: SliceVariable) -> slice:
    parts = [
        part if is_none(part := trace.resolve(each)) else trace.apply(operator.index, part) for each in key.children
    ]
    result = slice(*(as_constant(trace, part, "which items the slice takes") for part in parts))
    if result.step == 0:
        raise WouldRaise
    return result


def _slice_of_real(trace: Trace, owner: ListVariable, key: SliceVariable) -> Variable:
    b, size = trace.builder, runtime_lists.real_length(trace, owner)
    step = 1 if is_none(trace.resolve(key.children[2])) else b.constant(index_of(trace, key.children[2]), "the step")
    if step == 0:
        raise WouldRaise
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Variable, default: Size) -> Size:
        if is_none(trace.resolve(given)):
            return default
        index = index_of(trace, given)
        if b.settle(less(index, 0)) is True:
            return b.facts.maximum(index + size, low)
        b.require(at_least(index, 0))
        return b.facts.minimum(index, high)

    start, stop = bound(key.children[0], low if step > 0 else high), bound(key.children[1], high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    return runtime_lists.sliced(trace, owner, start, step, b.facts.maximum((span - 1) // abs(step) + 1, 0))


@_of_all("__getitem__")
def get_item(trace: Trace, sequence: AnySequence, key: Variable, /) -> Variable:
    key = trace.resolve(key)
    if isinstance(key, SliceVariable):
        if isinstance(sequence, DequeVariable):
            raise WouldRaise
        if isinstance(sequence, ListVariable) and is_long(trace, sequence):
            return _slice_of_real(trace, sequence, key)
        return _like(trace, sequence, items_of(trace, sequence)[_constant_slice(trace, key)])
    if isinstance(sequence, ListVariable) and (found := _without_length(trace, sequence, key)):
        return found
    if isinstance(sequence, ListVariable) and is_long(trace, sequence):
        return runtime_lists.load(
            trace, sequence, checked_index(trace, key, runtime_lists.real_length(trace, sequence))
        )
    items = items_of(trace, sequence)
    kind = tuple if isinstance(sequence, TupleVariable) else sequence.layout
    index = trace.builder.simplify(checked_index(trace, key, len(items), f"{kind.__name__} index out of range"))
    if isinstance(index, int):
        return items[index]
    forms = [runtime_lists.form_of(trace, item) for item in items[: limits.SHORT_LIST]]
    if not all(form.scalar for form in forms):
        if trace.builder.hint(index) is not None:
            return items[int(trace.builder.constant(index, "the item"))]
        trace.interpreter.learn_constant(values_in(index))
    if len(items) <= limits.SHORT_LIST:
        return choose(trace, items, index)
    if isinstance(sequence, ListVariable) and all(form.scalar or form.is_array for form in forms):
        return runtime_lists.load(trace, sequence, index)
    raise NeedsConstant("which item is taken is known only at run time", values_in(index))


def _without_length(trace: Trace, owner: ListVariable, key: Variable) -> Variable | None:
    """An item of the caller's list that can be found with no guard on how long that is."""
    contents = owner.contents(trace)
    if not (isinstance(contents, Items) and contents.form and isinstance(key, ConstantVariable) and key.cls is int):
        return None
    index: int = key.value
    added = contents.children
    if -len(added) <= index < 0:
        return added[index]
    index += len(added) if index < 0 else 0
    if not -owner.layout.__len__(owner.value) <= index < owner.layout.__len__(owner.value):
        return None
    item = owner.original_item(trace, index)
    assert item.tracker is not None
    trace.guards.require_loadable(item.tracker)
    return item


def _edit(trace: Trace, owner: ListVariable, method: str, *args: object) -> Any:
    """Let a real list or deque of Variables do the work."""
    items: Any = list(owner.items(trace))
    if isinstance(owner, DequeVariable):
        items = collections.deque(items, owner.maxlen)
    try:
        result = getattr(items, method)(*args)
    except IndexError:
        raise python_error(trace, IndexError) from None
    except (ValueError, TypeError):
        raise WouldRaise from None
    owner.set_items(trace, list(items))
    return result


def _position(trace: Trace, owner: ListVariable, key: Variable) -> Size | slice:
    """A constant or a slice. Any other position has been checked, and the list has been made real."""
    key = trace.resolve(key)
    if isinstance(key, SliceVariable):
        return _constant_slice(trace, key)
    index = trace.builder.simplify(index_of(trace, key))
    if not is_long(trace, owner):
        if isinstance(index, int):
            return index
        if not all(runtime_lists.form_of(trace, item).scalar for item in owner.items(trace)):
            trace.interpreter.learn_constant(values_in(index))
    runtime_lists.ensure_real(trace, owner)
    return checked_index(trace, key, owner.length(trace))


@_of_mutable("__setitem__")
def set_item(trace: Trace, owner: ListVariable, key: Variable, value: Variable, /) -> Variable:
    position = _position(trace, owner, key)
    if isinstance(position, slice):
        _edit(trace, owner, "__setitem__", position, list(unpack(trace, value)))
    elif _is_real(trace, owner):
        runtime_lists.store(trace, owner, position, value)
    else:
        _edit(trace, owner, "__setitem__", position, value)
    return NONE


@_of_mutable("__delitem__")
def delete_item(trace: Trace, owner: ListVariable, key: Variable, /) -> Variable:
    position = _position(trace, owner, key)
    if _is_real(trace, owner) and not isinstance(position, slice):
        runtime_lists.remove(trace, owner, position)
    else:
        _edit(trace, owner, "__delitem__", position)
    return NONE


@of_lists("pop")
def pop(trace: Trace, owner: ListVariable, key: Variable = ConstantVariable(-1), /) -> Variable:  # noqa: B008
    position = _position(trace, owner, trace.apply(operator.index, key))
    assert not isinstance(position, slice)
    if not _is_real(trace, owner):
        return _edit(trace, owner, "pop", position)  # type: ignore[no-any-return]
    item = runtime_lists.load(trace, owner, position)
    runtime_lists.remove(trace, owner, position)
    return item


@_of_mutable("append")
def append(trace: Trace, owner: ListVariable, item: Variable, /) -> Variable:
    contents = owner.contents(trace)
    if isinstance(contents, RealItems):
        runtime_lists.append(trace, owner, item)
    elif isinstance(owner, DequeVariable) and owner.maxlen is not None:
        _edit(trace, owner, "append", item)
    else:
        check_length(len(contents.children) + 1, "list")
        trace.heap.write(owner, owner.ITEMS, contents.with_children([*contents.children, item]))
    return NONE


@_of_mutable("extend")
def extend(trace: Trace, owner: ListVariable, iterable: Variable, /) -> Result:
    items = short_items(trace, iterable)
    if items is None and owner.layout is list and trace.resolve(iterable) is not owner:
        return trace.delegate(polyfills.extend, owner, iterable)
    for item in unpack(trace, iterable) if items is None else items:
        append(trace, owner, item)
    return NONE


@_of_mutable("__iadd__")
def extend_in_place(trace: Trace, owner: ListVariable, iterable: Variable, /) -> Variable:
    trace.force(extend(trace, owner, iterable))
    return owner


@_of_mutable("insert")
def insert(trace: Trace, owner: ListVariable, key: Variable, item: Variable, /) -> Variable:
    _edit(trace, owner, "insert", trace.builder.constant(index_of(trace, key), "the position"), item)
    return NONE


@_of_mutable("clear")
def clear(trace: Trace, owner: ListVariable, /) -> Variable:
    owner.set_items(trace, [])
    return NONE


@_of_mutable("reverse")
def reverse(trace: Trace, owner: ListVariable, /) -> Variable:
    _edit(trace, owner, "reverse")
    return NONE


@_of_deques("appendleft")
def append_left(trace: Trace, owner: ListVariable, item: Variable, /) -> Variable:
    _edit(trace, owner, "appendleft", item)
    return NONE


@_of_deques("pop")
def pop_right(trace: Trace, owner: ListVariable, /) -> Variable:
    return _edit(trace, owner, "pop")  # type: ignore[no-any-return]


@_of_deques("popleft")
def pop_left(trace: Trace, owner: ListVariable, /) -> Variable:
    return _edit(trace, owner, "popleft")  # type: ignore[no-any-return]


@_of_deques("rotate")
def rotate(trace: Trace, owner: ListVariable, steps: Variable = ConstantVariable(1), /) -> Variable:  # noqa: B008
    _edit(trace, owner, "rotate", trace.builder.constant(index_of(trace, steps), "the rotation"))
    return NONE


@of_lists("copy")
def copy_list(trace: Trace, owner: Variable, /) -> Variable:
    assert isinstance(owner, ListVariable)
    return get_item(trace, owner, SliceVariable([NONE, NONE, NONE]))


@_of_sliceable("__add__")
def concatenate(trace: Trace, first: AnySequence, second: Variable, /) -> Variable:
    second = trace.resolve(second)
    if not isinstance(second, type(first)) or isinstance(second, DequeVariable):
        raise WouldRaise
    if not is_long(trace, first) and not is_long(trace, second):
        return _like(trace, first, [*items_of(trace, first), *items_of(trace, second)])
    joined = copy_list(trace, first)
    assert isinstance(joined, ListVariable)
    return extend_in_place(trace, joined, second)


@_of_sliceable("__mul__", "__rmul__")
def repeat(trace: Trace, sequence: AnySequence, times: Variable, /) -> Variable:
    count, items = index_of(trace, times), items_of(trace, sequence)
    is_long = not isinstance(count, int) or count * len(items) > limits.UNROLLED_TRIPS
    if is_long and sequence.cls is list and items and all(runtime_lists.form_of(trace, item).scalar for item in items):
        assert isinstance(sequence, ListVariable)
        return runtime_lists.repeated(trace, sequence, trace.builder.maximum(count, 0))
    count = trace.builder.constant(count, "the number of items")
    check_length(count * len(items), "sequence")
    return _like(trace, sequence, [*items] * count)


@handles(polyfills.same_or_equal)
def same_or_equal(trace: Trace, first: Variable, second: Variable, /) -> Result:
    """Of values that have no identity of their own here, only a NaN is the same as something that it does not equal."""
    first, second = trace.resolve(first), trace.resolve(second)
    if first is second or any(isinstance(each, Mutable | ArrayVariable) for each in (first, second)):
        return trace.delegate(polyfills.same_or_equal_objects, first, second)
    if first.cls is second.cls and issubclass(first.cls, float | complex | np.inexact):
        is_nan = [trace.apply(bool, trace.apply(operator.ne, each, each)) for each in (first, second)]
        if not any(isinstance(each, ConstantVariable) and not each.value for each in is_nan):
            trace.builder.require(truth(trace, trace.apply(operator.not_, trace.apply(operator.and_, *is_nan))))
    return trace.apply(operator.eq, first, second)


def _register_search(name: str, polyfill: object) -> None:
    @_of_all(name)
    def search(trace: Trace, sequence: AnySequence, wanted: Variable, /) -> Result:
        if is_long(trace, sequence):
            return trace.delegate(polyfill, sequence, wanted)
        items = TupleVariable(items_of(trace, sequence))
        if folding.is_foldable(trace, items, wanted) and name != "index":
            return folding.fold(trace, getattr(tuple, name), [items, wanted], {})
        return trace.delegate(polyfill, items, wanted)


_register_search("__contains__", polyfills.contains)
_register_search("count", polyfills.count_of)


@_of_all("index")
def find(trace: Trace, sequence: AnySequence, wanted: Variable, /) -> Variable:
    items = sequence if is_long(trace, sequence) else TupleVariable(items_of(trace, sequence))
    position = trace.apply(polyfills.index_of, items, wanted)
    trace.builder.require(truth(trace, trace.apply(operator.ge, position, ConstantVariable(0))))
    return position


@_of_mutable("remove")
def remove(trace: Trace, owner: ListVariable, wanted: Variable, /) -> Variable:
    return delete_item(trace, owner, find(trace, owner, wanted))


def _register_comparison(name: str) -> None:
    compare = getattr(operator, name)

    @_of_sliceable(f"__{name}__")
    def comparison(trace: Trace, first: AnySequence, second: Variable, /) -> Result:
        second = trace.resolve(second)
        if not isinstance(second, type(first)) or isinstance(second, DequeVariable):
            return NOT_IMPLEMENTED
        left, right = TupleVariable(items_of(trace, first)), TupleVariable(items_of(trace, second))
        is_equality = name in ("eq", "ne")
        if is_equality and isinstance(first, ListVariable) and len(left.children) != len(right.children):
            return ConstantVariable(name == "ne")
        if folding.is_foldable(trace, left, right):
            return folding.fold(trace, compare, [left, right], {})
        return trace.delegate(polyfills.compare_items, trace.known(compare), ConstantVariable(is_equality), left, right)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _register_comparison(_name)
