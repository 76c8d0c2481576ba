"""Emits a product: picks its kernel, as far as possible now, and runs it on one thread or on the pool."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.backends.native.assembler import VOID, Code, Int, Module, Register
from sot.backends.native.products import blas, blocked, job, policy, schedule, streaming, unrolled, vectors
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.products.partial import all_of, equal, equal_now, negate, pick
from sot.backends.native.products.problem import Epilogue, Matrix, Problem, Strided
from sot.backends.native.products.schedule import Cut
from sot.backends.native.products.tiles import TileShapes
from sot.backends.native.support.routines import Routines


def supports(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fdFD")


def matmul(
    c: Code,
    dtype: np.dtype[Any],
    out: Matrix,
    left: Matrix,
    right: Matrix,
    m: Int,
    n: Int,
    k: Int,
    batch: Sequence[Int] = (),
    epilogue: Epilogue | None = None,
) -> Register:
    """out[m, n] = left[m, k] @ right[k, n] over a batch. The i1 that it gives is false if memory ran out.

    Operands are aligned, and `out` overlaps neither. Sizes and strides that are Python ints limit which
    routines get compiled. The GIL is not needed.
    """
    _check(dtype)
    if any(len(matrix.batch_strides) != len(batch) for matrix in (out, left, right)):
        raise ValueError(f"each operand needs {len(batch)} batch strides")
    operands = Strided.of(c, out), Strided.of(c, left), Strided.of(c, right)
    sizes = c.operand(m), c.operand(n), c.operand(k)
    problem = Problem(dtype, *operands, *sizes, tuple(c.operand(size) for size in batch)).folded()

    if policy.is_tiny(problem.n, problem.k):
        run = _run_unrolled
    elif policy.is_tiny(problem.m, problem.k) and equal_now(problem.right.row, 1):
        run, problem = _run_unrolled, problem.transposed()
    elif equal_now(problem.m, 1) or equal_now(problem.n, 1):
        run, problem = _run_vector, problem.transposed(not equal_now(problem.m, 1))
    else:
        is_column_major = all_of(equal(problem.out.row, 1), negate(equal(problem.out.column, 1)))
        run, problem = _run_matrix, problem.transposed(is_column_major)
    product = _Product(c, problem, job.new_job(c, problem), epilogue)
    run(product)
    return c.compare("==", product.job[job.OUT_OF_MEMORY], c.wrap(0))


def _check(dtype: np.dtype[Any]) -> None:
    if not supports(dtype):
        raise TypeError(f"there is no native product for {dtype}")


@dataclass(frozen=True)
class _Product:
    c: Code
    problem: Problem
    job: Register
    epilogue: Epilogue | None

    def block(self, write: Any, *variant: object) -> Register:
        return job.block_function(self.c, Routines(write, self.problem.dtype, *variant))

    def run(self, block: Register, cycles: Int, rows: Cut, columns: Cut) -> None:
        if (cycles * self.problem.matrices < 2 * schedule.TASK_CYCLES) is True:
            self.run_here(block, self.epilogue)
        else:
            self.describe(block)
            schedule.run_blocks(self.c, self.job, cycles, rows, columns)

    def describe(self, block: Register) -> None:
        job.describe(self.c, self.job, self.problem, self.epilogue)
        self.job[job.BLOCK] = block

    def run_here(self, block: Register, epilogue: Epilogue | None) -> None:
        """One whole matrix after another, on this thread."""
        c, problem = self.c, self.problem
        with contextlib.ExitStack() as loops:
            loops.enter_context(c.when(all_of(problem.m > 0, problem.n > 0)))
            pointers = [operand.data for operand in problem.operands]
            for axis, size in enumerate(problem.batch):
                index = loops.enter_context(c.range(0, size))
                steps = (operand.batch[axis] * problem.dtype.itemsize for operand in problem.operands)
                pointers = [pointer + index * step for pointer, step in zip(pointers, steps, strict=True)]
            c.call(block, VOID, self.job, *pointers, problem.m, problem.n, problem.k)
        if epilogue:
            rows = pick(problem.is_transposed, problem.n, problem.m) * problem.matrices
            columns = pick(problem.is_transposed, problem.m, problem.n)
            with c.when(all_of(rows > 0, columns > 0)):
                c.call(epilogue.function, VOID, epilogue.args, 0, rows, 0, columns)


def _run_unrolled(product: _Product) -> None:
    problem = product.problem
    is_contiguous = equal_now(problem.out.column, 1) and equal_now(problem.right.column, 1)
    block = product.block(unrolled.write, problem.n, problem.k, is_contiguous)
    product.run(block, policy.unrolled_cycles(problem), Cut(least=64, most=4096), Cut())


def _run_vector(product: _Product) -> None:
    c, problem, size = product.c, product.problem, product.problem.dtype.itemsize
    cycles, group = policy.vector_cycles(problem), vectors.COLUMNS_AT_ONCE

    def run(write: object, columns: Cut) -> None:
        block = product.block(write)

        def run_segments() -> None:
            product.describe(block)
            schedule.run_segments(c, problem.dtype, product.job, cycles)

        is_deep = all_of(cycles >= 2 * schedule.TASK_CYCLES, problem.n < 2 * columns.least)
        c.choose(
            (all_of(is_deep, equal(problem.matrices, 1)), run_segments),
            (True, lambda: product.run(block, cycles, Cut(), columns)),
        )

    has_columns = problem.n > 1
    by_rows = Cut(lanes_of(problem.dtype), schedule.MAX_SEGMENT_ROW_BYTES // 2 // size, vectors.BUFFER_BYTES // size)
    c.choose(
        (all_of(has_columns, equal(problem.right.row, 1)), lambda: run(vectors.write_shared_dots, Cut(group, group))),
        (all_of(has_columns, equal(problem.right.column, 1)), lambda: run(vectors.write_scaled_rows, by_rows)),
        (True, lambda: run(vectors.write_separate_dots, Cut(1, group))),
    )


def _run_matrix(product: _Product) -> None:
    c, problem, tiling = product.c, product.problem, TileShapes(product.problem.dtype)

    def run_blas() -> None:
        product.run_here(product.block(blas.write), None)
        if product.epilogue:
            cycles = problem.m * problem.n * 2
            product.run(product.block(_write_nothing), cycles, Cut(least=1, most=32), Cut())

    def run_blocked() -> None:
        rows = Cut(tiling.tall_rows, least=4 * tiling.tall_rows, most=600)
        columns = Cut(tiling.panel_columns, 2 * tiling.panel_columns, blocked.slab_columns(problem.dtype))
        product.run(blocked.prepare(c, product.job, problem), policy.blocked_cycles(problem), rows, columns)

    def run_streaming() -> None:
        panel = streaming.panel_columns(problem.dtype)
        product.run(product.block(streaming.write), policy.blocked_cycles(problem), Cut(), Cut(panel, 8 * panel, 4096))

    c.choose(
        (policy.prefers_streaming(problem), run_streaming),
        (all_of(blas.accepts(problem), policy.prefers_blas(problem)), run_blas),
        (True, run_blocked),
    )


def _write_nothing(module: Module, _: np.dtype[Any]) -> None:
    """A block function for a product that is already done, and only has its epilogue left."""
    with job.define_block(module) as (c, _block):
        c.ret()
