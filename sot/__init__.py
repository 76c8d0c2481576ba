"""Captures ordinary NumPy code from its bytecode, and compiles it to native code."""

from sot import psdb
from sot.ops.api import register_op
from sot.report.events import BreakGraphError
from sot.runtime.api import disable, explain, reset, stats, symbolic_translate

__all__ = ["BreakGraphError", "disable", "explain", "psdb", "register_op", "reset", "stats", "symbolic_translate"]
