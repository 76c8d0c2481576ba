"""When everything runs plain: inside `with sot.disable():`, and under a debugger or a coverage tool."""

from __future__ import annotations

import contextvars
import sys
from types import TracebackType
from typing import Any

_is_disabled = contextvars.ContextVar("sot_is_disabled", default=False)
_monitoring: Any = getattr(sys, "monitoring", None)
_TOOL_IDS = (0, 1, 3, 4) if _monitoring else ()  # A debugger's, a coverage tool's, and two that any tool may take.

open_blocks: list[None] = []
"""An entry for each `with sot.disable():` in any thread. Testing this is quicker than asking the context."""

# The same test as `wants_plain`, or a wider one, for generated code.
QUICK_TEST = "open_blocks or gettrace()" + "".join(f" or get_tool({tool})" for tool in _TOOL_IDS)
QUICK_TEST_NAMES = {
    "open_blocks": open_blocks,
    "gettrace": sys.gettrace,
    "get_tool": _monitoring and _monitoring.get_tool,
}


class Disabled:
    def __init__(self) -> None:
        self._tokens: list[contextvars.Token[bool]] = []

    def __enter__(self) -> None:
        open_blocks.append(None)
        self._tokens.append(_is_disabled.set(True))

    def __exit__(self, cls: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        _is_disabled.reset(self._tokens.pop())
        open_blocks.pop()


def is_watched() -> bool:
    """Whether a tool expects to see each of the user's lines run."""
    if sys.gettrace() is not None:
        return True
    if _monitoring is None:
        return False
    in_use = _monitoring.get_tool
    if in_use(0) or in_use(1):  # Spelt out, since every call that goes through the driver asks.
        return True
    return bool(in_use(3) or in_use(4)) and any(map(_follows_lines, (3, 4)))


def _follows_lines(tool: int) -> bool:
    events = _monitoring.events
    return bool(_monitoring.get_tool(tool) and _monitoring.get_events(tool) & (events.LINE | events.INSTRUCTION))


def wants_plain() -> bool:
    return is_watched() or (bool(open_blocks) and _is_disabled.get())
