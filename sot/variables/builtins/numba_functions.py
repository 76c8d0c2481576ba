"""Functions under `numba.njit`. A call runs the code that Numba has compiled, since its arithmetic is not Python's."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from guards import DerivedTracker, Guard, Tracker
from sot.ir.errors import Unsupported, WouldRaise
from sot.variables.base import Arguments, Keywords, Result, Tail, Variable
from sot.variables.exceptions import BreakKind, GraphBreak
from sot.variables.kinds.callables import CallableVariable, FunctionVariable
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.semantics import bridge, factory
from sot.variables.state.trace import Trace

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher

_REMEDY = "pass it and have it give only numbers, arrays and tuples, or remove Numba's decorator"


def _first_library(function: Dispatcher) -> object:
    """It changes when `recompile` replaces all the function's versions."""
    return next((compiled.library for compiled in function.overloads.values()), None)


class NumbaFunctionVariable(ObjectVariable, FunctionVariable, CallableVariable):
    def call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Result:
        return Tail(lambda: self._add_call(trace, args, kwargs))

    def _add_call(self, trace: Trace, args: Arguments, kwargs: Keywords) -> Variable:
        from sot.ops.numba import calls, signatures

        assert self.tracker is not None
        function = trace.guards.pin_identity(self)
        try:
            result = bridge._Conversion(trace).run(lambda a, k: calls.call(trace.builder, function, a, k), args, kwargs)
        except signatures.NotCompiledYet:
            # Compiling now could take seconds over a call that never happens. If it does, the trace is made again.
            count = DerivedTracker("{count}({0}.overloads)", self.tracker, count=len, phrase="len({0}.signatures)")
            trace.guards.add(Guard.equals(count, len(function.overloads)))
            raise WouldRaise from None
        except Unsupported as refusal:
            raise self._break(str(refusal)) from None
        except GraphBreak:
            raise self._break("the graph cannot hold one of its arguments") from None
        library = DerivedTracker("{find}({0})", self.tracker, find=_first_library, phrase="(the code of {0})")
        trace.guards.add(Guard.identity(library, _first_library(function)))
        return result

    def _break(self, cause: str) -> GraphBreak:
        return GraphBreak(BreakKind.OPAQUE_CALL, f"`{self.value.__name__}` is compiled by Numba, and {cause}", _REMEDY)


@factory.FACTORY.rule(before=factory.mutables)
def numba_functions(trace: Trace, tracker: Tracker, value: object) -> Variable | None:
    if type(value) is not getattr(sys.modules.get("numba.core.registry"), "CPUDispatcher", None):
        return None
    return factory.tracked_object(trace, tracker, value, NumbaFunctionVariable)
