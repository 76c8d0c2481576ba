"""Keeps count for one decorated function, and tells the log."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from guards import Guard
from sot.ir.graph import Graph
from sot.ir.printer import format_graph
from sot.report import log
from sot.report.events import Break, Stats, printable


@dataclass(frozen=True)
class Captured:
    """One translation. `run` is its compiled graph, and `retranslation` says why an earlier one did not fit."""

    graph: Graph
    guards: Sequence[Guard]
    backend: str
    run: Callable[..., Any] | None
    filename: str
    lineno: int
    retranslation: str | None


class Journal:
    __slots__ = ("breaks", "calls", "captured", "compile_seconds", "notes", "side_exits", "translations")

    def __init__(self, *, keeps_graphs: bool = False) -> None:
        self.captured: list[Captured] | None = [] if keeps_graphs else None
        self.clear()

    def clear(self) -> None:
        self.calls = self.translations = self.side_exits = 0
        self.compile_seconds = 0.0
        self.breaks: dict[Break, None] = {}
        self.notes: dict[str, None] = {}

    def stats(self) -> Stats:
        fallbacks = sum(each.is_fallback for each in self.breaks)
        breaks = len(self.breaks) - fallbacks
        return Stats(self.calls, self.translations, breaks, fallbacks, self.side_exits, self.compile_seconds)

    def add_break(self, event: Break) -> None:
        if event not in self.breaks:
            self.breaks[event] = None
            log.write(log.EVENTS, lambda: event)

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes[note] = None
            log.write(log.EVENTS, lambda: printable(note))

    def add_translation(self, captured: Captured) -> None:
        self.translations += 1
        if self.captured is not None:
            self.captured.append(captured)
        if captured.retranslation:
            self.add_note(f"{captured.filename}:{captured.lineno} in {captured.graph.name}: {captured.retranslation}")
        log.write(log.GRAPHS, lambda: format_graph(captured.graph))
        log.write(log.GRAPHS, lambda: "\n".join(["guards:", *(f"    {printable(str(g))}" for g in captured.guards)]))
