"""Chooses the loop that a kernel runs in vectors, and the order of its loops."""

from __future__ import annotations

import math
from dataclasses import dataclass

from sot.backends.native import jit
from sot.backends.native.kernels.patterns import (
    is_integer_scan,
    is_light,
    is_microkernel,
    loops_used,
    rotated_position,
    searches_position,
    tallied_step,
)
from sot.loopir.kernels import Kernel, KernelWrite, Load, Number
from sot.loopir.nests import Role
from sot.loopir.steps import (
    Cursor,
    Wrap,
    step_cost,
)
from sot.ops.scalar_math.registry import LIBM_COST

SHUFFLED_STRIDES = (2, 3, 4)  # These are read whole, and the wanted lanes picked.
_TINY_POINTS, _TINY_STEPS = 4, 64
_SHORT_LOOP = 4
_ACCUMULATORS = 4
_LONG_ROW_BYTES = 1024
_CACHED_BYTES = range(256 << 10, 1 << 20)  # A kernel over fewer may be one block of a large array.
_MASKED_STORE_STALL = 40  # A load waits until a masked store to its address has reached the cache.


@dataclass(frozen=True)
class Schedule:
    order: tuple[int, ...]
    vector: int | None
    lanes: int = 1
    wide: int = 1  # Lanes in the main loop, where several vectors at once hide the latency of a reduction.
    ends_singly: bool = False  # The points after the last whole vector go one at a time, and not under a mask.
    scans: bool = False  # The vector loop carries a running total.

    @property
    def counts(self) -> list[int]:
        """The numbers of lanes that the vector loop runs with."""
        return sorted({self.lanes, self.wide})


def is_tiny(kernel: Kernel) -> bool:
    """Whether it is better written out in its caller, where its arrays can stay in registers."""
    sizes = [loop.size for loop in kernel.loops if isinstance(loop.size, int)]
    points, cost = math.prod(sizes), sum(1 + step_cost(step, kernel.steps) for step in kernel.steps)
    return (
        len(sizes) == len(kernel.loops) and points <= _TINY_POINTS and (points <= 1 or cost * points <= 4 * _TINY_STEPS)
    )


def plan(kernel: Kernel) -> Schedule:
    order = tuple(range(len(kernel.loops)))
    if is_tiny(kernel):
        return Schedule(order, None)
    used = loops_used(kernel)
    if _can_pack(kernel):
        lanes = _lanes(kernel, used, order[-1], is_packed=True)
        return Schedule(order, order[-1], lanes, lanes)
    allowed = (Role.FREE,) if kernel.keeps_order else (Role.FREE, Role.REDUCED)
    candidates = [loop for loop in reversed(order) if kernel.loops[loop].role in allowed]
    vector = min([*candidates, None], key=lambda loop: _cost(kernel, used, loop))
    if vector is None and is_integer_scan(kernel) and _is_dense(kernel, used, order[-1]):
        lanes = _lanes(kernel, used, order[-1])
        return Schedule(order, order[-1], lanes, lanes, scans=True)
    if vector is None:
        return Schedule(order, None)
    role, lanes = kernel.loops[vector].role, _lanes(kernel, used, vector)
    inside = [loop for loop in order[vector + 1 :] if kernel.loops[loop].role is not Role.REDUCED]
    if role is Role.REDUCED or any(
        kernel.loops[n].likely > _SHORT_LOOP for n in inside if not _shares(kernel, vector, n)
    ):
        last = order[-1] if role is Role.REDUCED else inside[-1]
        order = (*order[:vector], *order[vector + 1 : last + 1], vector, *order[last + 1 :])
    wide = lanes
    totals = sum(bool(write.combine) for write in kernel.writes)
    is_dense = _is_dense(kernel, used, vector)
    if is_light(kernel) and totals and all(stride in (-1, 0, 1) for stride in _vector_strides(kernel, used, vector)):
        most = min(min(_ACCUMULATORS, max(2 * _ACCUMULATORS // totals, 1)) * lanes, 64)
        loop = kernel.loops[vector]
        if role is Role.FREE and isinstance(loop.size, int) and lanes < loop.size < most:
            lanes = wide = 1 << (loop.size - 1).bit_length()  # One pass over the reduced loops serves them all.
        while wide < most and 2 * wide <= kernel.loops[vector].likely:
            wide *= 2
    elif is_light(kernel) and is_dense and all(_is_unmasked_bool(kernel, write) for write in kernel.writes):
        while wide < min(_ACCUMULATORS * lanes, 64) and 2 * wide <= kernel.loops[vector].likely:
            wide *= 2  # A store of a few bytes costs as much as one of many.
    ends_singly = role is Role.FREE and is_light(kernel) and _has_gathers(kernel, used, vector)
    return Schedule(order, vector, lanes, wide, ends_singly)


def _shares(kernel: Kernel, vector: int, loop: int) -> bool:
    """Whether it is a sum of products in which the trips of that loop all read the same vectors."""
    strides = [load.stream.offset.strides for load in kernel.loads]
    return is_microkernel(kernel, vector) and all(each[loop] == 0 for each in strides if each[vector] != 0)


def _is_unmasked_bool(kernel: Kernel, write: KernelWrite) -> bool:
    return write.mask is None and kernel.steps[write.value].dtype.kind == "b"


def _vector_strides(kernel: Kernel, used: list[frozenset[int]], vector: int) -> list[Number | None]:
    """Of each access along the loop. None where a computed index moves it."""
    accesses = [(load.stream, load.args) for load in kernel.loads]
    accesses += [(write.target, () if write.combine else write.args) for write in kernel.writes]
    return [
        None if any(vector in used[index] for index in indices) else access.offset.strides[vector]
        for access, indices in accesses
    ]


def _is_dense(kernel: Kernel, used: list[frozenset[int]], vector: int) -> bool:
    return all(stride in (0, 1) for stride in _vector_strides(kernel, used, vector))


def _has_gathers(kernel: Kernel, used: list[frozenset[int]], vector: int) -> bool:
    """Whether a part of a vector is read or written a lane at a time, and so costs as much as a whole one."""
    return any(stride not in (-1, 0, 1) for stride in _vector_strides(kernel, used, vector)) and not _rotates(kernel)


def walks_down_columns(kernel: Kernel, schedule: Schedule, read: Load) -> bool:
    """Whether the innermost loop takes a piece of each of several long rows, which the CPU is slow to foresee."""
    vector, last, strides = schedule.vector, schedule.order[-1:], read.stream.offset.strides
    if vector is None or vector == last[0] or kernel.loops[last[0]].role is not Role.REDUCED:
        return False
    if is_microkernel(kernel, vector):
        return False
    is_long = kernel.loops[vector].likely * read.dtype.itemsize >= _LONG_ROW_BYTES
    sizes = [loop.size for loop in kernel.loops if isinstance(loop.size, int)]
    is_cached = len(sizes) == len(kernel.loops) and math.prod(sizes) * read.dtype.itemsize in _CACHED_BYTES
    return is_long and not is_cached and strides[vector] == 1 and strides[last[0]] != 0


def _can_pack(kernel: Kernel) -> bool:
    """Whether it selects single elements into a dense array, and the CPU can do that for a whole vector."""
    write = kernel.writes[0]
    if [type(kernel.steps[arg]) for arg in write.args] != [Cursor] or write.target.indirect != (1,):
        return False
    is_flat = bool(kernel.loops) and all(loop.role is Role.ORDERED for loop in kernel.loops)
    feature = "avx512vl" if kernel.steps[write.value].dtype.itemsize >= 4 else "avx512vbmi2"
    return is_flat and feature in jit.host().features


def _lanes(kernel: Kernel, used: list[frozenset[int]], vector: int, is_packed: bool = False) -> int:
    tallied = {
        write.value: step for write in kernel.writes if (step := tallied_step(kernel, write, vector)) is not None
    }
    unused = kernel.writes[0].args if searches_position(kernel, vector) else ()
    varying = [
        n
        for n, loops in enumerate(used)
        if vector in loops and n not in unused and not isinstance(kernel.steps[n], Cursor)
    ]
    dtypes = [kernel.steps[tallied.get(n, n)].dtype for n in (*varying, *(write.value for write in kernel.writes))]
    widest = max(dtype.itemsize // (2 if dtype.kind == "c" else 1) for dtype in dtypes)
    lanes, loop = jit.host().vector_bytes // widest, kernel.loops[vector]
    if any(stride not in (0, 1) for stride in _vector_strides(kernel, used, vector)[: -1 if is_packed else None]):
        lanes = min(lanes, 16)
    while isinstance(loop.size, int) and lanes > 2 and lanes // 2 >= loop.size:
        lanes //= 2
    return lanes


def _access_cost(stride: Number, is_scattered: bool, lanes: int, is_write: bool) -> float:
    if not is_scattered and stride in (0, 1):
        return 1
    if not is_scattered and (stride == -1 or (stride in SHUFFLED_STRIDES and not is_write)):
        return 1.5 * abs(stride)
    return (2.2 if is_scattered or is_write else 1.6) * lanes


def _cost(kernel: Kernel, used: list[frozenset[int]], vector: int | None) -> float:
    """Instructions for each point."""
    reduces = any(write.combine for write in kernel.writes)
    if vector is None:
        costs = [1 if isinstance(step, Load) else step_cost(step, kernel.steps) for step in kernel.steps]
        is_float = reduces and any(kernel.steps[write.value].dtype.kind in "fc" for write in kernel.writes)
        return sum(costs) + len(kernel.writes) + 1 + 4 * is_float + _far_strides(kernel, used, len(kernel.loops) - 1)
    loop, lanes = kernel.loops[vector], _lanes(kernel, used, vector)
    total = 1.0
    for step, loops in zip(kernel.steps, used, strict=True):
        if isinstance(step, Load) and rotated_position(kernel, step, vector):
            total += 3 + _access_cost(step.stream.indirect[0], False, lanes, False)
        elif isinstance(step, Load):
            is_scattered = any(vector in used[arg] for arg in step.args)
            total += _access_cost(step.stream.offset.strides[vector], is_scattered, lanes, False)
        else:
            cost = step_cost(step, kernel.steps)
            total += cost * (lanes if cost >= LIBM_COST and vector in loops else 1)
    reduced = math.prod(each.likely for each in kernel.loops if each.role is Role.REDUCED) or 1
    for write in kernel.writes:
        stride = write.target.offset.strides[vector]
        if stride == 0 and loop.role is Role.FREE:
            return math.inf  # The last point wins, which lanes would not respect.
        total += _access_cost(stride, False, lanes, True) / (reduced if write.combine else 1)
    size = max(loop.likely, 1)
    folding = 6 * math.log2(lanes) / reduced if loop.role is Role.REDUCED else 0
    is_reread = any(isinstance(step, Load) and step.stream.is_rewritten for step in kernel.steps)
    stall = _MASKED_STORE_STALL / size if is_reread and size % lanes else 0
    return total * math.ceil(size / lanes) / size + folding + stall + _far_strides(kernel, used, vector)


def _far_strides(kernel: Kernel, used: list[frozenset[int]], loop: int) -> float:
    """A new cache line for each element costs more than the instruction that reads it."""
    if loop < 0 or len(kernel.loops) < 2:
        return 0
    strides = [stride for stride in _vector_strides(kernel, used, loop) if stride is not None or not _rotates(kernel)]
    return sum(not isinstance(stride, int) or abs(stride) > 16 for stride in strides)


def _rotates(kernel: Kernel) -> bool:
    return any(isinstance(step, Wrap) for step in kernel.steps)
