"""The steps of a loop nest's body, each of which has one value at each point, and the writes that end it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from sot.ir.graph import Operand, Value
from sot.ir.operands import array_type, dtype_of, operand_key
from sot.ir.sizes import Size
from sot.ir.types import DType
from sot.ops import scalar_math
from sot.primitives.reductions import depends_on_order

Place = TypeVar("Place")
Count = TypeVar("Count")
_PYTHON_COST = 4  # It tests its operands first, so as to raise no flag.


@dataclass(frozen=True)
class Ref:
    """An element. Along the axes in `indirect`, a computed index is added."""

    array: Value
    index: tuple[Size, ...]
    indirect: tuple[int, ...] = ()

    @functools.cached_property
    def offset(self) -> Size:
        total: Size = 0
        for index, stride in zip(self.index, array_type(self.array).strides, strict=True):
            if index != 0:
                total = total + index * stride
        return total


@dataclass(frozen=True)
class Step:
    """`args` are the positions of earlier steps."""

    dtype: DType
    args: tuple[int, ...]

    def with_args(self, args: Iterable[int]) -> Self:
        args = tuple(args)
        return self if args == self.args else replace(self, args=args)


class Source(Step):
    """A value that takes no arithmetic."""


@dataclass(frozen=True)
class Read(Source):
    """An element. The arguments are its computed indices."""

    ref: Ref


@dataclass(frozen=True)
class Uniform(Source):
    """A number that is the same at every point. `key` tells apart those that merely compare equal."""

    key: Hashable
    operand: Operand = field(compare=False)

    @staticmethod
    def of(operand: Operand) -> Uniform:
        return Uniform(dtype_of(operand), (), operand_key(operand), operand)


@dataclass(frozen=True)
class IndexValue(Step):
    """An int that is affine in the axes."""

    form: Size


@dataclass(frozen=True)
class Apply(Step):
    """A ufunc of the arguments. If it `is_quiet`, the flags that it raises give no warning."""

    ufunc: np.ufunc
    is_quiet: bool = False


@dataclass(frozen=True)
class PythonArithmetic(Step):
    """A function of Python's numbers that cannot fail, and raises no flag."""

    function: Callable[..., object]


class Convert(Step):
    """The argument, cast."""


class Select(Step):
    """Of `(mask, yes, no)`, the value that the mask chooses."""


class Wrap(Step):
    """Of `(index, size)`, the index, less the size if it is not below it."""


class Chosen(Step):
    """Of `(value, mask)`, the value. What comes from it is computed only where the mask is true."""


class Cursor(Step):
    """At how many earlier points of the ordered axes the argument was true."""


class Extreme(enum.Enum):
    """A reduction that gives a position."""

    ARGMAX = "argmax"
    ARGMIN = "argmin"


Combine: TypeAlias = np.ufunc | Extreme


class Output(NamedTuple, Generic[Place, Count]):
    """Stores a step where the mask is true, or reduces it over the reduced axes with `combine` and stores that.

    `args` are the computed indices of the target, or for an `Extreme`, the one step that is the position.
    Unless `resumes` is 0, a reduction includes what is stored already.
    One that `is_sequential` starts from what is stored and takes its terms in order, as a user's `s += ...` does.
    A sum with a `factor` is a dot product: it multiplies the value by that step as it adds.
    One that `is_rechecked` is a real or complex dot product that has to warn as BLAS does.
    """

    target: Place
    value: int
    mask: int | None = None
    args: tuple[int, ...] = ()
    combine: Combine | None = None
    resumes: Count | int = 0
    factor: int | None = None
    is_rechecked: bool = False
    is_sequential: bool = False

    def renumbered(self, number: Callable[[int], int]) -> Output[Place, Count]:
        mask, factor = (None if step is None else number(step) for step in (self.mask, self.factor))
        return self._replace(value=number(self.value), mask=mask, args=tuple(map(number, self.args)), factor=factor)

    @property
    def inputs(self) -> tuple[int, ...]:
        return (self.value, *self.args, *(step for step in (self.mask, self.factor) if step is not None))


Write = Output[Ref, Size]
_DECIDED_BY: dict[Combine | None, bool] = {
    **dict.fromkeys((np.logical_or, np.maximum, Extreme.ARGMAX), True),
    **dict.fromkeys((np.logical_and, np.minimum, Extreme.ARGMIN), False),
}


def applies(step: Step, *ufuncs: np.ufunc) -> bool:
    return isinstance(step, Apply) and step.ufunc in ufuncs


def step_cost(step: Step, steps: Sequence[Step]) -> float:
    """Roughly the instructions for one vector, leaving memory aside."""
    if isinstance(step, Apply):
        return scalar_math.cost(step.ufunc, [steps[arg].dtype for arg in step.args])
    return _PYTHON_COST if isinstance(step, PythonArithmetic) else not isinstance(step, Source)


def body_cost(steps: Sequence[Step]) -> float:
    return sum(step_cost(step, steps) for step in steps)


def needed_steps(steps: Sequence[Step], positions: Iterable[int]) -> list[int]:
    """These steps and all that they are computed from, in order."""
    needed = set(positions)
    for position in range(max(needed, default=-1), -1, -1):
        if position in needed:
            needed.update(steps[position].args)
    return sorted(needed)


def keeps_order(steps: Sequence[Step], write: Output[Place, Count]) -> bool:
    """Whether the reduction has to take its elements one after another, as a product of floats does."""
    return write.is_sequential or depends_on_order(write.combine, steps[write.value].dtype)


def counted_truths(steps: Sequence[Step], write: Output[Place, Count]) -> int | None:
    """The step whose true points the write counts, if that is all that it does."""
    step = steps[write.value]
    is_sum = write.combine is np.add and write.mask is None and not write.is_sequential
    is_widened = isinstance(step, Convert) and step.dtype == np.int64
    return step.args[0] if is_sum and is_widened and steps[step.args[0]].dtype.kind == "b" else None


def guarded_steps(steps: Sequence[Step]) -> set[int]:
    """The steps that come from a `Chosen` value, and so are computed only where its mask is true."""
    guarded: set[int] = set()
    for position, step in enumerate(steps):
        if isinstance(step, Chosen) or not guarded.isdisjoint(step.args):
            guarded.add(position)
    return guarded


def step_can_flag(step: Step, steps: Sequence[Step]) -> bool:
    given = [steps[arg].dtype for arg in step.args]
    if isinstance(step, Apply):
        return scalar_math.can_flag(step.ufunc, given, False)
    return isinstance(step, Convert) and scalar_math.cast_can_flag(given[0], step.dtype)


def can_warn(steps: Sequence[Step], ignored: Container[int] = ()) -> bool:
    """Whether any step can raise a floating-point flag. If none can, unneeded points may be skipped."""
    return any(step_can_flag(step, steps) for position, step in enumerate(steps) if position not in ignored)


def deciding_truth(steps: Sequence[Step], writes: Sequence[Output[Place, Count]]) -> bool | None:
    """The truth at whose first sight a search such as `any` may stop."""
    if len(writes) != 1 or steps[writes[0].value].dtype.kind != "b" or writes[0].is_sequential:
        return None
    return None if can_warn(steps) else _DECIDED_BY.get(writes[0].combine)
