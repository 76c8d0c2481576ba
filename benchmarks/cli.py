"""The command line."""

import argparse
import contextlib
import importlib
import importlib.util
import json
import math
import os
import platform
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks import machine, memory, modes, npbench, peers, rewrites, summary, tables
from benchmarks.processes import Job, import_seconds
from benchmarks.program import Row
from benchmarks.programs import BUILT_IN

_PLOT_FORMATS = (".png", ".svg", ".pdf")


class UsageError(ValueError):
    """The options cannot be acted on."""


def main(argv: list[str] | None = None) -> int:
    """Returns 1 if any program crashed, hung or gave a wrong answer."""
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        groups = _select(options)
        _validate(options)
    except (UsageError, npbench.CheckoutError) as error:
        parser.error(str(error))

    rivals = _rivals(options)
    run: Row = {"mode": options.mode, "environment": _environment(options, rivals)}
    if options.limits:
        run["machine"] = machine.measure()
    text = sys.stderr if options.json == "-" else sys.stdout
    print(tables.preamble(run), end="\n\n", file=text, flush=True)
    run["programs"] = _measure(options, groups, rivals, run.get("machine"))
    run["summary"] = totals = summary.summarise(options.mode, run["programs"])
    if options.mode == "compile-time":
        totals["import_sot"] = import_seconds()

    print(tables.render(run), file=text)
    if options.json == "-":
        print(json.dumps(run, indent=1))
    elif options.json:
        Path(options.json).write_text(json.dumps(run, indent=1) + "\n")
    if options.plot:
        importlib.import_module("benchmarks.plot").save(run, Path(options.plot))
    return int(totals["right"] < totals["programs"])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Plain NumPy against captured.")
    add = parser.add_argument
    add("-k", action="append", metavar="NAMES", help="programs or groups, by name or else part of one; comma-separated")
    add("--npbench", type=Path, metavar="DIR", help="run this checkout of NPBench in place of the built-in programs")
    add("--preset", choices=["S", "M", "L", "paper"], help="NPBench's data size (default: S)")
    add("--backend", choices=["native", "numpy"], default="native")
    add("--quick", action="store_true", help="time briefly: a fast, noisier look")
    add("--peers", nargs="?", const="", metavar="NAMES", help=f"also time {','.join(peers.PEERS)} (default: all here)")
    add("--peer-cache", type=Path, metavar="DIR", help="keep DaCe's compiled programs in this folder")
    add("--limits", action="store_true", help="measure the machine, and give each program's share of its limit")
    add("--json", nargs="?", const="-", metavar="FILE", help="write every figure as JSON (default: to stdout)")
    add("--plot", nargs="?", const="benchmarks.png", metavar="FILE", help="draw the speed-ups (default: %(const)s)")
    for flag, default, meaning in (
        ("--timeout", Job.limit, "fail a program if one step takes longer"),
        ("--plain-timeout", Job.plain_limit, "skip a program if plain NumPy takes longer"),
        ("--peer-timeout", Job.peer_limit, "count a peer as 1x if its first call takes longer"),
    ):
        add(flag, type=_seconds, default=default, metavar="SECONDS", help=f"{meaning} (default: {default:g})")
    exclusive = parser.add_mutually_exclusive_group()
    for flag, mode, meaning in (
        ("--check-only", "check", "time nothing: report answers, breaks and side exits"),
        ("--compile-time", "compile-time", "time added to the first call, with a cold and a warm disk cache"),
        ("--memory", "memory", "peak memory of a call"),
        ("--scaling", "scaling", f"time, memory and compile time on {modes.SCALE} times the data"),
    ):
        exclusive.add_argument(flag, dest="mode", action="store_const", const=mode, default="speed", help=meaning)
    return parser


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _select(options: argparse.Namespace) -> dict[str, str]:
    """The chosen programs' names, each with its group."""
    if options.npbench:
        groups = dict.fromkeys(npbench.program_names(options.npbench), "npbench")
    else:
        entries = sorted(BUILT_IN.items(), key=lambda item: item[1].group)
        groups = {name: entry.group for name, entry in entries if entry.scalable or options.mode != "scaling"}
    if not options.k:
        return groups
    chosen: set[str] = set()
    for word in ",".join(options.k).split(","):
        matches = [word] if word in groups else [name for name in groups if word in name or word == groups[name]]
        if not word or not matches:
            raise UsageError(f"-k {word!r} matches no program; there are: {', '.join(groups)}")
        chosen.update(matches)
    return {name: group for name, group in groups.items() if name in chosen}


def _validate(options: argparse.Namespace) -> None:
    """Refuse now what would otherwise fail at the end of a long run."""
    if options.preset and not options.npbench:
        raise UsageError("--preset needs --npbench")
    if options.mode == "scaling" and options.npbench:
        raise UsageError("--scaling runs the built-in programs only; NPBench's sizes are set by --preset")
    if options.mode != "speed" and (options.plot or options.limits or options.peers is not None):
        raise UsageError("--limits, --plot and --peers go with a timed run only")
    if options.mode in ("memory", "scaling") and not memory.available():
        raise UsageError(f"--{options.mode} needs Linux's /proc/self/clear_refs")
    if options.peer_cache and not options.peer_cache.is_dir():
        raise UsageError(f"--peer-cache {options.peer_cache} is not a folder")
    if not options.npbench and (rewritten := rewrites.VARIANTS.keys() & _rivals(options)):
        raise UsageError(f"--peers {','.join(sorted(rewritten))} needs --npbench, which has the rewrites that they run")
    if options.peers == "" and not _rivals(options):
        print("No peer is installed: running without them.", file=sys.stderr)
    elif options.peers and not set(options.peers.split(",")) <= set(peers.installed()):
        raise UsageError(f"--peers {options.peers}: the installed peers are {', '.join(peers.installed()) or 'none'}")
    if options.plot and Path(options.plot).suffix not in _PLOT_FORMATS:
        raise UsageError(f"--plot {options.plot}: the name must end in one of {', '.join(_PLOT_FORMATS)}")
    for file in map(Path, filter(None, (options.json, options.plot))):
        if file.is_dir() or not file.parent.is_dir():
            raise UsageError(f"cannot write {file}: name a file in a folder that exists")
    for package in ("tqdm", "matplotlib") if options.plot else ("tqdm",):
        if not importlib.util.find_spec(package):
            raise UsageError(f'{package} is missing: pip install -e ".[bench]"')


def _rivals(options: argparse.Namespace) -> list[str]:
    if options.peers == "":
        return [peer for peer in peers.installed() if options.npbench or peer not in rewrites.VARIANTS]
    return options.peers.split(",") if options.peers else []


def _environment(options: argparse.Namespace, rivals: list[str]) -> Row:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    threads = ("SOT_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "SOT_DISABLE")
    return {
        "suite": f"NPBench (preset {options.preset or Job.preset})" if options.npbench else "Built-in programs",
        "back end": options.backend,
        "timing": "quick" if options.quick else "thorough",
        "processor": model[1] if model else platform.machine(),
        "CPUs": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "Python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "llvmlite", *rivals)},
        **{name: os.environ[name] for name in threads if name in os.environ},
    }


def _measure(options: argparse.Namespace, groups: dict[str, str], rivals: list[str], limits: Row | None) -> list[Row]:
    measures: dict[str, Callable[[Job], Row]] = {
        "speed": partial(modes.speed, peers=rivals, limits=limits),
        "check": modes.check,
        "compile-time": modes.compile_time,
        "memory": modes.memory,
        "scaling": modes.scaling,
    }
    rows = []
    with importlib.import_module("tqdm").tqdm(groups, unit="program", leave=False, disable=None) as progress:
        for name in progress:
            progress.set_description(name)
            job = Job(
                name,
                npbench=str(options.npbench.absolute()) if options.npbench else None,
                preset=options.preset or Job.preset,
                backend=options.backend,
                quick=options.quick,
                plain_limit=options.plain_timeout,
                limit=options.timeout,
                peer_limit=options.peer_timeout,
                peer_cache=str(options.peer_cache.absolute()) if options.peer_cache else None,
            )
            rows.append({"name": name, "group": groups[name]} | measures[options.mode](job))
            if progress.disable:  # A log gets lines in place of a bar.
                print(f"[{len(rows)}/{len(groups)}] {name}: {rows[-1]['status']}", file=sys.stderr)
    return rows
