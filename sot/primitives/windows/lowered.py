"""Convolution and pooling once they have their memory, as the native back end gets them."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

from sot import primitives as p
from sot.ir.primitive import WRITES_FIRST, Inferred, expect
from sot.ir.types import ArrayType, NumericType
from sot.primitives import lowered
from sot.primitives.windows.geometry import Pair, Window

STAGING_SLACK = 16  # Elements after each channel, so that a row's last vector may be stored whole.


@dataclass(frozen=True)
class Staging:
    """The copy of an image in which each tap reads one contiguous run, laid out as the output is.

    A channel has one plane for each tap along the width and each phase of the stride down the height.
    Taps that differ by whole strides down the height share a plane, and start at different rows of it.
    """

    down: Window
    along: Window

    @property
    def phases(self) -> int:
        return min(self.down.stride, self.down.reach + 1)

    @property
    def extra_rows(self) -> int:
        return self.down.reach // self.down.stride

    def plane(self, height: Any, width: object) -> Any:
        """Its elements, for an output of that size."""
        return (height + self.extra_rows) * width

    def channel(self, height: object, width: object) -> Any:
        return self.plane(height, width) * (self.phases * self.along.taps) + STAGING_SLACK


class Varies(enum.Enum):
    """What an operand of the epilogue depends on."""

    NEVER = enum.auto()
    BY_CHANNEL = enum.auto()
    BY_ELEMENT = enum.auto()


class EpilogueStep(NamedTuple):
    """`ufunc(value, operand)`, or the other way round."""

    ufunc: str
    operand: Varies
    is_swapped: bool


@dataclass(frozen=True)
class Convolve(lowered.Bulk, p.Product):
    """A convolution into `out`, followed by its epilogue. `staged` and `offsets` are its scratch: see `Staging`."""

    axes: tuple[Window, Window]
    groups: int
    epilogue: tuple[EpilogueStep, ...]
    effects = WRITES_FIRST

    def infer(
        self,
        out: ArrayType,
        images: ArrayType,
        filters: ArrayType,
        staged: ArrayType,
        offsets: ArrayType,
        *rest: NumericType,
    ) -> Inferred:
        expect(len(rest) == len(self.epilogue), "each step of the epilogue has an operand")
        return Inferred()


@dataclass(frozen=True)
class Pool(lowered.Bulk, p.Product):
    """Pooling into `out`: the maximum if `margins` is None, and otherwise the mean.

    A mean's divisor counts the taps that are at most the margins outside the image.
    """

    axes: tuple[Window, Window]
    margins: Pair | None
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, images: ArrayType) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class AddFilterGradient(lowered.Bulk, p.Product):
    """Adds a `FilterGradient` to `out`. Its scratch is that of `Convolve`."""

    axes: tuple[Window, Window]
    groups: int
    effects = WRITES_FIRST

    def infer(
        self, out: ArrayType, images: ArrayType, cotangent: ArrayType, staged: ArrayType, offsets: ArrayType
    ) -> Inferred:
        return Inferred()


@dataclass(frozen=True)
class LocateMaxima(lowered.Bulk, p.Product):
    """An `ArgMaxPool2d` into `out`."""

    axes: tuple[Window, Window]
    effects = WRITES_FIRST

    def infer(self, out: ArrayType, images: ArrayType) -> Inferred:
        return Inferred()
