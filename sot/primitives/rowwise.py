"""The lowered operations that run a routine on each row of an array."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sot.ir.primitive import WRITES_FIRST, Inferred, Product, expect
from sot.ir.types import ArrayType, DType, ScalarType
from sot.primitives.meanings import FourierKind


@dataclass(frozen=True)
class Rowwise(Product):
    """Fills each row of `out` along the axis from the same row of `source`, which is `out` itself or apart from it."""

    axis: int
    dtype: DType
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, source: ArrayType, *numbers: ScalarType) -> Inferred:
        expect(0 <= self.axis < out.ndim == source.ndim, "both arrays have the axis")
        return Inferred()


@dataclass(frozen=True)
class Transform(Rowwise):
    """A Fourier transform in the real `dtype`, with NumPy's bits. The numbers are its length and a factor.

    The length is positive. The source's rows are cut or padded with zeros to fit it.
    """

    kind: FourierKind
    quiet: bool = False

    @property
    def name(self) -> str:
        return self.kind


@dataclass(frozen=True)
class SortRows(Rowwise):
    """The elements in order, or their positions, by the function that NumPy has for the `dtype`."""

    is_stable: bool
    gives_positions: bool
    quiet = True

    @property
    def name(self) -> str:
        return "argsort" if self.gives_positions else "sort"


def fourier_ufunc(kind: FourierKind, *, is_odd: bool) -> np.ufunc:
    """The one behind `np.fft` for a length that is odd or even."""
    from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]  # NumPy itself loads it on first use.

    ufunc: np.ufunc = getattr(_pocketfft_umath, f"rfft_n_{'odd' if is_odd else 'even'}" if kind == "rfft" else kind)
    return ufunc


def has_small_factors(length: int) -> bool:
    """Whether the length is short enough, and has factors small enough, for a kernel of our own."""
    return 1 < length <= 1 << 15 and 30**15 % length == 0
