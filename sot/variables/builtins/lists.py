"""Methods of tuples, lists and deques."""

from __future__ import annotations

import collections
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ir.graph import Held, Operand, values_in
from sot.ir.sizes import Expr
from sot.variables import limits, polyfills, polyfills_containers
from sot.variables.base import Mutable, Result, Unread, Variable
from sot.variables.kinds import boxing, nans, real, runtime_lists
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import (
    DequeVariable,
    Items,
    ListVariable,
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
from sot.variables.semantics.iterables import known_items, short_items, unpack
from sot.variables.state import sampling
from sot.variables.state.trace import Trace

AnySequence = ListVariable | TupleVariable
_LONGEST_SIMULATED_REPEAT = 128
LAST = ConstantVariable(-1)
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


def is_long(trace: Trace, sequence: Variable) -> bool:
    """Whether it is a list or a tuple whose items are read at run time."""
    if isinstance(sequence, RealVariable):
        return sequence.cls is list or sequence.cls is tuple
    return isinstance(sequence, ListVariable) and runtime_lists.is_data(trace, sequence)


def _refuse_data(trace: Trace, *sequences: Variable) -> None:
    """The dispatcher then turns to the method of a real list."""
    if any(is_long(trace, sequence) for sequence in sequences):
        raise NeedsConstant("this needs every item of a list that is read at run time", ())


@handles(slice)
def make_slice(trace: Trace, first: Variable, second: Variable | None = None, step: Variable = NONE, /) -> Variable:
    return SliceVariable([NONE, first, NONE] if second is None else [first, second, step])


@handles(tuple)
def construct_tuple(trace: Trace, iterable: Variable | None = None, /) -> Result:
    if iterable is None or trace.class_of(iterable) is tuple:
        return iterable or TupleVariable(())
    source = trace.resolve(iterable)
    is_many = is_long(trace, source) and (not isinstance(source, ListVariable) or len(source.value) > limits.SHORT_LIST)
    if is_many:
        return trace.delegate(polyfills_containers.converted, trace.known(tuple), source)
    items = known_items(trace, source)
    return (
        trace.delegate(polyfills_containers.frozen, trace.known(tuple), iterable)
        if items is None
        else TupleVariable(items)
    )


@handles(list)
def construct_list(trace: Trace, iterable: Variable | None = None, /) -> Result:
    if iterable is not None and is_long(trace, source := trace.resolve(iterable)):
        return trace.delegate(polyfills_containers.converted, trace.known(list), source)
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
def make_deque(trace: Trace, /, iterable: Variable | None = None, maxlen: Variable = NONE) -> Result:
    limit = as_constant(trace, maxlen, "`maxlen`")
    if limit is not None and (type(limit) is not int or limit < 0):
        raise WouldRaise
    items = short_items(trace, iterable) if iterable else ()
    made = DequeVariable.new(trace, collections.deque(items or (), limit))
    made.maxlen = limit
    return made if items is not None or iterable is None else trace.delegate(polyfills.filled, made, iterable)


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


@_of_all("__getitem__")
def get_item(trace: Trace, sequence: AnySequence, key: Variable, /) -> Variable:
    key = trace.resolve(key)
    if isinstance(key, SliceVariable):
        if isinstance(sequence, DequeVariable):
            raise WouldRaise
        _refuse_data(trace, sequence)
        return _like(trace, sequence, items_of(trace, sequence)[_constant_slice(trace, key)])
    if isinstance(sequence, ListVariable) and sequence in trace.objects.views and not is_long(trace, sequence):
        return trace.apply(sequence.layout.__getitem__, boxing.in_place(trace, sequence), key)
    if isinstance(sequence, ListVariable) and (found := _without_length(trace, sequence, key)):
        return found
    if isinstance(sequence, ListVariable) and is_long(trace, sequence):
        index = checked_index(trace, key, runtime_lists.data_length(trace, sequence))
        found = runtime_lists.from_column(trace, sequence, index)
        return found or trace.apply(list.__getitem__, boxing.in_place(trace, sequence), from_operand(index))
    if isinstance(sequence, ListVariable) and runtime_lists.has_many_objects(trace, sequence):
        return trace.apply(list.__getitem__, boxing.in_place(trace, sequence), key)
    items = items_of(trace, sequence)
    kind = tuple if isinstance(sequence, TupleVariable) else sequence.layout
    index = trace.builder.simplify(checked_index(trace, key, len(items), f"{kind.__name__} index out of range"))
    if isinstance(index, int):
        return items[index]
    if not _are_numbers(items):
        if trace.builder.hint(index) is not None:
            position = int(trace.builder.constant(index, "the item"))
            if not 0 <= position < len(items):  # On a path that the sample need not take.
                raise WouldRaise
            return items[position]
        trace.interpreter.learn_constant(values_in(index), if_short=_can_be_looked_into(items))
    is_few = len(items) <= (limits.ALTERNATIVES if _has_objects(items) else limits.SHORT_LIST)
    if is_few or (len(items) <= limits.SHORT_LIST and not boxing.can_be_real(trace, sequence)):
        return choose(trace, items, index)
    if isinstance(sequence, TupleVariable) and (whole := _as_object(trace, sequence)) is not None:
        form = trace.forms.place(trace.interpreter.origin())
        for item in items:
            boxing.admit(trace, item, form)
        return real.load(trace, real.compute(trace, tuple.__getitem__, whole, index), form)
    raise NeedsConstant("which item is taken is known only at run time", values_in(index))


def _as_object(trace: Trace, items: TupleVariable) -> Operand | None:
    """If it exists before the graph runs."""
    if items.tracker is not None:
        return trace.inputs.object(items.tracker, items.value)
    return Held(as_constant(trace, items, "the table")) if folding.is_foldable(trace, items) else None


def _classes(items: Sequence[Variable]) -> list[type]:
    """With no guard, since they only steer a choice."""
    return [type(item.value) if isinstance(item, Unread) else item.cls for item in items[: limits.SHORT_LIST]]


def _are_numbers(items: Sequence[Variable]) -> bool:
    return all(map(real.scalar_type_for, _classes(items)))


def _has_objects(items: Sequence[Variable]) -> bool:
    return any(sampling.is_container_class(cls) or sampling.is_instance_class(cls) for cls in _classes(items))


def _can_be_looked_into(items: Sequence[Variable]) -> bool:
    return all(map(sampling.kind_of_class, _classes(items)))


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
    _refuse_data(trace, owner)
    items: Any = list(owner.items(trace))
    if isinstance(owner, DequeVariable):
        items = collections.deque(items, owner.maxlen)
    watcher = iter(items)
    try:
        result = getattr(items, method)(*args)
    except IndexError:
        raise python_error(trace, IndexError) from None
    except (ValueError, TypeError):
        raise WouldRaise from None
    if isinstance(owner, DequeVariable) and _goes_on(watcher):
        owner.replace_items(trace, list(items))
    else:
        owner.set_items(trace, list(items))
    return result


def _goes_on(iterator: Iterator[Variable]) -> bool:
    try:
        next(iterator, None)
    except RuntimeError:
        return False
    return True


def _position(trace: Trace, owner: ListVariable, key: Variable) -> int | slice:
    _refuse_data(trace, owner)
    key = trace.resolve(key)
    if isinstance(key, SliceVariable):
        return _constant_slice(trace, key)
    index = trace.builder.simplify(index_of(trace, key))
    if not isinstance(index, int):
        is_worth_unrolling = not _are_numbers(owner.items(trace))
        raise NeedsConstant("which item is meant is known only at run time", values_in(index) * is_worth_unrolling)
    return index


@_of_mutable("__setitem__")
def set_item(trace: Trace, owner: ListVariable, key: Variable, value: Variable, /) -> Variable:
    position = _position(trace, owner, key)
    length = owner.length(trace)
    given = list(unpack(trace, value)) if isinstance(position, slice) else value
    if owner.length(trace) != length:  # Which length the slice then refers to depends on the version of Python.
        raise WouldRaise
    _edit(trace, owner, "__setitem__", position, given)
    return NONE


@_of_mutable("__delitem__")
def delete_item(trace: Trace, owner: ListVariable, key: Variable, /) -> Variable:
    _edit(trace, owner, "__delitem__", _position(trace, owner, key))
    return NONE


@of_lists("pop")
def pop(trace: Trace, owner: ListVariable, key: Variable = LAST, /) -> Variable:
    return _edit(trace, owner, "pop", _position(trace, owner, trace.apply(operator.index, key)))  # type: ignore[no-any-return]


@_of_mutable("append")
def append(trace: Trace, owner: ListVariable, item: Variable, /) -> Variable:
    if isinstance(owner, DequeVariable) and owner.maxlen is not None:
        _edit(trace, owner, "append", item)
    else:
        owner.append(trace, item)
    return NONE


@_of_mutable("extend")
def extend(trace: Trace, owner: ListVariable, iterable: Variable, /) -> Result:
    items = short_items(trace, iterable)
    if items is None and trace.resolve(iterable) is not owner:
        return trace.delegate(polyfills.extend, trace.known(owner.layout.append), owner, iterable)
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
    if isinstance(first, ListVariable) or second.cls is tuple:
        _refuse_data(trace, first, second)
    if not isinstance(second, type(first)) or isinstance(second, DequeVariable):
        raise WouldRaise
    return _like(trace, first, [*items_of(trace, first), *items_of(trace, second)])


@_of_sliceable("__mul__", "__rmul__")
def repeat(trace: Trace, sequence: AnySequence, times: Variable, /) -> Variable:
    count, items = index_of(trace, times), items_of(trace, sequence)
    is_long = not isinstance(count, int) or count * len(items) > _LONGEST_SIMULATED_REPEAT
    if (
        is_long
        and sequence.cls is list
        and (
            _are_numbers(items)
            or not isinstance(count, Expr)
            or trace.builder.hint(count) is None
            or trace.builder.hint(count) > limits.SHORT_LIST
        )
    ):
        raise NeedsConstant("the number of items is known only at run time", ())
    count = trace.builder.constant(count, "the number of items")
    check_length(count * len(items), "sequence")
    return _like(trace, sequence, [*items] * count)


@handles(polyfills.same_or_equal)
def same_or_equal(trace: Trace, first: Variable, second: Variable, /) -> Result:
    """Of values that have no identity of their own here, only a NaN is the same as something that it does not equal."""
    first, second = trace.resolve(first), trace.resolve(second)
    if first is not second and any(each.cls is tuple or each.cls is frozenset for each in (first, second)):
        return trace.apply(operator.eq, first, second)  # Each is equal to itself.
    if first is second or any(isinstance(each, Mutable | ArrayVariable | RealVariable) for each in (first, second)):
        return trace.delegate(polyfills.same_or_equal_objects, first, second)
    if first.cls is second.cls and nans.can_be_nan(first.cls):
        is_nan = [trace.apply(bool, trace.apply(operator.ne, each, each)) for each in (first, second)]
        if not any(isinstance(each, ConstantVariable) and not each.value for each in is_nan):
            nans.keep(trace)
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
        if isinstance(second, RealVariable) and isinstance(first, ListVariable) == (second.cls is list):
            _refuse_data(trace, second)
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
