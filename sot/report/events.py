"""Breaks, fallbacks and counts, as users see them."""

from __future__ import annotations

import linecache
from dataclasses import dataclass


@dataclass(frozen=True)
class Break:
    """A place where capture stopped. After a fallback, the rest of that function's call runs in CPython."""

    kind: str
    reason: str
    remedy: str
    filename: str
    lineno: int
    function: str
    is_fallback: bool = False

    def __str__(self) -> str:
        what = "fallback" if self.is_fallback else "graph break"
        source = linecache.getline(self.filename, self.lineno).strip()
        lines = [f"{self.filename}:{self.lineno} in {self.function}: {what} ({self.kind})"]
        lines += [f"    {source}"] if source else []
        return "\n".join(map(printable, [*lines, f"  reason: {self.reason}", f"  remedy: {self.remedy}"]))


def printable(text: str) -> str:
    """One line, in which a name of the user's cannot pass for a control code or another entry."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class BreakGraphError(Exception):
    """A function with `fullgraph=True` cannot be captured whole. The message says where and why."""


class VerificationError(AssertionError):
    """With `verify=True`, a compiled graph disagreed with NumPy. The message names the first line that differs."""


@dataclass(frozen=True)
class Stats:
    """`breaks` and `fallbacks` count places in the code, and `calls` and `side_exits` count every occasion."""

    calls: int = 0
    translations: int = 0
    breaks: int = 0
    fallbacks: int = 0
    side_exits: int = 0
    compile_seconds: float = 0.0
