"""Joins the layers: a `Trace` that follows Python's rules, with every built-in handler registered."""

from __future__ import annotations

from sot.variables.arrays import routing, time_arrays  # noqa: F401
from sot.variables.builtins import (  # noqa: F401
    adapters,
    callbacks,
    classes,
    copying,
    debugging,
    dicts,
    errstate,
    generator_methods,
    gradients,
    in_place,
    inspection,
    iteration,
    lists,
    numba_functions,
    numbers,
    operators,
    ranges,
    reductions,
    sets,
    sorting,
    standard,
    text,
)
from sot.variables.semantics import calls, factory
from sot.variables.state.trace import Trace


class PythonTrace(Trace):
    """Supplies the three operations through which the lower layers recurse into the upper ones."""

    invoke = calls.invoke
    literal = factory.literal
    _first_read = factory.read
