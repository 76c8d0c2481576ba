"""All that a report says, before it is laid out as text or as a page."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import CodeType

from guards import GuardKind
from opcodes import UNKNOWN_PYTHON
from sot.report.decisions import Decision
from sot.report.events import Break
from sot.report.journal import Captured, Journal, place
from sot.report.listing import Listing, listings
from sot.report.notes import notes_on
from sot.report.times import Times
from sot.report.wording import spell

_ABOUT_DATA = (GuardKind.ARRAY, GuardKind.SIZE, GuardKind.VALUE)  # These fail most often, so they are listed first.


@dataclass(frozen=True)
class Findings:
    name: str
    listings: list[Listing]
    captures: list[Captured]  # Those that have a graph to speak of.
    breaks: list[Break]
    guards: list[str]
    retranslations: list[str]
    notes: list[str]
    decisions: list[str]
    times: Times

    @staticmethod
    def of(target: object, journal: Journal, earlier: Journal | None, times: Times) -> Findings:
        """`earlier` is the history of a decorated function, before this call."""
        function, captures = _function_in(target), journal.captured or []
        code = getattr(function, "__code__", None)
        name = getattr(function, "__qualname__", None)
        notes = [*journal.notes, *(note for each in captures for note in notes_on(each))]
        if journal.side_exits:
            notes.append(
                f"the call left its graph {counted(journal.side_exits, 'time')} for CPython to take a rare path"
            )
        breaks = list(journal.breaks)
        if earlier is not None:
            notes += list(earlier.notes)
            past = (each for each in list(earlier.breaks) if each.is_fallback and each not in breaks)
            notes += [f"{each.filename}:{each.lineno}: an earlier call fell back: {each.reason}" for each in past]
        guards = sorted((guard for each in captures for guard in each.guards), key=lambda g: g.kind not in _ABOUT_DATA)
        # A decision may take several calls, so those that the decorated function has come to are shown too.
        history = dict(earlier.decisions) if earlier else {}
        decisions: list[Decision] = list({**history, **journal.decisions}.values())
        return Findings(
            name if isinstance(name, str) else type(target).__qualname__,
            listings(code if isinstance(code, CodeType) and not UNKNOWN_PYTHON else None, journal, decisions, times),
            [each for each in captures if each.graph.body.nodes],
            breaks,
            list(dict.fromkeys(map(spell, guards))),
            list({**(earlier.retranslations if earlier else {}), **journal.retranslations}),
            list(dict.fromkeys(notes)),
            [
                f"{place(each.where)}: {each}{'' if each.where in journal.decisions else ' (on an earlier call)'}"
                for each in decisions
            ],
            times,
        )

    @property
    def summary(self) -> str:
        fallbacks = sum(each.is_fallback for each in self.breaks)
        counts = [counted(len(self.captures), "graph"), counted(len(self.breaks) - fallbacks, "break")]
        counts += [counted(fallbacks, "fallback")] if fallbacks else []
        return ", ".join([*counts, counted(len(self.guards), "guard")])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _function_in(target: object) -> object:
    while isinstance(target, functools.partial):
        target = target.func
    return target
