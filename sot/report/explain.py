"""What `sot.explain` gives. What lays it out is imported only then, so that `import sot` stays quick."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from sot.report import profile
from sot.report.events import Break
from sot.report.graphs import Graph
from sot.report.journal import Journal
from sot.report.times import Times


class Report:
    """One call: its `result`, the `graphs` that ran, its `breaks`, the `guards` that were assumed, and `notes`.

    Printing it shows the source, with each line's mark and its share of the time. A notebook shows the page that
    `to_html` writes.
    """

    def __init__(self, target: object, result: Any, journal: Journal, earlier: Journal | None = None) -> None:
        times = timer.stop() if (timer := profile.timer.get()) else Times()
        from sot.report.findings import Findings

        self._findings = findings = Findings.of(target, journal, earlier, times)
        self.result = result
        self.graphs: list[Graph] = [Graph(each.graph) for each in findings.captures]
        self.breaks: list[Break] = list(findings.breaks)
        self.guards: list[str] = list(findings.guards)
        self.notes: list[str] = [*findings.notes, *findings.decisions, *findings.retranslations]

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, with the source and a picture of each graph and its fused kernels."""
        from sot.report.page import as_page

        Path(path).write_text(as_page(self._findings), encoding="utf-8")

    def _repr_html_(self) -> str:
        from sot.report.page import as_fragment

        return as_fragment(self._findings)

    def __str__(self) -> str:
        from sot.report.text import as_text

        return as_text(self._findings)

    __repr__ = __str__
