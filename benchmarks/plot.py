"""A run's speed-ups as a picture: one line for each program, on a logarithmic axis."""

from pathlib import Path
from statistics import geometric_mean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.program import Row
from benchmarks.summary import peer_names
from benchmarks.tables import factor

_PEER_STYLES = {
    "numba": ("Numba", "D", "#E69F00"),
    "torch": ("torch.compile", "^", "#333333"),
    "dace": ("DaCe's rewrite", "o", "#009E73"),
    "jax": ("JAX's rewrite", "v", "#CC79A7"),
}
_FASTER, _SLOWER = "#56A0D3", "#D55E00"


def save(run: Row, path: Path) -> None:
    rows = [row for row in run["programs"] if row["status"] != "skipped"]
    rows.sort(key=lambda row: row.get("speedup", 0.0))
    figure = Figure(figsize=(9, 2 + 0.23 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log")
    if rows:
        _draw(axes, rows)
        figure.legend(loc="outside lower center", ncols=3, frameon=False, title="Geometric means (no answer is 1x)")
    setting = run["environment"]
    axes.set_title(f"{setting['suite']}: speed-up over plain NumPy\n{setting['processor']}, {setting['CPUs']} CPUs")
    figure.savefig(path, dpi=130)


def _draw(axes: Axes, rows: list[Row]) -> None:
    places = range(len(rows))
    ours = [row.get("speedup", 1.0) for row in rows]
    colours = [_FASTER if speedup >= 1 else _SLOWER for speedup in ours]
    axes.barh(places, [speedup - 1 for speedup in ours], left=1, height=0.7, color=colours)
    axes.plot([], [], "s", color=_FASTER, label=f"sot {factor(geometric_mean(ours))}")
    drawn = [1.0, *ours]
    for peer in peer_names(rows):
        name, marker, colour = _PEER_STYLES[peer]
        theirs = [row.get("peers", {}).get(peer, {}).get("speedup") for row in rows]
        label = f"{name} {factor(geometric_mean(speedup or 1.0 for speedup in theirs))}"
        axes.plot([speedup or float("nan") for speedup in theirs], places, marker, color=colour, ms=5, label=label)
        drawn += filter(None, theirs)

    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(min(drawn) / 1.5, max(drawn) * 1.5)
    axes.set_ylim(-0.7, len(rows) - 0.3)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(drawn) / min(drawn) < 1e4 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(places, [row["name"] for row in rows], parse_math=False)
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(places, [factor(row["speedup"]) if "speedup" in row else row["status"] for row in rows])
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
