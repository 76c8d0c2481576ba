"""Exceptions that are made or raised in the trace."""

from __future__ import annotations

import types
from collections.abc import Hashable, Sequence
from typing import Any

from sot.ir.errors import WouldRaise
from sot.variables.base import (
    Slots,
    Variable,
)
from sot.variables.exceptions import Raised, unsupported
from sot.variables.immutables import is_builtin_class
from sot.variables.kinds.instances import ObjectVariable
from sot.variables.kinds.sequences import TupleVariable
from sot.variables.rebuild import Rebuilder
from sot.variables.recipes import Term
from sot.variables.state.trace import Trace


class ExceptionVariable(ObjectVariable):
    """An exception made in the trace. Its slots are `args`, `__cause__`, `__context__` and `__traceback__`."""

    def create(self, out: Rebuilder, slots: Slots) -> Term:
        if "__traceback__" in slots:
            raise unsupported("an exception that was raised and caught here is needed as a real object")
        base = next(cls for cls in self.cls.__mro__ if is_builtin_class(cls))
        return out.call(_make_exception, out.constant(base), out.known(self.cls), out.build(slots["args"]))

    def fill(self, out: Rebuilder, name: Term, slots: Slots) -> None:
        super().fill(out, name, slots)
        for key in ("__cause__", "__context__", "__suppress_context__"):
            if key in slots:
                out.emit(object.__setattr__, name, out.constant(key), out.build(slots[key]))


def _make_exception(base: Any, cls: type, arguments: tuple[object, ...]) -> Any:
    exception = base.__new__(cls, *arguments)
    base.__init__(exception, *arguments)
    return exception


class TracebackVariable(Variable):
    """Stands for the traceback of a simulated exception. It can be passed on, but not looked at."""

    cls = types.TracebackType


TRACEBACK = TracebackVariable()


def python_error(trace: Trace, cls: type, args: Sequence[Variable] | None = None) -> Raised:
    """An error that Python itself raises. With no `args` its message is not known, and looking at it is a break."""
    exception = ExceptionVariable(cls)
    slots: dict[Hashable, Variable] = {} if args is None else {"args": TupleVariable(args)}
    trace.heap.replace(exception, {**slots, "__traceback__": TRACEBACK})
    return Raised(exception)


def as_exception(trace: Trace, given: Variable) -> ExceptionVariable:
    """What `raise` makes of a class or an instance."""
    given = trace.resolve(given)
    if issubclass(trace.class_of(given), type) and issubclass(getattr(given, "value", object), BaseException):
        given = trace.resolve(trace.call(given, []))
    if not isinstance(given, ExceptionVariable):
        raise WouldRaise
    return given
