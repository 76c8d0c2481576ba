"""Why an operation could not be added to the graph."""

from __future__ import annotations

from collections.abc import Iterable

from sot.ir.graph import Value


class Unsupported(Exception):
    """The graph cannot express this. It becomes a graph break, with the message as its reason."""

    def __init__(self, reason: str = "", remedy: str | None = None) -> None:
        super().__init__(reason)
        self.remedy = remedy


class NeedsConstant(Unsupported):
    """The operation needs to know now what `values` will be, and no guard can promise that."""

    def __init__(self, reason: str, values: Iterable[Value], remedy: str | None = None) -> None:
        super().__init__(reason, remedy)
        self.values = frozenset(values)


class WouldRaise(Exception):
    """The operation always raises, or warns in its own words. CPython performs it, and that is no break."""
