"""A report as HTML. It has no script and loads nothing, and its style reaches nothing outside it."""

from __future__ import annotations

import html
from collections.abc import Sequence

from sot.ir.printer import format_graph
from sot.report import times
from sot.report.events import Break, printable
from sot.report.findings import Findings
from sot.report.journal import Captured, place
from sot.report.listing import MEANINGS, Line, Listing, Mark
from sot.report.picture import as_svg
from sot.report.steps import steps_of
from sot.report.times import Split, Times, percent, spell_split

_OPEN_PICTURES = 4
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MONOSPACE = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace"

# Colours are tints, and text takes the surroundings' colour, so it suits a light or a dark notebook.
_STYLE = f"""
& {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; overflow-wrap: anywhere; }}
& h1 {{ font-size: 1.5em; margin: 0; }}
& h2 {{ font-size: 1.15em; margin: 1.6em 0 .5em; }}
& h3 {{ font-size: 1em; margin: 1.2em 0 .3em; }}
& p {{ margin: .2em 0; }}
& ul {{ margin: 0; padding-left: 1.3em; }}
& li {{ margin: .3em 0; }}
& code, & pre, & .line, & .names {{ font: 13px/1.65 {_MONOSPACE}; }}
& .faint {{ opacity: .75; font-weight: normal; }}
& .native, & .kernel {{ --tint: 26 152 80; }}
& .numpy, & .operation, & .product {{ --tint: 50 120 220; }}
& .call-out, & .call_out {{ --tint: 225 150 0; }}
& .break, & .crossing {{ --tint: 220 50 50; }}
& .plain, & .cpython, & .input, & .result {{ --tint: 128 128 128; }}
& .scalar {{ --tint: 140 90 210; }}
& .mark {{ display: inline-block; flex: none; width: 5.6em; text-align: center; border-radius: 3px; }}
& .mark:not(:empty) {{ background: rgb(var(--tint) / .28); }}
& .legend {{ list-style: none; padding: 0; font-size: .9em; }}
& .bar {{ display: flex; flex: none; align-self: center; width: 6em; height: .9em; }}
& .bar span, & .swatch {{ background: rgb(var(--tint) / .75); }}
& .swatch {{ display: inline-block; width: .9em; height: .9em; vertical-align: -.1em; }}
& .time > .bar {{ width: 100%; height: 1.3em; margin: .5em 0; }}
& .share {{ flex: none; width: 2.6em; text-align: right; }}
& .scroll {{ overflow-x: auto; }}
& .listing {{ border: 1px solid rgb(128 128 128 / .35); border-radius: 6px; padding: .4em 0; }}
& .rows {{ min-width: max-content; }}
& div.line {{ display: flex; gap: 1em; padding: 1px 1em 1px 0; white-space: pre; }}
& div.line.break, & div.line.plain, & div.line.call-out {{ background: rgb(var(--tint) / .09); }}
& .number {{ flex: none; width: 3.2em; text-align: right; opacity: .65; user-select: none; }}
& .event {{ border-left: 3px solid rgb(220 50 50); padding: .1em .8em; margin: .7em 0; }}
& summary {{ cursor: pointer; margin: .5em 0; }}
& details details {{ margin-left: 1.2em; }}
& svg {{ display: block; max-width: none; }}
& svg text {{ fill: currentColor; }}
& svg .small {{ font-size: 12px; opacity: .8; }}
& .step rect {{ fill: rgb(var(--tint) / .16); stroke: rgb(var(--tint)); }}
& .frame rect {{ fill: none; stroke: rgb(128 128 128); stroke-dasharray: 4 3; }}
& .arrow {{ fill: rgb(128 128 128); }}
& .arrow .line {{ fill: none; stroke: rgb(128 128 128 / .8); stroke-width: 1.2; }}
""".replace("&", ".sot-report")


def _safe(text: str) -> str:
    return html.escape(printable(text))


def as_page(findings: Findings) -> str:
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="color-scheme" content="light dark">'
        f"<title>sot: {_safe(findings.name)}</title><style>body {{ margin: 1.5rem; }}</style>"
    )
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n{as_fragment(findings)}\n</body></html>\n'


def as_fragment(findings: Findings) -> str:
    used = {line.mark for listing in findings.listings for line in listing.lines}
    legend = "".join(f'<li class="{mark}">{_mark(mark)} {text}</li>' for mark, text in MEANINGS.items() if mark in used)
    sources = [_source(listing, is_timed=bool(findings.times.shares())) for listing in findings.listings]
    guards = _items([f"<code>{_safe(guard)}</code>" for guard in findings.guards])
    parts = [
        f"<h1>{_safe(findings.name)}</h1>",
        f'<p class="faint">{findings.summary}</p>',
        _section("Time", _time(findings.times)),
        _section("Decisions", _items([*map(_prose, findings.decisions)])),
        _section("Notes", _items([*map(_prose, findings.notes)])),
        _section("Source", "".join([f'<ul class="legend">{legend}</ul>', *sources]) if sources else ""),
        _section("Breaks", "".join(map(_break, findings.breaks))),
        _section("Retranslations", _items([*map(_prose, findings.retranslations)])),
        _section("Graphs", "".join(_graph(number, each) for number, each in enumerate(findings.captures, 1))),
        _section("Guards", guards and f"<details><summary>What each call checks first</summary>{guards}</details>"),
    ]
    # The second class keeps a notebook from typesetting what lies between two dollar signs.
    return "\n".join(
        [f'<div class="sot-report tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>', *parts, "</div>"]
    )


def _section(title: str, content: str) -> str:
    return f'<section class="{title.lower()}"><h2>{title}</h2>{content}</section>' if content else ""


def _items(entries: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{entry}</li>' for entry in entries)}</ul>" if entries else ""


def _prose(text: str) -> str:
    """Our messages put names between backquotes."""
    pieces = _safe(text).split("`")
    if len(pieces) % 2 == 0:
        return _safe(text)
    return "".join(f"<code>{piece}</code>" if position % 2 else piece for position, piece in enumerate(pieces))


def _mark(mark: Mark) -> str:
    return f'<span class="mark">{mark}</span>'


def _time(measured: Times) -> str:
    overall = measured.overall()
    legend = "".join(
        f'<li><span class="swatch {activity.name.lower()}"></span> {activity}: {meaning}</li>'
        for activity, meaning in times.MEANINGS.items()
        if activity in overall
    )
    details = f'{_bar(overall)}<ul class="legend">{legend}</ul>' if overall else ""
    return f"<p>{_safe(str(measured))}</p>{details}" if measured.total else ""


def _bar(split: Split) -> str:
    """The whole width stands for the whole call."""
    parts = (
        f'<span class="{activity.name.lower()}" style="width: {split[activity]:.1%}"></span>'
        for activity in times.Activity
        if activity in split
    )
    return f'<span class="bar" title="{spell_split(split)}">{"".join(parts)}</span>'


def _source(listing: Listing, *, is_timed: bool) -> str:
    heading = f'<h3>{_safe(listing.name)} <span class="faint">{_safe(listing.filename)}</span></h3>'
    rows = "".join(_line(line, is_timed=is_timed) for line in listing.lines)
    return f'{heading}<div class="listing scroll"><div class="rows">{rows}</div></div>'


def _line(line: Line, *, is_timed: bool) -> str:
    calls = f'<span class="faint">← {_safe(", ".join(line.calls))}</span>' if line.calls else ""
    share = f'<span class="share">{percent(sum(line.share.values()))}</span>{_bar(line.share)}' if is_timed else ""
    cells = f'<span class="number">{line.number}</span>{_mark(line.mark)}{share}'
    return f'<div class="line {line.mark}">{cells}<span class="code">{_safe(line.text)}</span>{calls}</div>'


def _break(event: Break) -> str:
    what = f"{'Fallback' if event.is_fallback else 'Graph break'} ({_safe(event.kind)})"
    where = _safe(f"{event.filename}:{event.lineno} in {event.function}")
    body = f"<p>{_prose(event.reason)}</p><p>Remedy: {_prose(event.remedy)}</p>"
    return f'<div class="event"><p><strong>{what}</strong> <span class="faint">{where}</span></p>{body}</div>'


def _graph(number: int, captured: Captured) -> str:
    title = f"Graph {number}, on the {captured.backend} back end"
    picture = as_svg(steps_of(captured.native.graph if captured.native else captured.graph), title)
    text = "\n".join(map(_safe, format_graph(captured.graph).split("\n")))
    return (
        f"<details{' open' if number <= _OPEN_PICTURES else ''}>"
        f'<summary>{title} <span class="faint">from {_safe(place(captured.where))}</span></summary>'
        f'<div class="scroll">{picture}</div>'
        f'<details><summary>As captured</summary><pre class="scroll">{text}</pre></details></details>'
    )
