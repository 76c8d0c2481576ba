"""What native code needs from whoever runs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

PLAIN_TIME, TRIPS, CALL_OUTS = range(3)
"""The words of a meter. Native code adds to the first the least that its work takes in plain Python, in nanoseconds.

Before `watch`, it sets the others to the trips and call-outs since the last time. The first time, there are no trips.
"""


def new_meter() -> NDArray[np.int64]:
    return np.zeros(3, np.int64)


class Pause(Exception):
    """Raised by `Client.watch` to leave the graph between two trips. Its argument is the side exit's payload."""


@dataclass(frozen=True)
class Variant:
    """Which version of a graph's code is meant.

    `may_abandon`: no handler of the user's covers any of the graph, so a signal may end it before its first effect.
    `may_specialise`: a later call may ask for a version for its sizes.
    `inputs_overlap` and `is_frugal` are as in `sot.passes.pipeline.Goals`.
    """

    may_abandon: bool = False
    may_specialise: bool = False
    inputs_overlap: bool = False
    is_frugal: bool = False


@dataclass(frozen=True)
class Client:
    """The default one waits for every version, and lets every loop run.

    `compile_version(work)`: inputs need another version of the code. The work may be done now, later, or never.
    `watch(state)`: called now and then by an outermost loop that keeps calling Python, with its snapshot's state.
    """

    meter: NDArray[np.int64] = field(default_factory=new_meter)
    compile_version: Callable[[Callable[[], None]], None] = lambda work: work()
    watch: Callable[[object], None] = lambda state: None
