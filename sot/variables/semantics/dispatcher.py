"""Finds what a built-in function means for the Variables that it is given."""

from __future__ import annotations

import builtins
import types
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from guards.expression import describe_constant
from sot.ir.errors import NeedsConstant, WouldRaise
from sot.ops.registry import accepts
from sot.variables.base import Arguments, Keywords, Mutable, Result
from sot.variables.exceptions import BreakKind, GraphBreak, TooMany, unsupported
from sot.variables.kinds import boxing
from sot.variables.kinds.real import RealVariable
from sot.variables.semantics import folding, refusals
from sot.variables.state.trace import Trace

Handler = TypeVar("Handler", bound=Callable[..., Result | None])

_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_FRAME_READERS = ("locals", "vars", "dir", "eval", "exec", "globals", "_getframe", "exc_info", "breakpoint")
_FOR_PRINT = "in a hot loop, print less often, or use sot.psdb.print, which stays in the graph"


class Dispatcher:
    """A handler takes the trace and the call's arguments, and gives None for arguments that are not its own.

    A method's handler gets its receiver resolved, and only one that fits the handler's `receiver` class.
    """

    def __init__(self) -> None:
        self._handlers: dict[int, list[tuple[Any, Callable[..., Result | None], Any]]] = {}

    def register(self, *functions: object, receiver: object = object) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            for function in functions:
                self._handlers.setdefault(id(function), []).append((function, handler, receiver))
            return handler

        return add

    def methods(self, receiver: object, *classes: type) -> Callable[..., Callable[[Handler], Handler]]:
        """`method(*names)` registers a handler for those methods of each class that defines them."""

        def method(*names: str) -> Callable[[Handler], Handler]:
            found = [vars(cls)[name] for cls in classes for name in names if name in vars(cls)]
            return self.register(*found, receiver=receiver)

        return method

    def handles(self, function: object) -> bool:
        return id(function) in self._handlers

    def attempt(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Result | None:
        if type(function) in _METHODS:
            if not args or not issubclass(trace.class_of(args[0]), function.__objclass__):
                raise WouldRaise
            args = [trace.resolve(args[0]), *args[1:]]
        for _, handler, receiver in self._handlers.get(id(function), ()):
            fits = receiver is object or (bool(args) and isinstance(trace.resolve(args[0]), receiver))
            if fits and accepts(handler, 1 + len(args), tuple(kwargs)) and "trace" not in kwargs:
                given = args if receiver is object else [trace.resolve(args[0]), *args[1:]]
                before = trace.checkpoint() if receiver is not object and len(args) > 1 else None
                try:
                    result = handler(trace, *given, **kwargs)
                except (NeedsConstant, TooMany) as error:
                    if receiver is object or not self._could_be_real(trace, function, args):
                        raise
                    if isinstance(error, NeedsConstant):
                        trace.interpreter.learn_constant(error.values, if_short=True)
                    if before:  # The handler may have taken items from an argument.
                        trace.roll_back(before)
                    return self._attempt_for_real(trace, function, args, kwargs)
                if result is not None:
                    return result
        if not self._could_be_real(trace, function, args):
            return folding.attempt(trace, function, args, kwargs)
        is_foldable = folding.is_pure(function) and folding.is_foldable(trace, *args, *kwargs.values())
        return (folding.attempt if is_foldable else self._attempt_for_real)(trace, function, args, kwargs)

    def _could_be_real(self, trace: Trace, method: object, args: Arguments) -> bool:
        """Whether it is called on a simulated container, and could be called on a real one."""
        if type(method) not in _METHODS or isinstance(owner := trace.resolve(args[0]), RealVariable):
            return False
        if not any(receiver is RealVariable for _, _, receiver in self._handlers.get(id(method), ())):
            return False
        return owner.cls is tuple or owner.cls is frozenset or boxing.can_be_real(trace, owner)

    def _attempt_for_real(self, trace: Trace, method: object, args: Arguments, kwargs: Keywords) -> Result | None:
        owner = trace.resolve(args[0])
        found = boxing.in_place(trace, owner) if isinstance(owner, Mutable) else boxing.as_real(trace, owner)
        return found and self.attempt(trace, method, [found, *args[1:]], kwargs)

    def call(self, trace: Trace, function: Any, args: Arguments, kwargs: Keywords) -> Result:
        result = self.attempt(trace, function, args, kwargs)
        if result is None:
            raise self.refusal(function, [*args, *kwargs.values()])
        return result

    def refusal(self, function: object, args: Arguments) -> GraphBreak:
        name = getattr(function, "__qualname__", None) or describe_constant(function)
        if function is print or function is warnings.warn or name.endswith((".write", ".flush")):
            return GraphBreak(BreakKind.OUTPUT, f"`{name}` writes output", _FOR_PRINT if function is print else None)
        if name in _FRAME_READERS:
            return GraphBreak(BreakKind.FRAME_ACCESS, f"`{name}` needs a real frame")
        if function is builtins.__build_class__:
            return unsupported("a `class` statement is not captured", "define the class outside the function")
        is_operator = type(function) is types.WrapperDescriptorType and function.__name__ != "__call__"
        if is_operator or self.handles(function) or folding.is_pure(function):
            return refusals.unsupported_call(name, args)
        return refusals.opaque_call(function, name, None, args)


DISPATCHER = Dispatcher()
handles = DISPATCHER.register
has_handler = DISPATCHER.handles
