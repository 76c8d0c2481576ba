"""Translates from specs alone, on stand-ins for the arguments."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from guards import GetItemTracker, LocalTracker, Tracker
from guards.compiler import compile_guards
from sot.executor import Capture, ExitKind, ExitState
from sot.ir.graph import Location
from sot.report.events import BreakGraphError
from sot.runtime.background import translating
from sot.runtime.cache.codes import CodeCache
from sot.runtime.declarations import Argument, Declaration, Path, stand_in
from sot.runtime.dispatch.driver import Driver
from sot.specs import InputSpec
from sot.variables import polyfills
from sot.variables.kinds.sequences import item_tracker
from sot.variables.state.inputs import shape_tracker
from sot.variables.state.speculation import Profile

MOST_VARIANTS = 6
OUR_FILES = (__file__.rpartition("runtime")[0], "<sot ")
_USUAL_SIZE, _OTHER_SIZE = 16, 24
_SURE_SIZES = 64  # Every size up to this is tried.
_MOST_MIXES = 81
_LARGEST_THRESHOLD = 2**24


@dataclass(frozen=True)
class Subject:
    """A callable as the tracer sees it: a Python function, and the arguments that come before the caller's."""

    function: FunctionType
    leading: tuple[Any, ...]
    declaration: Declaration

    def trackers(self, argument: Argument, path: Path) -> Iterator[Tracker]:
        """Each place where a leaf of a spec may turn up in the function's frame."""
        for tracker in self._places(argument):
            entry = argument.entry
            for key in path:
                is_named_tuple = hasattr(entry, "_make")
                tracker = (
                    item_tracker(tracker, type(entry), tuple, key) if is_named_tuple else GetItemTracker(tracker, key)
                )
                entry = entry[key]
            yield tracker

    def _places(self, argument: Argument) -> Iterator[Tracker]:
        code = self.function.__code__
        names, named = code.co_varnames, code.co_argcount + code.co_kwonlyargcount
        if argument.position is not None:
            index = argument.position + len(self.leading)
            if index < code.co_argcount:
                yield LocalTracker(index, names[index])
                return
            yield GetItemTracker(LocalTracker(named, "args"), index - code.co_argcount)
        if argument.keyword in names[code.co_posonlyargcount : named]:
            yield LocalTracker(names.index(argument.keyword), str(argument.keyword))
        elif argument.keyword:
            yield GetItemTracker(LocalTracker(named + 1, "kwargs"), argument.keyword)

    def declare(self, profile: Profile) -> None:
        """Make each open size a symbol from the start, and add no guard that a call might fail."""
        profile.may_break = False  # What follows a break could not be built ahead.
        for argument, path, leaf in self.declaration.leaves():
            for tracker in self.trackers(argument, path):
                open_sizes = [shape_tracker(tracker, axis) for axis in _open_axes(leaf)]
                for key in [tracker] if leaf is int else open_sizes:
                    profile.declared[key] = True
                    profile.optimistic = False

    def states(
        self, code: CodeCache, args: Sequence[object], kwargs: dict[str, Any], traced: list[Capture]
    ) -> Iterator[list[Any]]:
        """The function's frame for a spread of sizes. The caller adds to `traced` what it makes of them."""
        leaves = [leaf for _, _, leaf in self.declaration.leaves()]
        axes = sorted({axis for leaf in leaves for axis in _open_axes(leaf)})
        flags = (False, True) if bool in leaves else (False,)
        for sizes, flag in ((sizes, flag) for sizes in _trial_sizes(axes, traced) for flag in flags):
            make = functools.partial(stand_in, size_of_axis=sizes.__getitem__, flag=flag)
            try:
                filled, named = self.declaration.completed(args, kwargs, make)
            except (MemoryError, ValueError):  # Too big to allocate.
                if not traced:
                    raise
                continue
            state = code.state(self.function, (*self.leading, *filled), named)
            if state is None:
                raise TypeError(f"these arguments do not fit the parameters of `{self.declaration.name}`")
            yield state


def _trial_sizes(axes: list[int], traced: list[Capture]) -> Iterator[dict[int, int]]:
    """A size for each position of an open axis, the likeliest first. Code may treat some apart, 1 above all."""
    for size in (_USUAL_SIZE, *range(1, _SURE_SIZES + 1)) if axes else ():
        yield dict.fromkeys(axes, size)
    for mix in itertools.islice(itertools.product((_USUAL_SIZE, _OTHER_SIZE, 1), repeat=len(axes)), _MOST_MIXES):
        yield dict(zip(axes, mix, strict=True))
    for captured in traced:  # Either side of each threshold that the code compared a size with.
        for fact in captured.graph.facts:
            constant = abs(fact.expr.terms.get((), 0))
            for threshold in {constant // abs(factor) for factor in fact.expr.terms.values()}:
                if _SURE_SIZES <= threshold <= _LARGEST_THRESHOLD:
                    yield from (dict.fromkeys(axes, threshold + step) for step in (-1, 0, 1))


def traced_form(target: object) -> tuple[FunctionType, tuple[Any, ...]]:
    if type(target) is FunctionType:
        return target, ()
    if type(target) is MethodType and type(target.__func__) is FunctionType:
        return target.__func__, (target.__self__,)
    return polyfills.call, (target,)  # type: ignore[return-value]


def _open_axes(leaf: object) -> list[int]:
    return [axis for axis, size in enumerate(leaf.shape) if size < 0] if isinstance(leaf, InputSpec) else []


def coverage(captured: Capture, function: FunctionType) -> Callable[[list[Any]], bool]:
    """Whether a translation serves a frame."""
    failed = compile_guards(captured.guards)
    return lambda state: failed(function, state) is None


def always_raises(captured: Capture) -> bool:
    return isinstance(captured.ending, ExitState) and captured.ending.kind is ExitKind.SIDE


def location_of(exit: ExitState) -> Location:
    """The innermost line of the user's own."""
    if exit.cause and exit.cause.where:
        return exit.cause.where
    theirs = [frame for frame in exit.frames if not frame[0].code.co_filename.startswith(OUR_FILES)]
    program, pc = (theirs or exit.frames)[-1]
    return Location(program.code.co_filename, program.instructions[pc].line, program.code.co_name)


def compile_ahead(driver: Driver, subject: Subject, args: Sequence[object], kwargs: dict[str, Any]) -> None:
    function, is_strict = subject.function, driver.options.fullgraph
    with translating:
        code = driver.code(function.__code__)
        site = code.start
        subject.declare(site.profile)
        known = [(each.captured, coverage(each.captured, function)) for each in site.translations]
        room = len(known) + MOST_VARIANTS
        used: list[Capture] = []
        for state in subject.states(code, args, kwargs, used):
            captured = next((captured for captured, serves in known if serves(state)), None)
            if captured is None and len(known) < room and site.refusal is None:
                site.translate(function, state, driver.journal, is_strict=is_strict)
                if site.refusal is None:
                    captured = site.translations[0].captured
                    known.append((captured, coverage(captured, function)))
            if captured and not any(captured is each for each in used):
                used.append(captured)
    if site.refusal is not None:
        if is_strict:
            raise BreakGraphError(str(site.refusal))
        driver.journal.add_break(site.refusal)
    if used and all(map(always_raises, used)):
        assert isinstance(used[0].ending, ExitState)
        where = location_of(used[0].ending)
        message = f"`{subject.declaration.name}` raises or warns here for arguments that fit its specs"
        warnings.warn_explicit(message, RuntimeWarning, where.filename, where.line)
