"""What `sot.explain` gives."""

from __future__ import annotations

from typing import Any

from sot.report.events import Break, printable
from sot.report.graphs import Graph
from sot.report.journal import Journal


class Report:
    """One call: its `result`, the `graphs` that ran, its `breaks`, the `guards` that were assumed, and `notes`."""

    def __init__(self, name: str, result: Any, journal: Journal) -> None:
        self._name, self._captured = name, journal.captured or []
        self.result = result
        self.graphs: list[Graph] = [Graph(each.graph) for each in self._captured if each.graph.body.nodes]
        self.breaks: list[Break] = list(journal.breaks)
        self.guards: list[str] = list(dict.fromkeys(str(guard) for each in self._captured for guard in each.guards))
        self.notes: list[str] = list(journal.notes)

    def __str__(self) -> str:
        counts = f"{len(self.graphs)} graph(s), {len(self.breaks)} break(s), {len(self.guards)} guard(s)"
        return "\n".join([printable(f"{self._name}: {counts}"), *map(str, self.breaks), *map(printable, self.notes)])

    __repr__ = __str__
