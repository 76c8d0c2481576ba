"""The decorator's options."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from sot.runtime.declarations import frozen

BACKENDS = ("native", "numpy")


@dataclass(frozen=True)
class Options:
    backend: str | Callable[..., Any] = "native"
    fullgraph: bool = False
    dynamic: bool | None = None
    input_spec: Any = None
    verify: bool = False
    background: bool = False
    budget: float = 2.0

    @property
    def insists(self) -> bool:
        """Whether the user wants the graph itself, even where plain code would be quicker."""
        return self.fullgraph or self.verify or callable(self.backend)

    @property
    def asks_to_compile(self) -> bool:
        """Whether calls wait for the compiler, however long it takes."""
        return self.insists or self.budget == math.inf

    @staticmethod
    def parse(given: dict[str, Any]) -> Options:
        names = [field.name for field in fields(Options)]
        for name in given.keys() - names:
            raise TypeError(f"symbolic_translate has no option {name!r}; its options are {', '.join(names)}")
        options = Options(**given)
        if not callable(options.backend) and not (isinstance(options.backend, str) and options.backend in BACKENDS):
            valid = f"{', '.join(map(repr, BACKENDS))}, or a callable that takes a Graph and gives a callable"
            raise ValueError(f"backend={options.backend!r} is not valid; use {valid}")
        for name in ("fullgraph", "verify", "background"):
            if type(getattr(options, name)) is not bool:
                raise ValueError(f"{name}={getattr(options, name)!r} is not valid; use True or False")
        if options.dynamic is not None and type(options.dynamic) is not bool:
            raise ValueError(f"dynamic={options.dynamic!r} is not valid; use None, True or False")
        if isinstance(options.budget, bool) or not isinstance(options.budget, numbers.Real) or not options.budget >= 0:
            raise ValueError(f"budget={options.budget!r} is not valid; use 0 or more seconds, or math.inf")
        return options if options.input_spec is None else replace(options, input_spec=frozen(options.input_spec))
