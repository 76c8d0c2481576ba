"""A product as the caller states it, and the rewrites that bring it to the forms our kernels like."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sot.backends.native.assembler import Bool, Code, Int, Register
from sot.backends.native.products.partial import all_of, any_of, equal, equal_now, pick


@dataclass(frozen=True)
class Matrix:
    """An operand. Strides count elements, and are 0 along an axis that is broadcast."""

    data: Register
    row_stride: Int
    column_stride: Int
    batch_strides: Sequence[Int] = ()


@dataclass(frozen=True)
class Epilogue:
    """`function(args, row_begin, row_end, column_begin, column_end)` is called on each finished block.

    The blocks cover the result once, and may be on different threads. Rows count on through the batch.
    """

    function: Register
    args: Register


@dataclass(frozen=True)
class Strided:
    data: Int
    row: Int
    column: Int
    batch: tuple[Int, ...]

    @classmethod
    def of(cls, c: Code, matrix: Matrix) -> Strided:
        strides = tuple(c.operand(stride) for stride in matrix.batch_strides)
        return cls(matrix.data, c.operand(matrix.row_stride), c.operand(matrix.column_stride), strides)

    def or_transpose_of(self, other: Strided, condition: Bool) -> Strided:
        return Strided(
            pick(condition, other.data, self.data),
            pick(condition, other.column, self.row),
            pick(condition, other.row, self.column),
            tuple(pick(condition, *pair) for pair in zip(other.batch, self.batch, strict=True)),
        )


@dataclass(frozen=True)
class Problem:
    """out[m, n] = left[m, k] @ right[k, n], for each index of the batch."""

    dtype: np.dtype[Any]
    out: Strided
    left: Strided
    right: Strided
    m: Int
    n: Int
    k: Int
    batch: tuple[Int, ...]
    is_transposed: Bool = False  # Relative to what the caller and its epilogue see.

    @property
    def operands(self) -> tuple[Strided, Strided, Strided]:
        return self.out, self.left, self.right

    @property
    def matrices(self) -> Int:
        count: Int = 1
        for size in self.batch:
            count = count * size
        return count

    def transposed(self, condition: Bool = True) -> Problem:
        """The same product as out.T = right.T @ left.T, if the condition holds."""
        return dataclasses.replace(
            self,
            out=self.out.or_transpose_of(self.out, condition),
            left=self.left.or_transpose_of(self.right, condition),
            right=self.right.or_transpose_of(self.left, condition),
            m=pick(condition, self.n, self.m),
            n=pick(condition, self.m, self.n),
            is_transposed=condition,
        )

    def folded(self) -> Problem:
        """Turn the last batch axes into more rows, where they share one right operand."""
        if not self.batch:
            return self
        size, is_one_row = self.batch[-1], equal(self.m, 1)
        if equal_now(size, 1):
            return self._without_last_axis().folded()
        follow_on = (equal(each.batch[-1], each.row * self.m) for each in (self.out, self.left))
        folds = all_of(equal_now(self.right.batch[-1], 0), any_of(is_one_row, all_of(*follow_on)))
        if folds is False:
            return self
        out, left = (
            dataclasses.replace(each, row=pick(is_one_row, each.batch[-1], each.row)) for each in (self.out, self.left)
        )
        m, batch = pick(folds, self.m * size, self.m), (*self.batch[:-1], pick(folds, 1, size))
        problem = dataclasses.replace(self, out=out, left=left, m=m, batch=batch)
        return problem.folded() if folds is True else problem

    def _without_last_axis(self) -> Problem:
        out, left, right = (dataclasses.replace(each, batch=each.batch[:-1]) for each in self.operands)
        return dataclasses.replace(self, out=out, left=left, right=right, batch=self.batch[:-1])
