"""Predicts how a loop's header has to be widened, so that tracing its body starts at the fixpoint.

An inner loop is traced anew on each pass over the loop around it, and every loop on each attempt. If each found its
fixpoint from scratch, the passes would multiply. A `Widening` holds nothing of the attempt that it was learnt in.
"""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from sot.executor.paths import Path
from sot.ir.graph import Value, type_of
from sot.ir.sizes import SIZE_MAX, Expr, Size
from sot.ir.types import INT, OBJECT, ArrayType, Type
from sot.variables.base import MISSING, Composite, Marker, Mutable, UnionVariable, Unread, Variable
from sot.variables.kinds.instances import Member
from sot.variables.kinds.iterators import IteratorVariable
from sot.variables.kinds.mappings import Item
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.values import (
    ArrayVariable,
    ConstantVariable,
    RuntimeObjectVariable,
    SymbolicScalarVariable,
    from_operand,
    scalar_operand,
)
from sot.variables.state.forms import Kind
from sot.variables.state.heap import NO_SLOTS, forwarded
from sot.variables.state.speculation import Widen, Widening
from sot.variables.state.trace import Trace

_FRAME = "frame"  # In a widening's keys, it stands for the owner of the frame's values.


def signature(entry: Path) -> Hashable:
    """Equal for states that the same loop is likely to widen in the same way."""
    return tuple(map(_kind, entry.values))


def _kind(variable: Variable) -> Hashable:
    if isinstance(variable, UnionVariable):
        return tuple(map(_kind, variable.alternatives.values()))
    if isinstance(variable, ArrayVariable):
        return variable.type.dtype, variable.type.ndim
    return variable.tracker if isinstance(variable, Unread) else id(variable.cls)


def guessed(trace: Trace, entry: Path, stored: Iterable[int], advanced: Sequence[IteratorVariable]) -> Widening:
    """For a loop that has not been traced: what it assigns keeps its type, and its iterators move on."""
    routes = {owner: route for route, owner in _owners(trace, entry).items()} if advanced else {}
    positions = [(routes[each], "position") for each in advanced if each in routes]
    return dict.fromkeys([*((_FRAME, slot) for slot in stored if slot not in entry.dead), *positions], _another)


def learnt(trace: Trace, entry: Path, header: Path) -> Widening:
    """For a loop that was entered in the one state, and whose header has come to be the other."""
    found = {(_FRAME, n): _learnt(trace, *pair) for n, pair in enumerate(zip(entry.values, header.values, strict=True))}
    widening: dict[tuple[Hashable, Hashable], Widen | None] = dict(found.items())
    for route, owner in _owners(trace, entry).items():
        before, slots = entry.objects.get(owner, NO_SLOTS), header.objects.get(owner, NO_SLOTS)
        for key in filter(_is_portable, slots if slots is not before else ()):
            widening[route, key] = _learnt(trace, before.get(key) or trace.initial(owner, key), slots[key])
    return {place: widen for place, widen in widening.items() if widen}


def back_edge(trace: Trace, entry: Path, widening: Widening) -> Path:
    """A made-up state that differs from the entry in the widening's places."""

    def widened(widen: Widen, now: Variable) -> Variable:
        looked_at = trace.resolve(now) if isinstance(now, Unread) else forwarded(entry.objects, now)
        return now if (made := widen(looked_at)) is looked_at else made

    values, objects = list(entry.values), dict(entry.objects)
    owners = _owners(trace, entry) if any(route != _FRAME for route, _ in widening) else {}
    for (route, key), widen in widening.items():
        if route == _FRAME and isinstance(key, int):
            values[key] = widened(widen, values[key])
        elif (owner := owners.get(route)) and (key in objects.get(owner, NO_SLOTS) or owner.tracker):
            slots = objects.get(owner, NO_SLOTS)
            objects[owner] = {**slots, key: widened(widen, slots.get(key) or trace.initial(owner, key))}
    return replace(entry, values=tuple(values), objects=objects)


def _owners(trace: Trace, entry: Path) -> dict[Hashable, Mutable]:
    """The simulated objects, each by its tracker or by the way to it from the frame."""
    found: dict[Hashable, Mutable] = {owner.tracker: owner for owner in trace.heap.tracked.values()}
    pending, seen = collections.deque[tuple[Hashable, Variable]](enumerate(entry.values)), set[Variable]()
    while pending:
        route, variable = pending.popleft()
        if variable.tracker is not None or variable in seen:
            continue
        seen.add(variable)
        if isinstance(variable, Mutable):
            found[route] = variable
            slots = entry.objects.get(variable, NO_SLOTS)
            pending += (((route, key), slots[key]) for key in slots if _is_portable(key))
        elif isinstance(variable, Composite):
            pending += (((route, position), child) for position, child in enumerate(variable.children))
    return found


def _is_portable(key: Hashable) -> bool:
    """Whether a slot's key is the same in another attempt, and is none of the user's objects."""
    return type(key.key) in (str, int) if isinstance(key, Item) else isinstance(key, str | Member)


def _learnt(trace: Trace, before: Variable, settled: Variable) -> Widen | None:
    """Where there is none, the ordinary passes find the change."""
    if settled is before or settled.tracker is not None:
        return None
    before = trace.resolve(before) if isinstance(before, Unread) else before
    match settled:
        case SymbolicScalarVariable():
            return partial(_number, type_of(settled.operand))
        case ArrayVariable() if type(settled) is ArrayVariable and _kind(before) == _kind(settled):
            assert isinstance(before, ArrayVariable)
            return partial(_array, before.type, settled.type)
        case RealVariable():
            return partial(_real, settled.kind)
        case RuntimeObjectVariable(example=None):
            return partial(_object, settled.cls)
        case UnionVariable():
            return partial(_union, [_alternative(trace, before, each) for each in settled.alternatives.values()])
        case Composite() if type(before) is type(settled) and isinstance(before, Composite):
            pairs = zip(before.children, settled.children, strict=False)
            return partial(_composite, type(settled), [_learnt(trace, *pair) for pair in pairs])
    return None


def _alternative(trace: Trace, before: Variable, settled: Variable) -> tuple[Hashable, Widen | None]:
    kind = _kind(settled)
    if isinstance(settled, Marker | ConstantVariable) and settled.tracker is None:
        return kind, lambda now: settled
    return kind, _learnt(trace, _of_kind(before, kind), settled)


def _of_kind(variable: Variable, kind: Hashable) -> Variable:
    alternatives = variable.alternatives.values() if isinstance(variable, UnionVariable) else [variable]
    return next((each for each in alternatives if _kind(each) == kind), MISSING)


# Each of these gives what the variable `now` may have become after a trip, or else that variable.


def _another(now: Variable) -> Variable:
    """A flag is left alone, as it often stays what it is."""
    if isinstance(now, RealVariable):
        return _real(now.kind, now)
    if type(now) is ArrayVariable:
        return _array(now.type, now.type, now)
    number = scalar_operand(now)
    return now if number is None or now.cls is bool else _number(type_of(number), now)


def _number(type: Type, now: Variable) -> Variable:
    return from_operand(Value(type))


def _real(kind: Kind, now: Variable) -> Variable:
    if isinstance(now, RealVariable):
        return now if now.view_of else now.like(Value(OBJECT))
    return RealVariable(Value(OBJECT), kind) if now is MISSING and kind.witness.get() else now


def _object(cls: type, now: Variable) -> Variable:
    return RuntimeObjectVariable(Value(OBJECT), cls)


def _union(widens: Sequence[tuple[Hashable, Widen | None]], now: Variable) -> Variable:
    made = [widen(_of_kind(now, kind)) if widen else _of_kind(now, kind) for kind, widen in widens]
    alternatives = dict(enumerate(each for each in made if each is not MISSING))
    are_distinct = len(set(map(_kind, alternatives.values()))) == len(alternatives)
    return UnionVariable(Expr.of(Value(INT)), alternatives) if are_distinct and len(alternatives) > 1 else now


def _composite(cls: type, widens: Sequence[Widen | None], now: Variable) -> Variable:
    if not isinstance(now, Composite) or type(now) is not cls or len(now.children) != len(widens):
        return now
    return now.with_children([widen(x) if widen else x for widen, x in zip(widens, now.children, strict=True)])


def _array(before: ArrayType, settled: ArrayType, now: Variable) -> Variable:
    if type(now) is not ArrayVariable or (settled.dtype, settled.ndim) != _kind(now):
        return now

    def sizes(was: tuple[Size, ...], became: tuple[Size, ...], current: tuple[Size, ...]) -> tuple[Size, ...]:
        triples = zip(was, became, current, strict=True)
        return tuple(size if a == b else Expr.of(Value(INT, 0, SIZE_MAX)) for a, b, size in triples)

    shape, order = sizes(before.shape, settled.shape, now.type.shape), settled.dense_order()
    if order is None:
        strides = sizes(before.strides, settled.strides, now.type.strides)
    else:
        strides = ArrayType.dense(settled.dtype, shape, order).strides
    return from_operand(Value(replace(now.type, shape=shape, strides=strides)))
