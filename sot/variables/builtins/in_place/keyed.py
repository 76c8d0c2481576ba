"""Methods of real dicts and sets."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable

from sot.ir.errors import WouldRaise
from sot.ir.graph import Held, Operand, Value
from sot.ir.sizes import negation
from sot.ir.types import BOOL
from sot.primitives import objects
from sot.variables import polyfills, polyfills_containers
from sot.variables.base import Mutable, Result, Variable
from sot.variables.builtins.in_place import ordering
from sot.variables.exceptions import unsupported
from sot.variables.kinds import boxing, real
from sot.variables.kinds.mappings import DEFAULT_FACTORY, DictViewVariable, is_plain_key
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.real_iterators import RealIterator
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import (
    FALSE,
    NONE,
    ConstantVariable,
    IdentityVariable,
    from_operand,
    is_none,
)
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import special_method
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.mro import definer_of
from sot.variables.state import sampling
from sot.variables.state.forms import Form
from sot.variables.state.trace import Trace

_of_dicts = DISPATCHER.methods(RealVariable, dict)
_of_sets = DISPATCHER.methods(RealVariable, set)


def _check_key(trace: Trace, key: Variable) -> None:
    """Hashing it must run none of the user's code. A NaN is found by its identity, which the graph does not keep."""
    key = trace.resolve(key)
    cls = trace.class_of(key)
    if cls.__hash__ is None:
        raise WouldRaise
    if isinstance(key, Mutable) and key.tracker and is_plain_key(key.value):
        return
    if not all(definer_of(trace, cls, name) for name in ("__hash__", "__eq__")):
        reason = f"a `{key.type_name}` has its own `__hash__` or `__eq__`, and is a key that depends on data"
        raise unsupported(reason, "use a tuple of its fields as the key")
    if isinstance(key, TupleVariable):
        for part in key.children:
            _check_key(trace, part)
    elif (scalar := real.scalar_type_for(cls)) and scalar.dtype.kind in "fc":
        trace.builder.require(truth(trace, trace.apply(operator.eq, key, key)))
    elif isinstance(key, IdentityVariable):
        raise unsupported("the `id` of an object that the graph does not make is a key that depends on data")


def _key(trace: Trace, key: Variable, form: Form | None = None) -> Operand:
    """With a form, it is about to be stored there."""
    _check_key(trace, key)
    return boxing.boxed(trace, key) if form is None else boxing.stored(trace, key, form)


def _keys(owner: RealVariable) -> Form:
    return owner.parts[sampling.KEYS]


def _entry(trace: Trace, owner: RealVariable, key: Variable) -> Value:
    return real.compute(trace, objects.entry, owner.operand, _key(trace, key), can_fail=True)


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
    return real.load(trace, _entry(trace, owner, key), owner.items)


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


@_of_dicts("__setitem__")
def set_item(trace: Trace, owner: RealVariable, key: Variable, value: Variable, /) -> Variable:
    operands = _key(trace, key, _keys(owner)), boxing.stored(trace, value, owner.items)
    real.change(trace, objects.set_entry, owner, *operands, can_fail=True)
    return NONE


@_of_dicts("setdefault")
def set_default(trace: Trace, owner: RealVariable, key: Variable, default: Variable = NONE, /) -> Variable:
    boxing.admit(trace, default, owner.items)  # Outside the branch, so that it is real on both paths.
    entry = _entry(trace, owner, key)
    found = trace.interpreter.branch(
        real.is_missing(trace, entry), lambda: default, lambda: real.load(trace, entry, owner.items)
    )
    trace.interpreter.branch(real.is_missing(trace, entry), lambda: set_item(trace, owner, key, default), lambda: NONE)
    return found


@_of_dicts("__delitem__")
def delete_item(trace: Trace, owner: RealVariable, key: Variable, /) -> Variable:
    real.change(trace, dict.__delitem__, owner, _key(trace, key), can_fail=True)
    return NONE


@_of_dicts("pop")
def pop(trace: Trace, owner: RealVariable, key: Variable, default: Variable | None = None, /) -> Variable:
    value = (
        real.load(trace, _entry(trace, owner, key), owner.items) if default is None else get(trace, owner, key, default)
    )
    real.change(trace, dict.pop, owner, _key(trace, key), Held(None), can_fail=True)
    return value


@_of_dicts("clear")
def clear(trace: Trace, owner: RealVariable, /) -> Variable:
    real.change(trace, dict.clear, owner)
    return NONE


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


@_of_sets("__len__")
def set_length(trace: Trace, owner: RealVariable, /) -> Variable:
    return from_operand(real.count(trace, set.__len__, owner.operand))


@_of_sets("__contains__")
def is_member(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    return _is_member(trace, owner.operand, item)


def _is_member(trace: Trace, members: Operand, item: Variable) -> Variable:
    return from_operand(real.compute(trace, objects.is_member, members, _key(trace, item), gives=BOOL, can_fail=True))


@handles(frozenset.__contains__, receiver=ConstantVariable)
def is_among(trace: Trace, members: ConstantVariable, item: Variable, /) -> Variable:
    return _is_member(trace, Held(members.value), item)


@_of_sets("add")
def add(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    real.change(trace, set.add, owner, _key(trace, item, owner.items), can_fail=True)
    return NONE


def _register_removal(name: str) -> None:
    @_of_sets(name)
    def remove(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
        real.change(trace, vars(set)[name], owner, _key(trace, item), can_fail=True)
        return NONE


_register_removal("discard")
_register_removal("remove")


@_of_sets("clear")
def clear_set(trace: Trace, owner: RealVariable, /) -> Variable:
    real.change(trace, set.clear, owner)
    return NONE


@_of_sets("copy")
def copy_set(trace: Trace, owner: RealVariable, /) -> Variable:
    return owner.like(real.create(trace, set.copy, owner.operand))


@_of_sets("__iter__")
def iterate_set(trace: Trace, owner: RealVariable, /) -> Variable:
    return RealIterator.over(trace, owner)


@_of_sets("pop")
def pop_member(trace: Trace, owner: RealVariable, /) -> Result:
    return trace.delegate(polyfills_containers.pop_member, owner)


@handles(polyfills_containers.taken_from, receiver=RealVariable)
def take_member(trace: Trace, owner: RealVariable, /) -> Variable:
    return from_operand(real.take(trace, set.pop, owner))


@handles(polyfills_containers.as_member, receiver=RealVariable)
def as_member(trace: Trace, owner: RealVariable, member: Variable, /) -> Variable:
    return real.load(trace, boxing.as_object(trace, member), owner.items)


def _other_set(trace: Trace, owner: RealVariable, other: Variable) -> RealVariable | None:
    """As a real one, if the two hold nothing whose comparison could run the user's code."""
    found = boxing.as_real(trace, other) if trace.class_of(other) is set else None
    if found is not None:
        owner.items.unite(found.items)
    return found if found and ordering.is_comparable(trace, owner.items) else None


@_of_sets("update", "__init__")
def update_set(trace: Trace, owner: RealVariable, source: Variable, /) -> Result | None:
    if other := _other_set(trace, owner, source):
        real.change(trace, set.update, owner, other.operand)
        return NONE
    if issubclass(trace.class_of(source), set | frozenset | dict):
        return None  # CPython makes room for these at once, which decides the order.
    return trace.delegate(polyfills.extend, trace.known(set.add), owner, source)


def _register_operation(name: str, gives: str) -> None:
    @_of_sets(name)
    def operate(trace: Trace, owner: RealVariable, given: Variable, /) -> Variable | None:
        other, method = _other_set(trace, owner, given), vars(set)[name]
        if other is None:
            return None
        if gives == "set":
            return owner.like(real.create(trace, method, owner.operand, other.operand))
        if gives == "bool":
            return from_operand(real.compute(trace, method, owner.operand, other.operand, gives=BOOL))
        real.change(trace, method, owner, other.operand)
        return owner


_OPERATIONS = {
    "set": "union intersection difference symmetric_difference __or__ __and__ __sub__ __xor__",
    "bool": "issubset issuperset isdisjoint __eq__ __ne__ __lt__ __le__ __gt__ __ge__",
    "itself": "__ior__ __iand__ __isub__ __ixor__",
}
for _gives, _names in _OPERATIONS.items():
    for _name in _names.split():
        _register_operation(_name, _gives)
