"""What a loop nest costs, in sixty-fourths of a cycle."""

from __future__ import annotations

from sot import primitives as p
from sot.ir.graph import Node
from sot.ir.operands import dtype_of, shape_of
from sot.ir.sizes import Size, product
from sot.loopir.contractions import is_contraction
from sot.loopir.nests import Nest, Role, RunNest, coefficient
from sot.loopir.steps import (
    Read,
    Wrap,
    body_cost,
    counted_truths,
)
from sot.primitives import lowered
from sot.primitives.rowwise import Rowwise, SortRows, Transform

CYCLE = 64
# By whether it is in a loop. Between trips the workers are still awake, so less work pays for using them.
LEAST_PARALLEL_WORK = {True: 16_000 * CYCLE, False: 80_000 * CYCLE}
SEGMENT_WORK = 20_000_000 * CYCLE  # Of one thread's piece of a long reduction. Signals wait for it to end.
BATCH_WORK = 100_000_000 * CYCLE  # Between polls.
TILE_SIDE = 32
_LEAST_TILE, _LEAST_TILED_POINTS = 16, 2048
_VECTOR_BYTES = 32  # The same on every machine, so that sums are divided alike everywhere.
_INSTRUCTIONS_PER_CYCLE = 2.5
_FMAS_PER_CYCLE = 1.5
_ACCESS_INSTRUCTIONS = 2
_CALL_WORK = 10 * CYCLE
_ROWWISE_WORK = {Transform: 4 * CYCLE, SortRows: 10 * CYCLE}  # For each element.


def is_tileable(rows: int, columns: int, stride: object) -> bool:
    """Whether an array that is contiguous down the rows, and has this stride along them, is worth transposing."""
    is_large = min(rows, columns) >= _LEAST_TILE and rows * columns >= _LEAST_TILED_POINTS
    return is_large and (not isinstance(stride, int) or abs(stride) >= _LEAST_TILE)


def point_cost(nest: Nest) -> int:
    nest.cost = nest.cost or _point_cost(nest)
    return nest.cost


def _point_cost(nest: Nest) -> int:
    if is_contraction(nest):  # Its loads are shared, which leaves one instruction.
        return max(1, round(CYCLE * nest.steps[0].dtype.itemsize / _VECTOR_BYTES / _FMAS_PER_CYCLE))
    is_count = nest.axes and nest.axes[-1].role is Role.REDUCED
    counts = {w.value for w in nest.writes if is_count and counted_truths(nest.steps, w) is not None}
    widest = max(step.dtype.itemsize for position, step in enumerate(nest.steps) if position not in counts)
    accesses = nest.reads + nest.targets
    instructions = body_cost(nest.steps) + _ACCESS_INSTRUCTIONS * len(accesses)
    last = nest.axes[-1].symbol if nest.axes else None
    apart = sum(bool(last and coefficient(ref.offset, last) not in (0, 1)) for ref in accesses)
    apart += sum(
        isinstance(step, Read) and any(not isinstance(nest.steps[n], Wrap) for n in step.args) for step in nest.steps
    )
    apart += 2 * nest.has_role(Role.ORDERED)
    return max(1, round(CYCLE * (instructions * widest / _VECTOR_BYTES / _INSTRUCTIONS_PER_CYCLE + apart)))


def work(nest: Nest) -> Size:
    return nest.points * point_cost(nest)


def node_work(node: Node) -> Size:
    """Leaving aside its regions, unless it is a parallel loop."""
    if isinstance(node.op, lowered.MatMulInto):
        out, left, _ = node.operands
        return product([*shape_of(out), shape_of(left)[-1]]) * dtype_of(out).itemsize
    if isinstance(node.op, Rowwise):
        return product(shape_of(node.operands[0])) * _ROWWISE_WORK[type(node.op)]
    if isinstance(node.op, RunNest):
        return work(node.op.nest) + _CALL_WORK
    if isinstance(node.op, p.Zeros):
        return product(shape_of(node.result)) * dtype_of(node.result).itemsize * 4
    return node.op.work if isinstance(node.op, lowered.Bulk) else 0 if isinstance(node.op, p.View) else CYCLE
