"""Methods of real lists, tuples and deques."""

from __future__ import annotations

import collections
import operator

from guards import Weak
from sot.ir.errors import WouldRaise
from sot.ir.graph import Operand
from sot.ir.sizes import INT_MAX, INT_MIN, Size, at_least
from sot.primitives import objects
from sot.variables import polyfills, polyfills_containers
from sot.variables.base import Result, Variable
from sot.variables.builtins.in_place import ordering
from sot.variables.builtins.lists import LAST
from sot.variables.kinds import boxing, real
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.real_iterators import RealIterator
from sot.variables.kinds.sequences import SliceVariable, length_of
from sot.variables.kinds.values import NONE, NOT_IMPLEMENTED, ONE, ZERO, ConstantVariable, from_operand, is_none
from sot.variables.semantics.conversions import checked_index, index_of, truth
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.iterables import short_items
from sot.variables.state.forms import Kind
from sot.variables.state.trace import Trace

LONGEST_REPEAT = 1 << 26
_of_lists = DISPATCHER.methods(RealVariable, list)
_of_deques = DISPATCHER.methods(RealVariable, collections.deque)
_of_both = DISPATCHER.methods(RealVariable, list, collections.deque)
_of_sliceable = DISPATCHER.methods(RealVariable, list, tuple)
_of_all = DISPATCHER.methods(RealVariable, list, tuple, collections.deque)


def slice_bounds(trace: Trace, key: SliceVariable) -> tuple[Size, Size, int]:
    """With the largest ints for the bounds that are left out."""
    start, stop, step = (None if is_none(trace.resolve(part)) else index_of(trace, part) for part in key.children)
    stride = 1 if step is None else trace.builder.constant(step, "the step")
    if not 0 < abs(stride) < INT_MAX:
        raise WouldRaise
    first, last = (0, INT_MAX) if stride > 0 else (INT_MAX, INT_MIN)
    return first if start is None else start, last if stop is None else stop, stride


def _resize(trace: Trace, name: str, owner: RealVariable, *operands: Operand, can_fail: bool = False) -> Variable:
    owner.items.add_count(None)
    real.change(trace, vars(owner.cls)[name], owner, *operands, can_fail=can_fail)
    return NONE


def _as_list(trace: Trace, iterable: Variable) -> RealVariable:
    is_list = trace.class_of(iterable) is list
    found = boxing.as_real(trace, iterable) if is_list else None
    found = found or boxing.as_real(trace, trace.apply(polyfills.list_of, iterable))
    assert found is not None
    return found


@_of_all("__len__")
def length(trace: Trace, owner: RealVariable, /) -> Variable:
    return from_operand(real.count(trace, vars(owner.cls)["__len__"], owner.operand))


@_of_all("__getitem__")
def get_item(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
    key = trace.resolve(key)
    if not isinstance(key, SliceVariable):
        index = checked_index(trace, key, length_of(trace, owner)) if owner.cls is tuple else index_of(trace, key)
        item = real.compute(
            trace, vars(owner.cls)["__getitem__"], owner.operand, index, can_fail=owner.cls is not tuple
        )
        return real.load(trace, item, owner.items)
    if owner.cls is collections.deque:
        raise WouldRaise
    owner.items.add_count(None)
    return owner.like(real.create(trace, objects.sliced, owner.operand, *slice_bounds(trace, key)))


@_of_both("__setitem__")
def set_item(trace: Trace, owner: RealVariable, key: Variable, value: Variable, /) -> Variable:
    key = trace.resolve(key)
    if not isinstance(key, SliceVariable):
        operands = index_of(trace, key), boxing.stored(trace, value, owner.items)
        real.change(trace, vars(owner.cls)["__setitem__"], owner, *operands, can_fail=True)
        return NONE
    if owner.cls is not list:
        raise WouldRaise
    bounds, source = slice_bounds(trace, key), _as_list(trace, value)
    owner.items.unite(source.items)
    owner.items.add_count(None)
    real.change(trace, objects.assign_slice, owner, *bounds, source.operand, can_fail=bounds[2] != 1)
    return NONE


@_of_both("__delitem__")
def delete_item(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable | None:
    key = trace.resolve(key)
    if not isinstance(key, SliceVariable):
        return _resize(trace, "__delitem__", owner, index_of(trace, key), can_fail=True)
    is_plain = owner.cls is list and slice_bounds(trace, key)[2] == 1
    return set_item(trace, owner, key, trace.literal([])) if is_plain else None


@_of_both("append")
def append(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    return _resize(trace, "append", owner, boxing.stored(trace, item, owner.items))


@_of_deques("appendleft")
def append_left(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    return _resize(trace, "appendleft", owner, boxing.stored(trace, item, owner.items))


@_of_both("insert")
def insert(trace: Trace, owner: RealVariable, key: Variable, item: Variable, /) -> Variable:
    operands = index_of(trace, key), boxing.stored(trace, item, owner.items)
    return _resize(trace, "insert", owner, *operands, can_fail=owner.cls is not list)


@_of_deques("extendleft")
def extend_left(trace: Trace, owner: RealVariable, iterable: Variable, /) -> Result | None:
    if trace.class_of(iterable) is collections.deque:
        return None  # It may be this one.
    return trace.delegate(polyfills.extend, trace.known(collections.deque.appendleft), owner, iterable)


@_of_deques("copy")
def copy_deque(trace: Trace, owner: RealVariable, /) -> Variable:
    return owner.like(real.create(trace, collections.deque.copy, owner.operand))


@_of_lists("pop")
def pop(trace: Trace, owner: RealVariable, key: Variable = LAST, /) -> Variable:
    """It is read first, since no check may follow the change."""
    index = from_operand(index_of(trace, key))
    item = get_item(trace, owner, index)
    delete_item(trace, owner, index)
    return item


def _register_end(name: str, index: Variable) -> None:
    @_of_deques(name)
    def pop_end(trace: Trace, owner: RealVariable, /) -> Variable:
        item = get_item(trace, owner, index)
        _resize(trace, name, owner)
        return item


_register_end("pop", LAST)
_register_end("popleft", ZERO)


@_of_deques("rotate")
def rotate(trace: Trace, owner: RealVariable, steps: Variable = ONE, /) -> Variable:
    return _resize(trace, "rotate", owner, index_of(trace, steps))


def _register_plain(name: str) -> None:
    @_of_both(name)
    def change(trace: Trace, owner: RealVariable, /) -> Variable:
        return _resize(trace, name, owner)


_register_plain("clear")
_register_plain("reverse")


@_of_both("extend")
def extend(trace: Trace, owner: RealVariable, iterable: Variable, /) -> Result:
    source = trace.resolve(iterable)
    if isinstance(source, RealVariable) and source.cls in (list, tuple, collections.deque):
        owner.items.unite(source.items)
        return _resize(trace, "extend", owner, source.operand)
    items = short_items(trace, source)
    if items is None:
        return trace.delegate(polyfills.extend, trace.known(vars(owner.cls)["append"]), owner, source)
    for operand in [boxing.stored(trace, item, owner.items) for item in items]:
        _resize(trace, "append", owner, operand)
    return NONE


@_of_both("__iadd__")
def extend_in_place(trace: Trace, owner: RealVariable, iterable: Variable, /) -> Variable:
    trace.force(extend(trace, owner, iterable))
    return owner


@_of_lists("copy")
def copy(trace: Trace, owner: RealVariable, /) -> Variable:
    return owner.like(real.create(trace, objects.sliced, owner.operand, 0, INT_MAX, 1))


@handles(polyfills_containers.converted)
def converted(trace: Trace, given: Variable, items: Variable, /) -> Variable | None:
    cls, source = trace.resolve(given), boxing.as_real(trace, items)
    if source is None or not isinstance(cls, ClassVariable):
        return None
    if cls.value is frozenset and not ordering.is_hashable(trace, source.items):
        return None
    operand = real.create(trace, cls.value, source.operand, can_fail=cls.value is frozenset)
    return RealVariable(operand, Kind(Weak(cls.value), parts=(source.items,)))


@_of_sliceable("__add__")
def concatenate(trace: Trace, first: RealVariable, second: Variable, /) -> Variable | None:
    other = boxing.as_real(trace, second) if trace.class_of(second) is first.cls else None
    if other is None:
        return None
    first.items.unite(other.items)
    first.items.add_count(None)
    return first.like(real.create(trace, vars(first.cls)["__add__"], first.operand, other.operand))


@_of_sliceable("__mul__", "__rmul__")
def repeat(trace: Trace, owner: RealVariable, times: Variable, /) -> Variable:
    count = index_of(trace, times)
    trace.builder.require(at_least(LONGEST_REPEAT, count))  # CPython raises the `MemoryError`, if there is one.
    owner.items.add_count(None)
    return owner.like(real.create(trace, vars(owner.cls)["__mul__"], owner.operand, count, can_fail=True))


@_of_deques("__iter__")
def iterate(trace: Trace, owner: RealVariable, /) -> Variable:
    return RealIterator.over(trace, owner)


@_of_all("__contains__")
def contains(trace: Trace, owner: RealVariable, wanted: Variable, /) -> Result:
    return trace.delegate(polyfills.contains, owner, wanted)


@_of_all("count")
def count(trace: Trace, owner: RealVariable, wanted: Variable, /) -> Result:
    return trace.delegate(polyfills.count_of, owner, wanted)


@_of_all("index")
def find(trace: Trace, owner: RealVariable, wanted: Variable, /) -> Variable:
    position = trace.apply(polyfills.index_of, owner, wanted)
    trace.builder.require(truth(trace, trace.apply(operator.ge, position, ZERO)))
    return position


@_of_both("remove")
def remove(trace: Trace, owner: RealVariable, wanted: Variable, /) -> Variable | None:
    return delete_item(trace, owner, find(trace, owner, wanted))


def _register_comparison(name: str) -> None:
    @_of_sliceable(f"__{name}__")
    def compare(trace: Trace, first: RealVariable, second: Variable, /) -> Result | None:
        if trace.class_of(second) is not first.cls:
            return None if issubclass(trace.class_of(second), first.cls) else NOT_IMPLEMENTED
        function, is_equality = trace.known(getattr(operator, name)), ConstantVariable(name in ("eq", "ne"))
        polyfill = polyfills.compare_lists if first.cls is list else polyfills.compare_items
        return trace.delegate(polyfill, function, is_equality, first, boxing.as_real(trace, second) or second)


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _register_comparison(_name)
