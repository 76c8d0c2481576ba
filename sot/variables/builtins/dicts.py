"""Methods of dicts, their subclasses in `collections`, and their views."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterator
from typing import Any

from sot.ir.errors import WouldRaise
from sot.variables import limits, polyfills
from sot.variables.base import MISSING, Result, Variable
from sot.variables.exceptions import NeedsReal
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds import boxing, runtime_lists
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.iterators import DictIterator, IteratorVariable, KeysAtStart, Start
from sot.variables.kinds.mappings import DEFAULT_FACTORY, DictVariable, DictViewVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.real_iterators import RealIterator
from sot.variables.kinds.sequences import ListVariable, TupleVariable
from sot.variables.kinds.values import NONE, NOT_IMPLEMENTED, TRUE, ConstantVariable, from_operand, is_none
from sot.variables.semantics import attributes
from sot.variables.semantics.constants import as_constant, as_key
from sot.variables.semantics.conversions import truth
from sot.variables.semantics.descriptors import special_method
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.iterables import iterates_as, unpack, unpack_lazily
from sot.variables.semantics.mro import definer_of
from sot.variables.state import sampling
from sot.variables.state.trace import Trace

_KINDS = ("keys", "values", "items")
_VIEWS = [type(getattr(cls(), kind)()) for cls in (dict, collections.OrderedDict) for kind in _KINDS]
_of_dicts = DISPATCHER.methods(DictVariable, dict, collections.OrderedDict)
_of_ordered = DISPATCHER.methods(DictVariable, collections.OrderedDict)
_of_defaults = DISPATCHER.methods(DictVariable, collections.defaultdict)
_of_views = DISPATCHER.methods(DictViewVariable, *_VIEWS)


def _is_direct(trace: Trace, owner: DictVariable) -> bool:
    """An `OrderedDict`'s methods go through a subclass's item methods, where a dict's do not."""
    return owner.layout is dict or all(
        definer_of(trace, owner.cls, name) for name in ("__getitem__", "__setitem__", "__delitem__", "__contains__")
    )


@_of_dicts("__len__")
def length(trace: Trace, owner: DictVariable, /) -> Variable:
    return from_operand(owner.length(trace))


@_of_dicts("__getitem__")
def get_item(trace: Trace, owner: DictVariable, key: Variable, /) -> Result:
    found = owner.get(trace, as_key(trace, key))
    if found is not MISSING:
        return found
    if method := special_method(trace, owner, "__missing__"):
        return trace.invoke(method, [key])
    raise python_error(trace, KeyError, [key])


@_of_defaults("__missing__")
def fill_missing(trace: Trace, owner: DictVariable, key: Variable, /) -> Variable:
    factory = trace.resolve(trace.read(owner, DEFAULT_FACTORY))
    if is_none(factory):
        raise python_error(trace, KeyError, [key])
    value = trace.call(factory, [])
    trace.apply(operator.setitem, owner, key, value)
    return value


@_of_dicts("__setitem__")
def set_item(trace: Trace, owner: DictVariable, key: Variable, value: Variable, /) -> Variable:
    owner.set(trace, as_key(trace, key), value)
    return NONE


@_of_dicts("__delitem__")
def delete_item(trace: Trace, owner: DictVariable, key: Variable, /) -> Variable:
    _take(trace, owner, key, None)
    return NONE


def _take(trace: Trace, owner: DictVariable, key: Variable, default: Variable | None) -> Variable:
    real = as_key(trace, key)
    found = owner.get(trace, real)
    if found is MISSING:
        if default is None:
            raise python_error(trace, KeyError, [key])
        return default
    owner.delete(trace, real)
    return found


@_of_dicts("pop")
def pop(trace: Trace, owner: DictVariable, key: Variable, default: Variable | None = None, /) -> Variable | None:
    return _take(trace, owner, key, default) if _is_direct(trace, owner) else None


@_of_dicts("__contains__")
def contains(trace: Trace, owner: DictVariable, key: Variable, /) -> Variable:
    return owner.has(trace, as_key(trace, key))


@_of_dicts("get")
def get(trace: Trace, owner: DictVariable, key: Variable, default: Variable = NONE, /) -> Variable:
    found = owner.get(trace, as_key(trace, key))
    return default if found is MISSING else found


@_of_dicts("setdefault")
def set_default(trace: Trace, owner: DictVariable, key: Variable, default: Variable = NONE, /) -> Variable | None:
    if not _is_direct(trace, owner):
        return None
    found = owner.get(trace, as_key(trace, key))
    if found is MISSING:
        set_item(trace, owner, key, default)
    return default if found is MISSING else found


def entries_of(trace: Trace, source: Variable, *, pairs: bool) -> Iterator[tuple[Any, Variable]]:
    """What `dict.update` takes from it, and as lazily. Without `pairs`, it must be a mapping."""
    source = trace.resolve(source)
    if isinstance(source, DictVariable) and (is_builtin_class(source.cls) or iterates_as(trace, source, dict)):
        yield from source.entries(trace)
    elif (keys := attributes.get_or(trace, source, "keys", MISSING)) is not MISSING:
        for key in unpack(trace, trace.call(keys, [])):
            yield as_key(trace, key), trace.apply(operator.getitem, source, key)
    elif not pairs:
        raise WouldRaise
    else:
        for item in unpack_lazily(trace, source):
            if len(pair := unpack(trace, item)) != 2:
                raise WouldRaise
            yield as_key(trace, pair[0]), pair[1]


@_of_dicts("update", "__init__")
def update(trace: Trace, owner: DictVariable, source: Variable | None = None, /, **named: Variable) -> Result | None:
    if not _is_direct(trace, owner):
        return None
    if source and not named and owner.layout is dict and (pairs := _pairs_at_run_time(trace, trace.resolve(source))):
        return trace.delegate(polyfills.update, owner, pairs)
    for key, value in itertools.chain(entries_of(trace, source, pairs=True) if source else (), named.items()):
        if trace.resolve(owner) is not owner:  # A generator that reads it has made it real.
            raise NeedsReal(owner)
        owner.set(trace, key, value)
    return NONE


def _pairs_at_run_time(trace: Trace, source: Variable) -> Variable | None:
    """What a loop should go through, if there are too many entries to trace one by one."""
    if isinstance(source, RealVariable):
        if sampling.is_among(source.cls, sampling.DICTS):
            return trace.apply(dict.items, source)
        return source if is_builtin_class(source.cls) else None
    if isinstance(source, IteratorVariable):
        return source if source.remaining(trace) is not None and source.yields_data(trace) else None
    return source if isinstance(source, ListVariable) and runtime_lists.has_many_objects(trace, source) else None


@_of_defaults("__init__")
def initialise_default(
    trace: Trace, owner: DictVariable, factory: Variable = NONE, /, *source: Variable, **named: Variable
) -> Result | None:
    if len(source) > 1 or not (is_none(trace.resolve(factory)) or truth(trace, trace.apply(callable, factory)) is True):
        raise WouldRaise
    trace.heap.write(owner, DEFAULT_FACTORY, factory)
    return update(trace, owner, *source, **named)


@_of_dicts("__ior__")
def update_in_place(trace: Trace, owner: DictVariable, source: Variable, /) -> Variable | None:
    done = update(trace, owner, source)
    if done is None:
        return None
    trace.force(done)
    return owner


@_of_dicts("copy")
def copy(trace: Trace, owner: DictVariable, /) -> DictVariable | None:
    return DictVariable.new(trace, owner.entries(trace), owner.cls) if owner.cls is owner.layout else None


@_of_dicts("__or__")
def united(trace: Trace, owner: DictVariable, other: Variable, /) -> Variable | None:
    if not issubclass(trace.class_of(other), dict):
        return NOT_IMPLEMENTED
    made = copy(trace, owner)
    return made and update_in_place(trace, made, other)


@handles(vars(dict)["fromkeys"])
def from_keys(trace: Trace, cls: Variable, keys: Variable, value: Variable = NONE, /) -> Variable | None:
    if getattr(trace.resolve(cls), "value", None) is not dict:
        return None
    return trace.apply(polyfills.with_keys, keys, value)


@_of_dicts("clear")
def clear(trace: Trace, owner: DictVariable, /) -> Variable:
    for key in owner.keys(trace):
        owner.delete(trace, key)
    return NONE


@_of_dicts("popitem")
def pop_last(trace: Trace, owner: DictVariable, /) -> Variable | None:
    return pop_end(trace, owner)


@_of_ordered("popitem")
def pop_end(trace: Trace, owner: DictVariable, /, last: Variable = TRUE) -> Variable | None:
    keys = owner.keys(trace)
    if not keys or not _is_direct(trace, owner):
        raise WouldRaise
    key = trace.literal(keys[-1 if as_constant(trace, last, "`last`") else 0])
    return TupleVariable([key, _take(trace, owner, key, None)])


@_of_ordered("move_to_end")
def move_to_end(trace: Trace, owner: DictVariable, /, key: Variable) -> Variable:
    if type(given := as_key(trace, key)) is not str:  # The key that it has stays, as 1 does for `True`.
        key = trace.literal(next((own for own in owner.keys(trace) if own in {given}), given))
    return set_item(trace, owner, key, _take(trace, owner, key, None))


def _register_view(kind: str) -> None:
    @_of_dicts(kind)
    def view(trace: Trace, owner: DictVariable, /) -> Variable | None:
        return DictViewVariable(owner, owner.layout, kind) if _is_direct(trace, owner) else None


for _kind in _KINDS:
    _register_view(_kind)


def _owner(trace: Trace, view: DictViewVariable) -> Variable:
    return trace.resolve(view.children[0])


def _iterator(trace: Trace, owner: Variable, kind: str) -> Variable:
    if isinstance(owner, DictVariable) and _has_many_entries(trace, owner):
        owner = boxing.in_place(trace, owner)
    if isinstance(owner, RealVariable):
        return RealIterator.over(trace, owner, kind)
    assert isinstance(owner, DictVariable)
    return _simulated_iterator(trace, owner, kind, iter)


def _simulated_iterator(trace: Trace, owner: DictVariable, kind: str, start: Start) -> Variable:
    keys = KeysAtStart(tuple(start(owner.keys(trace))), kind, trace.heap.slots(owner).get(owner.ORDER), start)
    cls = type(start(getattr(owner.layout(), kind)()))
    return DictIterator.new(trace, cls, owner=owner, keys=keys, position=ConstantVariable(0))


def _has_many_entries(trace: Trace, owner: DictVariable) -> bool:
    if owner.tracker is None or owner.layout is not dict or not runtime_lists.may_choose_real(trace, owner):
        return False
    is_long = len(owner.value) > limits.SHORT_LIST or trace.inputs.profile.changes(
        (owner.tracker, len), len(owner.value)
    )
    return bool(is_long) and all(
        map(sampling.kind_of_value, itertools.islice(dict.values(owner.value), limits.SHORT_LIST))
    )


@_of_dicts("__iter__")
def iterate(trace: Trace, owner: DictVariable, /) -> Variable:
    return _iterator(trace, owner, "keys")


@_of_views("__iter__")
def iterate_view(trace: Trace, view: DictViewVariable, /) -> Variable:
    return _iterator(trace, _owner(trace, view), view.form)


@DISPATCHER.methods(DictVariable | DictViewVariable, dict, collections.OrderedDict, *_VIEWS)("__reversed__")
def backwards(trace: Trace, variable: Variable, /) -> Variable | None:
    owner, kind = (
        (_owner(trace, variable), variable.form) if isinstance(variable, DictViewVariable) else (variable, "keys")
    )
    return _simulated_iterator(trace, owner, kind, reversed) if isinstance(owner, DictVariable) else None


@_of_views("__len__")
def view_length(trace: Trace, view: DictViewVariable, /) -> Variable:
    return trace.apply(dict.__len__, _owner(trace, view))


@_of_views("__contains__")
def view_contains(trace: Trace, view: DictViewVariable, key: Variable, /) -> Variable | None:
    return trace.apply(dict.__contains__, _owner(trace, view), key) if view.form == "keys" else None


def _register_equality(name: str) -> None:
    @DISPATCHER.methods(DictVariable, dict)(f"__{name}__")
    def equality(trace: Trace, owner: DictVariable, other: Variable, /) -> Variable | None:
        other = trace.resolve(other)
        if not isinstance(other, DictVariable):
            return None if isinstance(other, RealVariable) else NOT_IMPLEMENTED
        keys = owner.keys(trace)
        if set(keys) != set(other.keys(trace)):
            return ConstantVariable(name == "ne")
        values = (TupleVariable([each.get(trace, key) for key in keys]) for each in (owner, other))
        return trace.apply(getattr(operator, name), *values)


_register_equality("eq")
_register_equality("ne")
