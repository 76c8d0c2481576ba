"""Writes an optimised graph as one native function, which calls its kernels."""

from sot.backends.native.lowering import (
    calls,
    compiled_calls,
    containers,
    control,
    draws,
    linalg,
    matrices,
    memory,
    numbers,
    parallel,
    rowwise,
    shortcuts,
    ticks,
    twister,
)
from sot.backends.native.lowering.entry import entry_unit, kernel_units, optimised

# Importing a topic registers its lowerings.
TOPICS = (
    calls, compiled_calls, containers, control, draws, linalg, matrices, memory, numbers, parallel, rowwise,
    shortcuts, ticks, twister,
)  # fmt: skip

__all__ = ["entry_unit", "kernel_units", "optimised"]
