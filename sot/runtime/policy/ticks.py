"""Tickers: the iterators that tell a loop in CPython, on each trip, whether to go on or to come back to the driver."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from sot.runtime import clock

_INTERVAL = 0.002  # Seconds between two looks at the condition.
_LONGEST_STRIDE = 1 << 14


def ticker_while(condition: Callable[[], bool]) -> Iterator[bool]:
    """Gives True while the condition holds. It asks only every so many trips, and runs no Python on the others."""
    return itertools.chain.from_iterable(strides_while(condition))


def strides_while(condition: Callable[[], bool]) -> Iterator[Iterator[bool]]:
    """The runs of True between two looks at the condition."""
    stride = 1
    while condition():
        start = clock.now()
        yield itertools.repeat(True, stride)
        seconds = clock.now() - start
        fitting = int(stride * _INTERVAL / seconds) if seconds > 0 else _LONGEST_STRIDE
        stride = max(1, min(fitting, 4 * stride, _LONGEST_STRIDE))
