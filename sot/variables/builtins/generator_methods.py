"""Methods of generators."""

from __future__ import annotations

import types

from sot.ir.errors import WouldRaise
from sot.variables.base import EXHAUSTED, UnionVariable, Variable
from sot.variables.exceptions import Raised
from sot.variables.kinds.errors import as_exception, python_error
from sot.variables.kinds.generators import FINISHED, Suspended, UserDefinedGeneratorVariable
from sot.variables.kinds.values import (
    NONE,
    is_none,
)
from sot.variables.semantics.dispatcher import DISPATCHER
from sot.variables.semantics.iterables import unless_exhausted
from sot.variables.state.trace import Trace


def stop_iteration(trace: Trace, iterator: Variable) -> Variable:
    returned = trace.read(iterator, "returned") if isinstance(iterator, UserDefinedGeneratorVariable) else NONE
    if isinstance(iterator, UserDefinedGeneratorVariable):
        trace.heap.write(iterator, "returned", NONE)
    raise python_error(trace, StopIteration, [] if is_none(trace.resolve(returned)) else [returned])


_of_generators = DISPATCHER.methods(UserDefinedGeneratorVariable, types.GeneratorType)


@_of_generators("__next__", "send")
def send(trace: Trace, generator: UserDefinedGeneratorVariable, value: Variable = NONE, /) -> Variable:
    frame = trace.resolve(trace.read(generator, "frame"))
    if isinstance(frame, Suspended) and frame.form is None and not is_none(trace.resolve(value)):
        raise WouldRaise
    return unless_exhausted(
        trace, trace.interpreter.resume(generator, value), lambda item: item, lambda: stop_iteration(trace, generator)
    )


@_of_generators("__iter__")
def itself(trace: Trace, generator: Variable, /) -> Variable:
    return generator


@_of_generators("throw")
def throw(trace: Trace, generator: UserDefinedGeneratorVariable, thrown: Variable, /, *legacy: Variable) -> Variable:
    if legacy:  # `contextlib` on Python 3.11 passes the class, the instance and the traceback.
        if (
            not _THROW_TAKES_THREE
            or len(legacy) != 2
            or trace.class_of(legacy[0]) is not getattr(thrown, "value", None)
        ):
            raise WouldRaise
        thrown = legacy[0]
    item = trace.interpreter.resume(generator, as_exception(trace, thrown), throws=True)
    return unless_exhausted(trace, item, lambda item: item, lambda: stop_iteration(trace, generator))


_THROW_TAKES_THREE = "deprecated" not in (types.GeneratorType.throw.__doc__ or "")


@_of_generators("close")
def close(trace: Trace, generator: UserDefinedGeneratorVariable, /) -> Variable:
    if trace.resolve(trace.read(generator, "frame")) is FINISHED:
        return NONE
    try:
        item = trace.interpreter.resume(generator, python_error(trace, GeneratorExit, []).exception, throws=True)
    except Raised as raised:
        if not issubclass(raised.exception.cls, GeneratorExit):
            raise
        return NONE
    if isinstance(item, UnionVariable) or item is not EXHAUSTED or not is_none(trace.read(generator, "returned")):
        raise WouldRaise
    return NONE
