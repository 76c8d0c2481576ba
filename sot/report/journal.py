"""Keeps count for one decorated function, and tells the log."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from guards import Guard
from opcodes import DecodedProgram
from sot.ir.graph import Graph, Location
from sot.ir.printer import format_graph
from sot.report import log
from sot.report.decisions import Decision
from sot.report.events import Break, Stats, printable
from sot.report.wording import spell

if TYPE_CHECKING:
    from sot.backends.native.compiler import NativeGraph

Traced = dict[DecodedProgram, set[int]]  # Each program's pcs.
_MOST_NOTES = 256  # A process may run for months.


@dataclass(frozen=True)
class Captured:
    """One translation."""

    graph: Graph
    guards: Sequence[Guard]
    backend: str
    native: NativeGraph | None
    remark: str | None  # Why it did not get the back end that was asked for.
    where: Location
    retranslation: str | None  # Why an earlier one did not fit.
    traced: Traced  # Empty unless the journal keeps graphs.
    falls_back_at: tuple[DecodedProgram, int] | None


class Journal:
    """`captured` and `plain` are kept only for `explain`. `epoch` changes whenever everything is forgotten.

    Calls may skip the driver until `calls` reaches `review_at`.
    """

    __slots__ = (
        "breaks",
        "calls",
        "captured",
        "compile_seconds",
        "decisions",
        "epoch",
        "notes",
        "plain",
        "retranslations",
        "review_at",
        "side_exits",
        "translations",
    )

    def __init__(self, *, keeps_graphs: bool = False) -> None:
        self.captured: list[Captured] | None = [] if keeps_graphs else None
        self.plain: list[tuple[DecodedProgram, int]] = []
        self.epoch = 0
        self.clear()

    def clear(self) -> None:
        self.epoch += 1
        self.calls = self.review_at = self.translations = self.side_exits = 0
        self.compile_seconds = 0.0
        self.breaks: dict[Break, None] = {}
        self.decisions: dict[Location, Decision] = {}  # The latest for each function and loop.
        self.notes: dict[str, None] = {}
        self.retranslations: dict[str, None] = {}

    def stats(self) -> Stats:
        events = list(self.breaks)
        fallbacks = sum(each.is_fallback for each in events)
        breaks = len(events) - fallbacks
        return Stats(self.calls, self.translations, breaks, fallbacks, self.side_exits, self.compile_seconds)

    def add_break(self, event: Break) -> None:
        if event not in self.breaks:
            self.breaks[event] = None
            log.write(log.EVENTS, lambda: event)

    def add_note(self, note: str) -> None:
        _add_once(self.notes, note)

    def add_decision(self, decision: Decision) -> None:
        earlier, self.decisions[decision.where] = self.decisions.get(decision.where), decision
        if decision.is_plain != (earlier is not None and earlier.is_plain):
            log.write(log.EVENTS, lambda: printable(f"{place(decision.where)}: {decision}"))

    def add_plain(self, program: DecodedProgram, pc: int) -> None:
        """CPython runs the frame from there on."""
        if self.captured is not None:
            self.plain.append((program, pc))

    def add_translation(self, captured: Captured) -> None:
        if self.captured is not None:
            self.captured.append(captured)
        if captured.falls_back_at:
            self.add_plain(*captured.falls_back_at)
        if captured.retranslation:
            _add_once(self.retranslations, f"{place(captured.where)}: {captured.retranslation}")
        if captured.remark:
            self.add_note(f"{place(captured.where)}: {captured.remark}")
        log.write(log.GRAPHS, lambda: "\n".join(map(printable, format_graph(captured.graph).split("\n"))))
        log.write(log.GRAPHS, lambda: "\n".join(["guards:", *(f"    {printable(spell(g))}" for g in captured.guards)]))
        if (native := captured.native) is not None:
            log.write(log.INSTRUCTIONS, lambda: f"generated code:\n{native.llvm_ir()}")
        self.translations += 1


def place(where: Location) -> str:
    return f"{where.filename}:{where.line} in {where.function}"


def _add_once(entries: dict[str, None], text: str) -> None:
    if text not in entries and len(entries) < _MOST_NOTES:
        entries[text] = None
        log.write(log.EVENTS, lambda: printable(text))
