"""Arithmetic on Python's numbers, and on NumPy's arrays and scalars element by element."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sot.ir.primitive import Elementwise, Inferred, Scalar, expect
from sot.ir.types import BOOL, Array, ArrayType, DType, NumericType, ScalarType, Type
from sot.primitives.creation import allocate


@functools.cache
def _output_dtype(ufunc: np.ufunc, loop: tuple[DType, ...]) -> DType:
    return ufunc.resolve_dtypes((*loop, None), signature=(*loop, None))[-1]


def errstate(quiet: bool) -> np.errstate:
    return np.errstate(all="ignore" if quiet else None)


@dataclass(frozen=True)
class Number(Scalar):
    """A function of Python's numbers, from `sot.ops.numbers`. It fails where Python raises, or leaves its type."""

    function: Callable[..., object] = field(repr=False)

    @property
    def name(self) -> str:
        return f"py.{self.function.__name__.strip('_')}"

    def infer(self, *numbers: ScalarType) -> Inferred:
        return Inferred(shape=())

    def evaluate(self, result: ScalarType, *numbers: complex) -> object:
        return self.function(*numbers)


class Same(Scalar):
    """Whether two arrays, or two objects, are the very same Python object."""

    name = "is"

    def infer(self, first: Type, second: Type) -> Inferred:
        return Inferred(BOOL.dtype, ())

    def evaluate(self, result: ScalarType, first: object, second: object) -> bool:
        return first is second


@dataclass(frozen=True)
class Ufunc(Elementwise):
    """Any ufunc with one output and no core signature. Each input is first cast to its dtype in `loop`.

    `operator` is the Python operator that the user applied to NumPy scalars, which warns of integer overflow as the
    ufunc does not. An integer `power` has had its exponents checked.
    """

    ufunc: np.ufunc = field(repr=False)
    loop: tuple[DType, ...] = field(repr=False)
    operator: Callable[..., object] | None = None
    quiet: bool = False

    @property
    def name(self) -> str:
        return self.ufunc.__name__

    def infer(self, *inputs: NumericType) -> Inferred:
        expect(len(inputs) == len(self.loop) == self.ufunc.nin, "each of the ufunc's inputs is given")
        return Inferred(_output_dtype(self.ufunc, self.loop))

    def evaluate(self, result: NumericType, *inputs: ArrayLike) -> object:
        with errstate(self.quiet):
            if self.operator:
                return self.operator(*inputs)
            computed = self.ufunc(*map(np.asarray, inputs), signature=(*self.loop, None), casting="unsafe")
        return Cast().evaluate(result, computed)


class Rectify(Ufunc):
    """`maximum(x, 0)` as a ReLU. Its slope at 0 is 0, as in PyTorch, where that of `maximum` is a half."""


class Cast(Elementwise):
    """The elements as `astype` converts them. It also serves as a copy, a fill, and to make a NumPy scalar.

    Complex never goes to a real dtype other than bool, because NumPy warns of that in its own words.
    """

    def infer(self, value: NumericType) -> Inferred:
        return Inferred()

    def evaluate(self, result: NumericType, value: ArrayLike) -> object:
        if isinstance(result, ScalarType):
            return np.asarray(value).astype(result.dtype)[()]
        out = allocate(result)
        np.copyto(out, np.asarray(value), casting="unsafe")
        return out


class Where(Elementwise):
    """One of two values, as a mask chooses. Both are cast to the result's dtype."""

    def infer(self, mask: NumericType, yes: NumericType, no: NumericType) -> Inferred:
        expect(mask.dtype == np.bool_, "the mask holds bools")
        return Inferred()

    def evaluate(self, result: NumericType, mask: ArrayLike, yes: ArrayLike, no: ArrayLike) -> Array:
        return np.where(
            mask, np.asarray(yes).astype(result.dtype, copy=False), np.asarray(no).astype(result.dtype, copy=False)
        )


@dataclass(frozen=True)
class Iota(Elementwise):
    """Each element is its own index along an axis."""

    axis: int

    def infer(self) -> Inferred:
        return Inferred(np.dtype(np.int64))

    def evaluate(self, result: ArrayType) -> object:
        steps = np.arange(result.sizes[self.axis], dtype=result.dtype)
        trailing = result.ndim - self.axis - 1
        return steps if result.ndim == 1 else Cast().evaluate(result, steps.reshape((-1,) + (1,) * trailing))
