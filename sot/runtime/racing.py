"""Gets out of the way where capture does not pay: a doubtful function is timed once captured and once plain."""

from __future__ import annotations

from sot.ir.control import FOR, WHILE
from sot.ir.graph import Graph, Kind, Node
from sot.ir.types import ArrayType

# A shorter call loses too little to matter, and with a longer one the plain trial could cost too much.
_SHORTEST, _LONGEST = 30e-6, 0.1
_MARGIN = 0.95
_STEADY = 3.0  # Captured calls that differ by more than this had different work to do.
_MOST_UNSTEADY = 3
_FIRST_REST, _LONGEST_REST = 64, 1 << 16
_SEGMENT, _NOTICEABLE = 5e-6, 0.05  # What leaving and entering a graph may cost, and the share of a call that matters.

# Rough nanoseconds: what a call-out adds, and what compiling saves on each other operation.
_CALL_OUT, _SCALAR_OPERATION, _ARRAY_OPERATION = 200, 25, 600


def is_call_bound(graph: Graph, *, copies_lists: bool) -> bool:
    """Whether some innermost loop may lose more by calling back into Python, or copying its data, than it gains."""

    def gain(node: Node) -> int:
        if node.op.kind is Kind.CALL:
            return -_CALL_OUT
        return _ARRAY_OPERATION if any(isinstance(x.type, ArrayType) for x in node.results) else _SCALAR_OPERATION

    bodies = [list(node.regions[0].walk()) for node in graph.body.walk() if node.op in (FOR, WHILE)]
    if copies_lists and all(sum(map(gain, nodes)) < 2 * _CALL_OUT for nodes in bodies):
        return True
    return any(sum(map(gain, nodes)) < 0 for nodes in bodies if not any(node.op in (FOR, WHILE) for node in nodes))


class Race:
    """Times three calls in a row: captured, plain, captured. Each call is made once, one way or the other."""

    def __init__(self) -> None:
        self.is_settled = False  # In favour of capture.
        self._times: list[float] = []
        self._rest = _FIRST_REST
        self._unsteady = 0

    @property
    def wants_plain(self) -> bool:
        return len(self._times) == 1

    def void(self) -> None:
        """The last call included translating."""
        self._times = []

    def record(self, seconds: float, segments: int, *, is_call_bound: bool) -> int:
        """Gives the number of calls that should now run plain."""
        has_costly_breaks = segments * _SEGMENT > seconds * _NOTICEABLE and seconds < _LONGEST
        if not self._times and (seconds < _SHORTEST or not (is_call_bound or has_costly_breaks)):
            self.is_settled = True
            return 0
        times = self._times = [*self._times, seconds]
        if len(times) < 3:
            return 0
        self._times = []
        (best, worst), plain = sorted((times[0], times[2])), times[1]
        if plain < best * _MARGIN and worst < best * _STEADY:
            rest, self._rest = self._rest, min(self._rest * 8, _LONGEST_REST)
            return rest
        self._unsteady += 1
        self.is_settled = plain > worst * 1.5 or self._unsteady >= _MOST_UNSTEADY
        return 0
