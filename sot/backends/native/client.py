"""What native code needs from whoever runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Client(Protocol):
    meter: NDArray[np.int64]
    """Native code adds to its one element the least that its work takes in plain Python, in nanoseconds."""

    def compile_version(self, work: Callable[[], None]) -> None:
        """Inputs need another version of the code. The work may be done now, later on another thread, or never."""


class PatientClient:
    """Waits for every version."""

    def __init__(self) -> None:
        self.meter = np.zeros(1, np.int64)

    def compile_version(self, work: Callable[[], None]) -> None:
        work()
