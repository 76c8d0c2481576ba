"""Products on NumPy's own BLAS, through the inner loop of `numpy.matmul`."""

import functools
from typing import Any

import numpy as np

from sot.backends.native.assembler import Bool, Int, Module
from sot.backends.native.products import job
from sot.backends.native.products.partial import all_of, any_of, equal
from sot.backends.native.products.problem import Problem, Strided
from sot.backends.native.support import ufuncs


@functools.cache
def library_name() -> str | None:
    blas = np.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {})
    return str(blas.get("name", "")).lower() if blas.get("found") else None


def accepts(problem: Problem) -> Bool:
    """Whether NumPy would hand these operands to BLAS. On others, some versions run a very slow loop."""
    if problem.dtype.kind not in "fc" or library_name() is None:
        return False
    return all_of(
        equal(problem.out.column, 1),
        problem.out.row >= problem.n,
        _is_row_or_column_major(problem.left, problem.m, problem.k),
        _is_row_or_column_major(problem.right, problem.k, problem.n),
    )


def _is_row_or_column_major(matrix: Strided, rows: Int, columns: Int) -> Bool:
    return any_of(
        all_of(equal(matrix.column, 1), matrix.row >= columns), all_of(equal(matrix.row, 1), matrix.column >= rows)
    )


def write(module: Module, dtype: np.dtype[Any]) -> None:
    with job.define_block(module) as (c, block):
        fields = job.LEFT_ROW, job.LEFT_COLUMN, job.RIGHT_ROW, job.RIGHT_COLUMN, job.OUT_ROW, job.OUT_COLUMN
        ufuncs.call_loop(
            c,
            ufuncs.numpy_loop(c, np.matmul, [dtype] * 3),
            pointers=[block.left, block.right, block.out],
            sizes=[1, block.rows, block.depth, block.columns],
            steps=[0, 0, 0, *(block.job[field] for field in fields)],
        )
