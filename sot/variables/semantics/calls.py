"""What calling a Variable does."""

from __future__ import annotations

import functools
import inspect
import types

from guards import DerivedTracker
from opcodes import decode
from sot.ir.errors import WouldRaise
from sot.variables import libraries
from sot.variables.base import MISSING, Arguments, Keywords, Result, Tail, Variable
from sot.variables.binding import binder
from sot.variables.exceptions import BreakKind, GraphBreak
from sot.variables.kinds.callables import (
    BuiltinVariable,
    CallableVariable,
    NumpyApiVariable,
    PartialVariable,
    TensorFunctionVariable,
    UserDefinedFunctionVariable,
    is_placeholder,
)
from sot.variables.kinds.classes import ClassVariable
from sot.variables.kinds.generators import UserDefinedGeneratorVariable
from sot.variables.kinds.mappings import DictVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.kinds.values import is_none
from sot.variables.semantics import bridge, python_draws, refusals
from sot.variables.semantics.descriptors import call_special
from sot.variables.semantics.dispatcher import DISPATCHER
from sot.variables.semantics.instantiation import instantiate
from sot.variables.semantics.iterables import unpack
from sot.variables.state.trace import Trace

_SINGLE_DISPATCH = functools.singledispatch(abs).dispatch.__code__  # It only looks a class up, so a guard can call it.
_API = NumpyApiVariable, TensorFunctionVariable
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE


def invoke(trace: Trace, callee: Variable, args: Arguments, kwargs: Keywords | None = None) -> Result:
    callee, kwargs = trace.resolve(callee), kwargs or {}
    if isinstance(callee, _API) and (drawn := python_draws.call(trace, callee, args, kwargs)):
        return drawn
    match callee:
        case NumpyApiVariable():
            return bridge.call(trace, callee.value, args, kwargs)
        case BuiltinVariable():
            return DISPATCHER.call(trace, callee.value, args, kwargs)
        case CallableVariable():
            return callee.call(trace, args, kwargs)
        case UserDefinedFunctionVariable():
            return _call_function(trace, callee, args, kwargs)
        case TensorFunctionVariable():
            return bridge.call_method(trace, callee.children[0], callee.form, args, kwargs)
        case ClassVariable():
            return instantiate(trace, callee, args, kwargs)
        case PartialVariable() if callee.cls is functools.partial:
            return _call_partial(trace, callee, args, kwargs)
    return call_special(trace, callee, "__call__", args, kwargs)


def _call_function(trace: Trace, function: UserDefinedFunctionVariable, args: Arguments, kwargs: Keywords) -> Result:
    code = function.code(trace)
    if code is _SINGLE_DISPATCH and function.tracker and len(args) == 1 and not kwargs:
        cls = trace.resolve(args[0])
        if isinstance(cls, ClassVariable) and cls.tracker and cls.cls is type:
            return trace.wrap(DerivedTracker("{0}({1})", function.tracker, cls.tracker), function.value(cls.value))
    _check_traceable(trace, function, code, [*args, *kwargs.values()])
    slots = _bind_parameters(trace, function, code, args, kwargs)
    cells = unpack(trace, trace.read(function, "__closure__")) if code.co_freevars else ()
    slots += [MISSING] * (len(decode(code).slot_names) - len(slots) - len(cells))
    slots += cells
    if code.co_flags & inspect.CO_GENERATOR:
        return UserDefinedGeneratorVariable.new(trace, function, code, slots)
    return Tail(lambda: trace.interpreter.inline(function, slots))


def _check_traceable(
    trace: Trace, function: UserDefinedFunctionVariable, code: types.CodeType, args: Arguments
) -> None:
    """Break at a call of a function that has to run in CPython."""
    name = code.co_qualname
    if function.tracker and libraries.is_disabled(function.value):
        raise GraphBreak(BreakKind.REQUESTED, f"`{name}` is marked with sot.disable")
    if function.tracker and (library := libraries.library_of(function.value)):
        cause = refusals.opaque_call(function.value, name, library, args)
        cause.reads_locals = library in ("pandas", "inspect", "pdb", "traceback")
        raise cause
    if code.co_flags & _ASYNCHRONOUS:
        raise GraphBreak(BreakKind.UNSUPPORTED, f"`{name}` is a coroutine, and runs in CPython")
    if code in trace.speculation.real_generators:
        reason = f"the generator `{name}` is dropped inside a `try` or `with`, so CPython has to finalise it"
        raise GraphBreak(BreakKind.UNSUPPORTED, reason, "run it to its end, or close it")


def _bind_parameters(
    trace: Trace, function: UserDefinedFunctionVariable, code: types.CodeType, args: Arguments, kwargs: Keywords
) -> list[Variable]:
    """The parameters' values, in the order of their slots. Defaults are read, and so guarded, only if needed."""
    named = code.co_argcount + code.co_kwonlyargcount
    is_starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    if len(args) == code.co_argcount == named and not kwargs and not is_starred:
        return list(args)
    defaults = kwdefaults = None
    if len(args) < code.co_argcount and not is_none(given := trace.resolve(trace.read(function, "__defaults__"))):
        defaults = tuple(unpack(trace, given))
    if not kwargs.keys() >= set(code.co_varnames[code.co_argcount : named]):
        given = trace.resolve(trace.read(function, "__kwdefaults__"))
        kwdefaults = dict(given.entries(trace)) if isinstance(given, DictVariable) else None
    try:
        bound = binder(code, defaults, kwdefaults)(*args, **kwargs)
    except TypeError:
        raise WouldRaise from None
    starred = [TupleVariable(x) if type(x) is tuple else DictVariable.new(trace, x.items()) for x in bound[named:]]
    return [*bound[:named], *starred]


def _call_partial(trace: Trace, partial: PartialVariable, args: Arguments, kwargs: Keywords) -> Result:
    function, given, keywords = (trace.resolve(trace.read(partial, part)) for part in partial.PARTS)
    assert isinstance(keywords, DictVariable)
    leading = unpack(trace, given)
    if any(is_placeholder(trace, item) for item in leading):
        raise GraphBreak(BreakKind.UNSUPPORTED, "a `partial` with placeholders is not captured")
    return invoke(trace, function, [*leading, *args], {**dict(keywords.entries(trace)), **kwargs})
