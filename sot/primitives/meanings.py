"""What some call-outs compute, so that a back end can do the same with no Python. The node stays a call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sot.ir.types import DType

FourierKind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft"]
Norm: TypeAlias = Literal["length", "root"]
"""A transform's result is divided by its length, or by the square root of that."""


@dataclass(frozen=True)
class Form:
    """A computation with its options. The docstring of a subclass lists its arguments."""


@dataclass(frozen=True)
class OperandAt:
    position: int


class Meaning(NamedTuple):
    """An argument is one of the call's operands, a constant, or None where the caller left it out."""

    form: Form
    arguments: tuple[OperandAt | float | np.generic | None, ...]


class FourierStep(NamedTuple):
    """A transform along one axis. It computes in the real dtype `working`, and is rounded to `precision`."""

    kind: FourierKind
    axis: int
    scale: float | Norm
    working: DType
    precision: DType

    def dtypes(self, real: DType) -> tuple[DType, DType]:
        """What it takes and what it gives, in that precision."""
        both = np.result_type(real, np.complex64)
        return real if self.kind == "rfft" else both, real if self.kind == "irfft" else both


@dataclass(frozen=True)
class Fourier(Form):
    """`(array, *lengths)`, with a length for each step. If it is `quiet`, it gives no floating-point warning."""

    steps: tuple[FourierStep, ...]
    quiet: bool


@dataclass(frozen=True)
class Sort(Form):
    """`(array)`. One that gives nothing sorts in place."""

    axis: int
    is_stable: bool
    gives: Literal["values", "positions", "nothing"]


@dataclass(frozen=True)
class Unique(Form):
    """`(array)`, as `np.unique` with these results after the values."""

    index: bool
    inverse: bool
    counts: bool


class Bincount(Form):
    """`(bins, weights, least_length)`."""


@dataclass(frozen=True)
class SortedSearch(Form):
    """`(table, keys)`, compared as `dtype`. The table is contiguous, and the keys are evenly spaced in memory."""

    dtype: DType
    is_right: bool


class Interpolation(Form):
    """`(table, keys, values, left, right)`. The table and the keys lie as for a `SortedSearch`."""


@dataclass(frozen=True)
class SparseProduct(Form):
    """`(matrix, dense)`: `matrix @ dense`, or `matrix.T @ dense` if it `is_transposed`.

    The dense factor is a vector, or a matrix in C order. The sparse one is likely to have elements of this `dtype`.
    """

    format: Literal["csr", "csc"]
    dtype: DType
    is_transposed: bool

    @property
    def scatters(self) -> bool:
        """Whether the compressed axis is the one that is summed over."""
        return (self.format == "csc") != self.is_transposed
