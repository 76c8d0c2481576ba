"""What the routines of one product share at run time. Strides here are in bytes.

A *block function* computes part of one matrix: `block(job, out, left, right, rows, columns, depth)`.
It must cope with any sizes, and give the same bits however the rows and columns were divided.
"""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from sot.backends.native.assembler import I64, PTR, VOID, Code, Field, Int, Module, Register, Type, define
from sot.backends.native.products.problem import Epilogue, Problem
from sot.backends.native.support.routines import Routines

_offsets = itertools.count(0, 8)


def _field(field_type: Type = I64) -> Field:
    return Field(next(_offsets), field_type)


OUT_ROW, OUT_COLUMN, LEFT_ROW, LEFT_COLUMN, RIGHT_ROW, RIGHT_COLUMN = (_field() for _ in range(6))
OUT_OF_MEMORY = _field()
# The blocked kernel's parts. They come as pointers so that only those a product needs are compiled.
PACK, TALL_STRIP, SHORT_STRIP, NARROW_STRIP = (_field(PTR) for _ in range(4))

# The rest is for the scheduler.
BLOCK, OUT, LEFT, RIGHT, EPILOGUE, EPILOGUE_ARGS = (_field(PTR) for _ in range(6))
M, N, K, IS_TRANSPOSED, MATRICES, BATCH_RANK = (_field() for _ in range(6))
BATCH_AXES = _field(PTR)  # For each axis, the last first: its size, then the strides of out, left and right.
ROW_UNIT, COLUMN_UNIT, ROW_BLOCKS, COLUMN_BLOCKS = (_field() for _ in range(4))
BYTES = next(_offsets)

BATCH_AXIS_BYTES = 32
_BLOCK_PARAMETERS = PTR, PTR, PTR, PTR, I64, I64, I64


@dataclass(frozen=True)
class BlockParameters:
    """The parameters of a block function."""

    job: Register
    out: Register
    left: Register
    right: Register
    rows: Register
    columns: Register
    depth: Register


@contextlib.contextmanager
def define_block(module: Module) -> Iterator[tuple[Code, BlockParameters]]:
    with define(module, "block", VOID, *_BLOCK_PARAMETERS) as (c, parameters):
        yield c, BlockParameters(*parameters)


def block_function(c: Code, routines: Routines) -> Register:
    return routines.function(c, "block")


def new_job(c: Code, problem: Problem) -> Register:
    """A job with what block functions read."""
    job = c.stack(I64, BYTES // 8)
    fields = (OUT_ROW, OUT_COLUMN), (LEFT_ROW, LEFT_COLUMN), (RIGHT_ROW, RIGHT_COLUMN)
    for (row, column), operand in zip(fields, problem.operands, strict=True):
        job[row], job[column] = operand.row * problem.dtype.itemsize, operand.column * problem.dtype.itemsize
    job[OUT_OF_MEMORY] = 0
    return job


def describe(c: Code, job: Register, problem: Problem, epilogue: Epilogue | None) -> None:
    """Add what the scheduler reads."""
    job[OUT], job[LEFT], job[RIGHT] = (operand.data for operand in problem.operands)
    job[M], job[N], job[K] = problem.m, problem.n, problem.k
    job[IS_TRANSPOSED] = c.select(problem.is_transposed, 1, 0)
    job[EPILOGUE] = epilogue.function if epilogue else c.null
    job[EPILOGUE_ARGS] = epilogue.args if epilogue else c.null
    axes: list[Int] = []
    for axis in reversed(range(len(problem.batch))):
        axes += [problem.batch[axis], *(each.batch[axis] * problem.dtype.itemsize for each in problem.operands)]
    job[MATRICES], job[BATCH_RANK] = problem.matrices, max(len(problem.batch), 1)
    job[BATCH_AXES] = c.stack_array(axes or [1, 0, 0, 0])
