"""Gets out of the way where leaving the graph costs more than the graph saves. `racing` settles doubtful cases.

A site *rests* for some visits, which go straight to CPython, and each rest in a row is longer than the last.
"""

from __future__ import annotations

import time

from sot.report.journal import Journal, place
from sot.runtime.departures import Resumer, past_statement
from sot.runtime.sites import Site

CHECK_EVERY = 64  # How many segments run between two looks at whether a loop's breaks are worth it.
RESTLESS = 3  # How many translations of one site in a loop may go unused.
_QUICK_BREAK, _QUICK_SIDE_EXIT = 5e-6, 20e-6
_IDLE_CALLS = 2
_LONGEST_REST = 1024


def _rest(site: Site, patience: int = 0) -> None:
    site.idle_runs += 1
    if site.idle_runs > patience:
        site.rest = min(8 << min(site.idle_runs - patience, 16), _LONGEST_REST)


def judge_call(start: Site, *, did_work: bool) -> None:
    """After a call that left its first graph. One whose graphs did no real work only paid for the breaks."""
    if did_work:
        start.idle_runs = 0
    elif not start.options.fullgraph:
        _rest(start, _IDLE_CALLS)


def judge_loop(site: Site, since: float, journal: Journal, *, did_work: bool, by_side_exit: bool) -> None:
    """After `CHECK_EVERY` segments of one frame, the first of which began at `since`."""
    each = (time.perf_counter() - since) / CHECK_EVERY
    is_wasteful = not did_work or each < (_QUICK_SIDE_EXIT if by_side_exit else _QUICK_BREAK)
    if is_wasteful and site.out_of_loop is not None:
        _rest(site)
        note = "this loop leaves the graph too often to gain from it, so CPython runs it"
        journal.add_note(f"{place(site.location)}: {note}")


def detour(site: Site, journal: Journal) -> Resumer | None:
    """The way round a statement that needs another translation on each trip, where the time would go on compiling."""
    if site.detour is None and site.out_of_loop and not site.options.fullgraph:
        wasted = sum(not translation.was_reused for translation in site.translations)
        if wasted >= RESTLESS or len(site.translations) >= 2 * RESTLESS:
            site.detour = past_statement(site.program, site.pc)
            journal.add_note(f"{place(site.location)}: what this statement reads keeps changing, so CPython runs it")
    return site.detour
