"""The user's source, with what became of each line."""

from __future__ import annotations

import enum
import linecache
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CodeType

from opcodes import DecodedProgram, decode
from sot import primitives as p
from sot.ir.graph import Location
from sot.report.decisions import Decision
from sot.report.journal import Captured, Journal, Traced
from sot.report.steps import STOPWATCH
from sot.report.times import NOTABLE, Activity, Position, Split, Times

_BOOKKEEPING = ("errstate.enter", "errstate.exit", STOPWATCH)


class Mark(enum.StrEnum):
    """Where a line has several, the last of them in this order is shown."""

    NONE = ""
    NUMPY = "numpy"
    NATIVE = "native"
    CALL_OUT = "call-out"
    PLAIN = "plain"
    BREAK = "break"


MEANINGS = {
    Mark.NATIVE: "compiled to machine code, or settled while tracing",
    Mark.NUMPY: "in a graph that NumPy or your own back end runs",
    Mark.CALL_OUT: "in the graph, as a call to the real function",
    Mark.BREAK: "CPython performs this between two graphs",
    Mark.PLAIN: "left to CPython",
}
_RANKS = {mark: rank for rank, mark in enumerate(Mark)}


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    mark: Mark
    calls: tuple[str, ...]
    share: Split  # Of the call's time.


@dataclass(frozen=True)
class Listing:
    """One function. Where its source cannot be found, only the marked lines are listed, with no text."""

    name: str
    filename: str
    lines: tuple[Line, ...]


def call_outs(captured: Captured) -> Iterator[tuple[str, Location]]:
    graph = captured.native.graph if captured.native else captured.graph
    for node in graph.body.walk():
        if (
            isinstance(node.op, p.CallOut)
            and not isinstance(node.op, p.Intrinsic | p.Invoke)
            and node.location
            and node.op.callee not in _BOOKKEEPING
        ):
            yield node.op.callee, node.location


def listings(root: CodeType | None, journal: Journal, decisions: Sequence[Decision], times: Times) -> list[Listing]:
    """The function that was called, and then each function of the user's that tracing entered or that took time."""
    captures, shares = journal.captured or [], times.shares()
    programs = [*(program for each in captures for program in each.traced), *(program for program, _ in journal.plain)]
    codes = list(dict.fromkeys([*([root] if root else []), *(program.code for program in programs)]))
    marks = _marks(journal, None if root is None or any(each.code is root for each in programs) else root)
    given_back = {at for decision in decisions if decision.is_plain for at in _given_back(decision, codes)}
    names = {(code.co_filename, code.co_qualname) for code in codes}  # The copies that resume a frame share these.
    for code in _slow_in_cpython(times):
        if (code.co_filename, code.co_qualname) not in names:  # A callback, say.
            marks = dict.fromkeys(_body(code), Mark.PLAIN) | marks
            codes.append(code)
        elif given_back and code in codes and code is not root:  # Once inlined, and now called by plain code.
            given_back |= _body(code)
    marks |= {at: Mark.PLAIN for at in given_back if marks.get(at) is not Mark.BREAK}
    calls: dict[Position, dict[str, None]] = {}
    for name, where in (call for each in captures for call in call_outs(each)):
        if (where.filename, where.line) not in given_back:
            calls.setdefault((where.filename, where.line), {})[name] = None
    spans = {code: _span(code) for code in codes}
    found = []
    for code, span in spans.items():
        file = code.co_filename
        if any(other.co_filename == file and code in _nested(other) for other in codes):
            continue
        texts = _dedented([linecache.getline(file, number).rstrip().expandtabs() for number in span])
        lines = [
            Line(at[1], text, marks.get(at, Mark.NONE), tuple(calls.get(at, ())), shares.get(at, {}))
            for at, text in zip(((file, number) for number in span), texts, strict=True)
        ]
        found.append(Listing(code.co_qualname, file, tuple(line for line in lines if any(texts) or line.mark)))
    return found


def _slow_in_cpython(times: Times) -> list[CodeType]:
    """The functions in which CPython was seen to spend a notable share of the time."""
    spent: defaultdict[CodeType, float] = defaultdict(float)
    for at, split in times.shares().items():
        if code := times.codes.get(at):
            spent[code] += split.get(Activity.CPYTHON, 0)
    return [code for code, share in spent.items() if share >= NOTABLE]


def _given_back(decision: Decision, codes: list[CodeType]) -> set[Position]:
    """The lines of the loop or the function that CPython runs."""
    where = decision.where
    if decision.lines:
        return {(where.filename, line) for line in decision.lines}
    named = (code for code in codes if (code.co_filename, code.co_name) == (where.filename, where.function))
    return {at for code in named if where.line in _span(code) for at in _body(code)}


def _body(code: CodeType) -> set[Position]:
    program = decode(code)
    return {(code.co_filename, line) for line in _lines_of(program, _reachable(program, 0))}


def _marks(journal: Journal, untraced: CodeType | None) -> dict[Position, Mark]:
    marks: dict[Position, Mark] = {}

    def add(filename: str, line: int, mark: Mark) -> None:
        marks[filename, line] = max(marks.get((filename, line), mark), mark, key=_RANKS.__getitem__)

    captures = journal.captured or []
    traced: Traced = {}
    has_native = any(each.native for each in captures)
    for captured in captures:
        # A graph with no array work is glue between the others, and takes their mark.
        is_native = captured.native or (has_native and not captured.remark)
        for program, pcs in captured.traced.items():
            traced.setdefault(program, set()).update(pcs)
            for line in _lines_of(program, pcs):
                add(program.code.co_filename, line, Mark.NATIVE if is_native else Mark.NUMPY)
        for _, where in call_outs(captured):
            add(where.filename, where.line, Mark.CALL_OUT)
    compiled = {(at.filename, at.line) for each in captures for node in each.graph.body.walk() if (at := node.location)}
    starts = [*journal.plain, *([(decode(untraced), 0)] if untraced else [])]
    for program, pc in starts:
        for line in _lines_of(program, _reachable(program, pc)):
            if (program.code.co_filename, line) not in compiled:
                add(program.code.co_filename, line, Mark.PLAIN)
    for program, pcs in traced.items() if journal.side_exits else ():  # After one, CPython runs the handlers.
        handling = {pc for pc in range(len(program.instructions)) if not program.resumable(pc)}
        for line in _lines_of(program, handling) - _lines_of(program, handling & pcs):
            if (program.code.co_filename, line) not in compiled:
                add(program.code.co_filename, line, Mark.PLAIN)
    for event in journal.breaks:
        if not event.is_fallback:
            add(event.filename, event.lineno, Mark.BREAK)
    return marks


def _lines_of(program: DecodedProgram, pcs: set[int]) -> set[int]:
    """Without the line of the `def` or its first decorator, unless the body is there too."""
    first = program.code.co_firstlineno
    is_own_line = program.code.co_name != "<lambda>" and any(each.line != first for each in program.instructions)
    return {program.instructions[pc].line for pc in pcs} - ({first} if is_own_line else set())


def _reachable(program: DecodedProgram, start: int) -> set[int]:
    reached, pending = set(), [start]
    while pending:
        if (pc := pending.pop()) not in reached:
            reached.add(pc)
            handler = program.instructions[pc].handler
            pending += [*program.successors(pc), *([handler.target] if handler else [])]
    return reached


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _span(code: CodeType) -> range:
    ends = (end or start for each in (code, *_nested(code)) for start, end, _, _ in each.co_positions())
    return range(code.co_firstlineno, max(filter(None, ends), default=code.co_firstlineno) + 1)


def _dedented(texts: list[str]) -> list[str]:
    margin = min((len(text) - len(text.lstrip()) for text in texts if text), default=0)
    return [text[margin:] for text in texts]
