"""Simulates bytecode over Variables, and gives a graph, its guards and the ways out of it."""

from sot.executor.capture import Capture, capture
from sot.executor.exits import ExitKind, ExitState

__all__ = ["Capture", "ExitKind", "ExitState", "capture"]
