"""Compiles and runs a derivative that is called from plain Python.

There is no plain code to fall back on, so these calls always wait for the compiler, whatever the policy says.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from sot.autodiff import attempts
from sot.autodiff.derivative import Derivative
from sot.autodiff.errors import refusal
from sot.autodiff.intrinsics import Leaf, Residuals
from sot.executor import Capture, ExitKind, ExitState
from sot.ir.graph import Graph, Location
from sot.ir.operands import array_type
from sot.primitives.creation import allocate
from sot.report.journal import Journal
from sot.runtime.background import translating
from sot.runtime.cache.codes import CodeCache
from sot.runtime.cache.compiling import compile_capture
from sot.runtime.cache.sites import Site
from sot.runtime.cache.translation import Outcomes
from sot.runtime.dispatch.driver import Driver
from sot.runtime.options import Options
from sot.runtime.tracebacks import hide_own_frames
from sot.variables import libraries, limits

_OPTIONS = Options(budget=math.inf)
_MOST_ATTEMPTS = 64
_drivers: weakref.WeakKeyDictionary[object, dict[Hashable, Driver]] = weakref.WeakKeyDictionary()


def forget_derivatives() -> None:
    _drivers.clear()


def _source_of(function: object) -> tuple[object, Hashable]:
    """Its code or its class, by which a closure that is made anew finds its translations, and what wraps that."""
    wrappers: list[Hashable] = []
    while True:
        if type(function) is FunctionType:
            return function.__code__, tuple(wrappers)
        if isinstance(function, Derivative):
            wrappers.append((function.name, function.argnums, function.has_aux))
            function = function.fn
        elif isinstance(function, MethodType | functools.partial):
            function = function.__func__ if isinstance(function, MethodType) else function.func
        elif isinstance(function, libraries.Decorated):
            function = function.__wrapped__
        else:
            return type(function), (*wrappers, getattr(function, "__name__", None))


def driver_for(name: str, fn: object, argnums: Hashable, has_aux: bool) -> Driver:
    source, wrappers = _source_of(fn)
    known, key = _drivers.get(source) or _drivers.setdefault(source, {}), (name, argnums, has_aux, wrappers)
    return known.get(key) or known.setdefault(key, Driver(_OPTIONS, Journal()))


def call_compiled(
    transform: Any, name: str, fn: object, argnums: Hashable, has_aux: bool, args: object, kwargs: object
) -> Any:
    """Makes the call `transform(name, fn, ...)` by a translation."""
    driver = driver_for(name, fn, argnums, has_aux)
    code = driver.code(transform.__code__)
    state = [name, fn, argnums, has_aux, args, kwargs, *code.blanks]
    driver.journal.calls += 1
    token = attempts.current.set(made := attempts.Attempts())
    try:
        for _ in range(_MOST_ATTEMPTS):
            departure, result = outcome = _run(driver, code, transform, state)
            if departure is None:
                return result
            if departure.exit.kind is not ExitKind.RESTART:
                return driver.go_on(code, outcome)
            _learn(code.start, departure.exit)
            made.start_again()
        raise refusal(None, "the objects that the function reads keep changing their types", "pass in arrays instead")
    except BaseException as error:
        hide_own_frames(error)
        raise
    finally:
        attempts.current.reset(token)


def _learn(site: Site, exit: ExitState) -> None:
    """A surprising object has already been reported, and fails the translation's guard."""
    for translation in site.translations:
        if loops := translation.captured.unrollable.get(exit):
            site.profile.unrolled |= loops
            site.translations = tuple(each for each in site.translations if each is not translation)


def _run(driver: Driver, code: CodeCache, transform: FunctionType, state: list[object]) -> Outcomes:
    site = code.start
    for _ in range(limits.TRANSLATIONS):
        tried = site.translations
        for translation in tried:
            if (outcome := translation.run(transform, state)) is not None:
                translation.was_reused = True
                return outcome
        with translating:
            if site.translations is tried:
                site.translations = tried[: limits.TRANSLATIONS - 1]
                site.profile.is_derivative, site.profile.may_break = True, False
                site.translate(transform, state, driver.journal, is_strict=False)
                if (event := site.refusal) is not None:
                    site.refusal = None
                    raise refusal(Location(event.filename, event.lineno, event.function), event.reason, event.remedy)
    raise refusal(None, "what the function reads changes whenever it has been traced", "pass that in as an argument")


def run_pullback(residuals: Residuals, cotangents: Sequence[Leaf]) -> Sequence[Leaf]:
    graph = residuals.sweep[0]
    assert isinstance(graph, Graph)
    if len(residuals.sweep) == 1:
        with translating:
            client = Driver(_OPTIONS, Journal()).policy.client
            compiled = compile_capture(Capture(graph, (), (), None, is_precise=False), _OPTIONS, client)
        residuals.sweep.append(compiled.run or functools.partial(_pass_on, graph))
    given = list(cotangents)
    for position, param in enumerate(graph.body.params[len(residuals.values) :]):
        if isinstance(given[position], np.ndarray):
            declared = array_type(param)
            given[position] = allocate(declared.dense(declared.dtype, given[position].shape, declared.dense_order()))
            given[position][...] = cotangents[position]
    run = residuals.sweep[1]
    assert callable(run)
    return run(*residuals.values, *given)


def _pass_on(graph: Graph, *inputs: Leaf) -> tuple[Leaf, ...]:
    given: dict[object, Leaf] = dict(zip(graph.body.params, inputs, strict=True))
    return tuple(given.get(result, result) for result in graph.body.results or ())
