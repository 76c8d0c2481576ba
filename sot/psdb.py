"""Debugging aids that know whether they are being traced. Each also works in plain code."""

import builtins
import sys

__all__ = ["assert_true", "breakgraph", "breakpoint", "fallback", "in_sot", "print"]

PREFIX = "[SOT]"


def assert_true(condition: object, message: object = None) -> None:
    """Raise `AssertionError` unless the condition is true. It stays in the graph, and is checked on each run."""
    if not condition:
        raise AssertionError("sot.psdb.assert_true failed" if message is None else message)


def print(*values: object, sep: str | None = " ", end: str | None = "\n", flush: bool = False) -> None:
    """Print, after the prefix `[SOT]`. It stays in the graph, and prints on each run."""
    builtins.print(PREFIX, end=" " if values else "")
    builtins.print(*values, sep=sep, end=end, flush=flush)


def breakpoint() -> None:
    """While tracing, stop in the simulator before the next instruction. In plain code, Python's `breakpoint()`."""
    sys.breakpointhook()


def breakgraph() -> None:
    """End the graph here, and start another."""


def fallback() -> None:
    """Let CPython finish the calling function."""


def in_sot() -> bool:
    """Whether this call was captured."""
    return False
