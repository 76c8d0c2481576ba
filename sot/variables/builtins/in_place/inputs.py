"""Which objects from outside are real."""

from __future__ import annotations

import array

from guards import Tracker
from sot.variables.base import Variable
from sot.variables.kinds import boxing, real
from sot.variables.semantics import factory
from sot.variables.state import sampling
from sot.variables.state.forms import MIXED
from sot.variables.state.trace import Trace


@factory.FACTORY.rule(before=factory.mutables)
def real_objects(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    cls, inputs = type(value), trace.objects.inputs
    is_buffer = cls is array.array or cls is bytearray
    if not (is_buffer or id(value) in inputs or tracker in trace.forms.real):
        return None
    kind = sampling.kind_of_value(value)
    if kind is None or kind.layout is MIXED or not (is_buffer or kind.parts or sampling.is_instance_class(cls)):
        return None
    if simulated := trace.heap.tracked.get(id(value)):
        boxing.make_real(trace, simulated)
    trace.guards.pin_type(tracker, value)
    made = real.from_outside(trace, tracker, value)
    inputs.setdefault(id(value), []).append(made)
    return made
