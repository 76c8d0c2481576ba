"""`heapq`, `bisect.insort`, and the sorting of real lists."""

from __future__ import annotations

import bisect
import heapq
import operator

from sot import primitives as p
from sot.ir.sizes import less
from sot.ir.types import OBJECT
from sot.primitives import objects
from sot.variables import polyfills_containers as traced
from sot.variables.base import Result, Variable
from sot.variables.builtins.in_place import ordering
from sot.variables.exceptions import NeedsReal, unsupported
from sot.variables.kinds import boxing, real
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.sequences import length_of
from sot.variables.kinds.values import FALSE, NONE, ConstantVariable
from sot.variables.semantics.conversions import index_of
from sot.variables.semantics.dispatcher import DISPATCHER, handles
from sot.variables.state.trace import Trace


def _register_heap_function(name: str, arity: int, *, takes_first: bool = False) -> None:
    @handles(getattr(heapq, name))
    def operate(trace: Trace, heap: Variable, /, *args: Variable) -> Result | None:
        found = boxing.as_real(trace, heap) if trace.class_of(heap) is list and len(args) == arity else None
        if found is None:
            return None
        if found.view_of:
            raise NeedsReal(found.view_of)
        if takes_first:
            trace.builder.require(less(0, length_of(trace, found)))
        return trace.delegate(getattr(traced, name), found, *args)


_register_heap_function("heappush", 1)
_register_heap_function("heappop", 0, takes_first=True)
_register_heap_function("heapreplace", 1, takes_first=True)
_register_heap_function("heappushpop", 1)
_register_heap_function("heapify", 0)


def _register_sifting(function: object, by_steps: object, natively: object) -> None:
    @handles(function, receiver=RealVariable)
    def sift(trace: Trace, heap: RealVariable, /, *positions: Variable) -> Result:
        if not ordering.is_natively_ordered(trace, heap.items):
            return trace.delegate(by_steps, heap, *positions)
        real.change(trace, natively, heap, *(index_of(trace, each) for each in positions), can_fail=True)
        return NONE


_register_sifting(traced.rise, traced.rise_by_steps, objects.rise)
_register_sifting(traced.sink, traced.sink_by_steps, objects.sink)


@handles(traced.swap, receiver=RealVariable)
def swap(trace: Trace, heap: RealVariable, first: Variable, second: Variable, /) -> Variable:
    real.change(trace, objects.swap, heap, index_of(trace, first), index_of(trace, second), can_fail=True)
    return NONE


def _register_insertion(function: object) -> None:
    @handles(function)
    def insort(trace: Trace, /, a: Variable, x: Variable) -> Result:
        return trace.delegate(traced.insort, ConstantVariable(function is bisect.insort_left), a, x)


_register_insertion(bisect.insort_left)
_register_insertion(bisect.insort_right)


@DISPATCHER.methods(RealVariable, list)("sort")
def sort(trace: Trace, owner: RealVariable, /, *, key: Variable = NONE, reverse: Variable = FALSE) -> Result:
    return trace.delegate(traced.sort, owner, key, trace.apply(bool, trace.apply(operator.index, reverse)))


@handles(traced.in_order)
def in_order(trace: Trace, items: Variable, keys: Variable, reverse: Variable, /) -> Variable:
    real_items, real_keys = boxing.as_real(trace, items), boxing.as_real(trace, keys)
    assert real_items is not None and real_keys is not None
    if not ordering.is_comparable(trace, real_keys.items):
        raise unsupported(
            "the order depends on data, and on a class's own comparison", "give `key=` a number or a tuple"
        )
    operands = real_items.operand, real_keys.operand, boxing.boxed(trace, reverse)
    op = p.Call("sorted", 0, function=traced.in_order, is_fresh=True)
    return real_items.like(trace.builder.emit(op, operands, OBJECT, can_fail=True))


@handles(traced.put_in_order)
def put_in_order(trace: Trace, items: Variable, keys: Variable, reverse: Variable, /) -> Variable:
    """A comparison that raises leaves the list half sorted, so a copy is sorted first and CPython redoes a failure."""
    ordered = in_order(trace, items, keys, reverse)
    return trace.apply(operator.setitem, items, trace.literal(slice(None)), ordered)
