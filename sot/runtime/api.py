"""The public functions."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from sot import settings
from sot.autodiff.derivative import Derivative
from sot.report.events import Stats
from sot.report.explain import Report
from sot.report.journal import Journal
from sot.runtime import classes, switches
from sot.runtime.background import translating
from sot.runtime.checks import check_call
from sot.runtime.derivatives import driver_for, forget_derivatives
from sot.runtime.dispatch.runner import Runner
from sot.runtime.options import Options
from sot.runtime.timing.timer import Timer
from sot.runtime.translated import OfInstance, Translated, all_alive
from sot.variables import libraries

F = TypeVar("F", bound=Callable[..., Any])
_NO_FUNCTION: Any = object()


@overload
def symbolic_translate(
    function: F,
    /,
    *,
    backend: str | Callable[..., Any] = ...,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    input_spec: object = ...,
    verify: bool = ...,
    background: bool = ...,
    budget: float = ...,
) -> F: ...
@overload
def symbolic_translate(
    *,
    backend: str | Callable[..., Any] = ...,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    input_spec: object = ...,
    verify: bool = ...,
    background: bool = ...,
    budget: float = ...,
) -> Callable[[F], F]: ...
def symbolic_translate(function: object = _NO_FUNCTION, /, **given: object) -> Any:
    """Capture and compile a function, the methods of a class, or any other callable. It behaves as before, faster.

    backend: "native", "numpy", or a callable that takes a Graph and gives a callable.
    fullgraph: raise `BreakGraphError` at any graph break or fallback.
    dynamic: None makes a size symbolic once it has changed, True at once, and False never.
    input_spec: an `InputSpec`, or a nest of them, for each argument. A call that does not fit is an error.
    verify: check every graph against the numpy back end.
    background: compile on another thread, and run plain until that is done.
    budget: the seconds that calls may wait for the compiler, besides those that they earn. `math.inf` always waits.
    """
    options = Options.parse(given)

    def decorate(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorate(target.__func__))
        if not callable(target):
            hint = "; options are passed by keyword" if isinstance(target, str) else ""
            raise TypeError(f"symbolic_translate needs a callable, not a {type(target).__name__}{hint}")
        if classes.can_decorate(target, options):
            return classes.decorate_class(target, options)
        if not isinstance(target, Translated):
            return Translated(target, options)
        specs = target._options.input_spec if options.input_spec is None else options.input_spec
        return Translated(target.__wrapped__, dataclasses.replace(options, input_spec=specs))

    return decorate if function is _NO_FUNCTION else decorate(function)


def _translated(function: object) -> Translated | None:
    found = function.__func__ if isinstance(function, MethodType) else function
    found = found.translated if isinstance(found, OfInstance) else found
    return found if isinstance(found, Translated) else None


def undecorated(function: object) -> tuple[Any, Options]:
    """The plain callable, and the options that it was decorated with."""
    if record := classes.record_of(function):
        return function, record.options
    found = _translated(function)
    if found is None:
        return function, Options()
    target = found.__wrapped__
    return MethodType(target, function.__self__) if isinstance(function, MethodType) else target, found._options


def stats(translated: Callable[..., Any], /) -> Stats:
    """The counts for a decorated function, since it was made or `reset` was called. A class sums its methods'."""
    if record := classes.record_of(translated):
        counts = [dataclasses.astuple(stats(method)) for method in record.methods()]
        return Stats(*map(sum, zip(*counts, strict=True)))
    if isinstance(translated, Derivative):
        return driver_for(translated.name, translated.fn, translated.argnums, translated.has_aux).journal.stats()
    found = _translated(translated)
    if found is None:
        raise TypeError(f"stats needs what symbolic_translate returned, not a {type(translated).__name__}")
    return found._runner.journal.stats()


def explain(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Report:
    """Call the function once, translating it afresh, and report what happened. It need not be decorated."""
    if not callable(function):
        raise TypeError(f"explain needs a callable, not a {type(function).__name__}")
    found, (target, options) = _translated(function), undecorated(function)
    options = dataclasses.replace(options, fullgraph=False, background=False, budget=math.inf)
    journal = Journal(keeps_graphs=True)
    if settings.disabled():
        journal.add_note("everything ran plain, because SOT_DISABLE is set")
    runner = Runner(target, options, journal)
    if runner.declaration:
        check_call(runner.declaration, args, kwargs)
    with Timer().timing(runner.function.__code__):
        result = runner.slow(args, kwargs, 1)
        return Report(target, result, journal, earlier=found._runner.journal if found else None)


def reset() -> None:
    """Forget every translation, and set all counts to zero."""
    with translating:
        forget_derivatives()
        for translated in all_alive():
            translated._start_afresh()


@overload
def disable() -> AbstractContextManager[None]: ...
@overload
def disable(function: F, /) -> F: ...
def disable(function: Any = _NO_FUNCTION, /) -> Any:
    """Mark a function as never to be traced, or, as `with sot.disable():`, run everything inside plain."""
    if function is _NO_FUNCTION:
        return switches.Disabled()
    if not callable(function) and not isinstance(function, classmethod):
        raise TypeError(f"disable needs a callable, not a {type(function).__name__}")
    if classes.is_users_class(function):
        for _, method in classes.own_methods(function):
            disable(method)
        return function
    inner = function
    while isinstance(inner, libraries.Decorated | MethodType | staticmethod | classmethod):
        inner = inner.__wrapped__ if isinstance(inner, libraries.Decorated) else inner.__func__
    if type(inner) is not FunctionType:

        def call(*args: Any, **kwargs: object) -> Any:
            return function(*args, **kwargs)

        return call
    libraries.disable(inner)
    if found := _translated(function):
        found._start_afresh()
    return function
