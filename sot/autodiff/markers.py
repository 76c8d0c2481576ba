"""The operations that exist only until a graph's derivatives have been expanded. No pass or back end meets them."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from sot import primitives as p
from sot.ir.graph import Location
from sot.ir.primitive import READS, Primitive
from sot.ir.types import ArrayType, DType, NumericType


@dataclass(eq=False)
class Span:
    """One use of `sot.grad` or its like."""

    where: Location | None


@dataclass(frozen=True)
class Begin(Primitive):
    """The span's first node. Its snapshot, if it has one, serves for interrupts."""

    span: Span


@dataclass(frozen=True)
class Seed(p.View):
    """Its operand, as an input of the span. Other uses of the operand are constants."""

    span: Span


class Mode(enum.Enum):
    """What the `End` of a span takes after the span's outputs, and what it gives."""

    GRADIENT = enum.auto()  # Nothing, and a cotangent for each seed. The one output is a scalar.
    FORWARD = enum.auto()  # A tangent for each seed, and one for each output.
    JACOBIAN = enum.auto()  # Nothing, and a block for each output and each seed, with the seeds varying fastest.
    PULLBACK = enum.auto()  # Nothing, and an object with what the reverse sweep reads.


@dataclass(frozen=True)
class End(Primitive):
    """The span's last node, in the same region as its first."""

    span: Span
    mode: Mode
    outputs: int
    effects = READS


@dataclass(frozen=True)
class PullBack(Primitive):
    """Takes what the span's `End` gave and a cotangent for each output, and gives one for each seed."""

    span: Span
    effects = READS


class Detach(p.View):
    """Its operand, as a constant."""


@dataclass(frozen=True)
class Custom(Primitive):
    """Takes the `inputs` of a function and then its outputs, and gives copies of the outputs.

    Its region is their transposed derivative: from a cotangent for each output to one for each input, or UNDEFINED.
    """

    callee: str
    inputs: int
    effects = READS


@dataclass(frozen=True)
class CustomLinear(Primitive):
    """The derivative of a `Custom`, which can only be transposed. It has the same region.

    Its operands are the tangents of the inputs at `inputs`, and its results are those of all the outputs.
    """

    inputs: tuple[int, ...]
    effects = READS


@dataclass(frozen=True)
class Slot:
    """Stands for an operand among a call's arguments. An object, such as a sparse matrix, has an `example`."""

    position: int
    example: object = None


@dataclass(frozen=True, eq=False)
class Library(Primitive):
    """A call of a library's function that has a rule of its own, so that how the call is made does not matter.

    If it `is_made`, earlier nodes have made the call, and the last operands are their results, which it passes on.
    """

    callee: str
    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: dict[str, object]
    is_made: bool
    effects = READS


@dataclass(frozen=True)
class Scale(p.Elementwise):
    """A tangent or a cotangent times a factor, or over it. Where the first is zero, so is the result.

    This keeps an infinity or a NaN on a path that was not chosen out of the derivative.
    """

    divides: bool = False
    is_symmetric: bool = False  # Whether a factor of zero decides too.
    quiet: bool = False


@dataclass(frozen=True)
class ShadowCall(p.Call):
    """A call of one of `shadows`' functions, which moves objects about as an `ObjectOp` does."""

    needs_frame: bool = field(default=False, repr=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class ForeignCall(p.Call):
    """Has CPython perform an instruction that would have been a graph break. `reason` and `where` are the break's."""

    reason: str = field(repr=False)
    where: Location | None = field(repr=False)
    is_output: bool = field(repr=False)  # Whether it only prints or logs, so that nothing it is given comes back.
    tracked: range = field(repr=False)  # The operands that come straight from outside, such as the callee.
    places: frozenset[Hashable] = field(repr=False)  # Objects, globals and, as strings, libraries that it can reach.


@dataclass(frozen=True)
class Segment(p.For):
    """Some trips of a checkpointed loop. The reverse sweep runs them again, and only then tapes what it needs."""


def is_inexact(declared: object) -> bool:
    return isinstance(declared, NumericType) and declared.dtype.kind in "fc"


def blank_type(declared: NumericType, dtype: DType | None = None) -> NumericType:
    """The type of a fresh value of that shape, in the same layout if that is dense."""
    dtype = declared.dtype if dtype is None else dtype
    if isinstance(declared, ArrayType):
        return ArrayType.dense(dtype, declared.shape, declared.dense_order())
    return type(declared)(dtype)
