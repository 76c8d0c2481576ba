"""What the routines of one convolution or pooling share at run time."""

import itertools

from sot.backends.native.assembler import I64, PTR, Code, Field, Int, Register, Type
from sot.backends.native.products.schedule import TASK_CYCLES
from sot.backends.native.support import pool
from sot.backends.native.support.arrays import Images
from sot.backends.native.support.routines import Routines

_offsets = itertools.count(0, 8)


def _field(field_type: Type = I64) -> Field:
    return Field(next(_offsets), field_type)


SOURCE, OUT = _field(PTR), _field(PTR)
HEIGHT, WIDTH, OUT_HEIGHT, OUT_WIDTH = (_field() for _ in range(4))

# The rest is for a convolution.
FILTERS, STAGED, OFFSETS, EPILOGUE_ARGS = (_field(PTR) for _ in range(4))
CHANNEL_BYTES, FIRST_IMAGE, BLOCK_POSITIONS, BLOCK_FILTERS, LAST_POSITIONS = (_field() for _ in range(5))
GROUPS, GROUP_CHANNELS, GROUP_FILTERS, DEPTH, IMAGES = (_field() for _ in range(5))
WHOLE_TILE, LAST_TILE, EPILOGUE = (_field(PTR) for _ in range(3))
_WORDS = next(_offsets) // 8

_TASK_PARAMETERS = PTR, I64, I64


def new_job(c: Code, out: Images, source: Images) -> Register:
    job = c.stack(I64, _WORDS)
    job[SOURCE], job[HEIGHT], job[WIDTH] = source.data, source.height, source.width
    job[OUT], job[OUT_HEIGHT], job[OUT_WIDTH] = out.data, out.height, out.width
    return job


def divide_up(total: Int, size: Int) -> Int:
    return (total + (size - 1)) // size


def run_tasks(c: Code, routines: Routines, job: Register, count: Int, cycles: Int) -> None:
    """Call their `tasks(job, begin, end)` on the pool. `cycles` is the cost of one task."""
    tasks = routines.function(c, "tasks")
    pool.parallel_for(c, tasks, job, count, divide_up(TASK_CYCLES, cycles + 1))
