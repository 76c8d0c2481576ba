"""Runs programs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sot.report.events import Stats
from sot.runtime.background import translating
from sot.runtime.checks import check_array, quick_test
from sot.runtime.options import Options
from sot.runtime.translated import Translated
from sot.specs import InputSpec
from sot.static.functions import as_function
from sot.static.program import Program, default_main_program
from sot.static.variable import Variable


class _Plan:
    """What one list of fetches needs: the names to feed, and a function that is compiled for all their sizes."""

    def __init__(self, program: Program, fetched: list[Variable], options: Options) -> None:
        placeholders, steps = program.needed_for(fetched)
        self.names = [each.name for each in placeholders]
        specs = tuple(program.placeholders[name] for name in self.names)
        self.function = Translated(
            as_function(placeholders, steps, fetched), Options(options.backend, input_spec=specs)
        )
        self.fits = quick_test(specs)
        self.route: Any = self.function._past_checks
        self.is_compiled = False


class Executor:
    """`backend` is as for `symbolic_translate`. Executors share what has been compiled for a program."""

    def __init__(self, *, backend: str | Callable[..., Any] = "native") -> None:
        self._options = Options.parse({"backend": backend})

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, object] | None = None,
        fetch_list: Sequence[Variable | str] | None = None,
    ) -> list[Any]:
        """An array for each variable or name in `fetch_list`. Only the placeholders that those need have to be fed."""
        program, feed = _program(program), {} if feed is None else feed
        plan = self._plan(program, fetch_list)
        if type(feed) is not dict and not isinstance(feed, Mapping):
            raise TypeError(f"feed must be a dict from names to arrays, not a {type(feed).__name__}")
        arrays = list(map(feed.get, plan.names))
        if len(feed) != len(arrays) or not plan.is_compiled or not plan.fits(*arrays):
            arrays = _fed(program, plan, feed)
            if not plan.is_compiled:
                plan.function.compile()
                plan.is_compiled = True
        results: list[Any] = plan.route.entry(*arrays)
        return results

    def stats(self, program: Program | None = None) -> Stats:
        """The counts for a program, summed over every list of fetches."""
        plans = [plan for key, plan in _program(program).plans.items() if key[0] == self._options.backend]
        counts = [vars(plan.function._runner.journal.stats()) for plan in dict.fromkeys(plans)]
        return Stats(**{name: sum(each[name] for each in counts) for name in vars(Stats())})

    def _plan(self, program: Program, fetch_list: object) -> _Plan:
        if not isinstance(fetch_list, list | tuple):
            fetch_list = [] if fetch_list is None else [fetch_list]
        backend = self._options.backend
        # A program keeps its variables alive, so no other object can have the id of one.
        key = (backend, *[each if type(each) is str else id(each) for each in fetch_list])
        plan: _Plan | None = program.plans.get(key)
        if plan is None:
            fetched = [_fetched(program, each) for each in fetch_list]
            by_value = (backend, *map(id, fetched))
            with translating:
                plan = program.plans.get(by_value) or _Plan(program, fetched, self._options)
                program.plans[key] = program.plans[by_value] = plan
        return plan


def _program(program: object) -> Program:
    if program is not None and not isinstance(program, Program):
        raise TypeError(f"an executor runs a Program, not a {type(program).__name__}")
    return program or default_main_program()


def _fetched(program: Program, wanted: object) -> Variable:
    if isinstance(wanted, str):
        if wanted not in program.variables:
            raise ValueError(f"cannot fetch {wanted!r}: the program has {list(program.variables)!r:.300}")
        return program.variables[wanted]
    if not isinstance(wanted, Variable):
        raise TypeError(f"fetch_list takes variables and their names, not a {type(wanted).__name__}")
    if wanted.program is not program:
        raise ValueError(f"cannot fetch {wanted.name!r}: it belongs to another program")
    return wanted


def _fed(program: Program, plan: _Plan, feed: Mapping[str, object]) -> list[Any]:
    if unknown := [name for name in feed if name not in program.placeholders]:
        raise ValueError(f"unknown feed {unknown[0]!r}: the program's placeholders are {list(program.placeholders)}")
    if missing := [name for name in plan.names if name not in feed]:
        raise ValueError(f"missing feed: what is fetched needs {', '.join(map(repr, missing))}")
    arrays = {name: _as_array(name, program.placeholders[name], value) for name, value in feed.items()}
    return [arrays[name] for name in plan.names]


def _as_array(name: str, spec: InputSpec, value: object) -> Any:
    """Python's numbers and lists take the placeholder's dtype, if they are of its kind. An array has to have it."""
    what = f"the feed {name!r}"
    if isinstance(value, list | tuple | int | float | complex) and not isinstance(value, np.generic):
        try:
            found = np.asarray(value)
            is_same_kind = not found.size or "biufc".find(found.dtype.kind) in range("biufc".find(spec.dtype.kind) + 1)
            value = np.asarray(value, spec.dtype) if is_same_kind else found
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{what} cannot be made an array of {spec.dtype}: {error}") from None
    check_array(what, spec, value)
    return np.asarray(value)
