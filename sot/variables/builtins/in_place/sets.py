"""Methods of real sets and frozensets."""

from __future__ import annotations

from sot.ir.graph import Held, Operand
from sot.ir.types import BOOL
from sot.primitives import objects
from sot.variables import polyfills, polyfills_containers
from sot.variables.base import Result, Variable
from sot.variables.builtins.in_place import keys, ordering
from sot.variables.kinds import boxing, real
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.real_iterators import RealIterator
from sot.variables.kinds.values import (
    NONE,
    ConstantVariable,
    from_operand,
)
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.state import sampling
from sot.variables.state.forms import Form
from sot.variables.state.trace import Trace

_of_sets = DISPATCHER.methods(RealVariable, set)
_of_both = DISPATCHER.methods(RealVariable, set, frozenset)


@_of_both("__len__")
def set_length(trace: Trace, owner: RealVariable, /) -> Variable:
    return from_operand(real.count(trace, vars(owner.cls)["__len__"], owner.operand))


@_of_both("__contains__")
def is_member(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    return _is_member(trace, owner.operand, owner.items, item)


def _is_member(trace: Trace, members: Operand, held: Form, item: Variable) -> Variable:
    return from_operand(
        real.compute(trace, objects.is_member, members, keys.operand(trace, item, held), gives=BOOL, can_fail=True)
    )


@handles(frozenset.__contains__, receiver=ConstantVariable)
def is_among(trace: Trace, members: ConstantVariable, item: Variable, /) -> Variable:
    return _is_member(trace, Held(members.value), Form(), item)


@_of_sets("add")
def add(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
    real.change(trace, set.add, owner, keys.operand(trace, item, owner.items, is_stored=True), can_fail=True)
    return NONE


def _register_removal(name: str) -> None:
    @_of_sets(name)
    def remove(trace: Trace, owner: RealVariable, item: Variable, /) -> Variable:
        real.change(trace, vars(set)[name], owner, keys.operand(trace, item, owner.items), can_fail=True)
        return NONE


_register_removal("discard")
_register_removal("remove")


@_of_sets("clear")
def clear_set(trace: Trace, owner: RealVariable, /) -> Variable:
    real.change(trace, set.clear, owner)
    return NONE


@_of_both("copy")
def copy_set(trace: Trace, owner: RealVariable, /) -> Variable:
    return owner.like(real.create(trace, vars(owner.cls)["copy"], owner.operand))


@_of_both("__iter__")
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


def _operand(trace: Trace, owner: RealVariable, other: Variable, *classes: type) -> RealVariable | None:
    """As a real container of one of the classes, if CPython can compare the members of the two on its own."""
    found = boxing.as_real(trace, other) if sampling.is_among(trace.class_of(other), classes) else None
    if found is not None:
        owner.items.unite(found.parts[sampling.KEYS] if issubclass(found.cls, dict) else found.items)
    return found if found and ordering.is_hashable(trace, owner.items) else None


@_of_sets("update", "__init__")
def update_set(trace: Trace, owner: RealVariable, source: Variable, /) -> Result | None:
    if other := _operand(trace, owner, source, *_SETS, dict):
        real.change(trace, set.update, owner, other.operand)
        return NONE
    if issubclass(trace.class_of(source), set | frozenset | dict):
        return None  # CPython makes room for these at once, which decides the order.
    return trace.delegate(polyfills.extend, trace.known(set.add), owner, source)


def _register_operation(cls: type, name: str, gives: str) -> None:
    method, classes = vars(cls)[name], _SETS if name.startswith("__") else (*_SETS, list, tuple, dict)

    @handles(method, receiver=RealVariable)
    def operate(trace: Trace, owner: RealVariable, given: Variable, /) -> Variable | None:
        other = _operand(trace, owner, given, *classes)
        if other is None:
            return None
        if gives == "set":
            return owner.like(real.create(trace, method, owner.operand, other.operand, can_fail=True))
        if gives == "bool":
            return from_operand(real.compute(trace, method, owner.operand, other.operand, gives=BOOL, can_fail=True))
        real.change(trace, method, owner, other.operand, can_fail=True)
        return owner if name.startswith("__") else NONE


_SETS = set, frozenset
_OPERATIONS = {
    "set": "union intersection difference symmetric_difference __or__ __and__ __sub__ __xor__",
    "bool": "issubset issuperset isdisjoint __eq__ __ne__ __lt__ __le__ __gt__ __ge__",
    "change": "__ior__ __iand__ __isub__ __ixor__ difference_update intersection_update",
}
for _cls in _SETS:
    for _gives, _names in _OPERATIONS.items():
        for _name in filter(vars(_cls).__contains__, _names.split()):
            _register_operation(_cls, _name, _gives)
