"""`SOT_LOG`: messages to stderr, through the logger named "sot"."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable

from sot import settings

EVENTS, GRAPHS, INSTRUCTIONS = 1, 2, 3


class _StandardError(logging.Handler):
    """Follows `sys.stderr` when that is replaced. A closed one must not make the user's call fail."""

    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr is not None and is_on(EVENTS):
            try:
                sys.stderr.write(self.format(record) + "\n")
            except (OSError, ValueError):
                return


_logger = logging.getLogger("sot")
_logger.addHandler(_StandardError())
_logger.setLevel(logging.DEBUG)
_logger.propagate = False


def is_on(level: int) -> bool:
    return settings.log_level() >= level


def write(level: int, message: Callable[[], object]) -> None:
    if is_on(level):
        _logger.log(logging.INFO if level == EVENTS else logging.DEBUG, "%s", message())
