"""The choices that only measurement can settle: which kernel runs a product, and what it will cost."""

from sot.backends.native import jit
from sot.backends.native.assembler import Bool, Int
from sot.backends.native.products import blas, streaming
from sot.backends.native.products.arithmetic import lanes_of
from sot.backends.native.products.partial import all_of, any_of, equal, negate
from sot.backends.native.products.problem import Problem

_SMALL_CYCLES = 200_000
_MODEST_SIZE = 512
_DEEP, _SMALL_BLAS_PRODUCT = 256, 1_000_000
_VECTOR_BYTES_PER_CYCLE = 16


def prefers_blas(problem: Problem) -> Bool:
    """BLAS has no epilogue, and its idle workers spin beside ours, so it has to win clearly.

    Our kernel is known to keep up with OpenBLAS on AVX2 where the left operand has contiguous rows, and few,
    and on AVX-512 while any of the three sizes is modest.
    """
    host = jit.host()
    is_known_ground = host.is_x86 and host.vector_bytes >= 32 and "openblas" in (blas.library_name() or "")
    is_symmetric = equal(problem.left.data, problem.right.data)  # BLAS then does half of the work.
    if host.vector_bytes == 32:
        suits_us = all_of(equal(problem.left.column, 1), problem.m <= _MODEST_SIZE)
    else:
        suits_us = any_of(*(size <= _MODEST_SIZE for size in (problem.m, problem.n, problem.k)))
    we_keep_up = all_of(is_known_ground, suits_us, negate(is_symmetric))
    # A size that turns out to be 1 only at run time is not worth compiling our vector kernels for.
    is_vector = all_of(any_of(equal(problem.m, 1), equal(problem.n, 1)), vector_cycles(problem) > 500)
    # On AVX-512 OpenBLAS has kernels of its own for small products, which beat ours where columns leave lanes idle.
    lanes = lanes_of(problem.dtype)
    has_idle_lanes = all_of(problem.n < lanes + lanes // 2, negate(equal(problem.n, lanes)))
    is_narrow = all_of(host.vector_bytes == 64, has_idle_lanes, problem.k >= _DEEP)
    is_small_and_narrow = all_of(is_narrow, problem.m * problem.n * problem.k <= _SMALL_BLAS_PRODUCT)
    return any_of(is_vector, is_small_and_narrow, all_of(blocked_cycles(problem) > _SMALL_CYCLES, negate(we_keep_up)))


def prefers_streaming(problem: Problem) -> Bool:
    """With few rows, packing a large right operand takes longer than multiplying by it."""
    right_bytes = _row_bytes(problem)
    is_dense = all_of(equal(problem.out.column, 1), equal(problem.right.column, 1))
    is_wide = problem.n >= 4 * streaming.panel_columns(problem.dtype)
    is_few = problem.m <= streaming.MOST_ROWS
    return all_of(problem.dtype.kind == "f", is_dense, is_few, is_wide, right_bytes > jit.host().l2_bytes)


def is_tiny(columns: Int, depth: Int) -> bool:
    """Whether a right operand is worth a kernel of its own."""
    return isinstance(columns, int) and isinstance(depth, int) and 0 < columns * depth <= 64 and depth <= 16


def unrolled_cycles(problem: Problem) -> Int:
    return problem.m * (_row_bytes(problem) // _VECTOR_BYTES_PER_CYCLE + problem.k + 2) + 10


def vector_cycles(problem: Problem) -> Int:
    return problem.m * problem.n * (problem.k + 8) * problem.dtype.itemsize // _VECTOR_BYTES_PER_CYCLE + 20


def blocked_cycles(problem: Problem) -> Int:
    vector_bytes = jit.host().vector_bytes
    steps = {"f": 1, "c": 2}.get(problem.dtype.kind, 4) * (problem.m + 4) * (problem.k + 8)
    return steps * (problem.n * problem.dtype.itemsize + vector_bytes) // (2 * vector_bytes)


def _row_bytes(problem: Problem) -> Int:
    return problem.n * problem.k * problem.dtype.itemsize
