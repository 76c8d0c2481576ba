"""Moves bools as bytes. NumPy's copies keep a byte that is neither 0 nor 1, and `view` shows it."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from sot.loopir.nests import Nest
from sot.loopir.steps import (
    Chosen,
    Convert,
    Read,
    Select,
)

_BYTES = np.dtype(np.uint8)


def with_bools_moved_as_bytes(nest: Nest) -> Nest:
    """The nest, where each bool that is stored as it was read, or chosen among such, stays a byte throughout."""

    @functools.cache
    def is_moved(position: int) -> bool:
        step = nest.steps[position]
        sources = step.args[1:] if isinstance(step, Select) else step.args[:1] if isinstance(step, Chosen) else ()
        return step.dtype.kind == "b" and (isinstance(step, Read) or any(map(is_moved, sources)))

    if not any(write.combine is None and is_moved(write.value) for write in nest.writes):
        return nest
    moving = nest.mapped(nest.axes, {})

    @functools.cache
    def as_byte(position: int) -> int:
        step = nest.steps[position]
        if not is_moved(position):
            return moving.add(Convert(_BYTES, (position,)))
        if isinstance(step, Select):
            step = step.with_args((step.args[0], *map(as_byte, step.args[1:])))
        elif isinstance(step, Chosen):
            step = step.with_args((as_byte(step.args[0]), step.args[1]))
        return moving.add(replace(step, dtype=_BYTES))

    return moving.with_writes(
        [w._replace(value=as_byte(w.value)) if w.combine is None and is_moved(w.value) else w for w in nest.writes]
    )
