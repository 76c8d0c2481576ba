"""A run's results as text."""

import textwrap
from collections.abc import Callable, Iterator

from benchmarks import answers
from benchmarks.modes import RUNTIMES, SCALE, footprint
from benchmarks.program import Row
from benchmarks.summary import SLOWER, peer_names

Columns = dict[str, Callable[[Row], object]]

_ALLOCATOR = (
    "Running with MALLOC_MMAP_MAX_=0 and a high MALLOC_TRIM_THRESHOLD_, so that page faults flatter neither side."
)
_MEMORY = (
    "Memory is resident size, with the allocator set to give freed blocks back. peak: how far a warm call rises. "
    "kept: what the first call left behind (buffers, compiled code), the compiler being loaded already. total: both."
)
_LIMITS = (
    "limit: the time that the program's arithmetic would take at that peak, or that reading each byte that it touches "
    "once would take, whichever is longer. share: the limit over the captured time. A + marks a program with "
    "call-outs, whose arithmetic is not counted."
)
_METHODS = {
    "speed": f"{_ALLOCATOR} Each side is timed in its own blocks, with pauses between. Times are medians, and "
    "spread is the wider interquartile range. The first call includes one-off imports, with an empty disk cache. "
    "whole: runs under fullgraph=True.",
    "check": "Nothing is timed. whole: runs under fullgraph=True, and gives the right answer there too.",
    "compile-time": f"{_ALLOCATOR} added: the first call, less a warm call and one-off imports. compiling: as "
    "sot.stats counts it. cold: an empty disk cache. cached: a new process, with the cache that the cold one left.",
    "memory": _MEMORY,
    "scaling": f"{_ALLOCATOR} Each figure is given for the usual data and for {SCALE} times as much. {_MEMORY}",
}


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    size, unit = next(
        (pair for pair in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if abs(seconds) >= pair[0] * 0.9995), (1e-9, "ns")
    )
    return f"{seconds / size:.3g} {unit}"


def factor(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def preamble(run: Row) -> str:
    setting = ", ".join(f"{name} {value}" for name, value in run["environment"].items())
    isolation = "Each program runs in its own process, with SOT_STRICT=1."
    paragraphs = [setting, f"{isolation} {_METHODS[run['mode']]}", answers.EXPLANATION]
    if "machine" in run:
        paragraphs += [_machine(run["machine"]), _LIMITS]
    return "\n".join(textwrap.fill(paragraph, 118, subsequent_indent="  ") for paragraph in paragraphs)


def _machine(machine: Row) -> str:
    shown = machine["bandwidth"][::-3][::-1]
    rates = ", ".join(f"{rate / 1e9:.3g} GB/s from {size / 2**20:.4g} MiB" for size, rate in shown)
    peak = f"{machine['arithmetic'] / 8e9:.3g} billion float64 operations a second (a fused multiply-add is one)"
    return f"With {machine['threads']} threads, this machine does {peak}, and reads {rates}."


def render(run: Row) -> str:
    rows = run["programs"]
    columns = _columns(run["mode"], peer_names(rows)) | (_LIMIT_COLUMNS if "machine" in run else {})
    cells = [
        [row["name"], *(str(cell(row)) for cell in columns.values())]
        if row["status"] == "ok"
        else [row["name"], row["status"].upper()]
        for row in rows
    ]
    sections = [
        _table(["program", *columns], cells),
        "\n".join(note for row in rows for note in _notes(row, run["mode"])),
        "\n".join(_summary(run["summary"])),
    ]
    return "\n\n".join(filter(None, sections))


def _columns(mode: str, peers: list[str]) -> Columns:
    capture: Columns = {
        "graphs": lambda row: row["graphs"],
        "breaks": lambda row: row["breaks"],
        "fallbacks": lambda row: row["fallbacks"],
        "whole": lambda row: "yes" if row["whole"] else "no",
    }
    if mode == "check":
        return {
            "answer": lambda row: f"right ({row['answer']})",
            "error": lambda row: f"{row['error']:.0e}" if row["error"] else "0",
            **capture,
            "side exits a call": lambda row: (
                "-" if row["side_exits"] is None else f"{row['side_exits'] / max(row['calls'], 1):g}"
            ),
        }
    if mode == "speed":
        return {
            "answer": lambda row: row["answer"],
            "first call": lambda row: duration(row["first_call"]),
            "plain": lambda row: duration(row["seconds"]["plain"]),
            "captured": lambda row: duration(row["seconds"]["captured"]),
            "spread": lambda row: f"{max(row['spread']['plain'], row['spread']['captured']):.0%}",
            "speed-up": lambda row: factor(row["speedup"]),
            **capture,
            **{title: cell for peer in peers for title, cell in _peer_columns(peer).items()},
        }
    if mode == "compile-time":
        return _cache_columns("cold") | _cache_columns("cached")
    if mode == "memory":
        return _memory_columns("plain") | _memory_columns("captured")
    return {
        "plain time": _growth("plain_time", lambda size: duration(size["speed"]["seconds"]["plain"])),
        "captured time": _growth("captured_time", lambda size: duration(size["speed"]["seconds"]["captured"])),
        "plain total, MiB": _growth("plain_memory", lambda size: f"{footprint(size['plain']) / 2**20:.1f}"),
        "captured total, MiB": _growth("captured_memory", lambda size: f"{footprint(size['captured']) / 2**20:.1f}"),
        "compiling": _growth("compile_time", lambda size: duration(size["compile"]["compiling"])),
    }


def _of_limit(cell: Callable[[Row], str]) -> Callable[[Row], str]:
    return lambda row: cell(row["limit"]) if "share" in row["limit"] else "-"


_LIMIT_COLUMNS: Columns = {
    "limit": _of_limit(lambda limit: duration(limit["seconds"])),
    "set by": _of_limit(lambda limit: str(limit["bound"])),
    "share": _of_limit(lambda limit: f"{limit['share']:.0%}{'+' * bool(limit['work']['uncounted'])}"),
}


def _peer_columns(peer: str) -> Columns:
    def speedup(row: Row) -> str:
        result = row["peers"][peer]
        return factor(result["speedup"]) if "speedup" in result else str(result["status"])

    def time_ratio(row: Row) -> str:
        result = row["peers"][peer]
        return factor(result["speedup"] / row["speedup"] if "speedup" in result else None)

    return {peer: speedup, f"time/{peer}'s": time_ratio}


def _cache_columns(cache: str) -> Columns:
    return {
        f"{cache}: added": lambda row: duration(row[cache]["added"]),
        f"{cache}: imports": lambda row: duration(row[cache]["imports"]),
        f"{cache}: compiling": lambda row: duration(row[cache]["compiling"]),
    }


def _memory_columns(side: str) -> Columns:
    return {
        f"{side}: peak": lambda row: _mebibytes(row[side]["peak"]),
        f"{side}: kept": lambda row: _mebibytes(row[side]["kept"]),
        f"{side}: total": lambda row: _mebibytes(footprint(row[side])),
    }


def _growth(name: str, show: Callable[[Row], str]) -> Callable[[Row], str]:
    return lambda row: f"{show(row['small'])} > {show(row['large'])} ({factor(row['growth'][name])})"


def _table(titles: list[str], cells: list[list[str]]) -> str:
    lines = [line + [""] * (len(titles) - len(line)) for line in [titles, *cells]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for name, *rest in lines
    )


def _notes(row: Row, mode: str) -> Iterator[str]:
    name = row["name"]
    if "problem" in row:
        yield f"{name}: {row['status']}: {row['problem']}"
    if mode == "check" and "break_reason" in row:
        yield f"{name}: not whole: {row['break_reason']}"
    if "over_products" in row:
        products = duration(row["seconds"]["products"])
        yield f"{name}: its matrix products alone take {products}; captured takes {row['over_products']:.2f}x that"
    if "static_over_captured" in row:
        static = duration(row["seconds"]["static"])
        yield f"{name}: as a static program it takes {static}, {row['static_over_captured']:.2f}x the captured time"
    for reference, (key, title) in RUNTIMES.items():
        if key in row:
            yield f"{name}: {title} takes {duration(row['seconds'][reference])}; captured takes {row[key]:.2f}x that"
    if "problem" in row.get("limit", {}):
        yield f"{name}: its work could not be counted: {row['limit']['problem']}"
    if "break_cost" in row and row["breaks"] and not row["fallbacks"]:
        yield (
            f"{name}: one warm break costs {row['break_cost'] * 1e6:.2f} µs "
            "(captured, less the same work captured whole and the breaking call itself)"
        )


def _summary(summary: Row) -> Iterator[str]:
    whole = f", {summary['whole']} whole" if "whole" in summary else ""
    skipped = f"; {summary['skipped']} skipped" if summary["skipped"] else ""
    yield f"{summary['right']} of {summary['programs']} right{whole}{skipped}"
    if "groups" in summary:
        yield ""
        yield _speed_summary(summary["groups"])
    for cache, medians in summary.get("median", {}).items():
        figures = ", ".join(f"{name} {duration(seconds)}" for name, seconds in medians.items())
        yield f"median, {cache}: {figures}"
    if "import_sot" in summary:
        yield f"import sot: {duration(summary['import_sot'])}"
    for measure in ("peak", "total"):
        if (names := summary.get(f"higher_{measure}")) is not None:
            yield f"{measure} more than 1 MiB above plain's: {', '.join(names) or 'none'}"
    for name, growth in summary.get("median_growth", {}).items():
        yield f"median growth of {name.replace('_', ' ')}: {factor(growth)}"


def _speed_summary(groups: dict[str, dict[str, Row]]) -> str:
    titles = ["group", "compiler", "geometric mean", "sot's lead", "slowest", f"below {SLOWER}x"]
    cells = [
        [
            group,
            name,
            factor(side["geometric_mean"]),
            "" if name == "sot" else factor(sides["sot"]["geometric_mean"] / side["geometric_mean"]),
            f"{side['slowest']} {factor(side['slowest_speedup'])}",
            str(side["slower"]),
            str(side["counted_as_1x"]),
            duration(side["median_first_call"]),
        ]
        for group, sides in groups.items()
        for name, side in sides.items()
    ]
    return _table([*titles, "no answer (as 1x)", "median first call"], cells)
