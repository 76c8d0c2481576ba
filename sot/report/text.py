"""A report as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from sot.report.events import printable
from sot.report.findings import Findings
from sot.report.journal import Captured
from sot.report.listing import Listing
from sot.report.steps import StepKind, spell_lines, steps_of
from sot.report.times import percent, spell_split

_MOST_SHOWN = 20


def as_text(findings: Findings) -> str:
    lines = [f"{findings.name}: {findings.summary}"]
    for listing in findings.listings:
        lines += ["", *_source(listing, is_timed=bool(findings.times.shares()))]
    lines += _section("Time", _time(findings))
    lines += _section("Decisions", findings.decisions)
    kernels = Counter(kernel for captured in findings.captures for kernel in _kernels(captured))
    lines += _section("Breaks", [line for each in findings.breaks for line in str(each).split("\n")])
    lines += _section("Notes", findings.notes)
    lines += _section("Retranslations", _first_few(findings.retranslations, "the report's `notes`"))
    fused = [text if count == 1 else f"{text} ({count} such kernels)" for text, count in kernels.items()]
    lines += _section("Fused kernels", _first_few(fused, "the page that `to_html` writes"))
    lines += _section("Guards", _first_few(findings.guards, "the report's `guards`"))
    return "\n".join(map(printable, lines))


def _source(listing: Listing, *, is_timed: bool) -> Iterator[str]:
    yield f"{listing.name}, in {listing.filename}"
    for line in listing.lines:
        calls = f"  <- {', '.join(line.calls)}" if line.calls else ""
        share = f"{percent(sum(line.share.values())):>4} " if is_timed else ""
        yield f"{line.number:6} {line.mark:8} {share}| {line.text}{calls}".rstrip()


def _time(findings: Findings) -> list[str]:
    slowest = [
        f"{percent(sum(split.values())):>4}  {PurePath(filename).name}:{line}: {spell_split(split)}"
        for (filename, line), split in findings.times.slowest().items()
    ]
    return [str(findings.times), *slowest] if findings.times.total else []


def _kernels(captured: Captured) -> Iterator[str]:
    if captured.native is not None:
        for step in (step for outer in steps_of(captured.native.graph) for step in outer.walk()):
            if step.kind is StepKind.KERNEL and len(step.operations) > 1:
                at = step.locations
                yield f"{PurePath(at[-1].filename).name}, {spell_lines(at)}: {step.summary}" if at else step.summary


def _first_few(entries: Sequence[str], where: str) -> list[str]:
    rest = len(entries) - _MOST_SHOWN
    return [*entries[:_MOST_SHOWN], *([f"... and {rest} more, in {where}"] if rest > 0 else [])]


def _section(title: str, entries: Sequence[str]) -> list[str]:
    return ["", f"{title}:", *(f"  {entry}" for entry in entries)] if entries else []
