"""Recognises the kernels and steps that have a quicker form than the general one. `vector` is the vector loop."""

from __future__ import annotations

import math

import numpy as np

from sot.backends.native import jit
from sot.ir.types import DType
from sot.loopir.kernels import Affine, Argument, Kernel, KernelWrite, Load, Position, Stream
from sot.loopir.nests import Role
from sot.loopir.steps import (
    Apply,
    Chosen,
    Cursor,
    Extreme,
    Step,
    Wrap,
    applies,
    body_cost,
    can_warn,
    counted_truths,
    guarded_steps,
    step_cost,
)
from sot.ops.scalar_math.registry import LIBM_COST

MASK_WORD = 64
_LIGHT_BODY = 14
_MANY_DIVISIONS = 64
_LONG_SCAN = 16
_SAME_RUN = 64
_ASSOCIATIVE = (np.add, np.maximum, np.minimum, np.fmax, np.fmin, np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def loops_used(kernel: Kernel) -> list[frozenset[int]]:
    """For each step, the loops along which it may change."""
    used: list[frozenset[int]] = []
    every = frozenset(range(len(kernel.loops)))
    for step in kernel.steps:
        own: frozenset[int] = frozenset()
        if isinstance(step, Load | Position):
            strides = (step.stream.offset if isinstance(step, Load) else step.form).strides
            own = frozenset(loop for loop, stride in enumerate(strides) if stride != 0)
            own = every if isinstance(step, Load) and step.stream.is_rewritten else own
        elif isinstance(step, Cursor):
            own = frozenset(loop for loop in every if kernel.loops[loop].role is Role.ORDERED)
        elif isinstance(step, Chosen):
            own = every
        used.append(own.union(*(used[arg] for arg in step.args)))
    return used


def is_light(kernel: Kernel) -> bool:
    """Whether a point takes so little arithmetic that the loops and the memory decide the speed."""
    return body_cost(kernel.steps) <= _LIGHT_BODY


def is_microkernel(kernel: Kernel, vector: int | None) -> bool:
    """Whether it makes several sums of products in each lane, from the same vectors."""
    is_kept = vector is not None and kernel.loops[vector].role is Role.FREE
    is_dot = all(write.factor is not None and not write.is_rechecked for write in kernel.writes)
    return is_kept and is_dot and len(kernel.writes) > 1


def rotated_position(kernel: Kernel, load: Load, vector: int | None) -> Position | None:
    """What the load's one computed index is before it wraps round, if that counts up along the loop."""
    if vector is None or len(load.args) != 1 or not isinstance(wrap := kernel.steps[load.args[0]], Wrap):
        return None
    position = kernel.steps[wrap.args[0]]
    return position if isinstance(position, Position) and position.form.strides[vector] == 1 else None


def distant_streams(kernel: Kernel, vector: int) -> list[tuple[Stream, DType]]:
    """One for each run of memory that an elementwise loop goes through. The CPU's prefetching stops at each page."""
    if not jit.host().needs_prefetches or any(write.combine or write.mask is not None for write in kernel.writes):
        return []
    streams = [(load.stream, load.dtype) for load in kernel.loads]
    streams += [(write.target, kernel.steps[write.value].dtype) for write in kernel.writes]
    found = {}
    for stream, dtype in streams:
        if stream.is_distant and not stream.indirect and stream.offset.strides[vector] == 1:
            start = stream.offset.start
            found[stream.pointer, round(start / _SAME_RUN) if isinstance(start, int) else start] = stream, dtype
    return list(found.values())


def copied_step(kernel: Kernel) -> Step | None:
    """The read or the scalar that the kernel stores unchanged, if it does nothing else."""
    (write, *others), step = kernel.writes, kernel.steps[kernel.writes[0].value]
    if others or write.mask is not None or write.combine or not isinstance(step, Load | Argument):
        return None
    return None if isinstance(step, Load) and step.stream.is_rewritten else step


def invariant_divisors(kernel: Kernel, order: tuple[int, ...], vector: int | None) -> dict[int, int]:
    """For each division that pays for working something out beforehand, the step that it divides by."""
    if vector is None:
        return {}
    used, found = loops_used(kernel), {}
    for position, step in enumerate(kernel.steps):
        if isinstance(step, Apply) and len(step.args) == 2 and vector in used[position]:
            steady = order[max((order.index(loop) + 1 for loop in used[step.args[1]]), default=0) :]
            is_often = vector in steady and math.prod(kernel.loops[n].likely for n in steady) >= _MANY_DIVISIONS
            if is_often and _has_quicker_division(step, kernel.steps[step.args[1]]):
                found[position] = step.args[1]
    return found


def _has_quicker_division(step: Apply, divisor: Step) -> bool:
    """Than what LLVM makes of it, which is good for most constants."""
    constant = divisor.value if isinstance(divisor, Argument) else None
    if step.ufunc is np.divide and step.dtype.char in "fd" and divisor.dtype == step.dtype:
        is_exact = isinstance(constant, float | np.floating) and abs(math.frexp(constant)[0]) == 0.5
        return jit.host().divides_slowly and not is_exact
    is_left = isinstance(constant, int | np.integer) and (step.dtype.itemsize < 8 or int(constant).bit_count() == 1)
    return step.ufunc in (np.floor_divide, np.remainder) and step.dtype.kind in "iu" and not is_left


def tallied_step(kernel: Kernel, write: KernelWrite, vector: int | None) -> int | None:
    """The bools that the write counts a whole vector at a time, with no lane as wide as the count."""
    is_across_lanes = vector is not None and kernel.loops[vector].role is Role.REDUCED
    return counted_truths(kernel.steps, write) if is_across_lanes else None


def stored_mask(kernel: Kernel, loop: int) -> Load | None:
    """The read of a mask that is contiguous along the loop, if nothing need be done where it is false."""
    steps = kernel.steps
    masks = {counted_truths(steps, write) if write.mask is None else write.mask for write in kernel.writes}
    position = next((write.mask for write in kernel.writes if write.mask is not None), None)
    if position is None or len(masks) > 1 or can_warn(steps, guarded_steps(steps)):
        return None
    mask = steps[position]
    if not isinstance(mask, Load) or mask.args:
        return None
    return mask if mask.stream.offset.strides[loop] == 1 and kernel.loops[loop].likely >= MASK_WORD else None


def searches_position(kernel: Kernel, vector: int | None) -> bool:
    """Whether it is an `argmax` or `argmin` across the lanes, whose elements are cheap to compute twice."""
    (write, *others), is_across_lanes = kernel.writes, vector is not None and kernel.loops[vector].role is Role.REDUCED
    if others or not isinstance(write.combine, Extreme) or not is_across_lanes:
        return False
    is_position_read = any(write.args[0] in step.args for step in kernel.steps) or write.args[0] == write.value
    return not is_position_read and is_light(kernel) and not can_warn(kernel.steps)


def running_total(kernel: Kernel, vector: int | None) -> int | None:
    """The step that reads what the point before it wrote, in a scan along the innermost loop."""
    (write, *others), last = kernel.writes, len(kernel.loops) - 1
    if others or write.mask is not None or write.args or vector is not None or last < 0:
        return None
    start, strides = write.target.offset
    step = strides[last]
    if kernel.loops[last].role is not Role.ORDERED or not isinstance(start, int) or not isinstance(step, int):
        return None
    before = write.target._replace(offset=Affine(start - step, strides))
    return next((n for n, step in enumerate(kernel.steps) if isinstance(step, Load) and step.stream == before), None)


def is_integer_scan(kernel: Kernel) -> bool:
    """Whether the innermost loop is a long scan whose terms can be combined in any order with the same result."""
    running = running_total(kernel, None)
    if running is None or kernel.loops[-1].likely < _LONG_SCAN or kernel.writes[0].target.offset.strides[-1] != 1:
        return False
    total = kernel.steps[kernel.writes[0].value]
    if not applies(total, *_ASSOCIATIVE) or total.dtype.kind not in "iu":
        return False
    rereads = sum(isinstance(step, Load) and step.stream.is_rewritten for step in kernel.steps)
    uses = sum(step.args.count(running) for step in kernel.steps)
    is_scalar_work = any(step_cost(step, kernel.steps) >= LIBM_COST for step in kernel.steps)
    return total.args[0] == running and rereads == uses == 1 and not is_scalar_work
