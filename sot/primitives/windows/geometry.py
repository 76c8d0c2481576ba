"""Where a sliding window stands along one axis."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

Pair: TypeAlias = tuple[int, int]


class Window(NamedTuple):
    """Tap `t` of output `o` reads position `o * stride + t * dilation - padding`."""

    taps: int
    stride: int
    padding: int
    dilation: int = 1

    @property
    def reach(self) -> int:
        """The distance from the first tap to the last."""
        return (self.taps - 1) * self.dilation

    def count(self, size: Any, ceil_mode: bool = False) -> Any:
        """How many outputs an axis of this size gives. The size may be symbolic."""
        room = size + 2 * self.padding - self.reach - 1
        if ceil_mode:  # The last window may hang over the end, but it starts before the padding there.
            room = room + min(self.stride - 1, self.reach - self.padding)
        return room // self.stride + 1


def windows(kernel: Pair, stride: Pair, padding: Pair, dilation: Pair = (1, 1)) -> tuple[Window, Window]:
    """Down the height, and along the width."""
    down, along = map(Window, kernel, stride, padding, dilation)
    return down, along
