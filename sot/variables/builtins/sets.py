"""Methods of sets."""

from __future__ import annotations

import operator
from typing import Any

from sot.ir.errors import NeedsConstant
from sot.variables import limits, polyfills, polyfills_containers
from sot.variables.base import Result, Variable
from sot.variables.exceptions import NeedsReal, Restart, TooMany
from sot.variables.immutables import is_immutable
from sot.variables.kinds import boxing, runtime_lists
from sot.variables.kinds.errors import python_error
from sot.variables.kinds.mappings import DictVariable, DictViewVariable, SetVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import NONE, NOT_IMPLEMENTED, ConstantVariable, SymbolicScalarVariable, from_operand
from sot.variables.semantics import folding
from sot.variables.semantics.constants import as_key
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.semantics.iterables import stand_in, unpack, unpack_lazily
from sot.variables.state.trace import Trace

_of_sets = DISPATCHER.methods(SetVariable, set)
_of_both = DISPATCHER.methods(SetVariable | ConstantVariable, set, frozenset)


def members(trace: Trace, variable: Variable, *, ordered: bool) -> Any:
    """A real set with the same members, or None if it is no set."""
    variable = trace.resolve(variable)
    if isinstance(variable, SetVariable):
        return variable.members(trace, ordered=ordered)
    if isinstance(variable, RealVariable) and (variable.cls is set or variable.cls is frozenset):
        raise NeedsConstant("which members a set has is known only at run time", [variable.operand])
    return variable.value if isinstance(variable, ConstantVariable) and variable.cls is frozenset else None


@_of_sets("add")
def add(trace: Trace, owner: SetVariable, item: Variable, /) -> Variable:
    owner.edit(trace, "add", as_key(trace, item))
    return NONE


@_of_sets("discard")
def discard(trace: Trace, owner: SetVariable, item: Variable, /) -> Variable:
    owner.edit(trace, "discard", as_key(trace, item))
    return NONE


@_of_sets("remove")
def remove(trace: Trace, owner: SetVariable, item: Variable, /) -> Variable:
    if not owner.contains(trace, as_key(trace, item)):
        raise python_error(trace, KeyError, [item])
    return discard(trace, owner, item)


@_of_sets("update")
def update(trace: Trace, owner: SetVariable, /, *sources: Variable) -> Result | None:
    if len(sources) == 1 and not issubclass(trace.class_of(sources[0]), set | frozenset | dict):
        return trace.delegate(polyfills.extend, trace.known(set.add), owner, sources[0])
    for source in map(trace.resolve, sources):
        if trace.resolve(owner) is not owner:  # An earlier source has made it real.
            trace.apply(set.update, owner, source)
            continue
        if isinstance(source, ConstantVariable) and source.cls is frozenset:
            owner.edit(trace, "update", source.value)
        elif isinstance(source, SetVariable):
            real = members(trace, source, ordered=False)
            if source.tracker:
                return None
            if is_immutable(frozenset(real)):
                owner.edit(trace, "update", frozenset(real))
            else:  # The order of objects that are hashed by address is anybody's guess.
                for member in real:
                    owner.edit(trace, "add", member)
        elif isinstance(source, RealVariable) and source.cls in (set, frozenset, dict):
            raise NeedsConstant("which members a set gets is known only at run time", [source.operand])
        elif isinstance(source, DictVariable) and source.cls is dict and is_immutable(keys := (*source.keys(trace),)):
            owner.edit(trace, "update", keys)
        elif source.cls in (set, dict):
            for item in unpack(trace, source):
                add(trace, owner, item)
        else:
            trace.apply(polyfills.extend, trace.known(set.add), owner, source)
    return NONE


@_of_sets("__init__")
def initialise(trace: Trace, owner: SetVariable, source: Variable | None = None, /) -> Result | None:
    if owner.tracker or owner.edits(trace):
        return None
    return update(trace, owner, source) if source else NONE


@handles(frozenset)
def freeze(trace: Trace, source: Variable, /) -> Result | None:
    before = trace.checkpoint()
    try:
        real = members(trace, source, ordered=True)
        if real is None:
            real = [as_key(trace, item) for item in unpack(trace, source)]
            real = dict.fromkeys(real) if trace.class_of(source) is dict else real
        frozen = frozenset(real)
    except (NeedsConstant, TooMany) as error:
        if isinstance(error, NeedsConstant):
            trace.interpreter.learn_constant(error.values, if_short=True)
    else:
        return ConstantVariable(frozen) if is_immutable(frozen) else None
    trace.roll_back(before)
    if (cls := trace.class_of(source)) is frozenset:
        return source
    if issubclass(cls, set | frozenset | dict):  # CPython makes room for these at once, which decides the order.
        return trace.delegate(polyfills_containers.converted, trace.known(frozenset), source) if cls is set else None
    return trace.delegate(polyfills_containers.frozen, trace.known(frozenset), source)


@_of_sets("copy")
def copy(trace: Trace, owner: SetVariable, /) -> Variable | None:
    made = SetVariable.new(trace)
    return made if update(trace, made, owner) else None


@_of_sets("__ior__")
def update_in_place(trace: Trace, owner: SetVariable, other: Variable, /) -> Variable | None:
    if members(trace, other, ordered=False) is None:
        return NOT_IMPLEMENTED
    return owner if update(trace, owner, other) else None


@_of_sets("__len__")
def length(trace: Trace, owner: SetVariable, /) -> Variable:
    return from_operand(owner.length(trace))


@_of_both("__contains__")
def contains(trace: Trace, owner: Variable, item: Variable, /) -> Result | None:
    is_long = isinstance(owner, SetVariable) and owner.tracker and set.__len__(owner.value) > limits.SHORT_LIST
    if isinstance(trace.resolve(item), SymbolicScalarVariable) and not is_long:
        real = members(trace, owner, ordered=False)
        if len(real) <= limits.SHORT_LIST and all(type(member) in (int, float, bool) for member in real):
            return trace.delegate(polyfills.contains, trace.literal(tuple(real)), item)
    if isinstance(owner, ConstantVariable) and not folding.is_foldable(trace, item) and not trace.resolve(item).tracker:
        return None  # It is looked up at run time.
    key = as_key(trace, item)
    is_member = (
        owner.contains(trace, key) if isinstance(owner, SetVariable) else key in members(trace, owner, ordered=False)
    )
    return ConstantVariable(is_member)


@_of_both("__iter__")
def iterate(trace: Trace, owner: Variable, /) -> Variable:
    is_long = isinstance(owner, SetVariable) and owner.tracker and set.__len__(owner.value) > limits.SHORT_LIST
    if is_long and isinstance(owner, SetVariable) and runtime_lists.may_choose_real(trace, owner):
        return trace.apply(set.__iter__, boxing.in_place(trace, owner))
    if (place := trace.interpreter.origin()) in trace.speculation.real_iterations and isinstance(owner, SetVariable):
        raise NeedsReal(owner)
    items = TupleVariable([trace.literal(member) for member in members(trace, owner, ordered=True)])
    start = ConstantVariable((place, _edit_count(trace, owner)))
    return stand_in(trace, type(iter(set())), polyfills.set_members, owner, items, start)


def _edit_count(trace: Trace, owner: Variable) -> int | None:
    return len(owner.edits(trace)) if isinstance(owner := trace.resolve(owner), SetVariable) else None


@handles(polyfills.check_set)
def check_unchanged(trace: Trace, owner: Variable, size: Variable, start: Variable, /) -> Variable:
    """Only CPython's own iterator knows which members come after a change."""
    start = trace.resolve(start)
    assert isinstance(start, ConstantVariable)
    place, count = start.value
    if _edit_count(trace, owner) != count:
        trace.speculation.real_iterations.add(place)
        raise Restart
    return NONE


def _register_query(name: str) -> None:
    @_of_both(name)
    def query(trace: Trace, owner: Variable, other: Variable, /) -> Variable:
        real = members(trace, other, ordered=False)
        if real is None and name.startswith("__"):
            return NOT_IMPLEMENTED
        if real is None and name in ("issuperset", "isdisjoint"):  # These stop at the first item that decides.
            found = (
                as_key(trace, item) in members(trace, owner, ordered=False) for item in unpack_lazily(trace, other)
            )
            return ConstantVariable(all(found) if name == "issuperset" else not any(found))
        real = {as_key(trace, item) for item in unpack(trace, other)} if real is None else real
        return ConstantVariable(getattr(set(members(trace, owner, ordered=False)), name)(real))


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "issubset", "issuperset", "isdisjoint"):
    _register_query(_name)


def _register_combination(*names: str) -> None:
    @_of_sets(*names)
    def combine(trace: Trace, owner: SetVariable, other: Variable, /) -> Variable | None:
        other = trace.resolve(other)
        if owner.tracker or other.tracker or members(trace, other, ordered=True) is None:
            return None
        real = getattr(members(trace, owner, ordered=True), names[0])(members(trace, other, ordered=True))
        made = trace.literal(real)
        return made if list(members(trace, made, ordered=True)) == list(real) else None


_register_combination("union", "__or__")
_register_combination("intersection", "__and__")
_register_combination("difference", "__sub__")
_register_combination("symmetric_difference", "__xor__")


@DISPATCHER.methods(DictViewVariable, type({}.keys()))("__eq__")
def same_keys(trace: Trace, view: DictViewVariable, other: Variable, /) -> Variable | None:
    other = trace.resolve(other)
    if other.cls is not view.cls and members(trace, other, ordered=False) is None:
        return None
    mine, theirs = ({as_key(trace, item) for item in unpack(trace, each)} for each in (view, other))
    return ConstantVariable(operator.eq(mine, theirs))
