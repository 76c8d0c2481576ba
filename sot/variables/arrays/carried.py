"""Arrays that the graph cannot compute with, such as those of objects or text. It can still tell their shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from guards import GetAttrTracker, Guard, Tracker, predicates
from sot.ir.errors import WouldRaise
from sot.ir.sizes import Size, product
from sot.variables.arrays.requests import Rules, members
from sot.variables.base import Variable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import ConstantVariable, from_operand
from sot.variables.semantics import factory
from sot.variables.state.inputs import shape_tracker
from sot.variables.state.trace import Trace

RULES = Rules()


class CarriedArrayVariable(ObjectVariable):
    """Always one from outside."""

    tracker: Tracker

    def shape(self, trace: Trace) -> list[Size]:
        trace.guards.add(Guard.equals(GetAttrTracker(self.tracker, "ndim"), self.value.ndim))
        return [trace.inputs.size(shape_tracker(self.tracker, n), size) for n, size in enumerate(self.value.shape)]


@factory.FACTORY.rule(before=factory.mutables)
def carried_arrays(trace: Trace, tracker: Tracker, value: Any) -> Variable | None:
    if type(value) is not np.ndarray:
        return None
    kind = GetAttrTracker(GetAttrTracker(tracker, "dtype"), "kind")  # Dates or records deserve another translation.
    trace.guards.add(Guard(predicates.EQUALS, kind, value=value.dtype.kind))
    return factory.tracked_object(trace, tracker, value, CarriedArrayVariable)


@RULES(np.shape, *members("shape"))
def shape(trace: Trace, _: object, x: CarriedArrayVariable, /) -> Variable:
    return TupleVariable([*map(from_operand, x.shape(trace))])


@RULES(np.ndim, *members("ndim"))
def rank(trace: Trace, _: object, x: CarriedArrayVariable, /) -> Variable:
    return ConstantVariable(len(x.shape(trace)))


@RULES(np.size, *members("size"))
def size(trace: Trace, _: object, x: CarriedArrayVariable, /) -> Variable:
    return from_operand(product(x.shape(trace)))


@RULES(*members("__len__"))
def length(trace: Trace, _: object, x: CarriedArrayVariable, /) -> Variable:
    if not (sizes := x.shape(trace)):
        raise WouldRaise
    return from_operand(sizes[0])


@RULES(*members("dtype", "itemsize", "nbytes"))
def attribute(trace: Trace, descriptor: Any, x: CarriedArrayVariable, /) -> Variable:
    return trace.wrap(GetAttrTracker(x.tracker, descriptor.__name__), descriptor.__get__(x.value))


@RULES(np.asarray, np.asanyarray)
def as_array(trace: Trace, _: object, x: CarriedArrayVariable, /) -> Variable:
    return x
