"""Methods of real dicts."""

from __future__ import annotations

import collections
from collections.abc import Callable

from sot.ir.errors import WouldRaise
from sot.ir.graph import Held, Value
from sot.ir.sizes import negation
from sot.primitives import objects
from sot.variables import polyfills, polyfills_containers
from sot.variables.base import Result, Variable
from sot.variables.builtins.in_place import keys, ordering
from sot.variables.kinds import boxing, real, real_iterators
from sot.variables.kinds.callables import BuiltinVariable
from sot.variables.kinds.mappings import DEFAULT_FACTORY, DictViewVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.real_iterators import RealIterator
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    FALSE,
    NONE,
    TRUE,
    ConstantVariable,
    from_operand,
    is_none,
)
from sot.variables.semantics.descriptors import special_method
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.state import sampling
from sot.variables.state.forms import Form
from sot.variables.state.trace import Trace

_of_dicts = DISPATCHER.methods(RealVariable, dict)
_of_ordered = DISPATCHER.methods(RealVariable, collections.OrderedDict)


def _keys(owner: RealVariable) -> Form:
    return owner.parts[sampling.KEYS]


def _entry(trace: Trace, owner: RealVariable, key: Variable) -> Value:
    return real.compute(trace, objects.entry, owner.operand, keys.operand(trace, key, _keys(owner)), can_fail=True)


def _value_or(trace: Trace, owner: RealVariable, key: Variable, otherwise: Callable[[], Variable]) -> Variable:
    """The load is traced first, since its check could not leave after an effect of `otherwise`."""
    entry = _entry(trace, owner, key)
    is_present = negation(real.is_missing(trace, entry))
    return trace.interpreter.branch(is_present, lambda: real.load(trace, entry, owner.items), otherwise)


@_of_dicts("__len__")
def length(trace: Trace, owner: RealVariable, /) -> Variable:
    return from_operand(real.count(trace, dict.__len__, owner.operand))


@_of_dicts("__contains__")
def contains(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
    return from_operand(negation(real.is_missing(trace, _entry(trace, owner, key))))


@_of_dicts("__getitem__")
def get_item(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
    if method := special_method(trace, owner, "__missing__"):
        return _value_or(trace, owner, key, lambda: trace.call(method, [key]))
    return real.load_or_leave(trace, _entry(trace, owner, key), owner.items)


@DISPATCHER.methods(RealVariable, collections.defaultdict)("__missing__")
def fill_missing(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
    factory = owner.factory
    if factory is None:
        operand = real.compute(trace, objects.slot, owner.operand, Held(DEFAULT_FACTORY.descriptor))
        factory = real.load(trace, operand, owner.parts[sampling.FACTORY])

    def make(factory: Variable) -> Variable:
        if is_none(factory):
            raise WouldRaise
        return trace.call(factory, [])

    value = boxing.for_each_alternative(trace, factory, make)
    set_item(trace, owner, key, value)
    return value


@_of_dicts("get")
def get(trace: Trace, owner: RealVariable, key: Variable, default: Variable = NONE, /) -> Variable:
    return _value_or(trace, owner, key, lambda: default)


def _store(trace: Trace, method: object, owner: RealVariable, key: Variable, value: Variable) -> Variable:
    operands = keys.operand(trace, key, _keys(owner), is_stored=True), boxing.stored(trace, value, owner.items)
    real.change(trace, method, owner, *operands, can_fail=True)
    return NONE


@_of_dicts("__setitem__")
def set_item(trace: Trace, owner: RealVariable, key: Variable, value: Variable, /) -> Variable:
    return _store(trace, objects.set_entry, owner, key, value)


@_of_ordered("__setitem__")
def set_ordered_item(trace: Trace, owner: RealVariable, key: Variable, value: Variable, /) -> Variable:
    return _store(trace, collections.OrderedDict.__setitem__, owner, key, value)


def _register_removals(cls: type) -> None:
    methods = DISPATCHER.methods(RealVariable, cls)

    @methods("__delitem__")
    def delete_item(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
        real.change(trace, vars(cls)["__delitem__"], owner, keys.operand(trace, key, _keys(owner)), can_fail=True)
        return NONE

    @methods("pop")
    def pop(trace: Trace, owner: RealVariable, key: Variable, default: Variable | None = None, /) -> Variable:
        value = (
            get(trace, owner, key, default)
            if default
            else real.load_or_leave(trace, _entry(trace, owner, key), owner.items)
        )
        real.change(trace, vars(cls)["pop"], owner, keys.operand(trace, key, _keys(owner)), Held(None), can_fail=True)
        return value

    @methods("clear")
    def clear(trace: Trace, owner: RealVariable, /) -> Variable:
        real.change(trace, vars(cls)["clear"], owner)
        return NONE


_register_removals(dict)
_register_removals(collections.OrderedDict)


@_of_dicts("setdefault")
def set_default(trace: Trace, owner: RealVariable, key: Variable, default: Variable = NONE, /) -> Variable:
    boxing.admit(trace, default, owner.items)  # Outside the branch, so that it is real on both paths.
    entry = _entry(trace, owner, key)
    found = trace.interpreter.branch(
        real.is_missing(trace, entry), lambda: default, lambda: real.load(trace, entry, owner.items)
    )
    trace.interpreter.branch(real.is_missing(trace, entry), lambda: set_item(trace, owner, key, default), lambda: NONE)
    return found


@_of_dicts("copy")
def copy(trace: Trace, owner: RealVariable, /) -> Variable | None:
    return owner.like(real.create(trace, dict.copy, owner.operand)) if owner.cls is dict else None


@_of_dicts("update", "__init__")
def update(trace: Trace, owner: RealVariable, source: Variable | None = None, /) -> Result | None:
    if source is None:
        return NONE
    if sampling.is_among(trace.class_of(source), sampling.DICTS):
        source = trace.apply(dict.items, source)
    elif trace.apply(hasattr, source, ConstantVariable("keys")) is not FALSE:
        return None
    return trace.delegate(polyfills.update, owner, source)


def _register_view(kind: str) -> None:
    @_of_dicts(kind)
    def view(trace: Trace, owner: RealVariable, /) -> Variable:
        return DictViewVariable(owner.view_of or owner, dict, kind)


for _kind in ("keys", "values", "items"):
    _register_view(_kind)


@_of_dicts("__iter__")
def iterate(trace: Trace, owner: RealVariable, /) -> Variable:
    return RealIterator.over(trace, owner, "keys")


@_of_dicts("__or__")
def united(trace: Trace, owner: RealVariable, other: Variable, /) -> Variable | None:
    made = copy(trace, owner) if trace.class_of(other) is dict else None
    if made is not None:
        trace.apply(dict.update, made, other)
    return made


@_of_ordered("move_to_end")
def move_to_end(trace: Trace, owner: RealVariable, /, key: Variable, last: Variable = TRUE) -> Variable:
    operands = keys.operand(trace, key, _keys(owner)), boxing.boxed(trace, trace.apply(bool, last))
    real.change(trace, collections.OrderedDict.move_to_end, owner, *operands, can_fail=True)
    return NONE


@_of_dicts("popitem")
def pop_last(trace: Trace, owner: RealVariable, /) -> Result:
    return trace.delegate(polyfills_containers.pop_entry, trace.known(dict.popitem), owner)


@_of_ordered("popitem")
def pop_end(trace: Trace, owner: RealVariable, /, last: Variable = TRUE) -> Result:
    take = trace.known(collections.OrderedDict.popitem)
    return trace.delegate(polyfills_containers.pop_entry, take, owner, trace.apply(bool, last))


@handles(polyfills_containers.entry_taken_from, receiver=BuiltinVariable)
def take_entry(trace: Trace, take: BuiltinVariable, mapping: Variable, /, *args: Variable) -> Variable | None:
    owner = trace.resolve(mapping)
    if not isinstance(owner, RealVariable) or not ordering.is_hashable(trace, _keys(owner)):
        return None
    return from_operand(real.take(trace, take.value, owner, *(boxing.boxed(trace, each) for each in args)))


@handles(polyfills_containers.as_entry, receiver=RealVariable)
def as_entry(trace: Trace, owner: RealVariable, entry: Variable, /) -> Variable:
    return TupleVariable(real_iterators.load_entry(trace, owner, boxing.as_object(trace, entry)))
