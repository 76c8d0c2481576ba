"""The two compiled methods of `random.Random`, on which all the others rest."""

from __future__ import annotations

import random

from sot.ir.graph import Value
from sot.ir.sizes import INT_MAX, at_least
from sot.ir.types import FLOAT, INT
from sot.variables.base import Variable
from sot.variables.kinds import real
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.values import from_operand, size_of
from sot.variables.semantics.dispatcher import handles
from sot.variables.state.trace import Trace


@handles(random.Random.random, receiver=RealVariable)
def fraction(trace: Trace, generator: RealVariable, /) -> Variable:
    return from_operand(real.take(trace, random.Random.random, generator, gives=Value(FLOAT)))


@handles(random.Random.getrandbits, receiver=RealVariable)
def bits(trace: Trace, generator: RealVariable, count: Variable, /) -> Variable | None:
    if trace.class_of(count) is not int:
        return None
    width = size_of(trace.resolve(count))
    trace.builder.require(at_least(width, 1))
    trace.builder.require(at_least(INT_MAX.bit_length(), width))
    return from_operand(real.take(trace, random.Random.getrandbits, generator, width, gives=Value(INT, 0, INT_MAX)))
