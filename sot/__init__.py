"""Captures ordinary NumPy code from its bytecode, and compiles it to native code."""

from sot import _shadowing  # noqa: F401

# isort: split
from sot import compat, nn, psdb
from sot.compat.routing import disable_compat, enable_compat
from sot.conventions import equal, max, median, min, nanmedian, slogdet, sort, split, unique
from sot.ops.api import register_op
from sot.report.events import BreakGraphError, VerificationError
from sot.runtime.api import disable, explain, reset, stats, symbolic_translate
from sot.variables import layers as _layer_variables  # noqa: F401  # Importing it teaches the tracer about layers.
from sot.wrapper import TensorWrapper

__all__ = [
    "BreakGraphError",
    "TensorWrapper",
    "VerificationError",
    "compat",
    "disable",
    "disable_compat",
    "enable_compat",
    "equal",
    "explain",
    "max",
    "median",
    "min",
    "nanmedian",
    "nn",
    "psdb",
    "register_op",
    "reset",
    "slogdet",
    "sort",
    "split",
    "stats",
    "symbolic_translate",
    "unique",
]
