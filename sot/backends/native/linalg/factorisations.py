"""LAPACK's algorithms for a tiny matrix, unrolled so that all its elements stay in registers.

Each says whether the matrix is *safe*: so far from singular, and from the ends of the floats' range, that no order of
rounding could meet a zero pivot or overflow. Any other matrix is for LAPACK, which so decides every error.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from sot.ops.scalar_math.value import Vec, where

Matrix = list[list[Vec]]

_LEAST_VOLUME = 2.0**-36  # A matrix that rounding could make singular has under a thousandth of this.
_LARGEST_SCALE = 2.0**200


def _product(values: Iterable[Vec]) -> Vec:
    return functools.reduce(operator.mul, values)


@functools.cache
def lapack_fuses() -> bool:
    """Whether NumPy's LAPACK leaves a product unrounded when it subtracts it. That depends on the CPU.

    Doing likewise keeps the zeros where terms cancel, and so the pattern of a sparse matrix made of the results.
    """
    solution = np.linalg.solve([[1.0, 0.1], [0.0, 1.0]], [[1.0] * 3, [10.0] * 3])
    return bool(solution[0, 0])  # It is 1 - 0.1 * 10.


def _less_products(total: Vec, pairs: Iterable[tuple[Vec, Vec]]) -> Vec:
    for left, right in pairs:
        is_fused = total.lanes.has_fma and lapack_fuses()
        total = (-left).call("fma", right, total) if is_fused else total - left * right
    return total


def _is_safe(volume: Vec, scales: Sequence[Vec]) -> Vec:
    """The scales' product is the most that the volume can be. A NaN is not safe."""
    in_range = [(scale >= 1 / _LARGEST_SCALE) & (scale <= _LARGEST_SCALE) for scale in scales]
    return functools.reduce(operator.and_, in_range, volume >= _product(scales) * _LEAST_VOLUME)


def _exchange(items: list[Vec], first: int, second: int, condition: Vec) -> None:
    one, other = items[first], items[second]
    items[first], items[second] = where(condition, other, one), where(condition, one, other)


class LU:
    """Gaussian elimination with partial pivoting. Each pivot is found by exchanges, so that nothing branches."""

    def __init__(self, matrix: Matrix) -> None:
        self._columns = columns = [list(column) for column in zip(*matrix, strict=True)]
        self._exchanges: list[tuple[int, int, Vec]] = []
        norms = [functools.reduce(operator.add, map(abs, column)) for column in columns]
        for k, pivots in enumerate(columns):
            below = range(k + 1, len(columns))
            for row in below:
                self._exchanges.append(exchange := (k, row, abs(pivots[row]) > abs(pivots[k])))
                for column in columns:
                    _exchange(column, *exchange)
            for row in below:
                pivots[row] = pivots[row] / pivots[k]
                for column in columns[k + 1 :]:
                    column[row] = _less_products(column[row], [(pivots[row], column[k])])
        self.determinant = _product(column[k] for k, column in enumerate(columns))
        for _, _, was_made in self._exchanges:
            self.determinant = where(was_made, -self.determinant, self.determinant)
        self.is_safe = _is_safe(abs(self.determinant), norms)

    def solve(self, right: Sequence[Vec]) -> list[Vec]:
        x, columns = list(right), self._columns
        for exchange in self._exchanges:
            _exchange(x, *exchange)
        for row in range(len(x)):
            x[row] = _less_products(x[row], [(columns[k][row], x[k]) for k in range(row)])
        for row in reversed(range(len(x))):
            known = [(columns[k][row], x[k]) for k in reversed(range(row + 1, len(x)))]
            x[row] = _less_products(x[row], known) / columns[row][row]
        return x


def cholesky(matrix: Matrix) -> tuple[Matrix, Vec]:
    """The lower factor, from the lower triangle alone, and whether the matrix is safe."""
    lower = [[element.like(0.0) for element in row] for row in matrix]
    for i, row in enumerate(lower):
        for j in range(i + 1):
            rest = _less_products(matrix[i][j], zip(row[:j], lower[j][:j], strict=True))
            row[j] = rest.call("sqrt") if i == j else rest / lower[j][j]
    root = _product(row[k] for k, row in enumerate(lower))
    return lower, _is_safe(root * root, [row[k] for k, row in enumerate(matrix)])
