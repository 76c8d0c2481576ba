"""The sweep's command line and its table."""

import argparse
import math
import re
import statistics
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.sweep.cases import Case, add_to_record, read_record
from benchmarks.sweep.inputs import NAMES
from benchmarks.sweep.measuring import LEAST_RATIO, MOST_MEMORY, Measurement, measure
from benchmarks.sweep.operations import GROUPS
from benchmarks.tables import duration


def main(argv: list[str] | None = None) -> int:
    """Returns 3 if time ran out, and otherwise 1 if any case is wrong, too slow or too large."""
    parser = _parser()
    options = parser.parse_args(argv)
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no group is named {min(unknown)!r}; there are: {', '.join(GROUPS)}")
    cases = list(_selected(options))
    if not cases:
        parser.error("no case matches")
    results = read_record(options.record) if options.record else {}
    waiting = [case for case in cases if case not in results or (options.again and results[case].fails)]
    deadline = time.monotonic() + options.seconds
    while waiting and time.monotonic() < deadline:
        case = waiting.pop(0)
        with warnings.catch_warnings(action="ignore"):
            results[case] = measure(case.source, case.variant)
        if options.record:
            add_to_record(options.record, case, results[case])
    measured = {case: results[case] for case in cases if case in results and not results[case].is_refused}
    for case, found in measured.items():
        if options.all or found.fails:
            print(_line(case, found))
    for group in dict.fromkeys(case.group for case in measured):
        print(_summary(group, [found for case, found in measured.items() if case.group == group]))
    if waiting:
        print(f"{len(waiting)} cases are left")
    return 3 if waiting else int(any(found.fails for found in measured.values()))


def _parser() -> argparse.ArgumentParser:
    legend = "; ".join(f"{name}: {meaning}" for name, meaning in NAMES.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sweep", description="Every native operation against NumPy.", epilog=legend
    )
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all)")
    add("-k", action="append", metavar="TEXT", help="only operations whose source contains this; may be repeated")
    add("-v", action="append", metavar="WORDS", help="only variants like 'uint8,tall,symbolic'; may be repeated")
    add("--part", type=_part, default=(1, 1), metavar="I/N", help="only the I-th of every N operations")
    add("--all", action="store_true", help="list every case, and not only those that fail")
    add("--record", type=Path, metavar="FILE", help="add each result to this file, and skip the cases that it has")
    add("--again", action="store_true", help="measure again the cases that the record has as failing")
    add("--seconds", type=float, default=math.inf, help="start no case after this long")
    return parser


def _part(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not a part such as 2/8")
    return int(match[1]), int(match[2])


def _selected(options: argparse.Namespace) -> Iterator[Case]:
    operations = [
        (group, source)
        for group in options.groups or GROUPS
        for source in GROUPS[group].sources
        if any(text in source for text in options.k or [""])
    ]
    wanted, (part, parts) = [set(words.split(",")) for words in options.v or ()], options.part
    for group, source in operations[part - 1 :: parts]:
        for variant in GROUPS[group].variants():
            if not wanted or any(words.issubset(variant.words) for words in wanted):
                yield Case(group, source, variant)


def _line(case: Case, found: Measurement) -> str:
    name = f"{case.source:40} {case.variant!s:26}"
    if found.fault:
        return f"{name} {found.fault}"
    times = f"{found.ratio:6.2f}x {duration(found.plain):>8} -> {duration(found.captured):>8}"
    peaks = f"{found.plain_peak / 2**20:6.1f} -> {found.captured_peak / 2**20:5.1f} MiB"
    return f"{name} {times} {peaks}{' slow' * found.is_slow}{' large' * found.is_large}"


def _summary(group: str, results: Sequence[Measurement]) -> str:
    ratios = [found.ratio for found in results if not found.fault] or [1.0]
    return (
        f"{group}: {len(results)} cases, geometric mean {statistics.geometric_mean(ratios):.2f}x, "
        f"least {min(ratios):.2f}x; {sum(found.is_slow for found in results)} below {LEAST_RATIO}x, "
        f"{sum(found.is_large for found in results)} above {MOST_MEMORY}x the memory, "
        f"{sum(bool(found.fault) for found in results)} wrong or not captured"
    )
