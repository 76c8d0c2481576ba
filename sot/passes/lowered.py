"""The operations that passes add to the primitives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.ir.graph import Graph, Kind, Op
from sot.ops.primitives import CONCATENATE


def _rotate(array: Any, start: int, *, axis: int, result: Any) -> Any:
    return CONCATENATE.meaning(*np.split(array, [start], axis)[::-1], axis=axis, result=result)  # type: ignore[misc]


CONSTANT = Op("constant", Kind.CREATE, lambda *, data: data)
"""(), data: an array that is only ever read."""

CHOSEN = Op("chosen", Kind.ELEMENTWISE)
"""(value, bools): the value where the mask is true. Nothing is computed from it elsewhere.

What is computed from it has `selected=True`, and goes only to one write or reduction under the same mask.
"""

MASKED = Op("masked", Kind.MEMORY, writes=True)
"""(out, bools, *inputs), ufunc: a ufunc that has no native code, with `where=` and no cast. NumPy performs it."""

ROTATE = Op("rotate", Kind.MEMORY, _rotate, shaped=True)
"""(array, start), axis: the elements from `start` on along the axis, and then those before it."""

PRODUCT = Op("product", Kind.PRODUCT, writes=True)
"""(out, a, b): `matmul` into an array that overlaps neither operand."""

NUMPY_PRODUCT = Op("numpy_product", Kind.MEMORY, writes=True)
"""(out, a, b, *ints), sources: `matmul` by NumPy's own inner loop, which needs no GIL.

The ints are the sizes of the batch, the rows, the columns and the terms. Then each array has its offset and a stride
for each of those, in elements.
"""

SAVE_FLAGS = Op("save_flags", Kind.CONTROL)
"""(*scalars), sources: the floating-point flags as an int, once the scalars have been computed."""

RESTORE_FLAGS = Op("restore_flags", Kind.CONTROL)
"""(int): put back the flags that were saved."""

NEST = Op("nest", Kind.MEMORY, writes=True)
"""(*all that it names), nest: a `Nest`, while it is still being merged and divided."""

KERNEL = Op("kernel", Kind.MEMORY, writes=True)
"""(*arguments), kernel, sources, work: a `Kernel`, made from the nodes in `sources`.

An array is followed by an offset in elements, and the two make one argument. With `quiet=True` it leaves the
floating-point flags as they were, and its result, if it has one, says whether it raised any.
"""

PARALLEL = Op("parallel", Kind.CONTROL)
"""(count, chunk) with one region: (trip) -> (). Trips run in any order, `chunk` at a time on one thread.

The region has no exit and needs no GIL. No more trips run at once than there are chunks. If the node has a result,
it runs only the first trips, as many as there is time for between two polls, and gives their number.
"""

TICK = Op("tick", Kind.CONTROL)
"""(cells, meter): add the time since the last tick to the meter that is running, and start this one.

`cells` is a held int64 array: the last tick's nanoseconds on `CLOCK_MONOTONIC`, the index of the meter that is
running, and then the meters.
"""


@dataclass(frozen=True, eq=False)
class Replay:
    """The state of a snapshot whose values were never computed. NumPy runs `graph` on those that were."""

    graph: Graph
    state: object
