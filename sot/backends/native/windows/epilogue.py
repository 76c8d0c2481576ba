"""The elementwise steps that finish a block of a convolution's output while it is in the cache.

A step's operand takes two words of the arguments: a scalar, or a pointer and the bytes from one channel to the next.
"""

import numpy as np

from sot.backends.native.assembler import I64, PTR, VOID, Code, Module, Register, define
from sot.backends.native.lanes import Lanes
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.support.routines import Routines
from sot.backends.native.windows import job
from sot.ir.types import DType
from sot.ops import scalar_math
from sot.primitives.windows.lowered import EpilogueStep, Varies

_EPILOGUE_PARAMETERS = PTR, I64, I64, I64, I64


def epilogue_function(c: Code, dtype: DType, steps: tuple[EpilogueStep, ...]) -> Register:
    """`epilogue(job, channel, channels, begin, end)`, where the last two count the output's elements."""
    if not steps:
        return c.null
    return Routines(_write_epilogue, dtype, steps).function(c, "epilogue")


def _write_epilogue(module: Module, dtype: DType, steps: tuple[EpilogueStep, ...]) -> None:
    with define(module, "epilogue", VOID, *_EPILOGUE_PARAMETERS) as (c, (shared, first, channels, begin, end)):
        one, size, out = Lanes(c), dtype.itemsize, shared[job.OUT]
        words = [shared[job.EPILOGUE_ARGS] + 16 * n for n in range(len(steps))]
        with c.range(0, channels) as row:
            operands: list[Register | scalar_math.Vec] = []
            for step, word in zip(steps, words, strict=True):
                if step.operand is Varies.BY_CHANNEL:
                    word = word.load(PTR) + (first + row) * (word + 8).load()
                operands.append(word.load(PTR) if step.operand is Varies.BY_ELEMENT else one.load(word, dtype))

            def finish(
                lanes: Lanes, start: Register, stop: Register, operands: list[Register | scalar_math.Vec] = operands
            ) -> None:
                with c.range(start * size, stop * size, lanes.count * size) as at:
                    value = lanes.load(out + at, dtype)
                    for step, operand in zip(steps, operands, strict=True):
                        other = (
                            lanes.load(operand + at, dtype) if isinstance(operand, Register) else lanes.splat(operand)
                        )
                        value = scalar_math.apply(
                            getattr(np, step.ufunc), [other, value] if step.is_swapped else [value, other]
                        )
                    lanes.store(value, out + at)

            skipped = row * shared[job.OUT_HEIGHT] * shared[job.OUT_WIDTH]
            ragged = end - (end - begin) % lanes_of(dtype)
            finish(one.with_count(lanes_of(dtype)), begin + skipped, ragged + skipped)
            finish(one, ragged + skipped, end + skipped)
