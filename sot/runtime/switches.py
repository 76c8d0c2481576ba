"""When everything runs plain: inside `with sot.disable():`, and under a debugger or a coverage tool."""

from __future__ import annotations

import contextvars
import sys
from types import TracebackType
from typing import Any

_is_disabled = contextvars.ContextVar("sot_is_disabled", default=False)
_monitoring: Any = getattr(sys, "monitoring", None)

open_blocks: list[None] = []
"""An entry for each `with sot.disable():` in any thread. Testing this is quicker than asking the context."""

# The same test as `wants_plain`, or a wider one, for generated code.
QUICK_TEST = "open_blocks or gettrace()" + (" or get_tool(0) or get_tool(1)" if _monitoring else "")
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
    return _monitoring is not None and any(
        map(_monitoring.get_tool, (_monitoring.DEBUGGER_ID, _monitoring.COVERAGE_ID))
    )


def wants_plain() -> bool:
    return is_watched() or (bool(open_blocks) and _is_disabled.get())
