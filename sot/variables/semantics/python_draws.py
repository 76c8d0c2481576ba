"""Draws from `random`. Its own Python methods are traced, so the stream is that of the running version."""

from __future__ import annotations

import random
import types

from guards import ConstTracker, Weak
from sot.ir.graph import Value
from sot.ir.sizes import INT_MAX, INT_MIN
from sot.variables.base import Arguments, Keywords, Result, Variable
from sot.variables.kinds.callables import NumpyApiVariable, TensorFunctionVariable
from sot.variables.kinds.real import RealVariable
from sot.variables.kinds.values import ConstantVariable, RuntimeObjectVariable
from sot.variables.libraries import TRACED_DRAWS
from sot.variables.semantics import attributes
from sot.variables.state import sampling
from sot.variables.state.forms import Kind
from sot.variables.state.trace import Trace

_TAKES: dict[str, tuple[type, ...]] = {
    "randint": (int,),
    "randrange": (int,),
    "choice": (list, tuple, str, range),
    "shuffle": (list,),
    "sample": (list, tuple, range, int),
    "choices": (list, tuple, range, int),
}


def call(
    trace: Trace, callee: NumpyApiVariable | TensorFunctionVariable, args: Arguments, kwargs: Keywords
) -> Result | None:
    """None if it is something else, or is better left as a call-out."""
    given = [*args, *kwargs.values()]
    if isinstance(callee, TensorFunctionVariable):
        receiver, name = trace.resolve(callee.children[0]), callee.form
        if not isinstance(receiver, RuntimeObjectVariable) or receiver.cls is not random.Random:
            return None
        if not _is_traced(trace, name, given):
            return None
        bound = trace.force(attributes.get(trace, _as_instance(trace, receiver.operand), name))
        return trace.invoke(bound, args, kwargs)
    method = callee.value
    is_bound = type(method) is types.MethodType or type(method) is types.BuiltinFunctionType
    if not is_bound or type(method.__self__) is not random.Random or not _is_traced(trace, method.__name__, given):
        return None
    shared = trace.inputs.object(ConstTracker(method.__self__), method.__self__)
    function = getattr(method, "__func__", None) or getattr(random.Random, method.__name__)
    return trace.invoke(trace.known(function), [_as_instance(trace, shared), *args], kwargs)


def _is_traced(trace: Trace, name: str, args: Arguments) -> bool:
    if name != "random" and f"Random.{name}" not in TRACED_DRAWS:
        return False
    given = [trace.resolve(each) for each in args]
    is_huge = any(
        isinstance(x, ConstantVariable) and x.cls is int and not INT_MIN // 2 < x.value < INT_MAX // 2 for x in given
    )
    return not is_huge and all(sampling.is_among(trace.class_of(x), _TAKES.get(name, (int, float))) for x in given)


def _as_instance(trace: Trace, generator: Value) -> Variable:
    for spare in (None, 0.0):  # `gauss` keeps every second value.
        sampling.sample(trace.forms, trace.forms.field(random.Random, "gauss_next"), spare)
    return RealVariable(generator, Kind(Weak(random.Random)))
