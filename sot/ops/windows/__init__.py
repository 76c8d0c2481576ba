"""Convolution and pooling: functions on `(batch, channel, height, width)` arrays that are one graph node each."""

from sot.ops.windows.eager import avg_pool2d, conv2d, max_pool2d
from sot.ops.windows.geometry import Pair, Window
from sot.ops.windows.nodes import AVG_POOL2D, CONV2D, MAX_POOL2D, spelling_of

__all__ = ["AVG_POOL2D", "CONV2D", "MAX_POOL2D", "Pair", "Window", "avg_pool2d", "conv2d", "max_pool2d", "spelling_of"]
