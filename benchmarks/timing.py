"""Times calls side by side."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from importlib import _bootstrap
from typing import Any

import numpy as np

from benchmarks.program import Function

_SHORTEST_SAMPLE = 1e-3  # Quicker calls are timed in batches, so that the clock's own cost vanishes.
_LONGEST_SIDE = 10.0  # A side that has used this many seconds gets no further block.
_DRIFT = 1.25  # Blocks of one side that differ by more than this were disturbed.


@dataclass(frozen=True)
class Effort:
    rounds: int
    disturbed_rounds: int  # The number of rounds if the machine's speed is seen to change.
    block_seconds: float
    pause_seconds: float


THOROUGH = Effort(rounds=3, disturbed_rounds=7, block_seconds=0.4, pause_seconds=0.25)
QUICK = Effort(rounds=1, disturbed_rounds=1, block_seconds=0.15, pause_seconds=0.15)


@dataclass(frozen=True)
class Call:
    function: Function
    args: tuple[Any, ...]
    mutated: frozenset[int] = frozenset()  # Positions of the arguments that the function changes.

    def fresh_args(self) -> tuple[Any, ...]:
        memo: dict[int, Any] = {}  # Shared, so that an object passed twice stays one object.
        return tuple(deepcopy(arg, memo) if i in self.mutated else arg for i, arg in enumerate(self.args))

    def seconds(self, batch: int = 1) -> float:
        function, args = self.function, self.fresh_args()
        start = time.perf_counter()
        for _ in range(batch):
            function(*args)
        return (time.perf_counter() - start) / batch


@dataclass(frozen=True)
class Timing:
    median: float
    spread: float  # The interquartile range, as a share of the median.


def time_side_by_side(
    calls: dict[str, Call], effort: Effort, announce: Callable[[str], None] = lambda name: None
) -> dict[str, Timing]:
    """Give each call a block of its own in each round, so that a drift in the machine's speed touches all."""
    blocks: dict[str, list[list[float]]] = {name: [] for name in calls}
    for done in range(effort.disturbed_rounds):
        if done >= effort.rounds and all(map(_agree, blocks.values())):
            break
        for name, call in calls.items():
            if sum(map(sum, blocks[name])) < _LONGEST_SIDE:
                announce(name)
                gc.collect()
                time.sleep(effort.pause_seconds)  # The last block's BLAS threads spin for a while.
                blocks[name].append(_time_block(call, effort.block_seconds))
    return {name: _summarise([seconds for block in each for seconds in block]) for name, each in blocks.items()}


def _agree(blocks: list[list[float]]) -> bool:
    medians = [float(np.median(block)) for block in blocks]
    return max(medians) < _DRIFT * min(medians)


def _time_block(call: Call, seconds: float) -> list[float]:
    first = call.seconds()
    if first > 1.0:  # Warming up is lost in a call this long, but one may be `sot`'s own trial of the plain code.
        return [min(first, call.seconds())]
    deadline = time.perf_counter() + seconds
    batch = 1
    while not call.mutated and call.seconds(batch) * batch < _SHORTEST_SAMPLE:
        batch *= 4
    samples: list[float] = []
    while len(samples) < 3 or time.perf_counter() < deadline:
        samples.append(call.seconds(batch))
    return samples


def _summarise(samples: list[float]) -> Timing:
    low, median, high = np.percentile(samples, [25, 50, 75])
    return Timing(float(median), float((high - low) / median))


@contextmanager
def timing_imports() -> Iterator[list[float]]:
    """Collect how long each outermost import of a new module takes."""
    # Import statements and `import_module` both pass through this function, and no public hook sees both.
    machinery = vars(_bootstrap)
    load = machinery["_find_and_load"]
    durations: list[float] = []

    def timed_load(*args: Any) -> Any:
        machinery["_find_and_load"] = load
        start = time.perf_counter()
        try:
            return load(*args)
        finally:
            durations.append(time.perf_counter() - start)
            machinery["_find_and_load"] = timed_load

    machinery["_find_and_load"] = timed_load
    try:
        yield durations
    finally:
        machinery["_find_and_load"] = load
