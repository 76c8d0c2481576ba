"""Takes a script's hot loops and functions over from the baseline. Importing it loads all of `sot`."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from guards import LocalTracker
from sot.report.explain import Report
from sot.report.journal import Journal
from sot.runtime.deopt.resuming import State, Stop
from sot.runtime.dispatch.driver import Driver
from sot.runtime.options import Options
from sot.runtime.timing.timer import Timer


class Compiler:
    """For a report it keeps the graphs, and waits for all of them, as `sot.explain` does."""

    def __init__(self, *, is_reporting: bool = False) -> None:
        self.journal = Journal(keeps_graphs=is_reporting)
        waiting = Driver(Options(budget=math.inf) if is_reporting else Options(), self.journal)
        self._drivers = {
            True: waiting,
            False: waiting if is_reporting else Driver(Options(background=True), self.journal),
        }

    def call(self, function: FunctionType, args: tuple[object, ...], kwargs: dict[str, Any], *, waits: bool) -> Any:
        """A function that is hot for its many calls has most likely had other ints in each."""
        driver, code = self._drivers[waits], function.__code__
        for slot, name in enumerate(code.co_varnames[: code.co_argcount]):
            driver.code(code).start.profile.declared.setdefault(LocalTracker(slot, name), True)
        return driver.translated(function)(*args, **kwargs)

    def run_loops(self, function: FunctionType, pc: int, state: State, *, waits: bool) -> Stop:
        return self._drivers[waits].run_loops(function, pc, state)

    @contextlib.contextmanager
    def reporting(self, code: CodeType, name: str, path: Path) -> Iterator[None]:
        """Times the block, which runs that code, and writes the page however it ends. A forked child writes none."""
        process = os.getpid()
        with Timer().timing(code):
            try:
                yield
            finally:
                if os.getpid() == process:
                    Report(SimpleNamespace(__code__=code, __qualname__=name), None, self.journal).to_html(path)
